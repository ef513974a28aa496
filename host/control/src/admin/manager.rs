//! Mycat's manager commands, with the columns that scripts read. The listener answers those about clients.

use std::sync::atomic::Ordering::Relaxed;

use super::Answer;
use super::parse::{Parsed, Parser};
use super::reports::{Report, milliseconds};
use super::task::Task;
use crate::Control;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Listing {
    Help,
    Version,
    Server,
    Database,
    DataNode,
    DataSource,
    Heartbeat,
    SqlSum,
}

const HELP: [[&str; 2]; 7] = [
    ["show @@version | @@server | @@database", "this proxy, and its schemas"],
    ["show @@datanode | @@datasource | @@heartbeat | @@backend", "nodes and servers"],
    ["show @@connection | @@session; kill @@connection id,...", "clients"],
    ["show @@sql | @@sql.high | @@sql.slow | @@sql.sum; reload @@sqlslow=ms", "statistics, and the slow log"],
    ["reload @@config | @@config_all; rollback @@config", "RELOAD and CONFIG ROLLBACK"],
    ["switch @@datasource name[:index]", "SWITCH PRIMARY"],
    ["offline | online", "fails or passes health checks"],
];

impl Parser<'_> {
    pub(super) fn manager_command(&mut self) -> Parsed<Option<Task>> {
        if self.accept_all("RELOAD @ @ sqlslow =") {
            return Ok(Some(Task::SetSlow(self.number("milliseconds")?)));
        }
        if self.accept_all("SWITCH @ @ datasource") {
            let group = self.name("a dataHost")?;
            return Ok(Some(Task::Switch {
                group,
                to: self.accept_symbol(':').then(|| self.name("an index")).transpose()?,
            }));
        }
        let commands = [
            ("RELOAD @ @ config", Task::Reload),
            ("RELOAD @ @ config_all", Task::Reload),
            ("ROLLBACK @ @ config", Task::Undo),
            ("SHOW @ @ help", Task::Manager(Listing::Help)),
            ("SHOW @ @ version", Task::Manager(Listing::Version)),
            ("SHOW @ @ server", Task::Manager(Listing::Server)),
            ("SHOW @ @ database", Task::Manager(Listing::Database)),
            ("SHOW @ @ datanode", Task::Manager(Listing::DataNode)),
            ("SHOW @ @ datasource", Task::Manager(Listing::DataSource)),
            ("SHOW @ @ heartbeat", Task::Manager(Listing::Heartbeat)),
            ("SHOW @ @ backend", Task::Show(Report::Servers)),
            ("SHOW @ @ sql . sum", Task::Manager(Listing::SqlSum)),
            ("SHOW @ @ sql . slow", Task::Show(Report::Slow)),
            ("SHOW @ @ sql . high", Task::Show(Report::Shapes)),
            ("SHOW @ @ sql", Task::Show(Report::Shapes)),
        ];
        Ok(commands.into_iter().find(|(words, _)| self.accept_all(words)).map(|(_, task)| task))
    }
}

pub fn answer(control: &Control, listing: Listing) -> Answer {
    let topology = control.topology();
    let (config, groups) = (&topology.config, control.listed_groups());
    let seats =
        || groups.iter().flat_map(|&group| topology.rosters[group].seats.iter().enumerate().map(move |it| (group, it)));
    match listing {
        Listing::Help => Answer::new(["STATEMENT", "DESCRIPTION"], HELP.map(|row| row.map(str::to_owned))),
        Listing::Version => Answer::new(
            ["VERSION"],
            [[format!("{}-shardcat-{}", control.catalog().server().version, env!("CARGO_PKG_VERSION"))]],
        ),
        Listing::Server => {
            let status = if control.is_offline() { "OFF" } else { "ON" };
            Answer::new(["UPTIME", "STATUS"], [[format!("{}s", control.started.elapsed().as_secs()), status.into()]])
        }
        Listing::Database => Answer::new(["DATABASE"], config.schemas.keys().map(|name| [name.clone()])),
        Listing::DataNode => {
            let rows = config.listed_nodes().map(|(_, node)| {
                let (group, roster) = (&config.groups[node.group], &topology.rosters[node.group]);
                let (health, index) = (&roster.primary().atom.health, roster.weights(roster.primary).index);
                let numbers = [
                    health.connections.load(Relaxed).to_string(),
                    group.max_connections.to_string(),
                    health.statements().to_string(),
                ];
                let ([open, size, statements], index) = (numbers, index.unwrap_or(roster.primary as u32).to_string());
                [
                    node.name.clone(),
                    format!("{}/{}", group.name, node.database),
                    index,
                    "mysql".into(),
                    open,
                    size,
                    statements,
                ]
            });
            Answer::new(["NAME", "DATHOST", "INDEX", "TYPE", "ACTIVE", "SIZE", "EXECUTE"], rows)
        }
        Listing::DataSource => {
            let rows = seats().map(|(group, (position, seat))| {
                let (terms, health) = (&seat.atom.terms, &seat.atom.health);
                let side = if position == topology.rosters[group].primary { "W" } else { "R" };
                let (name, host, port) =
                    (config.groups[group].name.clone(), terms.endpoint.host.clone(), terms.endpoint.port.to_string());
                let (open, size) = (health.connections.load(Relaxed).to_string(), terms.max_connections.to_string());
                [
                    name,
                    seat.address.clone(),
                    "mysql".into(),
                    host,
                    port,
                    side.into(),
                    open,
                    size,
                    health.statements().to_string(),
                ]
            });
            Answer::new(["DATANODE", "NAME", "TYPE", "HOST", "PORT", "W/R", "ACTIVE", "SIZE", "EXECUTE"], rows)
        }
        Listing::Heartbeat => {
            let rows = seats().map(|(_, (_, seat))| {
                let (endpoint, code) = (&seat.atom.terms.endpoint, if seat.atom.health.is_down() { "-1" } else { "1" });
                [seat.address.clone(), "mysql".into(), endpoint.host.clone(), endpoint.port.to_string(), code.into()]
            });
            Answer::new(["NAME", "TYPE", "HOST", "PORT", "RS_CODE"], rows)
        }
        Listing::SqlSum => {
            let totals = control.traffic.totals();
            Answer::new(
                ["STATEMENTS", "ERRORS", "TOTAL_MS"],
                [[totals.statements.to_string(), totals.errors.to_string(), milliseconds(totals.micros)]],
            )
        }
    }
}
