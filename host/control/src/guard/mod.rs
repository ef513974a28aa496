//! Keeps stored rows in sight: no layout is used for a table until it has been compared with the table's data.

mod audit;
mod cause;
pub mod change;
pub mod cutover;
mod reconcile;
pub mod record;
pub mod routines;
pub mod text_keys;
pub mod verify;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use shardcat_catalog::Writers;

pub use audit::patrol;
pub use reconcile::{reconcile, start};
pub use record::Stored;

use crate::{Control, TableId};
use record::{Record, Writes};

/// How long a change of placement waits for open transactions that write the table.
const WRITER_LIMIT: Duration = Duration::from_secs(10);

/// What is known of a table's stored rows, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// Every row was where the layout says.
    Checked,
    /// A sample was.
    Sampled,
    Misplaced,
}

impl Standing {
    pub fn name(self) -> &'static str {
        match self {
            Self::Checked => "checked",
            Self::Sampled => "sampled",
            Self::Misplaced => "misplaced",
        }
    }

    fn named(name: &str) -> Option<Self> {
        [Self::Checked, Self::Sampled, Self::Misplaced].into_iter().find(|standing| standing.name() == name)
    }
}

/// How this proxy's layout stands to the recorded one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Agreement {
    /// Not compared yet, or the table does not exist.
    None,
    /// Ours was accepted under these assumptions. Until it is `saved`, the record is the one that is out of date.
    Ours { assumptions: String, saved: bool },
    /// Another proxy has recorded a different layout since.
    Foreign,
}

/// Sets the standing of tables whose turn the caller holds, publishes it and records it.
pub async fn conclude(control: &Control, standings: &[(TableId, Standing)]) {
    let mut writes = Writes::default();
    control.update(|model| {
        for (id, standing) in standings {
            let subject = model.subject(id);
            let assumptions = Record::new(&model.config, &subject).assumptions;
            let entry = model.entry(id);
            (entry.standing, entry.audit_due) = (*standing, *standing == Standing::Sampled);
            if subject.definition.is_some() {
                entry.agreement = Agreement::Ours { assumptions, saved: false };
                writes.save(model, id);
            } else {
                entry.agreement = Agreement::None;
            }
        }
    });
    let failed = writes.apply(control).await;
    let mut model = control.model();
    for (id, _) in standings {
        if let Agreement::Ours { saved, .. } = &mut model.entry(id).agreement {
            *saved = !failed.contains(id);
        }
    }
}

/// Returns once every transaction that wrote these tables by an earlier catalog has ended.
pub async fn await_writers(control: &Control, tables: &[TableId]) -> Result<()> {
    control.update(|model| {
        for id in tables {
            let entry = model.entry(id);
            entry.retired.push(std::mem::take(&mut entry.writers));
        }
    });
    let began = Instant::now();
    for id in tables {
        while has_old_writers(control, id) {
            ensure!(
                began.elapsed() < WRITER_LIMIT,
                "a transaction that writes {id} is still open after {WRITER_LIMIT:?}, and its rows cannot be checked. \
                 Try again when it has ended"
            );
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }
    Ok(())
}

fn has_old_writers(control: &Control, id: &TableId) -> bool {
    let mut model = control.model();
    let retired = &mut model.entry(id).retired;
    retired.retain(|writers| !Writers::is_idle(writers));
    !retired.is_empty()
}

/// Waits until nobody else is checking or changing the table's family.
pub async fn take_turn(control: &Control, id: &TableId) -> tokio::sync::OwnedMutexGuard<()> {
    let turn = control.model().entry(id).turn.clone();
    turn.lock_owned().await
}

/// Another proxy's layout is the recorded one, so this proxy must not overrule it.
pub fn ensure_ours(control: &Control, id: &TableId) -> Result<()> {
    ensure!(
        control.model().entry(id).agreement != Agreement::Foreign,
        "another proxy has recorded a different layout for {id}. Give every proxy the same layout first"
    );
    Ok(())
}

pub fn rows(count: u64) -> String {
    format!("{count} {}", if count == 1 { "row" } else { "rows" })
}
