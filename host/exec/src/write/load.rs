//! LOAD DATA LOCAL, a batch of records at a time as the client sends them. Only servers interpret a record.
//!
//! Where the keys are plain to see, each shard loads its own records. Any other batch is loaded into a temporary
//! table, and its rows are then inserted as any statement's are.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::time::Duration;

use shardcat_catalog::{OWN_TABLE_PREFIX, cells};
use shardcat_cluster::Errand;
use shardcat_placement::{ShardId, Value};
use shardcat_plan::routing::integer;
use shardcat_plan::write::LoadPlan;
use shardcat_sql::records::Splitter;
use shardcat_sql::{Charset, quote};
use shardcat_wire::{Cells, Outcome, SqlError, code};

use super::attempt::Halt;
use super::counts::{counts, renumber, total};
use super::record::{inserts, take_cells};
use crate::default_database::may_call_stored_function;
use crate::diagnostics::Diagnostics;
use crate::relay::Access;
use crate::run::Run;
use crate::sink::Collector;
use crate::variables::read_back;
use crate::{Session, Sink};

const MAX_RECORD_BYTES: usize = 256 << 20;
/// As a server's default `net_read_timeout`.
const READ_TIMEOUT: Duration = Duration::from_secs(30);

struct Loading<'a> {
    plan: &'a LoadPlan,
    run: Run<'a>,
    charset: String,
    splitter: Splitter,
    /// Records so far.
    count: usize,
    outcome: Outcome,
}

/// The client's file.
struct Upload<'a> {
    sink: &'a mut dyn Sink,
    text: Vec<u8>,
    has_ended: bool,
}

/// Whole records at the start of a text.
#[derive(Default)]
struct Batch {
    ends: Vec<usize>,
    /// What places each. None if that is not certain of all.
    values: Option<Vec<Value>>,
}

impl Upload<'_> {
    async fn fill(&mut self, size: usize) -> Result<(), SqlError> {
        while !self.has_ended && self.text.len() < size {
            let read =
                tokio::time::timeout(READ_TIMEOUT, poll_fn(|context| self.sink.poll_file(context, &mut self.text)));
            let read = Errand::unless_interrupted(read).await.ok().and_then(Result::ok).and_then(Result::ok);
            // The connection is out of step then, and this error closes it.
            self.has_ended = read.is_none_or(|has_more| !has_more);
            read.ok_or_else(|| SqlError::own(code::NET_WRITE, "the client's file did not arrive whole"))?;
        }
        Ok(())
    }

    /// At least doubles what is in hand, so that a long record is not scanned over and over.
    async fn read_more(&mut self) -> Result<(), SqlError> {
        if self.text.len() > MAX_RECORD_BYTES {
            let message =
                format_args!("a record is over {} MB; check the LINES and ENCLOSED clauses", MAX_RECORD_BYTES >> 20);
            return Err(SqlError::own(code::UNKNOWN, message));
        }
        self.fill(shardcat_thresholds::get().load_batch_bytes.max(self.text.len() * 2)).await
    }
}

impl Session {
    pub(crate) async fn load(
        &mut self,
        plan: &LoadPlan,
        run: Run<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, SqlError> {
        let charset = self.file_charset(plan, run).await?;
        let splitter = plan.splitter(Charset::named(&charset));
        if !sink.request_file(&run.statement.dialect.charset.encode(&run.statement.name(plan.load.file))) {
            return Err(SqlError::own(
                code::NOT_ALLOWED,
                "this client does not send files; turn on its local-infile option",
            ));
        }
        let mut loading = Loading { plan, run, charset, splitter, count: 0, outcome: Outcome::default() };
        let mut upload = Upload { sink, text: Vec::new(), has_ended: false };
        let (clock, scope) = (self.stop_clock(true), self.begin_statement());
        let loaded = self.load_all(&mut loading, &mut upload).await;
        let loaded = self.end_statement(scope, loaded).await;
        self.restore(clock);
        while !upload.has_ended {
            upload.text.clear();
            upload.fill(shardcat_thresholds::get().load_batch_bytes).await?;
        }
        loaded?;
        let (records, Outcome { affected_rows, warnings, .. }) = (loading.count as u64, loading.outcome);
        let (deleted, skipped) = (affected_rows.saturating_sub(records), records.saturating_sub(affected_rows));
        let info = format!("Records: {records}  Deleted: {deleted}  Skipped: {skipped}  Warnings: {warnings}").into();
        Ok(Outcome { affected_rows, warnings, info, ..Outcome::default() })
    }

    /// A server's default is that of the current database, which on our connections is not the table's.
    async fn file_charset(&self, plan: &LoadPlan, run: Run<'_>) -> Result<String, SqlError> {
        if let Some(token) = plan.load.charset {
            return Ok(run.statement.name(token).to_ascii_lowercase());
        }
        let node = &run.catalog.config.nodes[plan.subject.table().layout.shards[0].copies[0]];
        let database = quote::string(node.database.as_bytes(), "utf8mb3");
        let mut lease = self.worker.primary(node.group).side_lease(&self.worker.own_settings).await?;
        let found = lease.query(format!(
            "SELECT default_character_set_name FROM information_schema.schemata WHERE schema_name = {database}"
        ));
        Ok(String::from_utf8_lossy(found.await?.first()[0].unwrap_or(b"utf8mb4")).into_owned())
    }

    async fn load_all(&mut self, loading: &mut Loading<'_>, upload: &mut Upload<'_>) -> Result<(), SqlError> {
        let (mut ignored, mut first_id) = (loading.plan.load.ignored_lines, None);
        while !upload.has_ended {
            upload.read_more().await?;
            let mut start = 0;
            while ignored > 0
                && let Some(length) = loading.splitter.ignored(&upload.text[start..], upload.has_ended)
            {
                // Where fields end as lines do, a server skips nothing.
                (start, ignored) = (start + length, if length == 0 { 0 } else { ignored - 1 });
            }
            let text = &upload.text[start..];
            let batch = if ignored > 0 { Batch::default() } else { self.split(loading, text, upload.has_ended) };
            let end = batch.ends.last().copied().unwrap_or(0);
            match &batch.values {
                _ if batch.ends.is_empty() => {}
                Some(values) => self.load_on_shards(loading, text, &batch.ends, values).await?,
                None => first_id = first_id.or(self.load_by_stage(loading, &text[..end], batch.ends.len()).await?),
            }
            loading.count += batch.ends.len();
            upload.text.drain(..start + end);
        }
        self.facts.insert_id = first_id.unwrap_or(self.facts.insert_id);
        Ok(())
    }

    fn split(&self, Loading { plan, splitter, charset, .. }: &Loading<'_>, text: &[u8], is_last: bool) -> Batch {
        let (mut ends, mut values, mut fields, mut at) = (Vec::new(), Vec::new(), Vec::new(), 0);
        let (charset, mut is_certain) = (Charset::named(charset), plan.placing.is_some());
        while let Some(length) = splitter.record(&text[at..], is_last, &mut fields) {
            is_certain = is_certain
                && !splitter.depends_on_release(&text[at..], &fields)
                && plan.read(&text[at..], &fields, charset, &mut values)
                && !(plan.generated.is_some() && values.last().is_some_and(|id| self.needs_id(id)));
            at += length;
            ends.push(at);
        }
        Batch { ends, values: is_certain.then_some(values) }
    }

    async fn load_on_shards(
        &mut self,
        loading: &mut Loading<'_>,
        text: &[u8],
        ends: &[usize],
        values: &[Value],
    ) -> Result<(), SqlError> {
        let (Loading { plan, run, .. }, subject) = (&*loading, &loading.plan.subject);
        let (plan, run, width) = (*plan, *run, subject.reference().key.len());
        let rows = || values.chunks(width + usize::from(plan.generated.is_some() || width == 0));
        if plan.generated.is_some() {
            let ids = rows().filter_map(|row| integer(&row[width])?.try_into().ok());
            self.pass_given_ids(subject.table(), ids.collect(), run.catalog).await?;
        }
        let keys: Vec<_> = rows().flat_map(|row| row[..width].to_vec()).collect();
        let places = self.place(subject, &keys, ends.len(), run).await.map_err(|halt| match halt {
            Halt::Failed(error) => error,
            _ => SqlError::own(code::LOCK_WAIT_TIMEOUT, "the table's placement changed during the load; run it again"),
        })?;
        let mut deal = BTreeMap::<_, (Vec<u8>, Vec<usize>)>::new();
        for (row, place) in places.iter().enumerate() {
            let target = subject.first_copy(place.shard as ShardId, run.catalog);
            let (file, rows) = deal.entry((target.group, place.shard as ShardId)).or_default();
            file.extend_from_slice(&text[row.checked_sub(1).map_or(0, |before| ends[before])..ends[row]]);
            rows.push(loading.count + row);
        }
        let (mut warnings, mut bad_rows) = (Vec::new(), Vec::new());
        for ((_, shard), (file, rows)) in deal {
            let target = subject.first_copy(shard, run.catalog);
            let (names, physical) =
                (run.names(&subject.routing, &target), subject.routing.physical_name(0, &target, run.catalog));
            let table = quote::qualified(&<[_; 2]>::from(physical), run.statement.dialect.charset);
            let sql = plan.sql(&table, &loading.charset, &run.bindings(&subject.routing), &target);
            self.count_shards(&subject.routing, std::slice::from_ref(&target));
            let mut line = self.line(&target, Access::Write, true).await?;
            // LOAD DATA cannot be prepared, so an empty file resolves the functions of its SET clause.
            if line.connection().needs_database_for_dml() && may_call_stored_function(run.statement) {
                line.connection().upload(&sql, b"").await.map_err(|error| names.error(error))?;
            }
            line.connection().prepare_for_dml(physical.0);
            let in_file = |row: usize| rows.get(row.wrapping_sub(1)).map_or(row, |row| row + 1);
            let outcome = match line.connection().upload(&sql, &file).await.map_err(|error| names.error(error)) {
                Ok(outcome) => outcome,
                // One server stops at the file's first bad row, which a later shard may have.
                Err(mut error) => {
                    let Some(row) = renumber(&mut error.message, in_file) else { return Err(error) };
                    bad_rows.push((row, error));
                    continue;
                }
            };
            check_count(&outcome, rows.len())?;
            let mut last = rows[0];
            for mut entry in Diagnostics::collect(line.connection(), &outcome, names).await?.0 {
                last = renumber(&mut entry.message, in_file).unwrap_or(last);
                warnings.push((last, entry));
            }
            loading.outcome = total([&loading.outcome, &outcome]);
        }
        if let Some((_, error)) = bad_rows.into_iter().min_by_key(|(row, _)| *row) {
            return Err(error);
        }
        warnings.sort_by_key(|(row, _)| *row);
        self.diagnostics.add(crate::diagnostics::Warnings(warnings.into_iter().map(|(_, entry)| entry).collect()));
        Ok(())
    }

    /// Returns the first id that was generated.
    async fn load_by_stage(
        &mut self,
        loading: &mut Loading<'_>,
        file: &[u8],
        count: usize,
    ) -> Result<Option<u64>, SqlError> {
        let subject = &loading.plan.subject;
        let (table, columns) = (subject.table(), cells::stored_columns(subject.definition()));
        let id = loading
            .plan
            .generated
            .and_then(|id| columns.iter().position(|it| it.name == subject.definition().columns[id].name));
        let mut rows = self.interpret(loading, file, count).await?;
        for cell in rows.iter_mut().filter_map(|row| row.get_mut(id?)).filter(|_| !self.variables.zero_is_an_id) {
            cell.take_if(|digits| digits.iter().all(|&digit| digit == b'0'));
        }
        let (verb, mut first_id) = (if loading.plan.load.replace { "REPLACE" } else { "INSERT IGNORE" }, None);
        let before = std::mem::take(&mut self.facts.insert_id);
        for insert in inserts(&quote::name(&[&table.schema, &table.name]), &columns, rows.into_iter()) {
            let sql = insert.replacen("INSERT", verb, 1);
            let outcome =
                self.losslessly(async |it| it.run_nested(sql.as_bytes(), &mut Collector::default()).await).await;
            let outcome = if loading.plan.load.replace { outcome } else { self.ignore_check_failure(outcome) };
            loading.outcome = total([&loading.outcome, &outcome.inspect_err(|_| self.facts.insert_id = before)?]);
            first_id = first_id.or(Some(self.facts.insert_id).filter(|&id| id != 0));
        }
        self.facts.insert_id = before;
        Ok(first_id)
    }

    /// The rows that a server makes of these records. The stage has no key, so it keeps them all, and in order.
    async fn interpret(
        &mut self,
        loading: &mut Loading<'_>,
        file: &[u8],
        count: usize,
    ) -> Result<Vec<Vec<cells::Cell>>, SqlError> {
        let (plan, run, subject) = (loading.plan, loading.run, &loading.plan.subject);
        let (target, columns) = (subject.first_copy(0, run.catalog), cells::stored_columns(subject.definition()));
        let (names, lossless) = (run.names(&subject.routing, &target), self.lossless().settings.clone());
        let parts = [subject.routing.physical_name(0, &target, run.catalog).0, &format!("{OWN_TABLE_PREFIX}load")];
        let (stage, model) = (quote::name(&parts), subject.physical_name(&target, run.catalog));
        let id = plan.generated.map(|id| &subject.definition().columns[id]);
        let id = id.map(|id| format!("({} {} NULL)", quote::name(&[&id.name]), id.declared_type)).unwrap_or_default();
        let list = cells::list(columns.iter().map(|column| quote::name(&[&column.name])));

        let mut lease = self.worker.primary(target.group).side_lease(&lossless).await?;
        self.imitate_temporaries(&mut lease, &subject.routing, &target, run).await?;
        let staged = async {
            lease
                .execute(format!(
                    "CREATE TEMPORARY TABLE {stage} {id} ENGINE = InnoDB SELECT {list} FROM {model} LIMIT 0"
                ))
                .await?;
            lease.adopt(&self.variables.settings).await?;
            if let Some(reset) = plan.reset_variables(run.statement, &loading.charset) {
                lease.execute(reset).await?;
            }
            let table = quote::qualified(&parts, run.statement.dialect.charset);
            let outcome = lease
                .upload(&plan.sql(&table, &loading.charset, &run.bindings(&subject.routing), &target), file)
                .await?;
            let warnings = Diagnostics::collect(&mut lease, &outcome, names).await?;
            let readback = read_back(&mut lease, &plan.effects.changes, true).await?;
            lease.adopt(&lossless).await?;
            let rows = lease.query(format!("SELECT {} FROM {stage}", cells::exact_list(&columns))).await?.rows;
            lease.execute(format!("DROP TEMPORARY TABLE {stage}")).await.map(|_| (outcome, warnings, readback, rows))
        };
        let staged = staged.await;
        if subject.table().is_temporary() {
            lease.taint();
        }
        let (outcome, mut warnings, readback, rows) = staged.map_err(|mut error| {
            lease.taint();
            renumber(&mut error.message, |row| loading.count + row);
            names.error(error)
        })?;
        check_count(&outcome, count)?;
        for entry in &mut warnings.0 {
            renumber(&mut entry.message, |row| loading.count + row);
        }
        self.diagnostics.add(warnings);
        loading.outcome.warnings = loading.outcome.warnings.saturating_add(outcome.warnings);
        self.adopt(readback, run.catalog).await?;
        Ok(rows.iter().map(|row| take_cells(&mut Cells::new(row), columns.len())).collect())
    }
}

fn check_count(outcome: &Outcome, records: usize) -> Result<(), SqlError> {
    match counts(&outcome.info).next() {
        Some(found) if found != records as u64 => {
            let what = "a file that a server divides into other records than the proxy does";
            Err(SqlError::unsupported(what, "check that CHARACTER SET names the file's encoding"))
        }
        _ => Ok(()),
    }
}
