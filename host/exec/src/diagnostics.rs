//! The last statement's warnings and error. They are fetched at once, since its connection then serves others.

use shardcat_cluster::Connection;
use shardcat_plan::utility::DiagnosticsPlan;
use shardcat_sql::Statement;
use shardcat_wire::{ColumnFlags, ColumnType, Outcome, ResultColumn, SqlError, row_of};

use crate::Sink;
use crate::names::Names;
use crate::sink::emit;

/// MySQL's default `max_error_count`.
const MAX_KEPT: usize = 1024;
/// Deprecated syntax, optimizer hints and optimizer limits, of which one server warns once.
const ABOUT_THE_STATEMENT: [&[u8]; 9] =
    [b"1064", b"1287", b"1681", b"3126", b"3128", b"3170", b"3719", b"3720", b"4095"];
const ERROR: &[u8] = b"Error";

#[derive(PartialEq, Eq)]
pub(crate) struct Entry {
    pub level: Vec<u8>,
    pub code: Vec<u8>,
    pub message: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct Diagnostics {
    entries: Vec<Entry>,
    /// Also those that were not kept.
    count: usize,
    /// The current statement's.
    pub fresh: Vec<Entry>,
    /// Warnings about the statement itself that a further shard gave again.
    repeats: u16,
    /// The current statement leaves the last one's in place, unless it has its own.
    pub keeps_previous: bool,
}

impl Diagnostics {
    pub fn begin_statement(&mut self) {
        self.fresh.clear();
        self.repeats = 0;
        self.keeps_previous = false;
    }

    pub fn end_statement(&mut self, result: &mut Result<Outcome, SqlError>) {
        if let Ok(outcome) = result
            && self.repeats > 0
        {
            outcome.warnings = outcome.warnings.saturating_sub(std::mem::take(&mut self.repeats));
            restate_warnings(outcome);
        }
        let reported = result.as_ref().map_or(0, |outcome| outcome.warnings.into());
        if let Err(SqlError { code, message, .. }) = result {
            self.fresh.push(Entry { level: ERROR.into(), code: code.to_string().into(), message: message.clone() });
        }
        if !(self.keeps_previous && self.fresh.is_empty()) {
            self.count = self.fresh.len().max(reported);
            std::mem::swap(&mut self.entries, &mut self.fresh);
        }
    }

    /// All, and the errors among them.
    pub fn counts(&self) -> (usize, usize) {
        (self.count, self.entries.iter().filter(|entry| entry.level == ERROR).count())
    }

    /// Takes the warnings of the statement that just gave `outcome` on this connection.
    pub async fn collect(
        connection: &mut Connection,
        outcome: &Outcome,
        names: Names<'_>,
    ) -> Result<Warnings, SqlError> {
        if outcome.warnings == 0 {
            return Ok(Warnings::default());
        }
        let warnings = connection.query("SHOW WARNINGS").await?;
        let entry = |cells: Vec<Option<&[u8]>>| {
            let cell = |position: usize| cells.get(position).copied().flatten().unwrap_or_default().to_vec();
            Entry { level: cell(0), code: cell(1), message: names.message(cell(2)) }
        };
        Ok(Warnings(warnings.cells().map(entry).collect()))
    }

    pub fn add(&mut self, warnings: Warnings) {
        let earlier = self.fresh.len();
        for entry in warnings.0 {
            if ABOUT_THE_STATEMENT.contains(&&entry.code[..]) && self.fresh[..earlier].contains(&entry) {
                self.repeats = self.repeats.saturating_add(1);
            } else if self.fresh.len() < MAX_KEPT {
                self.fresh.push(entry);
            }
        }
    }

    /// For a statement in which the proxy may have repeated an expression, and with it a warning about its syntax.
    pub fn add_once(&mut self, warnings: Warnings) {
        warnings.0.into_iter().for_each(|entry| self.add(Warnings(vec![entry])));
    }

    /// Returns the number of rows sent.
    pub async fn show(
        &mut self,
        plan: &DiagnosticsPlan,
        statement: &Statement<'_>,
        sink: &mut dyn Sink,
    ) -> Result<u64, SqlError> {
        self.keeps_previous = true;
        let decimals = if statement.dialect.mariadb { 39 } else { 31 };
        let required = ResultColumn { flags: ColumnFlags::NOT_NULL_FLAG, decimals, ..ResultColumn::TEXT };
        if plan.count_only {
            let (label, count) = if plan.errors_only {
                ("@@session.error_count", self.counts().1)
            } else {
                ("@@session.warning_count", self.count)
            };
            let row = row_of([Some(count.to_string())]);
            return emit(sink, &[(label, ResultColumn::unsigned(ColumnType::MYSQL_TYPE_LONGLONG, 21))], vec![row])
                .await
                .map(|_| 1);
        }
        let mut code = ResultColumn::unsigned(ColumnType::MYSQL_TYPE_LONG, 4);
        code.flags |= ColumnFlags::NOT_NULL_FLAG;
        let (offset, count) = plan.window.bind(statement)?;
        let wanted = self.entries.iter().filter(|entry| !plan.errors_only || entry.level == ERROR);
        let rows = wanted.skip(offset as usize).take(count.map_or(usize::MAX, |count| count as usize));
        let rows: Vec<_> = rows.map(|entry| row_of([&entry.level, &entry.code, &entry.message].map(Some))).collect();
        let row_count = rows.len() as u64;
        emit(sink, &[("Level", required), ("Code", code), ("Message", required)], rows).await.map(|_| row_count)
    }
}

/// Makes the count in its text follow the one beside it.
pub(crate) fn restate_warnings(outcome: &mut Outcome) {
    if let Some(at) = memchr::memmem::rfind(&outcome.info, b"Warnings: ") {
        outcome.info.splice(at.., format!("Warnings: {}", outcome.warnings).into_bytes());
    }
}

/// One shard's.
#[derive(Default)]
pub(crate) struct Warnings(pub Vec<Entry>);
