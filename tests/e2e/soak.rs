//! Mixed traffic with plugin loads, reloads and kills leaks nothing. `SHARDCAT_SOAK_ROUNDS` makes it longer.

use std::fs;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use shardcat_tests::memory::resident_megabytes;
use shardcat_tests::{Bed, Client, Failure, Servers, Setup, TEST_TIMEOUT, Wiretap};

const TABLES: &str = r#"
    server.workers = 1
    [schemas.shop.tables]
    accounts = { nodes = ["dn$0-3"], key = "id", plugin = "mod" }
    notes = { nodes = ["dn$0-3"], key = "id", plugin = "mod" }
"#;
const ACCOUNTS: u64 = 40;
const CLIENT_COUNT: u64 = 3;
const WARM_UP_ROUNDS: u64 = 150;
const DEFAULT_ROUNDS: u64 = 600;
const ROUNDS_PER_DISTURBANCE: u64 = 10;
/// More than the plan cache and the statement statistics hold.
const WARM_UP_SHAPES: u64 = 4500;
/// Each session and each round carries this much text, so that a leak of either outgrows the allocator's noise.
const PADDING_BYTES: usize = 128 << 10;
const MAX_MEMORY_GROWTH_MB: f64 = 24.0;
/// A pool holds a killed connection's socket until it next uses it.
const MAX_DESCRIPTOR_GROWTH: usize = 8;
/// A pool keeps the most connections that it has needed at once, and that peak may come after the warm-up.
const MAX_CONNECTION_GROWTH: usize = 12;

/// One round of a client's work. Whatever is killed meanwhile, an answer must be right.
fn work(client: &mut Client, serial: u64) -> Result<(), Failure> {
    let (id, other) = (serial % ACCOUNTS, (serial + 2) % ACCOUNTS);
    let found = client.execute("SELECT id FROM notes WHERE id = ?", &[id.into()]).into_result()?;
    assert_eq!(found.rows.len(), 1);
    let mut ask = |sql: String| client.ask(sql).into_result().map(|reply| reply.text().concat().join(" "));
    ask(format!("SELECT id FROM notes WHERE id = {id} AND '{serial}{}' <> ''", "x".repeat(PADDING_BYTES)))?;
    let answers = [
        (format!("SELECT id AS never_again_{serial} FROM notes WHERE id = {id}"), id),
        ("SELECT SUM(balance) FROM accounts".into(), 0),
        (format!("SELECT id FROM notes ORDER BY id LIMIT 1 OFFSET {id}"), id),
        (format!("SELECT a.id FROM notes n JOIN accounts a ON a.id = n.next WHERE n.id IN ({id}, -1)"), other),
        ("SELECT MAX(r) FROM (SELECT RANK() OVER (ORDER BY id) AS r FROM notes) ranked".into(), ACCOUNTS),
    ];
    for (sql, expected) in answers {
        assert_eq!(ask(sql.clone())?, expected.to_string(), "{sql}");
    }
    ask("BEGIN".into())?;
    ask(format!("UPDATE accounts SET balance = balance - 1 WHERE id = {}", id.min(other)))?;
    ask(format!("UPDATE accounts SET balance = balance + 1 WHERE id = {}", id.max(other)))?;
    ask("COMMIT".into()).map(drop)
}

fn open_session(bed: &Bed) -> Result<Client, Failure> {
    let mut client = Client::try_connect(bed.proxy().opts())?;
    client.execute(format!("SELECT ?, '{}'", "x".repeat(PADDING_BYTES)), &[1.into()]).into_result()?;
    Ok(client)
}

/// Runs the rounds that `next_serial` hands out before `end`, and returns how many of them failed.
fn run_client(bed: &Bed, next_serial: &AtomicU64, end: u64) -> u64 {
    let (mut failure_count, mut client) = (0, None);
    for serial in std::iter::repeat_with(|| next_serial.fetch_add(1, Relaxed)).take_while(|&serial| serial < end) {
        if serial % ROUNDS_PER_DISTURBANCE == 0 {
            disturb(bed, serial / ROUNDS_PER_DISTURBANCE);
        }
        let connected = client.take().map_or_else(|| open_session(bed), Ok);
        match connected.and_then(|mut client| work(&mut client, serial).map(|()| client)) {
            Ok(used) => client = (serial % 2 != 0).then_some(used),
            Err(_) => failure_count += 1,
        }
    }
    failure_count
}

fn run_rounds(bed: &Bed, serials: std::ops::Range<u64>) {
    let next_serial = AtomicU64::new(serials.start);
    let failure_count: u64 = scope(|scope| {
        let spawn_client = |_| scope.spawn(|| run_client(bed, &next_serial, serials.end));
        Vec::from_iter((0..CLIENT_COUNT).map(spawn_client)).into_iter().map(|client| client.join().unwrap()).sum()
    });
    let round_count = serials.end - serials.start;
    println!("{failure_count} of {round_count} rounds were interrupted");
    // Three disturbances in five are kills, and each may interrupt every client.
    assert!(failure_count <= round_count.div_ceil(5 * ROUNDS_PER_DISTURBANCE) * 3 * CLIENT_COUNT);
}

fn disturb(bed: &Bed, serial: u64) {
    // A reload must not read the file while another thread writes it.
    static DISTURBING: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _guard = DISTURBING.lock().unwrap();
    match serial % 5 {
        0 => {
            // A custom section makes it a component that the proxy has never compiled.
            let section = [&[0, 10, 1, b'n'][..], &serial.to_le_bytes()].concat();
            let file = bed.scratch.write("next.wasm", [shardcat_builtin::component("mod").unwrap(), &section].concat());
            bed.cli(&["plugin", "load", file.unwrap().to_str().unwrap(), "--table", "notes"]).ok();
        }
        1 => {
            let config = fs::read_to_string(bed.config()).unwrap();
            let usual = config.split("\n[users.visitor").next().unwrap();
            fs::write(bed.config(), format!("{usual}\n[users.visitor{serial}]\npassword = 'secret'\n")).unwrap();
            assert!(!bed.admin().rows("RELOAD").is_empty());
        }
        2 | 3 => {
            let mut killer = bed.client();
            let victim = killer.column("SHOW PROCESSLIST").swap_remove(0);
            killer.ask(format!("KILL {} {victim}", if serial % 5 == 2 { "QUERY" } else { "CONNECTION" }));
        }
        _ => {
            let mut server = bed.node(["dn0", "dn2"][serial as usize % 2]);
            let others = "SELECT id FROM information_schema.processlist \
                          WHERE user = SUBSTRING_INDEX(USER(), '@', 1) AND id <> CONNECTION_ID() ORDER BY RAND() LIMIT 2";
            server.column(others).iter().for_each(|id| drop(server.ask(format!("KILL {id}"))));
        }
    }
}

#[derive(Debug)]
struct Usage {
    megabytes: f64,
    /// Those that are not connections to the servers.
    descriptors: usize,
    server_connections: usize,
    temporary_tables: usize,
}

impl Usage {
    fn measure(bed: &Bed, wiretap: &Wiretap) -> Self {
        let (pid, connections) = (bed.proxy().process.pid(), wiretap.list_temporary_tables());
        Self {
            megabytes: resident_megabytes(pid).unwrap(),
            descriptors: fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count().saturating_sub(connections.len()),
            server_connections: connections.len(),
            temporary_tables: connections.iter().map(|tables| tables.len()).sum(),
        }
    }

    fn list_leaks(&self, baseline: &Self) -> Vec<&'static str> {
        let checks = [
            ("memory", self.megabytes > baseline.megabytes + MAX_MEMORY_GROWTH_MB),
            ("descriptors", self.descriptors > baseline.descriptors + MAX_DESCRIPTOR_GROWTH),
            ("connections", self.server_connections > baseline.server_connections + MAX_CONNECTION_GROWTH),
            ("temporary tables", self.temporary_tables > 0),
        ];
        checks.into_iter().filter_map(|(resource, has_leaked)| has_leaked.then_some(resource)).collect()
    }
}

#[test]
fn memory_descriptors_connections_and_temporary_tables_stay_flat() {
    let round_count =
        std::env::var("SHARDCAT_SOAK_ROUNDS").map_or(DEFAULT_ROUNDS, |text| text.parse().expect("a count"));
    let mut bed = Setup { servers: Servers::Private(2), ..Setup::default() }.without_proxy();
    let wiretap = Wiretap::new(&bed.backends, 2);
    bed.serve(&(wiretap.toml() + TABLES));
    let rows = |cell: fn(u64) -> u64| (0..ACCOUNTS).map(|id| format!("({id}, {})", cell(id))).collect::<Vec<_>>();
    bed.load(
        "CREATE TABLE accounts (id INT PRIMARY KEY, balance INT);\nCREATE TABLE notes (id INT PRIMARY KEY, next INT)",
    );
    bed.load(&format!("INSERT INTO accounts VALUES {}", rows(|_| 0).join(", ")));
    bed.load(&format!("INSERT INTO notes VALUES {}", rows(|id| (id + 2) % ACCOUNTS).join(", ")));

    let mut client = bed.client();
    (0..WARM_UP_SHAPES)
        .for_each(|serial| drop(client.run(format!("SELECT id AS warm_{serial} FROM notes WHERE id = 1"))));
    drop(client);
    run_rounds(&bed, 0..WARM_UP_ROUNDS);
    let baseline = Usage::measure(&bed, &wiretap);
    run_rounds(&bed, WARM_UP_ROUNDS..WARM_UP_ROUNDS + round_count);
    assert!(!bed.log().contains("panicked"));
    work(&mut bed.client(), 0).unwrap();

    // The proxy frees a session's resources after its client has gone.
    let deadline = Instant::now() + TEST_TIMEOUT / 4;
    while let usage = Usage::measure(&bed, &wiretap)
        && let leaks = usage.list_leaks(&baseline)
        && !leaks.is_empty()
    {
        assert!(Instant::now() < deadline, "leaked {leaks:?}: from {baseline:?} to {usage:?}");
        sleep(Duration::from_millis(50));
    }
    println!("from {baseline:?} to {:?}", Usage::measure(&bed, &wiretap));

    // The control: sessions that hold each of these resources must be reported.
    let hold_resources = |_| {
        let mut client = bed.client();
        client.run("CREATE TEMPORARY TABLE held (id INT); BEGIN; SELECT COUNT(*) FROM notes");
        client.execute(format!("SELECT ?, LENGTH('{}')", "x".repeat(2 << 20)), &[1.into()]).into_result().unwrap();
        client
    };
    let _sessions: Vec<_> = (0..30).map(hold_resources).collect();
    let leaks = Usage::measure(&bed, &wiretap).list_leaks(&baseline);
    assert_eq!(leaks, ["memory", "descriptors", "connections", "temporary tables"]);
}
