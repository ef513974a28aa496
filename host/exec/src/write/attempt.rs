//! A write of several steps that succeeds or fails as a whole, and starts again if it loses a race.

use std::rc::Rc;
use std::time::Duration;

use shardcat_catalog::cells::LENIENT_MODE;
use shardcat_sql::{Charset, Dialect};
use shardcat_wire::{SqlError, code};

use crate::Session;
use crate::variables::Variables;

const MAX_ATTEMPTS: u32 = 12;
const IMPATIENT_ATTEMPTS: u32 = 6;

/// Why an attempt was undone.
pub(super) enum Halt {
    Failed(SqlError),
    /// Another row is in the way, or may be once its transaction ends.
    Raced,
    /// The table's placement has changed, so the statement has to be planned again.
    Outdated,
}

impl From<SqlError> for Halt {
    fn from(error: SqlError) -> Self {
        Self::Failed(error)
    }
}

/// Two statements that have each written a row must not wait for each other's. So at first they both back off.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Patience {
    BacksOff,
    Waits,
}

/// The earlier values of some settings.
#[must_use]
pub(super) struct Overridden(Vec<(&'static str, Option<String>)>);

impl Session {
    pub(super) async fn attempt<T>(&mut self, work: impl AsyncFnOnce(&mut Self) -> Result<T, Halt>) -> Result<T, Halt> {
        let before = (self.variables.clone(), self.facts.insert_id, self.diagnostics.fresh.len());
        let (is_alone, characteristics) = (self.transaction.is_none(), self.next_transaction.clone());
        let scope = self.begin_statement();
        let halt = match work(self).await {
            Ok(done) => return Ok(self.end_statement(scope, Ok(done)).await?),
            Err(halt) => halt,
        };
        let cause = if let Halt::Failed(error) = &halt { error.clone() } else { lost_races() };
        let _ = self.end_statement::<()>(scope, Err(cause)).await;
        let halt = match halt {
            Halt::Failed(error) if error.code == code::DEADLOCK && is_alone => Halt::Raced,
            Halt::Failed(_) => return Err(halt),
            other => other,
        };
        (self.variables, self.facts.insert_id, self.next_transaction) = (before.0, before.1, characteristics);
        self.diagnostics.fresh.truncate(before.2);
        Err(halt)
    }

    /// None if the statement has to be planned again.
    pub(super) async fn persist<T>(
        &mut self,
        mut work: impl AsyncFnMut(&mut Self, Patience) -> Result<T, Halt>,
    ) -> Result<Option<T>, SqlError> {
        for count in 0..MAX_ATTEMPTS {
            let patience = if count < IMPATIENT_ATTEMPTS { Patience::BacksOff } else { Patience::Waits };
            match self.attempt(async |session| work(session, patience).await).await {
                Ok(done) => return Ok(Some(done)),
                Err(Halt::Failed(error)) => return Err(error),
                Err(Halt::Outdated) => return Ok(None),
                Err(Halt::Raced) => {
                    let longest = 2 << count.min(IMPATIENT_ATTEMPTS);
                    tokio::time::sleep(Duration::from_millis(rand::random_range(0..longest))).await;
                }
            }
        }
        Err(lost_races())
    }

    pub(super) fn override_setting(&mut self, name: &'static str, value: &str) -> Overridden {
        let earlier = Overridden(vec![(name, self.variables.settings.get(name).map(str::to_owned))]);
        self.restore(Overridden(vec![(name, Some(value.to_owned()))]));
        earlier
    }

    /// Gives every server that the statement reaches the same time.
    pub(super) fn stop_clock(&mut self, is_read: bool) -> Overridden {
        match is_read.then(|| self.variables.at_one_instant().settings).as_ref().and_then(|at| at.get("timestamp")) {
            Some(instant) => self.override_setting("timestamp", instant),
            None => Overridden(Vec::new()),
        }
    }

    /// Keeps whatever else the statement has changed.
    pub(super) fn restore(&mut self, earlier: Overridden) {
        if !earlier.0.is_empty() {
            let settings = self.variables.settings.with(earlier.0);
            self.variables = Rc::new(Variables { settings, ..Variables::clone(&self.variables) });
        }
    }

    /// The session's variables, but fit to carry stored rows.
    pub(super) fn lossless(&self) -> Rc<Variables> {
        let settings = [
            ("character_set_client", Some("'utf8mb4'")),
            ("collation_connection", Some("'utf8mb4_general_ci'")),
            ("character_set_results", Some("NULL")),
            ("time_zone", Some("'+00:00'")),
            ("sql_mode", Some(LENIENT_MODE)),
            ("sql_select_limit", None),
            ("sql_safe_updates", Some("0")),
        ];
        Rc::new(Variables {
            settings: self.variables.settings.with(settings.map(|(name, value)| (name, value.map(str::to_owned)))),
            dialect: Dialect { charset: Charset::UTF8, ..self.variables.dialect },
            ..Variables::clone(&self.variables)
        })
    }

    pub(super) async fn losslessly<T>(&mut self, work: impl AsyncFnOnce(&mut Self) -> T) -> T {
        let lossless = self.lossless();
        let own = std::mem::replace(&mut self.variables, lossless);
        let done = work(self).await;
        self.variables = own;
        done
    }
}

fn lost_races() -> SqlError {
    SqlError::own(code::LOCK_WAIT_TIMEOUT, "other transactions keep writing the same rows; run the statement again")
}
