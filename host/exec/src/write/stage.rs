//! A temporary table with the columns, defaults, checks and unique keys of a real one, on a side connection.

use std::rc::Rc;

use shardcat_catalog::cells::Cell;
use shardcat_catalog::{Column, ColumnType};
use shardcat_cluster::{Lease, Settings};
use shardcat_plan::write::{ROW_NUMBER, Stand, Subject, is_unread};
use shardcat_plan::{Effects, Variable};
use shardcat_sql::quote;
use shardcat_wire::{Cells, Outcome, SqlError};

use super::record::{Record, inserts, stored};
use super::values::column;
use crate::Session;
use crate::diagnostics::{Diagnostics, Warnings};
use crate::relay::stream;
use crate::run::Run;
use crate::sink::Collector;
use crate::variables::{Readback, read_back};

pub(super) struct Stage<'a> {
    pub subject: &'a Subject,
    pub stand: Stand,
    lease: Lease,
    name: String,
    /// After the table's own: the row's number, then the imports.
    added: Vec<Column>,
    client: Rc<Settings>,
    lossless: Rc<Settings>,
}

/// What a server said to the client's statement.
pub(super) struct Verdict {
    pub outcome: Outcome,
    pub warnings: Warnings,
    pub readback: Readback,
    pub returned: Collector,
}

impl Session {
    pub(super) async fn with_stage<'a, T, E: From<SqlError>>(
        &mut self,
        subject: &'a Subject,
        imports: &[Column],
        run: Run<'_>,
        work: impl AsyncFnOnce(&mut Self, &mut Stage<'a>) -> Result<T, E>,
    ) -> Result<T, E> {
        let copies = subject.shards().flat_map(|shard| subject.copies(shard, run.catalog));
        let model = copies.min_by_key(|target| self.cost(target.group)).expect("a table has a shard");
        let (stand, lossless) = (subject.stand_in(model.places[0].1, run.catalog), self.lossless().settings.clone());
        let number = column(ROW_NUMBER.into(), ColumnType::Integer { min: 0, max: i64::MAX.into() }, "BIGINT".into());
        let mut stage = Stage {
            subject,
            lease: self.worker.primary(model.group).side_lease(&lossless).await?,
            name: quote::name(&<[_; 2]>::from(stand.routing.physical_name(0, &stand.target, run.catalog))),
            stand,
            added: [&[number], imports].concat(),
            client: self.variables.settings.with([("sql_safe_updates", Some("0".into()))]),
            lossless,
        };
        self.imitate_temporaries(&mut stage.lease, &subject.routing, &model, run).await?;
        let result = match stage.create(&subject.physical_name(&model, run.catalog), run).await {
            Ok(()) => work(self, &mut stage).await,
            Err(error) => Err(run.names(&subject.routing, &model).error(error).into()),
        };
        let drop = format!("DROP TEMPORARY TABLE IF EXISTS {}", stage.name);
        if stage.own(&drop).await.is_err() || subject.table().is_temporary() {
            stage.lease.taint();
        }
        result
    }
}

impl Stage<'_> {
    async fn own(&mut self, sql: &str) -> Result<(), SqlError> {
        self.lease.adopt(&self.lossless).await?;
        self.lease.execute(sql).await.map(drop)
    }

    async fn create(&mut self, model: &str, run: Run<'_>) -> Result<(), SqlError> {
        // Only MariaDB has a RETURNING * that would show them.
        let hidden = if run.statement.dialect.mariadb { " INVISIBLE" } else { "" };
        let define = |column: &Column| {
            let collation = match &column.kind {
                ColumnType::Text { collation, .. } => format!("COLLATE `{collation}`"),
                ColumnType::Enum | ColumnType::Set => "CHARACTER SET utf8mb4".into(),
                _ => String::new(),
            };
            format!("{} {} {collation} NULL{hidden}", column.name, column.declared_type)
        };
        let (name, added) = (&self.name, self.added.iter().map(define).collect::<Vec<_>>().join(", "));
        let defaults = self.subject.definition().columns.iter().filter_map(|column| column.default.as_deref());
        // LIKE is slower, refuses partitions and FULLTEXT keys, and waits behind an ALTER. But it keeps every default.
        let statements = if defaults.into_iter().any(is_unread) {
            // MariaDB ignores ON UPDATE CURRENT_TIMESTAMP in a temporary table that has been altered, so the stage is a copy.
            let template = format!("{}_template`", name.strip_suffix('`').expect("a quoted name"));
            vec![
                format!("DROP TEMPORARY TABLE IF EXISTS {template}"),
                format!("CREATE TEMPORARY TABLE {template} LIKE {model}"),
                format!("ALTER TABLE {template} ADD ({added})"),
                format!("CREATE TEMPORARY TABLE {name} LIKE {template}"),
                format!("DROP TEMPORARY TABLE {template}"),
            ]
        } else {
            let shown = self.lease.query(format!("SHOW CREATE TABLE {model}")).await?;
            let shown = String::from_utf8_lossy(shown.first().get(1).copied().flatten().unwrap_or_default());
            let definition = temporary_definition(&shown, &added).ok_or_else(|| {
                let what = format_args!("a write across shards to the view `{}`", self.subject.table().name);
                SqlError::unsupported(what, "write its table")
            })?;
            vec![format!("CREATE TEMPORARY TABLE {name} {definition}")]
        };
        // A statement that was cut short may have left one.
        self.lease.send(format!("DROP TEMPORARY TABLE IF EXISTS {name}"));
        statements.into_iter().for_each(|sql| self.lease.send(sql));
        self.lease.settle().await.map(drop)
    }

    pub async fn clear(&mut self) -> Result<(), SqlError> {
        self.own(&format!("DELETE FROM {}", self.name)).await
    }

    /// Each row with its number and its imports, if it has them.
    pub async fn load<'r>(
        &mut self,
        rows: impl Iterator<Item = (&'r Record, Option<usize>, &'r [Cell])>,
        run: Run<'_>,
    ) -> Result<(), SqlError> {
        let positions = stored(self.subject);
        let columns: Vec<_> = self.subject.columns(&positions).into_iter().chain(&self.added).collect();
        let cells = |(record, number, imports): (&Record, Option<usize>, &[Cell])| {
            let mut cells = record.pick(&positions);
            cells.push(number.map(|number| number.to_string().into_bytes()));
            cells.extend_from_slice(imports);
            cells.resize(columns.len(), None);
            cells
        };
        for sql in inserts(&self.name, &columns, rows.map(cells)) {
            self.lease.adopt(&self.lossless).await?;
            let loaded = self.lease.execute(sql).await;
            loaded.map_err(|error| run.names(&self.stand.routing, &self.stand.target).error(error))?;
        }
        Ok(())
    }

    /// Runs a statement with the client's settings.
    pub async fn run(
        &mut self,
        sql: &[u8],
        effects: &Effects,
        insert_id: u64,
        run: Run<'_>,
    ) -> Result<Verdict, SqlError> {
        let (names, mut returned) = (run.names(&self.stand.routing, &self.stand.target), Collector::default());
        self.lease.adopt(&self.client).await?;
        if effects.changes.contains(&Variable::InsertId) {
            self.lease.execute(format!("SET last_insert_id = {insert_id}")).await?;
        }
        self.lease.send(sql);
        let outcome = stream(&mut self.lease, names, &mut returned, &mut None).await.map_err(|error| {
            if !effects.changes.is_empty() {
                self.lease.taint();
            }
            names.error(error)
        })?;
        let warnings = Diagnostics::collect(&mut self.lease, &outcome, names).await?;
        let readback = read_back(&mut self.lease, &effects.changes, true).await?;
        Ok(Verdict { outcome, warnings, readback, returned })
    }

    /// With their numbers, in the order that an UPDATE met them.
    pub async fn rows(&mut self, by_number: bool) -> Result<Vec<(Option<usize>, Record)>, SqlError> {
        let order = if by_number { format!("ORDER BY {ROW_NUMBER}") } else { String::new() };
        let sql = format!("SELECT {ROW_NUMBER}, {} FROM {} {order}", Record::selected(self.subject), self.name);
        self.lease.adopt(&self.lossless).await?;
        let read = |row: Vec<u8>| {
            let mut cells = Cells::new(&row);
            let number = cells.next().flatten().and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
            Ok((number, Record::read(self.subject, 0, &mut cells)?))
        };
        self.lease.query(sql).await?.rows.into_iter().map(read).collect()
    }
}

/// From SHOW CREATE TABLE, which has a line for each column, key and constraint. None for a view.
fn temporary_definition(shown: &str, added: &str) -> Option<String> {
    let (body, options) = shown
        .strip_prefix("CREATE TABLE ")
        .or(shown.strip_prefix("CREATE TEMPORARY "))?
        .split_once("\n")?
        .1
        .split_once("\n) ")?;
    let is_foreign = |line: &str| line.starts_with("  CONSTRAINT ") && line.contains(" FOREIGN KEY (");
    let is_kept =
        |line: &&str| !(line.starts_with("  FULLTEXT ") || line.starts_with("  SPATIAL ") || is_foreign(line));
    let parts: Vec<_> = body.split(",\n").filter(is_kept).collect();
    let words = options.split_whitespace().take_while(|word| !word.starts_with("COMMENT="));
    let text: Vec<_> = words.filter(|word| word.starts_with("CHARSET=") || word.starts_with("COLLATE=")).collect();
    Some(format!("({}, {added}) ENGINE=InnoDB {}", parts.join(","), text.join(" ")))
}
