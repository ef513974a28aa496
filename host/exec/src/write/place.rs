//! Which shard a row belongs on.

use shardcat_placement::{Place, Rule, ShardId, Value};
use shardcat_plan::routing::plugin_failed;
use shardcat_plan::write::Subject;
use shardcat_wire::{SqlError, code};

use super::attempt::Halt;
use super::lookup::Among;
use crate::Session;
use crate::run::Run;

impl Session {
    /// For `count` rows that are about to be stored. `keys` has their shard keys, one after another.
    pub(super) async fn place(
        &mut self,
        subject: &Subject,
        keys: &[Value],
        count: usize,
        run: Run<'_>,
    ) -> Result<Vec<Place>, Halt> {
        let places = self.locate(subject, keys, count, run).await?;
        if agrees_with_trial(subject, keys, &places).await { Ok(places) } else { Err(Halt::Outdated) }
    }

    pub(super) async fn locate(
        &mut self,
        subject: &Subject,
        keys: &[Value],
        count: usize,
        run: Run<'_>,
    ) -> Result<Vec<Place>, SqlError> {
        let table = subject.table();
        match &table.layout.rule {
            Rule::WithParent { parent, parent_key, .. } if subject.shards().len() > 1 => {
                self.find_parents(subject.reference(), parent, parent_key, keys, run).await
            }
            Rule::Keyed { .. } if !keys.is_empty() => {
                let placed = table.layout.locate(keys).await.map_err(plugin_failed)?;
                let refuse = |key: &[Value], reason| {
                    let message = format_args!("`{}` has no shard for {}: {reason}", table.name, show(key));
                    SqlError::own(code::NO_PARTITION, message)
                };
                let placed = placed.into_iter().zip(keys.chunks(subject.reference().key.len()));
                placed.map(|(place, key)| place.map_err(|reason| refuse(key, reason))).collect()
            }
            _ => Ok(vec![Place { shard: 0, slot: 0 }; count]),
        }
    }
}

/// Where stored rows with these shard keys can be.
pub(super) async fn homes<'a>(
    subject: &Subject,
    keys: impl ExactSizeIterator<Item = &'a [Value]>,
) -> Result<Vec<Among>, SqlError> {
    let (table, count) = (subject.table(), keys.len());
    if subject.shards().len() == 1 {
        return Ok(vec![Among::Only(0); count]);
    }
    let keys: Vec<_> = keys.flatten().cloned().collect();
    let is_computed = matches!(table.layout.rule, Rule::Keyed { .. }) && !table.layout.depends_on_time();
    if !is_computed || table.misplaced || keys.is_empty() {
        return Ok(vec![Among::All; count]);
    }
    let places = table.layout.locate(&keys).await.map_err(plugin_failed)?;
    Ok(places.into_iter().map(|place| place.map_or(Among::All, |place| Among::Only(place.shard as ShardId))).collect())
}

fn show(key: &[Value]) -> String {
    key.iter().map(Value::to_string).collect::<Vec<_>>().join("-")
}

/// While a new layout is on trial, a key that it would place elsewhere spoils it. False if it is too late for that.
async fn agrees_with_trial(subject: &Subject, keys: &[Value], places: &[Place]) -> bool {
    let table = subject.table();
    let Some(trial) = table.trial.as_ref().filter(|trial| matches!(trial.layout.rule, Rule::Keyed { .. })) else {
        return true;
    };
    // A plugin on trial that fails must not fail the client's statement.
    let proposed = trial.layout.locate(keys).await.unwrap_or_default();
    let differs = |row: &usize| {
        let (now, then) = (&places[*row], proposed.get(*row).and_then(|place| place.as_ref().ok()));
        then.is_none_or(|then| trial.layout.shards[then.shard as ShardId] != table.layout.shards[now.shard as ShardId])
    };
    let width = subject.reference().key.len();
    (0..places.len()).find(differs).is_none_or(|row| trial.spoil(show(&keys[row * width..][..width])))
}
