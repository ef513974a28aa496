//! The proxies that share the board. One stays listed until it leaves or is forgotten, and no table's placement changes
//! without its word, so one that is cut off can go on serving.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::Control;
use crate::board::{self, Notices};

/// Seconds without a sign of life after which a proxy counts as gone.
pub const SILENCE: i64 = 10;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Report {
    pub listen: String,
    pub revision: u64,
    /// Unix time.
    pub seen: i64,
    /// Why it does not serve by the newest arrangement.
    pub problem: Option<String>,
}

impl Report {
    pub fn silence(&self) -> i64 {
        (jiff::Timestamp::now().as_second() - self.seen).max(0)
    }
}

pub fn key(proxy: &str) -> String {
    format!("proxy/{proxy}")
}

pub fn all(notices: &Notices) -> BTreeMap<String, Report> {
    let report = |(key, text): (&String, &String)| {
        Some((key.strip_prefix("proxy/")?.to_owned(), board::decode(text).unwrap_or_default()))
    };
    notices.iter().filter_map(report).collect()
}

pub async fn forget(control: &Control, proxy: &str) -> Result<()> {
    let report = all(&control.board.all()).remove(proxy);
    ensure!(
        report.as_ref().is_some_and(|it| it.silence() >= SILENCE),
        "no proxy {proxy} has been silent for {SILENCE} s. Stop it first"
    );
    control.board.set(&key(proxy), None).await
}

impl Control {
    pub fn has_peers(&self) -> bool {
        all(&self.board.all()).len() > 1
    }

    /// Call it when no client is served any more.
    pub async fn leave(&self) {
        let mut has_left = self.changes.has_left.lock().await;
        *has_left = true;
        if let Err(error) = self.board.set(&key(&self.changes.proxy), None).await {
            tracing::warn!("{error:#}. Until this proxy is back or forgotten, the others cannot change a placement");
        }
    }
}
