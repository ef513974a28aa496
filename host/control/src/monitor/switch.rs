//! An operator's switch of a group's primary. Statements wait while the new one catches up.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use shardcat_config::GroupId;
use shardcat_topology::Seat;
use tokio::time::{sleep, timeout};

use super::reading::{Reading, read};
use crate::backend::connect;
use crate::change::{Change, Edit};
use crate::operations::{self, Operations};
use crate::{Control, board};

const ANSWER_LIMIT: Duration = Duration::from_secs(1);
const CATCH_UP_LIMIT: Duration = Duration::from_secs(4);

async fn look(seat: &Seat) -> Result<Reading> {
    let asked = timeout(ANSWER_LIMIT, async { read(&mut connect(&seat.atom.terms.endpoint).await?).await }).await;
    asked.map_err(anyhow::Error::from).flatten().with_context(|| format!("{} does not answer", seat.address))
}

pub async fn switch(control: &Arc<Control>, user: &str, group: GroupId, position: usize) -> Result<()> {
    let topology = control.topology();
    let (roster, settings) = (&topology.rosters[group], &topology.config.groups[group]);
    let (old, new) = (roster.primary(), &roster.seats[position]);
    if position == roster.primary {
        return Ok(());
    }
    let address = &new.address;
    ensure!(
        roster.weights(position).write > 0 && new.status.writes(),
        "the weights or the status of {address} allow no writes"
    );
    look(new).await?;
    let mut change = Change::propose(control, user, Edit::Pause(settings.name.clone())).await?;
    // Statements on a primary that does not answer will not end, and the switch cuts them off.
    match look(old).await {
        Ok(_) => change.hold_soon().await?,
        Err(_) => change.hold_at_once().await?,
    }
    let (last, began) = (look(old).await.ok().and_then(|old| old.logged), Instant::now());
    loop {
        let reading = look(new).await?;
        let has_all = last
            .as_ref()
            .is_none_or(|last| reading.applied.contains(last) || reading.logged.is_some_and(|it| it.contains(last)));
        if has_all && !reading.is_read_only {
            break;
        }
        let why = if has_all {
            "is read-only. Promote it first"
        } else {
            "lacks some of the primary's transactions. Let it catch up"
        };
        ensure!(began.elapsed() < CATCH_UP_LIMIT, "{address} {why}");
        sleep(Duration::from_millis(10)).await;
    }
    let mut operations: Operations = control.board.read(operations::KEY)?;
    operations.set_primary(settings, position);
    change.commit_with(vec![(operations::KEY, Some(board::encode(&operations)))]).await
}
