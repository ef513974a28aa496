//! What the demo prints. Each indented line is a whole shell command.

use std::fmt;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use shardcat_testbed::Flavor;

use super::USER;
use super::shop::{ORDERS, SCHEMA};

pub struct Tour {
    pub flavor: Flavor,
    pub client: PathBuf,
    pub shardcat: PathBuf,
    pub config: PathBuf,
    pub plugin: PathBuf,
    pub clients: SocketAddr,
    pub admin: SocketAddr,
    pub console: String,
    pub password: String,
}

impl fmt::Display for Tour {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { clients, admin, console, password, .. } = self;
        let (shardcat, plugin, config) = (quoted(&self.shardcat), quoted(&self.plugin), self.config.display());
        let connect = format!(
            "{} --no-defaults{} -h {} -P {} -u {USER} -p{password} {SCHEMA}",
            quoted(&self.client),
            // From 11.4, this client insists on TLS.
            if self.flavor == Flavor::MariaDb { " --skip-ssl" } else { "" },
            clients.ip(),
            clients.port(),
        );
        let explain = "EXPLAIN SELECT * FROM orders WHERE id = 1003";
        write!(
            f,
            r#"
shardcat is serving a shop from four nodes on two servers: clients on {clients}, admin on {admin}.
Its configuration is {config}

The web console is at {console} (user {USER}, password {password})

Connect, in another terminal:
    {connect}

1. Ask all shards at once, and get one server's answer:
    {connect} -e "SELECT COUNT(*), SUM(total) FROM orders; SELECT * FROM orders ORDER BY total DESC, id LIMIT 3"

2. See where a query goes. The {ORDERS} orders are on dn0 and dn1, by id mod 2:
    {connect} -e "{explain}"

3. Load a WebAssembly plugin, live. Stored orders stay put, and ids from 1000 spread over all four nodes:
    {shardcat} plugin load {plugin} --table orders -p from=1000 -p old_count=2 --admin mysql://{USER}:{password}@{admin}
    {connect} -e "INSERT INTO orders VALUES (1003, 7, 2, 48); {explain}; SELECT COUNT(*) FROM orders"

Press Ctrl-C to stop the servers and delete their data."#
        )
    }
}

fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
        text.into_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
