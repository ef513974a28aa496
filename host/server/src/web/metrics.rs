//! `/metrics`, in Prometheus's text format. It asks no server, and shows no user's name and no SQL.

use std::cmp::Reverse;
use std::fmt::Display;

use shardcat_control::traffic::LATENCY_BOUNDS;
use shardcat_control::{AdminError, Control};

use super::Site;
use super::http::{Refusal, Response, respond};

/// Those that took the most time.
const MAX_SHAPES: usize = 100;
/// The busiest.
const MAX_SHARDS: usize = 2048;

#[derive(Default)]
struct Page(String);

impl Page {
    fn begin(&mut self, name: &str, kind: &str, help: &str) {
        self.0 += &format!("# HELP shardcat_{name} {help}\n# TYPE shardcat_{name} {kind}\n");
    }

    fn sample(&mut self, name: &str, labels: &str, value: impl Display) {
        self.0 += &format!("shardcat_{name}{labels} {value}\n");
    }

    /// A name that ends in `_total` is a counter's.
    fn family<L: AsRef<str>, V: Display>(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (L, V)>) {
        self.begin(name, if name.ends_with("_total") { "counter" } else { "gauge" }, help);
        samples.into_iter().for_each(|(labels, value)| self.sample(name, labels.as_ref(), value));
    }
}

fn labels<const N: usize>(pairs: [(&str, &str); N]) -> String {
    let escaped = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    format!("{{{}}}", pairs.map(|(name, value)| format!("{name}=\"{}\"", escaped(value))).join(","))
}

fn seconds(micros: u64) -> f64 {
    micros as f64 / 1e6
}

impl Site {
    pub(super) async fn metrics(&self) -> Result<Response, Refusal> {
        let (control, mut page) = (&self.control, Page::default());
        page.family("build_info", "The release.", [(labels([("version", env!("CARGO_PKG_VERSION"))]), 1)]);
        page.family("uptime_seconds", "Time since the start.", [("", self.started.elapsed().as_secs())]);
        page.family("ready", "Whether /ready answers 200.", [("", u8::from(control.readiness().is_ok()))]);
        let states = ["idle", "running"].map(|state| labels([("state", state)]));
        page.family("clients", "Connected clients.", states.into_iter().zip(self.gate.processes.count()));
        let in_doubt = control.coordinator.in_doubt().len();
        page.family("branches_in_doubt", "Prepared branches that recovery has not finished.", [("", in_doubt)]);
        totals(&mut page, control);
        self.servers(&mut page).await.map_err(Refusal::failed)?;
        shapes(&mut page, control);
        shards(&mut page, control);
        plugins(&mut page, control);
        Ok(respond("text/plain; version=0.0.4; charset=utf-8", page.0))
    }

    async fn servers(&self, page: &mut Page) -> Result<(), AdminError> {
        let answer = self.control.admin("metrics", "SHOW SERVERS").await?;
        let column = |name: &str| {
            let at = answer.columns.iter().position(|column| column == name).expect("a column of SHOW SERVERS");
            answer.rows.iter().map(move |row| row[at].as_deref().unwrap_or_default())
        };
        let label = |(group, server)| labels([("group", group), ("server", server)]);
        let servers: Vec<_> = column("group").zip(column("server")).map(label).collect();
        for (name, help, source, word) in [
            ("server_up", "Whether the server answers.", "health", "up"),
            ("server_primary", "Whether it is its group's primary.", "role", "primary"),
            ("server_readable", "Whether reads may go to it.", "reads", "yes"),
        ] {
            page.family(name, help, servers.iter().zip(column(source).map(|cell| u8::from(cell == word))));
        }
        for (name, help, source, divisor) in [
            ("server_lag_seconds", "At most how far a replica in rotation is behind.", "lag_ms", 1e3),
            ("server_connections", "Open connections for clients' statements.", "connections", 1.0),
            ("server_statements_total", "Statements sent to the server.", "statements", 1.0),
        ] {
            let cells = servers.iter().zip(column(source));
            page.family(
                name,
                help,
                cells.filter_map(|(server, cell)| Some((server, cell.parse::<f64>().ok()? / divisor))),
            );
        }
        Ok(())
    }
}

fn totals(page: &mut Page, control: &Control) {
    let totals = control.traffic.totals();
    page.family("statements_total", "Clients' statements.", [("", totals.statements)]);
    page.family("statement_errors_total", "Those that failed.", [("", totals.errors)]);
    page.begin("statement_duration_seconds", "histogram", "How long they took.");
    let bounds = LATENCY_BOUNDS.iter().map(|&bound| seconds(bound).to_string()).chain(["+Inf".to_owned()]);
    let mut so_far = 0;
    for (bound, count) in bounds.zip(totals.buckets) {
        so_far += count;
        page.sample("statement_duration_seconds_bucket", &labels([("le", &bound)]), so_far);
    }
    page.sample("statement_duration_seconds_sum", "", seconds(totals.micros));
    page.sample("statement_duration_seconds_count", "", so_far);
}

fn shapes(page: &mut Page, control: &Control) {
    let shapes = control.traffic.shapes();
    let each = || shapes.iter().take(MAX_SHAPES).map(|it| (labels([("digest", &format!("{:016x}", it.digest))]), it));
    page.family("shape_statements_total", "Statements of a shape.", each().map(|(id, it)| (id, it.count)));
    page.family("shape_errors_total", "Those that failed.", each().map(|(id, it)| (id, it.errors)));
    page.family("shape_seconds_total", "The time that they took.", each().map(|(id, it)| (id, seconds(it.micros))));
    page.family("shape_rows_total", "The rows that they returned or changed.", each().map(|(id, it)| (id, it.rows)));
}

fn shards(page: &mut Page, control: &Control) {
    let (catalog, counts, mut all) = (control.catalog(), control.traffic.shards(), Vec::new());
    for table in catalog.schemas.values().flat_map(|schema| schema.tables.values()) {
        for (position, shard) in table.layout.shards.iter().enumerate() {
            let count = |node| counts.get(&(table.key(), position, node)).copied().unwrap_or(0);
            all.extend(
                shard.copies.iter().map(|&node| (Reverse(count(node)), &table.schema, &table.name, node, &shard.table)),
            );
        }
    }
    all.sort_unstable();
    let samples = all.into_iter().take(MAX_SHARDS).map(|(Reverse(count), schema, table, node, physical)| {
        let node = &catalog.config.nodes[node].name;
        (labels([("schema", schema), ("table", table), ("node", node), ("physical", physical)]), count)
    });
    page.family("shard_statements_total", "Statements sent to a physical table.", samples);
}

fn plugins(page: &mut Page, control: &Control) {
    let plugins = control.plugin_calls();
    let each = || plugins.iter().map(|it| (labels([("plugin", &it.0), ("sha256", &it.1)]), it.2, it.3));
    page.family("plugin_calls_total", "Calls of a plugin.", each().map(|(id, calls, _)| (id, calls)));
    page.family("plugin_failures_total", "Those that failed.", each().map(|(id, _, failures)| (id, failures)));
}
