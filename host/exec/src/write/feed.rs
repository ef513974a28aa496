//! INSERT ... SELECT and subqueries in an INSERT: reads first, and then inserts what it read as values.

use shardcat_catalog::{Column, Definition};
use shardcat_plan::write::FeedPlan;
use shardcat_wire::{Cells, ColumnType, Outcome, SqlError};

use super::counts::{NO_RECORDS, count_check_failure, records, renumber};
use super::values::{Reading, column_for, is_lossy, literal, takes_number};
use crate::diagnostics::{Entry, Warnings};
use crate::run::Run;
use crate::{Session, Sink};

impl Session {
    /// Inside a statement's scope.
    pub(super) async fn feed(
        &mut self,
        plan: &FeedPlan,
        table: &Definition,
        run: Run<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, SqlError> {
        let target = |position: usize| plan.columns.get(position).map(|&column| &table.columns[column].kind);
        let reading = self.read_source(plan, table, run).await?;
        let sources: Vec<Column> =
            reading.formats().into_iter().map(|format| column_for(format, run.catalog)).collect::<Result<_, _>>()?;
        let literals = |row: &Vec<u8>| -> Vec<String> {
            let cells = Cells::new(row).zip(&sources).enumerate();
            cells.map(|(position, (cell, source))| literal(source, cell, target(position))).collect()
        };
        let mut rows = reading.result.rows.iter().map(literals).peekable();
        if !plan.has_query() {
            return self.run_nested(&plan.insert(run.statement, b"", &rows.next().unwrap_or_default()), sink).await;
        }

        let (mut batches, mut done, mut first_id) = (Vec::new(), 0, None);
        // Outside strict mode, only an INSERT of one row rejects NULL for a NOT NULL column. So no batch is cut to one row.
        let is_lenient = !run.statement.dialect.strict && !plan.ignore;
        let batch_bytes = 4 * shardcat_thresholds::get().write_batch_bytes;
        while let Some(mut first) = rows.next() {
            let imports = first.split_off(plan.columns.len());
            let (mut values, mut count) = (format!("({})", first.join(",")), 1);
            // The rows of one result have to come from one statement.
            while (values.len() < batch_bytes || plan.returns || (is_lenient && (count == 1 || rows.len() == 1)))
                && let Some(next) = rows.next_if(|next| next[first.len()..] == imports)
            {
                values.extend([",(", &next[..first.len()].join(","), ")"]);
                count += 1;
            }
            if plan.returns && rows.peek().is_some() {
                let what = "RETURNING in an upsert across shards that names the query's columns";
                return Err(SqlError::unsupported(what, "use VALUES(column)"));
            }
            let (earlier, id) = (self.diagnostics.fresh.len(), self.facts.insert_id);
            self.generated_id = None;
            let result = self.run_nested(&plan.insert(run.statement, values.as_bytes(), &imports), sink).await;
            let mut result = if plan.ignore { self.ignore_check_failure(result) } else { result };
            if let Ok(outcome) = &mut result {
                count_check_failure(outcome, self.diagnostics.fresh[earlier..].iter());
            }
            let warnings = self.diagnostics.fresh[earlier..].iter_mut();
            warnings.for_each(|entry| _ = renumber(&mut entry.message, |row| done + row));
            batches.push((
                count,
                result.map_err(|mut error| {
                    renumber(&mut error.message, |row| done + row);
                    error
                })?,
            ));
            first_id = first_id.or(self.generated_id).or(Some(self.facts.insert_id).filter(|&new| new != id));
            // `LAST_INSERT_ID()` keeps its earlier value until the whole statement ends.
            if self.generated_id.is_some() {
                self.facts.insert_id = id;
            }
            done += count;
        }
        self.facts.insert_id = first_id.unwrap_or(self.facts.insert_id);
        self.rows_sent = plan.returns.then_some(done as u64);
        let last_id = batches.last().map_or(0, |(_, outcome)| outcome.insert_id);
        batches.push((0, Outcome { warnings: reading.warnings, ..Outcome::default() }));
        let outcome = Outcome { insert_id: first_id.unwrap_or(last_id), ..records(&batches, plan.ignore) };
        Ok(if plan.returns { Outcome { warnings: outcome.warnings, ..Outcome::default() } } else { outcome })
    }

    /// For a batch of an INSERT IGNORE. MariaDB skips a row that fails a CHECK constraint, but not in a statement of one row.
    pub(super) fn ignore_check_failure(&mut self, result: Result<Outcome, SqlError>) -> Result<Outcome, SqlError> {
        const CONSTRAINT_FAILED: u16 = 4025;
        match result {
            Err(SqlError { code: CONSTRAINT_FAILED, message, .. }) if self.variables.dialect.mariadb => {
                let code = CONSTRAINT_FAILED.to_string().into();
                self.diagnostics.add(Warnings(vec![Entry { level: "Warning".into(), code, message }]));
                Ok(Outcome { warnings: 1, info: NO_RECORDS.into(), ..Outcome::default() })
            }
            other => other,
        }
    }

    async fn read_source(&mut self, plan: &FeedPlan, table: &Definition, run: Run<'_>) -> Result<Reading, SqlError> {
        let (query, is_strict) = (plan.read(run.statement, &[]), run.statement.dialect.strict && !plan.ignore);
        let before = (self.variables.clone(), self.diagnostics.fresh.len());
        let reading = self.read_for_write(&query, is_strict).await?;
        let formats = reading.formats();
        plan.check_width(formats.len())?;
        let target = |position: usize| plan.columns.get(position).map(|&column| &table.columns[column].kind);
        let lossy: Vec<_> = formats.iter().enumerate().map(|(at, &format)| is_lossy(format, target(at))).collect();
        let is_rounded = |at: &usize| {
            let is_decimal = formats[*at].kind == ColumnType::MYSQL_TYPE_NEWDECIMAL;
            plan.is_quotient(*at) && is_decimal && takes_number(target(*at))
        };
        let rounded: Vec<_> = (0..formats.len()).filter(is_rounded).collect();
        if !lossy.contains(&true) && rounded.is_empty() {
            return Ok(reading);
        }
        // Only the result tells the types, so the query runs again.
        drop(reading);
        self.variables = before.0;
        self.diagnostics.fresh.truncate(before.1);
        let query = plan.read(run.statement, &rounded);
        let query = if lossy.contains(&true) { FeedPlan::as_numbers(&query, &lossy) } else { query };
        self.read_for_write(&query, is_strict).await
    }
}
