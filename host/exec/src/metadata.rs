//! Answers queries on `information_schema`: the servers' rows about each logical table are renamed and put in temporary
//! tables, and one server runs the query on those.

use std::collections::BTreeMap;
use std::sync::Arc;

use shardcat_catalog::Table;
use shardcat_config::{GroupId, NodeId};
use shardcat_placement::Shard;
use shardcat_plan::routing::Target;
use shardcat_plan::utility::{METADATA_SCHEMA, MetadataPlan, Subject, TOTALS};
use shardcat_sql::{Dialect, quote};
use shardcat_wire::{Cells, ColumnFlags, ColumnType, Outcome, SqlError};

use crate::relay::{Access, stream};
use crate::run::{Job, Run};
use crate::sink::Collector;
use crate::{Session, Sink};

type Row = Vec<Option<String>>;

/// A physical table or database, and the logical one that it stands for.
struct Sample<'a> {
    node: NodeId,
    physical: &'a str,
    schema: &'a str,
    table: Option<&'a Table>,
}

impl Session {
    pub(crate) async fn metadata(
        &mut self,
        plan: &MetadataPlan,
        run: Run<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, SqlError> {
        let (routed, nodes) = (&plan.routed, &run.catalog.config.nodes);
        let node = self.nearest_node(run);
        let target = Target {
            group: nodes[node].group,
            places: routed.routing.references.iter().map(|_| (0, node)).collect(),
            is_copy: false,
        };
        let lenient = self.worker.own_settings.with([("sql_mode", Some("''".into()))]);
        let mut lease = self.worker.primary(target.group).lease(&lenient).await?;
        let (names, mut fill, mut tables) = (run.names(&routed.routing, &target), Vec::new(), Vec::new());
        for (position, reference) in routed.routing.references.iter().enumerate() {
            let (database, table) = routed.routing.physical_name(position, &target, run.catalog);
            let (table, view) = (quote::name(&[database, table]), &reference.table.name);
            let subject = Subject::of(view).expect("the planner knows the view");
            let mut shape = Collector::default();
            lease.send(format!("SELECT * FROM {METADATA_SCHEMA}.{view} LIMIT 0"));
            stream(&mut lease, names, &mut shape, &mut None).await?;
            let labels: Vec<_> =
                shape.columns().map(|column| String::from_utf8_lossy(column.label).to_uppercase()).collect();
            fill.push(create(&table, view, subject, &shape));
            let rows = self.logical_rows(view, subject, &labels, plan, run).await?;
            fill.extend(rows.chunks(shardcat_thresholds::get().metadata_insert_rows).map(|rows| insert(&table, rows)));
            tables.push(table);
        }
        fill.iter().for_each(|statement| lease.send(statement));
        lease.settle().await.inspect_err(|_| lease.taint())?;
        self.pinned = Some(lease);
        let job = build_job(plan, target, run);
        let result = self.relay(&routed.routing, &routed.effects, &job, Access::Read, run, sink).await;
        if let Some(mut lease) = self.pinned.take().filter(|lease| lease.is_ready()) {
            lease.adopt(&lenient).await.inspect_err(|_| lease.taint())?;
            lease
                .execute(format!("DROP TEMPORARY TABLE {}", tables.join(", ")))
                .await
                .inspect_err(|_| lease.taint())?;
        }
        result
    }

    fn nearest_node(&self, run: Run<'_>) -> NodeId {
        run.catalog.config.listed_nodes().min_by_key(|(_, node)| self.cost(node.group)).map_or(0, |(id, _)| id)
    }

    async fn logical_rows(
        &self,
        view: &str,
        subject: Subject,
        labels: &[String],
        plan: &MetadataPlan,
        run: Run<'_>,
    ) -> Result<Vec<Row>, SqlError> {
        let mut by_group = BTreeMap::<GroupId, Vec<Sample<'_>>>::new();
        for sample in self.samples(view, subject, plan, run) {
            by_group.entry(run.catalog.config.nodes[sample.node].group).or_default().push(sample);
        }
        let mut rows = Vec::new();
        for (group, samples) in by_group {
            let mut lease = self.worker.primary(group).side_lease(&self.worker.own_settings).await?;
            // A server finds one table's rows directly, but for a list it opens them all.
            samples.iter().for_each(|sample| lease.send(select(view, subject, sample, run)));
            for sample in &samples {
                rows.extend(lease.receive().await?.rows.iter().map(|row| rename(row, labels, sample, run)));
            }
        }
        Ok(if view == "TABLES" { add_up(rows, labels) } else { rows })
    }

    fn samples<'a>(&self, view: &str, subject: Subject, plan: &MetadataPlan, run: Run<'a>) -> Vec<Sample<'a>> {
        let (context, nodes) = (self.facts.context(run.catalog), &run.catalog.config.nodes);
        let nearest = |copies: &[NodeId]| {
            copies.iter().copied().min_by_key(|&node| self.cost(nodes[node].group)).unwrap_or_default()
        };
        let mut samples = Vec::new();
        // Connector/J reads this row's collation, and names it in its later queries.
        if subject == Subject::Schema {
            let node = self.nearest_node(run);
            samples.push(Sample { node, physical: METADATA_SCHEMA, schema: METADATA_SCHEMA, table: None });
        }
        for (name, schema) in run.catalog.schemas.iter().filter(|(name, _)| context.check_schema(name).is_ok()) {
            if subject == Subject::Schema {
                let copies = schema.tables.values().flat_map(|table| &table.layout.shards[0].copies).copied();
                let node = nearest(&schema.default_node.into_iter().chain(copies).collect::<Vec<_>>());
                samples.push(Sample { node, physical: &nodes[node].database, schema: name, table: None });
            }
            let is_wanted = |table: &&Arc<Table>| {
                let is_named = plan
                    .only_table
                    .as_ref()
                    .is_none_or(|only| !table.name.is_ascii() || table.name.eq_ignore_ascii_case(only));
                matches!(subject, Subject::Table(..) | Subject::Constraint)
                    && is_named
                    && table.definition.is_some()
                    && context.may_see(table)
            };
            for table in schema.tables.values().filter(is_wanted) {
                let sample = |shard: &'a Shard| Sample {
                    node: nearest(&shard.copies),
                    physical: &shard.table,
                    schema: name,
                    table: Some(table),
                };
                let all = table.layout.shards.iter().map(sample);
                match view == "TABLES" && plan.reads_totals {
                    true => samples.extend(all),
                    false => samples.extend(all.min_by_key(|sample| self.cost(nodes[sample.node].group))),
                }
            }
        }
        samples.sort_by_key(|sample| (sample.schema, sample.table.map(|table| &table.name)));
        samples
    }
}

/// MySQL labels a column of a merged view or derived table as that defines it, and a base table's as the query spells it.
fn build_job(plan: &MetadataPlan, target: Target, run: Run<'_>) -> Job {
    let (routing, dialect, mut sql) = (&plan.routed.routing, &run.statement.dialect, Vec::new());
    plan.routed.sql.render_over(&run.bindings(routing), &target, &mut sql, |index| {
        is_merged_view(&routing.references[index].table.name, dialect).then(|| {
            let name = <[_; 2]>::from(routing.physical_name(index, &target, run.catalog));
            [b"(SELECT * FROM ", &quote::qualified(&name, dialect.charset)[..], b")"].concat()
        })
    });
    Job { target, sql }
}

/// From 8.0 on, MySQL implements most of `information_schema` as views. It materializes COLLATIONS, like a table.
fn is_merged_view(name: &str, dialect: &Dialect) -> bool {
    let is_table = matches!(name, "COLLATIONS" | "ENGINES" | "PLUGINS") || name.ends_with("_PRIVILEGES");
    !dialect.mariadb && dialect.version >= 80_000 && !is_table
}

fn text(text: &str) -> String {
    quote::string(text.as_bytes(), "utf8mb4")
}

fn create(table: &str, view: &str, subject: Subject, shape: &Collector) -> String {
    // Left to itself, MySQL would store a view's computed integers in a smaller type.
    let wide = shape.columns().filter(|column| column.format.kind == ColumnType::MYSQL_TYPE_LONGLONG);
    let wide = wide.filter(|column| !column.format.flags.contains(ColumnFlags::UNSIGNED_FLAG));
    let declared: Vec<_> = wide.map(|column| format!("`{}` BIGINT", String::from_utf8_lossy(column.label))).collect();
    let declared = if declared.is_empty() { String::new() } else { format!("({})", declared.join(", ")) };
    let limit = if subject == Subject::Server { "" } else { "LIMIT 0" };
    format!("CREATE TEMPORARY TABLE {table} {declared} SELECT * FROM {METADATA_SCHEMA}.{view} {limit}")
}

fn select(view: &str, subject: Subject, sample: &Sample<'_>, run: Run<'_>) -> String {
    let (database, physical) = (text(&run.catalog.config.nodes[sample.node].database), text(sample.physical));
    let condition = match subject {
        Subject::Table(schema, name) => format!("{schema} = {database} AND {name} = {physical}"),
        Subject::Constraint if run.statement.dialect.mariadb => {
            format!("CONSTRAINT_SCHEMA = {database} AND TABLE_NAME = {physical}")
        }
        Subject::Constraint => format!(
            "CONSTRAINT_SCHEMA = {database} AND CONSTRAINT_NAME IN (SELECT CONSTRAINT_NAME \
             FROM {METADATA_SCHEMA}.TABLE_CONSTRAINTS WHERE TABLE_SCHEMA = {database} AND TABLE_NAME = {physical})"
        ),
        Subject::Schema | Subject::Server | Subject::Nothing => format!("SCHEMA_NAME = {physical}"),
    };
    format!("SELECT * FROM {METADATA_SCHEMA}.{view} WHERE {condition}")
}

fn rename(row: &[u8], labels: &[String], sample: &Sample<'_>, run: Run<'_>) -> Row {
    let logical_name = |physical: &str| {
        let mut tables = run.catalog.schemas[sample.schema].tables.values();
        tables
            .find(|table| table.layout.shards.iter().any(|shard| shard.table == physical))
            .map(|table| table.name.clone())
    };
    let database = quote::name(&[&run.catalog.config.nodes[sample.node].database]);
    let cell = |(cell, label): (Option<&[u8]>, &String)| {
        let value = String::from_utf8_lossy(cell?).into_owned();
        Some(match label.as_str() {
            "TABLE_NAME" | "EVENT_OBJECT_TABLE" => sample.table.map_or(value, |table| table.name.clone()),
            "REFERENCED_TABLE_NAME" => logical_name(&value).unwrap_or(value),
            "VIEW_DEFINITION" => shardcat_catalog::View::marked_in(&value)
                .map_or_else(|| value.replace(&database, &quote::name(&[sample.schema])), |view| view.query),
            _ if label.ends_with("_SCHEMA") || label == "SCHEMA_NAME" => sample.schema.to_owned(),
            _ => value,
        })
    };
    Cells::new(row).zip(labels).map(cell).collect()
}

/// Makes one row of those about one table's shards.
fn add_up(mut rows: Vec<Row>, labels: &[String]) -> Vec<Row> {
    let name_of = |row: &Row| row.get(..3).map(<[_]>::to_vec);
    rows.sort_by_cached_key(name_of);
    rows.dedup_by(|later, first| {
        let is_same_table = name_of(later) == name_of(first);
        for ((label, later), first) in labels.iter().zip(later).zip(first).filter(|_| is_same_table) {
            let [Some(one), Some(other)] = [&*later, &*first].map(|cell| cell.as_ref()?.parse::<u64>().ok()) else {
                continue;
            };
            match label.as_str() {
                "AUTO_INCREMENT" => *first = Some(one.max(other).to_string()),
                _ if TOTALS.contains(&label.as_str()) => *first = Some(one.saturating_add(other).to_string()),
                _ => {}
            }
        }
        is_same_table
    });
    rows
}

fn insert(table: &str, rows: &[Row]) -> String {
    let values =
        |row: &Row| row.iter().map(|cell| cell.as_deref().map_or("NULL".into(), text)).collect::<Vec<_>>().join(", ");
    format!("INSERT INTO {table} VALUES ({})", rows.iter().map(values).collect::<Vec<_>>().join("), ("))
}
