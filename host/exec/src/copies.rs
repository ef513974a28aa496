//! Moves a read on to another copy, or from a replica to its primary, when it fails before the client has been sent anything.

use std::io;
use std::task::{Context, Poll};

use shardcat_plan::Plan;
use shardcat_wire::{ColumnDefinition, Outcome, SqlError, code};

use crate::run::Run;
use crate::{Session, Sink};

/// Whether the plan only reads, and more than one group may be able to answer it.
pub(crate) fn has_choice(plan: &Plan) -> bool {
    let references = plan.routing().map_or(&[][..], |routing| &routing.references);
    // The first shard stands for all, so that a table of many shards costs no more.
    let is_copied = references.iter().any(|it| it.table.layout.shards.first().is_some_and(|it| it.copies.len() > 1));
    (is_copied || references.is_empty()) && matches!(plan, Plan::Select(_) | Plan::Set(_))
}

impl Session {
    pub(crate) async fn execute_on_any_copy(
        &mut self,
        plan: &Plan,
        run: Run<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Option<Outcome>, SqlError> {
        let worker = self.worker.clone();
        let groups = 0..run.catalog.config.groups.len();
        let distances = || groups.clone().map(|group| usize::from(worker.primary(group).distance())).sum::<usize>();
        let (mut sink, mut others) = (Watched { sink, has_begun: false }, groups.clone().skip(1));
        loop {
            let (before, was_inside) = (distances(), self.transaction.is_some());
            let result = self.execute(plan, run, &mut sink).await;
            // A replica may also fail for lack of a table or a column that is on its way there.
            let is_stopped = |error: &SqlError| [code::INTERRUPTED, code::NET_WRITE].contains(&error.code);
            if result.as_ref().is_err_and(|it| !is_stopped(it))
                && !sink.has_begun
                && self.servers.fall_back_to_primary()
            {
                continue;
            }
            let moves_on = result.as_ref().is_err_and(|error| error.code == code::NODE_UNREACHABLE)
                && !sink.has_begun
                && self.transaction.as_mut().map_or(!was_inside, |transaction| transaction.has_its_connections())
                // Otherwise the same copy would be chosen again.
                && distances() > before;
            if !moves_on || others.next().is_none() {
                return result;
            }
        }
    }
}

struct Watched<'a> {
    sink: &'a mut dyn Sink,
    has_begun: bool,
}

impl Sink for Watched<'_> {
    fn begin(&mut self, columns: usize) {
        self.has_begun = true;
        self.sink.begin(columns);
    }

    fn column(&mut self, definition: &ColumnDefinition<'_>) {
        self.sink.column(definition);
    }

    fn end_columns(&mut self, so_far: &Outcome) {
        self.sink.end_columns(so_far);
    }

    fn row(&mut self, row: &[u8]) -> bool {
        self.sink.row(row)
    }

    fn end_result(&mut self, outcome: &Outcome) {
        self.sink.end_result(outcome);
    }

    fn poll_drain(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.sink.poll_drain(context)
    }
}
