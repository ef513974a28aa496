//! The servers, their rows, and the proxies in front of them.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::Command;
use std::str::FromStr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;
use mysql_async::{Opts, OptsBuilder};
use shardcat_testbed::{Flavor, Process, Scratch, Server, client_opts, find_program, free_port};
use shardcat_tests::config::write_toml;
use shardcat_tests::{Authority, Backends, Client, NODES, Proxy, SCHEMA, TEST_TIMEOUT, create_database, install, tpch};

use crate::workload::Workload;
use crate::{Arguments, catlets, wide};

pub const HAPROXY: &str = "HAProxy";
const SHARDCAT: &str = "shardcat";

/// The table that sysbench reads.
pub const TABLE: &str = "sbtest1";
/// Ten times its rows.
pub const LARGE_TABLE: &str = "large";
/// Takes the inserts.
pub const SINK_TABLE: &str = "sink";

/// Takes the transactions.
pub const ACCOUNTS_TABLE: &str = "accounts";

/// The user and password that another proxy can be configured with beforehand. It reaches only our databases.
const ACCOUNT: &str = "bench";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Builtin {
    Direct,
    Haproxy,
    Shardcat,
}

#[derive(Clone)]
pub struct Column {
    pub name: String,
    pub opts: OptsBuilder,
    pub pid: Option<u32>,
}

impl FromStr for Column {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let [name, pid, url] = text.splitn(3, ',').collect::<Vec<_>>()[..] else { bail!("give NAME,PID,URL") };
        let url = Opts::from_url(url)?;
        let address = SocketAddr::new(url.ip_or_hostname().parse().context("give an IP address")?, url.tcp_port());
        let opts = client_opts(address, url.user().unwrap_or_default(), url.pass().unwrap_or_default());
        Ok(Self { name: name.to_owned(), opts: opts.db_name(url.db_name()), pid: Some(pid.parse()?) })
    }
}

pub struct Stage {
    pub columns: Vec<Column>,
    /// One unsharded database with all the rows.
    pub plain: OptsBuilder,
    pub rows: u64,
    shardcat: Option<Proxy>,
    haproxy: Option<Process>,
    config: PathBuf,
    /// Signs every certificate, if the run has TLS.
    authority: Option<Authority>,
    pub scratch: Scratch,
    pub backends: Backends,
}

impl Stage {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let (log_size, native) = match install().flavor {
            Flavor::MariaDb => ("--innodb-log-file-size=512M", ""),
            Flavor::MySql => ("--innodb-redo-log-capacity=512M", "WITH mysql_native_password"),
        };
        let (authority, host) = (arguments.tls.then(Authority::default), Ipv4Addr::LOCALHOST.to_string());
        let tls_options: Vec<_> = authority.iter().flat_map(|authority| authority.server_options(&host)).collect();
        let mut options = vec!["--innodb-buffer-pool-size=1G", "--max-allowed-packet=64M", log_size];
        options.extend(tls_options.iter().map(String::as_str));
        let require = if arguments.tls { "REQUIRE SSL" } else { "" };
        let start = |index| match arguments.port {
            Some(port) => Server::start_on(install(), port + index, &options),
            None => Server::start(install(), &options),
        };
        let servers = (0..arguments.servers).map(start).collect::<Result<Vec<_>>>()?;
        let plain_database = format!("{SCHEMA}_plain");
        create_database(servers[0].opts(), &plain_database);
        for server in &servers {
            Client::connect(server.opts()).run(format!(
                "CREATE USER {ACCOUNT}@'127.0.0.1' IDENTIFIED {native} BY '{ACCOUNT}' {require};
                 GRANT ALL ON `{SCHEMA}\\_%`.* TO {ACCOUNT}@'127.0.0.1'"
            ));
        }
        let mut plain = client_opts(servers[0].address(), ACCOUNT, ACCOUNT).db_name(Some(plain_database));
        let (backends, scratch) = (Backends::on(servers, SCHEMA), Scratch::new()?);
        let tables = [TABLE, LARGE_TABLE, SINK_TABLE, ACCOUNTS_TABLE]
            .map(|table| format!("[schemas.{SCHEMA}.tables.{table}]\nnodes = {NODES:?}\nkey = 'id'\nplugin = 'mod'\n"));
        let has_catlets = catlets::are_needed(&arguments.workloads);
        let tables = tables.concat() + &if has_catlets { catlets::toml(&scratch)? } else { String::new() };
        let has_tpch = arguments.workloads.contains(&Workload::Tpch);
        let tables = tables + &if has_tpch { tpch::toml() } else { String::new() };
        let mut settings = arguments.set.clone();
        settings.extend(wide::tables(&arguments.workloads));
        if let Some(authority) = &authority {
            plain = authority.trusted_by(plain);
            settings.extend(tls_settings(authority, arguments.servers, &scratch)?);
        }
        let config = write_toml(&scratch, &backends, &format!("{}\n{tables}", settings.join("\n")));
        let rows = arguments.rows;
        let stage = Self {
            columns: Vec::new(),
            plain,
            rows,
            shardcat: None,
            haproxy: None,
            config,
            authority,
            scratch,
            backends,
        };
        stage.load(TABLE, rows);
        stage.load(LARGE_TABLE, if arguments.workloads.contains(&Workload::Memory) { rows * 10 } else { 0 });
        stage.load(SINK_TABLE, 0);
        stage.load(ACCOUNTS_TABLE, 8);
        for (table, rows) in catlets::TABLES.into_iter().filter(|_| has_catlets) {
            stage.load_with_keys(table, rows, catlets::KEYS);
        }
        if has_tpch {
            tpch::load(stage.plain.clone(), &stage.backends, arguments.suppliers);
        }
        Ok(stage)
    }

    pub fn has_tls(&self) -> bool {
        self.authority.is_some()
    }

    fn opts_of(&self, proxy: &Proxy) -> OptsBuilder {
        self.authority.iter().fold(proxy.opts(), |opts, authority| authority.trusted_by(opts))
    }

    pub fn shardcat_opts(&self) -> Result<OptsBuilder> {
        self.shardcat().map(|proxy| self.opts_of(proxy))
    }

    pub fn shardcat(&self) -> Result<&Proxy> {
        self.shardcat.as_ref().context("this workload needs the shardcat column")
    }

    /// A connection to each, with every privilege.
    pub fn servers(&self) -> impl Iterator<Item = Client> {
        let last = NODES.iter().map(|node| self.backends.group_of(node)).max().unwrap_or(0);
        (0..=last).map(|group| Client::connect(self.backends.server_opts(group)))
    }

    /// Each database, with the condition that its rows meet.
    fn databases(&self) -> impl Iterator<Item = (Client, String)> {
        let shards = NODES.iter().enumerate();
        let shards =
            shards.map(|(shard, node)| (self.backends.node_opts(node), format!("n % {} = {shard}", NODES.len())));
        shards.chain([(self.plain.clone(), "TRUE".to_owned())]).map(|(opts, share)| (Client::connect(opts), share))
    }

    /// sysbench's table, with values that depend only on the id, so that the shards and the plain table agree.
    fn load(&self, table: &str, rows: u64) {
        self.load_with_keys(table, rows, rows);
    }

    fn load_with_keys(&self, table: &str, rows: u64, keys: u64) {
        const BATCH: usize = 100_000;
        let digits = (0..10).map(|digit| format!("SELECT {digit} AS d")).collect::<Vec<_>>().join(" UNION ALL ");
        for (mut database, share) in self.databases() {
            database.run(format!(
                "CREATE TABLE {table} (id INT NOT NULL PRIMARY KEY, k INT NOT NULL, c CHAR(120) NOT NULL, pad CHAR(60) NOT NULL)"
            ));
            for before in (0..rows).step_by(BATCH) {
                database.run(format!(
                    "INSERT INTO {table} WITH t AS ({digits})
                     SELECT n, CRC32(n) % {keys}, LEFT(REPEAT(MD5(n), 4), 119), LEFT(REPEAT(MD5(-n), 2), 59)
                     FROM (SELECT {before} + 1 + a.d + 10 * b.d + 100 * c.d + 1000 * d.d + 10000 * e.d AS n
                           FROM t a, t b, t c, t d, t e) numbers
                     WHERE n <= {rows} AND {share} ORDER BY n"
                ));
            }
        }
    }

    /// Empties the sink in every database, and says how many rows it held.
    pub fn drain_sink(&self) -> u64 {
        let drain = |(mut database, _): (Client, _)| {
            let rows: u64 = database.value(format!("SELECT COUNT(*) FROM {SINK_TABLE}")).parse().expect("a count");
            database.run(format!("TRUNCATE {SINK_TABLE}"));
            rows
        };
        self.databases().map(drain).sum()
    }

    pub fn open_columns(&mut self, arguments: &Arguments) -> Result<()> {
        for builtin in &arguments.columns {
            match builtin {
                Builtin::Direct => {
                    self.columns.push(Column { name: "direct".into(), opts: self.plain.clone(), pid: None })
                }
                Builtin::Haproxy => self.start_haproxy()?,
                Builtin::Shardcat => drop(self.restart_shardcat()?),
            }
        }
        if !arguments.proxy.is_empty() {
            println!(
                "Other proxies log in as {ACCOUNT}, password {ACCOUNT}. All rows are in {SCHEMA}_plain on the first \
                 server, and by id mod 4 in {SCHEMA}_dn0 to {SCHEMA}_dn3."
            );
        }
        self.columns.extend(arguments.proxy.iter().cloned());
        for column in &self.columns {
            wait_for(column)?;
            if let Some(pid) = column.pid {
                println!("{} is process {pid}", column.name);
            }
        }
        Ok(())
    }

    fn start_haproxy(&mut self) -> Result<()> {
        let program = find_program("haproxy").context("haproxy is missing: install it")?;
        let (port, server) = (free_port()?, Opts::from(self.plain.clone()).tcp_port());
        let host = Ipv4Addr::LOCALHOST;
        let config = format!(
            "global\n maxconn 1000\n\
             listen mysql\n mode tcp\n bind {host}:{port}\n server plain {host}:{server}\n \
             timeout connect 10s\n timeout client 1h\n timeout server 1h\n"
        );
        let config = self.scratch.write("haproxy.cfg", config)?;
        let process = self.scratch.spawn(Command::new(program).args(["-db", "-f"]).arg(config), "haproxy.log")?;
        let opts = self.plain.clone().tcp_port(port);
        self.columns.push(Column { name: HAPROXY.into(), opts, pid: Some(process.pid()) });
        self.haproxy = Some(process);
        Ok(())
    }

    /// Returns the time from its launch to its first answer from a shard.
    pub fn restart_shardcat(&mut self) -> Result<Duration> {
        self.shardcat = None;
        let launched = Instant::now();
        let proxy = Proxy::start(&self.scratch, &self.config)?;
        let opts = self.opts_of(&proxy);
        answers(&opts)?;
        let elapsed = launched.elapsed();
        self.columns.retain(|column| column.name != SHARDCAT);
        self.columns.push(Column { name: SHARDCAT.into(), opts, pid: Some(proxy.process.pid()) });
        self.shardcat = Some(proxy);
        Ok(elapsed)
    }
}

/// Also writes the files that sysbench wants for TLS.
fn tls_settings(authority: &Authority, servers: u16, scratch: &Scratch) -> Result<Vec<String>> {
    let (issued, ca) = (authority.issue(&Ipv4Addr::LOCALHOST.to_string()), &authority.ca);
    for (file, name) in [(ca, "cacert.pem"), (&issued.certificate, "client-cert.pem"), (&issued.key, "client-key.pem")]
    {
        fs::copy(file, scratch.path().join(name))?;
    }
    let groups = (0..servers).map(|group| format!("groups.g{group}.tls.ca = {ca:?}"));
    Ok(groups.chain([format!("server.tls = {{ {} }}", issued.toml())]).collect())
}

fn answers(opts: &OptsBuilder) -> Result<()> {
    let reply = Client::try_connect(opts.clone())?.ask(format!("SELECT id FROM {TABLE} WHERE id = 1")).into_result()?;
    ensure!(reply.text() == [["1"]], "it does not find the benchmark's rows");
    Ok(())
}

/// A proxy that was started before its servers may take a while to notice them.
fn wait_for(column: &Column) -> Result<()> {
    let started = Instant::now();
    while let Err(error) = answers(&column.opts) {
        if started.elapsed() > TEST_TIMEOUT {
            return Err(anyhow!("{} does not answer: {error}", column.name));
        }
        std::thread::sleep(Duration::from_millis(200));
    }
    Ok(())
}
