//! The SHOW statements about a running proxy.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::Result;
use mysql_async::prelude::Queryable;
use shardcat_config::GroupId;
use shardcat_topology::since;

use super::Answer;
use crate::Control;
use crate::backend::sql;
use crate::change::proxies;
use crate::watch::within;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Report {
    Servers,
    History,
    Config,
    Blocks,
    Shapes,
    Shards,
    Slow,
    PluginCalls,
    Proxies,
}

pub fn milliseconds(micros: u64) -> String {
    format!("{:.3}", micros as f64 / 1000.0)
}

fn yes(is_so: bool) -> String {
    if is_so { "yes" } else { "no" }.into()
}

impl Report {
    pub const NAMES: [(&str, Self); 9] = [
        ("SHOW SERVERS", Self::Servers),
        ("SHOW CONFIG HISTORY", Self::History),
        ("SHOW CONFIG", Self::Config),
        ("SHOW BLOCKS", Self::Blocks),
        ("SHOW SHAPES", Self::Shapes),
        ("SHOW SHARDS", Self::Shards),
        ("SHOW SLOW", Self::Slow),
        ("SHOW PLUGIN CALLS", Self::PluginCalls),
        ("SHOW PROXIES", Self::Proxies),
    ];

    pub async fn answer(self, control: &Control) -> Result<Answer> {
        let (current, traffic) = (control.changes.current(), &control.traffic);
        Ok(match self {
            Self::Servers => servers(control),
            Self::Shards => shards(control).await,
            Self::Config => {
                let row = [
                    current.bundle.path.display().to_string(),
                    current.bundle.toml.clone(),
                    yes(control.is_editable()),
                ];
                Answer::new(["path", "toml", "editable"], [row])
            }
            Self::History => {
                let revisions = current.arrangement.history.revisions.iter().rev().cloned();
                let rows = revisions.map(|it| [it.number.to_string(), it.user, it.time, it.source.bundle]);
                Answer::new(["revision", "user", "time", "sha256"], rows)
            }
            Self::Blocks => {
                let (rules, most) =
                    (traffic.rules(), |most: Option<u32>| most.map(|it| it.to_string()).unwrap_or_default());
                let rows = BTreeMap::from_iter(&rules.shapes).into_iter().map(|(digest, rule)| {
                    let (limit, refused) = (rule.limiter.limit, rule.limiter.refused().to_string());
                    [
                        format!("{digest:016x}"),
                        rule.text.clone(),
                        most(limit.per_second),
                        most(limit.concurrent),
                        refused,
                    ]
                });
                Answer::new(["digest", "shape", "per_second", "concurrent", "refused"], rows)
            }
            Self::Shapes => {
                let rows = traffic.shapes().into_iter().map(|it| {
                    let ([count, errors, rows], digest) =
                        ([it.count, it.errors, it.rows].map(|it| it.to_string()), it.digest);
                    [
                        format!("{digest:016x}"),
                        it.text,
                        count,
                        errors,
                        milliseconds(it.micros),
                        milliseconds(it.max_micros),
                        rows,
                    ]
                });
                Answer::new(["digest", "shape", "count", "errors", "total_ms", "max_ms", "rows"], rows)
            }
            Self::Slow => {
                let rows = traffic
                    .slow()
                    .into_iter()
                    .map(|it| [format!("{:.0}", it.time), it.user, it.took.as_millis().to_string(), it.text]);
                Answer::new(["time", "user", "ms", "statement"], rows)
            }
            Self::PluginCalls => {
                let row = |(name, sha256, calls, failures): (_, _, u64, u64)| {
                    [name, sha256, calls.to_string(), failures.to_string()]
                };
                Answer::new(["plugin", "sha256", "calls", "failures"], control.plugin_calls().into_iter().map(row))
            }
            Self::Proxies => {
                let rows = proxies::all(&control.board.all()).into_iter().map(|(id, it)| {
                    let (revision, silence) = (it.revision.to_string(), it.silence().to_string());
                    [id, it.listen, revision, silence, it.problem.unwrap_or_default()]
                });
                Answer::new(["proxy", "listen", "revision", "seen_seconds", "problem"], rows)
            }
        })
    }
}

fn servers(control: &Control) -> Answer {
    let (topology, mut rows) = (control.topology(), Vec::new());
    for group in control.listed_groups() {
        let roster = &topology.rosters[group];
        for (position, seat) in roster.seats.iter().enumerate() {
            let (health, is_primary, weights) =
                (&seat.atom.health, position == roster.primary, roster.weights(position));
            let fresh = Some(health.fresh_as_of()).filter(|&fresh| fresh > 0 && !is_primary);
            rows.push([
                topology.config.groups[group].name.clone(),
                seat.address.clone(),
                if is_primary { "primary" } else { "replica" }.into(),
                format!("{:?}", seat.status),
                if health.is_down() { "down" } else { "up" }.into(),
                fresh.map(|fresh| since(fresh).as_millis().to_string()).unwrap_or_default(),
                yes(seat.status.reads()
                    && if is_primary { !health.is_down() } else { fresh.is_some() && weights.read > 0 }),
                weights.to_string(),
                health.connections.load(std::sync::atomic::Ordering::Relaxed).to_string(),
                health.statements().to_string(),
                if roster.seats.len() > 1 || health.is_down() { health.remark() } else { String::new() },
            ]);
        }
    }
    let columns = [
        "group",
        "server",
        "role",
        "status",
        "health",
        "lag_ms",
        "reads",
        "weights",
        "connections",
        "statements",
        "remark",
    ];
    Answer::new(columns, rows)
}

async fn shards(control: &Control) -> Answer {
    let (catalog, counts, mut estimates) = (control.catalog(), control.traffic.shards(), BTreeMap::new());
    for group in control.listed_groups().into_iter().filter(|&group| control.is_up(group)) {
        estimates.insert(
            group,
            within(Duration::from_secs(5), control, group, estimate_rows(control, group)).await.unwrap_or_default(),
        );
    }
    let mut tables: Vec<_> = catalog.schemas.values().flat_map(|schema| schema.tables.values()).collect();
    tables.sort_by_key(|table| (&table.schema, &table.name));
    let mut rows = Vec::new();
    for table in tables {
        for (position, shard) in table.layout.shards.iter().enumerate() {
            rows.extend(shard.copies.iter().map(|&id| {
                let (node, count) = (&catalog.config.nodes[id], counts.get(&(table.key(), position, id)).unwrap_or(&0));
                let estimate =
                    estimates.get(&node.group).and_then(|it| *it.get(&(node.database.clone(), shard.table.clone()))?);
                let estimate = estimate.map(|rows| rows.to_string()).unwrap_or_default();
                [
                    format!("{}.{}", table.schema, table.name),
                    node.name.clone(),
                    shard.table.clone(),
                    count.to_string(),
                    estimate,
                ]
            }));
        }
    }
    Answer::new(["table", "node", "physical", "statements", "rows"], rows)
}

/// By database and table.
async fn estimate_rows(control: &Control, group: GroupId) -> Result<HashMap<(String, String), Option<u64>>> {
    let databases = sql::list(control.config().nodes_of(group).map(|(_, node)| sql::text(&node.database)));
    let mut link = control.servers.link(group).await?;
    let select = format!(
        "SELECT table_schema, table_name, table_rows FROM information_schema.tables WHERE table_schema IN ({databases})"
    );
    let rows = link.query_map(select, |(database, table, rows)| ((database, table), rows)).await?;
    link.release();
    Ok(rows.into_iter().collect())
}
