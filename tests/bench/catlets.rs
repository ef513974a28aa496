//! The tables, plugins and statements of the Catlet workloads.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Result, ensure};
use mysql_async::OptsBuilder;
use shardcat_testbed::Scratch;
use shardcat_tests::{APP, Client, NODES, SCHEMA};

use crate::stage::TABLE;
use crate::workload::Workload;

const PUPPET: &[u8] = include_bytes!("../../plugins/builtin/components/example-puppet.wasm");

/// Each table's name and rows.
pub const TABLES: [(&str, u64); 3] = [("buyers", 50_000), ("purchases", 100_000), ("routed", 1000)];
/// Every `k` of those tables is below this, so nearly every purchase has a buyer.
pub const KEYS: u64 = 50_000;

pub fn are_needed(workloads: &[Workload]) -> bool {
    workloads.iter().any(|&workload| statement(workload).is_some())
}

pub fn toml(scratch: &Scratch) -> Result<String> {
    scratch.write("puppet.wasm", PUPPET)?;
    let table =
        |(name, _)| format!("[schemas.{SCHEMA}.tables.{name}]\nnodes = {NODES:?}\nkey = 'id'\nplugin = 'mod'\n");
    Ok(format!(
        "{}catlet = 'tenant-route'\n\
         [catlets.tenant-route]\nproperties = {{ pins = '{}=dn1' }}\n\
         [catlets.puppet]\nplugin = 'puppet.wasm'\n",
        TABLES.map(table).concat(),
        APP.user
    ))
}

pub fn statement(workload: Workload) -> Option<String> {
    let join = "SELECT p.id, p.pad, b.id, b.c FROM buyers b JOIN purchases p ON p.k = b.id";
    Some(match workload {
        Workload::ShareJoin => join.into(),
        Workload::ShareJoinSmall => format!("{join} WHERE p.id <= 10"),
        Workload::Routed => "SELECT c FROM routed WHERE id = 1".into(),
        Workload::Unrouted | Workload::Spinning => format!("SELECT c FROM {TABLE} WHERE id = 1"),
        _ => return None,
    })
}

/// Keeps a Catlet of this proxy in an endless loop while `work` runs.
pub fn while_spinning<T>(proxy: OptsBuilder, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let is_over = AtomicBool::new(false);
    let spin = || {
        let mut client = Client::connect(proxy);
        while !is_over.load(Relaxed) {
            let message = client.error("/*!mycat:catlet=puppet*/ SELECT /* spin */ 1").message;
            ensure!(message.contains("deadline"), "the Catlet did not spin: {message}");
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let spinner = scope.spawn(spin);
        let result = work();
        is_over.store(true, Relaxed);
        spinner.join().expect("the spinner ends").and(result)
    })
}
