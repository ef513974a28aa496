//! The one job, as a notice on the board. It says enough to finish or undo a move without any layout.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use shardcat_catalog::OWN_TABLE_PREFIX;
use shardcat_config::{Bundle, Config};

use crate::backend::Place;
use crate::change::{self, Edit};
use crate::{Control, TableId};

const KEY: &str = "reshard";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Job {
    /// In the name of every table and trigger that it makes.
    pub id: String,
    pub user: String,
    pub schema: String,
    /// Parents first.
    pub tables: Vec<Entry>,
    /// Emptied at the end, since it may hold passwords.
    pub target: Bundle,
    /// In rows per second.
    pub throttle: Option<u64>,
    /// Counts the attempts. Only the latest may write, here or to the shadows.
    pub turn: u64,
    pub phase: Phase,
    pub progress: Progress,
    /// Why it is waiting, or has failed.
    pub error: Option<String>,
    /// No proxy works on it until it is started again or cancelled.
    pub failed: bool,
    pub cancel: bool,
    /// The views for which a cutover attempt has prepared stubs. Entries are only appended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub views: Vec<Site>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    #[default]
    Preparing,
    Copying,
    Following,
    Comparing,
    CuttingOver,
    Clearing,
    Done,
    Cancelled,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub rows: u64,
    pub expected_rows: u64,
    pub eta_seconds: Option<u64>,
    /// By table and source shard.
    pub cursors: Vec<Vec<Cursor>>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cursor {
    #[default]
    Start,
    /// The primary key of the last row that was copied.
    After(Vec<Option<Vec<u8>>>),
    End,
}

/// A table that has not been created has no sites.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    /// Of its definition and its next layout.
    pub fingerprint: String,
    /// The copies of each shard.
    pub sources: Vec<Vec<Site>>,
    pub targets: Vec<Vec<Site>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub node: String,
    pub table: String,
}

impl Site {
    pub fn all(shards: &[Vec<Place>]) -> Vec<Vec<Self>> {
        let site = |place: &Place| Self { node: place.node.clone(), table: place.table.clone() };
        shards.iter().map(|copies| copies.iter().map(site).collect()).collect()
    }
}

/// A table of that name on a node that the job names.
pub fn place(config: &Config, node: &str, table: &str) -> Result<Place> {
    let id = config.nodes.iter().rposition(|known| known.name == node);
    Ok(Place::new(config, id.with_context(|| format!("node {node} is not in the configuration"))?, table))
}

impl Job {
    /// The last job, which may have ended.
    pub fn read(control: &Control) -> Result<Option<Self>> {
        control.board.read(KEY)
    }

    pub fn unfinished(control: &Control) -> Result<Option<Self>> {
        Ok(Self::read(control)?.filter(|job| !job.has_ended()))
    }

    pub async fn change<T: Send>(
        control: &Control,
        change: impl Fn(&mut Option<Self>) -> Result<T> + Send + Sync,
    ) -> Result<T> {
        control.board.change(KEY, change).await
    }

    /// Changes the notice, unless a later attempt has begun.
    pub async fn amend(&self, control: &Control, change: impl Fn(&mut Self) + Send + Sync) -> Result<Self> {
        Self::change(control, |job| {
            let ours = job.as_mut().filter(|job| (&job.id, job.turn) == (&self.id, self.turn) && !job.has_ended());
            let job = ours.context("another proxy has taken over")?;
            change(job);
            Ok(job.clone())
        })
        .await
    }

    pub fn has_ended(&self) -> bool {
        self.phase >= Phase::Done
    }

    pub fn table_ids(&self) -> Vec<TableId> {
        self.tables.iter().map(|table| TableId::new(&self.schema, &table.name)).collect()
    }

    pub fn title(&self) -> String {
        crate::backend::sql::list(self.table_ids().iter().map(TableId::to_string))
    }

    pub fn edit(&self) -> Edit {
        Edit::Move { tables: self.table_ids(), target: self.target.clone(), job: self.id.clone() }
    }

    /// The new layout is the durable one, so there is no way back.
    pub fn is_committed(&self, control: &Control) -> Result<bool> {
        Ok(self.phase == Phase::Clearing || change::has_moved(control, &self.id)?)
    }

    pub fn status(&self) -> &'static str {
        match self.phase {
            Phase::Done => "done",
            Phase::Cancelled => "cancelled",
            _ if self.failed => "failed",
            Phase::Clearing => "clearing",
            _ if self.cancel => "cancelling",
            Phase::Preparing => "preparing",
            Phase::Copying => "copying",
            Phase::Following => "following",
            Phase::Comparing => "comparing",
            Phase::CuttingOver => "cutting over",
        }
    }

    /// What the name of everything that it makes starts with.
    pub fn prefix(&self) -> String {
        format!("{OWN_TABLE_PREFIX}{}_", self.id)
    }

    /// For a table's shard, both by position.
    pub fn name(&self, role: &str, table: usize, shard: usize) -> String {
        format!("{}{role}_{table}_{shard}", self.prefix())
    }

    /// A shadow's name ends with the turn that may write it.
    pub fn shadow_stem(&self, table: usize, shard: usize) -> String {
        self.name("new", table, shard) + "_"
    }
}
