//! Counts a session's statements, and refuses those that are blocked or over a limit.

use std::time::Instant;

use shardcat_control::traffic::Finished;
use shardcat_plan::routing::{Routing, Target};
use shardcat_sql::Statement;
use shardcat_topology::Permit;
use shardcat_wire::{Outcome, SqlError, code};

use crate::worker::Current;
use crate::{Session, Sink};

impl Session {
    /// Runs a statement that a client sent.
    pub(crate) async fn run_counted(
        &mut self,
        statement: &Statement<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, SqlError> {
        let (began, digest, current) = (Instant::now(), statement.digest(), self.worker.catalog());
        let result = match self.admit(statement, digest, &current) {
            Ok(_permits) => self.run(statement, sink).await,
            Err(error) => Err(error),
        };
        let rows = self.rows_sent.unwrap_or(result.as_ref().map_or(0, |outcome| outcome.affected_rows));
        let finished = Finished { digest, took: began.elapsed(), rows, has_failed: result.is_err() };
        self.worker.sheet.count(&finished, || statement.general_text());
        if finished.took >= current.rules.slow {
            let text = match current.config.monitoring.slow_literals {
                true => String::from_utf8_lossy(statement.bytes(statement.all())).into_owned(),
                false => statement.general_text(),
            };
            self.worker.shared.control.traffic.note_slow(&self.facts.identity.user, finished.took, text);
        }
        result
    }

    fn admit(
        &mut self,
        statement: &Statement<'_>,
        digest: u64,
        current: &Current,
    ) -> Result<[Option<Permit>; 2], SqlError> {
        if let Some(lost) = self.servers.kept.iter().find(|pool| !pool.is_intact()) {
            self.is_over = true;
            return Err(lost.lost());
        }
        let (rules, user) = (&current.rules, &self.facts.identity.user);
        // A transaction can always be ended.
        if (rules.shapes.is_empty() && rules.users.is_empty())
            || statement.is(0, "COMMIT")
            || statement.is(0, "ROLLBACK")
        {
            return Ok([None, None]);
        }
        let over = |what: &str, limit| {
            SqlError::own(code::USER_LIMIT, format_args!("{what} may have {limit} at most; try again"))
        };
        let by_shape = rules.shapes.get(&digest).map(|rule| {
            rule.limiter.admit().map_err(|limit| match rule.limiter.limit.concurrent {
                Some(0) => SqlError::own(
                    code::NOT_ALLOWED,
                    format_args!("statements of this shape are blocked; an administrator can UNBLOCK '{digest:016x}'"),
                ),
                _ => over("this shape", limit),
            })
        });
        let by_user =
            || rules.users.get(user).map(|it| it.admit().map_err(|limit| over(&format!("user {user}"), limit)));
        Ok([by_shape.transpose()?, by_user().transpose()?])
    }

    pub(crate) fn count_shards(&self, routing: &Routing, targets: &[Target]) {
        for (position, reference) in routing.references.iter().enumerate().filter(|(_, it)| !it.table.is_temporary()) {
            self.worker.sheet.count_shards(reference.table.key(), targets.iter().map(|target| target.places[position]));
        }
    }
}
