//! Makes sure that text keys compare on the server as their layout assumes.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use mysql_async::prelude::Queryable;
use shardcat_catalog::ColumnType;
use shardcat_config::{GroupId, TextKeys};
use shardcat_placement::{Collation, Rule};

use crate::backend::{Place, server_code, sql};
use crate::rows::scan::Subject;
use crate::watch::within;
use crate::{Control, TableId};

/// Marks the tables that fail as unsound, and warns of those whose equalities ask every shard.
pub async fn check(control: &Control, tables: &[TableId]) -> Result<()> {
    let (mut faults, mut slow) = (Vec::new(), Vec::new());
    for id in tables {
        let subject = control.model().subject(id);
        if let Err(error) = subject.key() {
            let mut model = control.model();
            model.warn_once(format!("{error}, which is its key. No row can be added until it has"));
            model.entry(id).unsound = true;
            continue;
        }
        let fault = match examine(&subject, &mut slow) {
            Ok(()) => compare_weights(control, &subject).await.err(),
            Err(fault) => Some(fault),
        };
        control.model().entry(id).unsound = fault.is_some();
        faults.extend(fault.map(|fault| format!("{fault:#}")));
    }
    for (id, column, collation) in slow {
        let root = id.root(&control.config()).table;
        let setting = match id.is_from_mycat(&control.config()) {
            true => format!("list {root} in the system property shardcat.exactKeys of server.xml"),
            false => format!("set `exact_keys = true` for {root}. For a new table, set `collation` instead"),
        };
        control.model().warn_once(format!(
            "{id}: a condition on {column} asks every shard, because spellings that {collation} finds equal may be on \
             different ones. If each key is always spelled the same way, {setting}"
        ));
    }
    if faults.is_empty() { Ok(()) } else { bail!("{}", sql::join(faults, "\n")) }
}

fn examine(subject: &Subject, slow: &mut Vec<(TableId, String, String)>) -> Result<()> {
    let Subject { id, layout, .. } = subject;
    let key = subject.key()?;
    let Rule::Keyed { text_keys, .. } = &layout.rule else { return Ok(()) };
    for column in key {
        let ColumnType::Text { collation, .. } = &column.kind else { continue };
        let compares_bytes = collation.ends_with("_nopad_bin") || collation.ends_with("_0900_bin");
        match text_keys {
            TextKeys::Raw if !compares_bytes && layout.shards.len() > 1 => {
                slow.push((id.clone(), column.name.clone(), collation.clone()));
            }
            TextKeys::Collated(named) if Collation::named(collation) != layout.collation() => bail!(
                "{id} places keys by the collation {named}, but its column {} has {collation}. Change one to match the other",
                column.name
            ),
            _ => {}
        }
    }
    Ok(())
}

/// Each server is asked once about each collation. One that does not answer is asked when it does.
async fn compare_weights(control: &Control, subject: &Subject) -> Result<()> {
    let Some(collation) = subject.layout.collation() else { return Ok(()) };
    let groups: BTreeSet<_> =
        Place::all(&control.config(), &subject.layout).concat().iter().map(|place| place.group).collect();
    for group in groups.into_iter().filter(|&group| control.is_up(group)) {
        let known = control.model().weights_agree.get(&(group, collation.name())).copied();
        let Some(agree) = (if known.is_some() { known } else { ask(control, group, collation).await }) else {
            continue;
        };
        control.model().weights_agree.insert((group, collation.name()), agree);
        ensure!(
            agree,
            "{} places keys by the collation {}, which {} lacks or weighs differently. Name a collation that it has, \
             or replace `collation` by `exact_keys = true`",
            subject.id,
            collation.name(),
            control.servers.describe(group)
        );
    }
    Ok(())
}

async fn ask(control: &Control, group: GroupId, collation: &Collation) -> Option<bool> {
    const UNKNOWN_CHARSET: u16 = 1115;
    const UNKNOWN_COLLATION: u16 = 1273;
    let mut link = control.servers.link(group).await.ok()?;
    let query = async { Ok(link.query_first(collation.check_sql()).await?) };
    match within(Duration::from_secs(5), control, group, query).await {
        Ok(agree) => {
            link.release();
            agree
        }
        Err(error) => matches!(server_code(&error), Some(UNKNOWN_CHARSET | UNKNOWN_COLLATION)).then_some(false),
    }
}
