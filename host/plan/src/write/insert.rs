//! INSERT and REPLACE.

use shardcat_catalog::ColumnType;
use shardcat_config::Verb;
use shardcat_placement::ShardId;
use shardcat_sql::ast::{Assignment, ColumnName, Expr, ExprKind, Insert, InsertRows, Source, Values, ValuesRow};
use shardcat_sql::{Span, quote};
use shardcat_wire::{SqlError, code};

use super::feed::plan_feed;
use super::generated::{generated_column, sequence_of};
use super::{ChangePlan, General, InsertId, Reach, Subject};
use crate::analysis::functions::{self, Class};
use crate::analysis::{Analysis, Found, Lookup};
use crate::routing::{Circumstances, Filter, Reference, Routing, Targets};
use crate::template::Edits;
use crate::{Effects, Plan, PlanError, Routed, Template};

#[derive(Debug)]
pub struct InsertPlan {
    /// Of the one table.
    pub routing: Routing,
    pub effects: Effects,
    /// The AUTO_INCREMENT column, which the proxy fills.
    pub generated: Option<usize>,
    pub subject: Subject,
    pub replace: bool,
    pub ignore: bool,
    pub upserts: bool,
    pub reach: Reach,
    /// The table's column for each of a row's cells.
    pub(super) columns: Vec<usize>,
    pub(super) values: Values,
    pub(super) edits: Edits,
    /// Up to the column list, and after the rows.
    pub(super) head: Template,
    pub(super) tail: Template,
}

impl InsertPlan {
    /// One for each copy of the shard. A hint cannot send a row where reads would not look for it.
    pub fn targets(&self, shard: ShardId, circumstances: Circumstances<'_>) -> Result<Targets, SqlError> {
        let reference = self.reference();
        let pinned =
            circumstances.pin.map(|pin| pin.shards_of(reference, circumstances.catalog)).transpose()?.flatten();
        if pinned.is_some_and(|shards| !shards.contains(&shard))
            || matches!(reference.filter, Filter::Shard(named) if named != shard)
        {
            let message = format_args!(
                "the hint sends a row of `{}` to another shard than its key does; leave it out",
                reference.table.name
            );
            return Err(SqlError::own(code::NO_PARTITION, message));
        }
        self.routing.place(&[Some(shard)], circumstances)
    }

    pub fn reference(&self) -> &Reference {
        &self.routing.references[0]
    }
}

pub(crate) fn plan_insert(analysis: &mut Analysis<'_>, insert: Box<Insert>) -> Result<Plan, PlanError> {
    analysis.enter(&[Source::Table(insert.table)], None, false)?;
    analysis.writes(0, Verb::Insert)?;
    for (applies, verb) in [(insert.replace, Verb::Delete), (!insert.updates.is_empty(), Verb::Update)] {
        applies.then(|| analysis.writes(0, verb)).transpose()?;
    }
    let columns = walk(analysis, &insert)?;
    let subject = analysis.subject(0);
    let rebinds = updates_bound_column(analysis, &insert, &subject)?;
    let reads = analysis.references.len() > 1 || matches!(insert.rows, InsertRows::Query(_));
    let feed = reads.then(|| plan_feed(analysis, &insert, &columns).map(General::Feed));
    let scope = analysis.leave();

    let (reference, definition) = (subject.reference(), subject.definition());
    let given = if has_default(analysis, &insert) { &[][..] } else { &columns };
    let defaulted: Vec<_> = (0..definition.columns.len()).filter(|column| !given.contains(column)).collect();
    defaulted.iter().for_each(|&column| analysis.takes_default(Found { reference: 0, column }));
    let generated = generated_column(reference, analysis.context.catalog)?;
    let has_sequence = sequence_of(&reference.table, analysis.context.catalog).is_some();
    let is_plain = subject.is_one_shard() && !reference.has_copies() && !has_sequence;
    if is_plain {
        let insert_id = generated.map_or(InsertId::Never, |generated| {
            insert_id(&insert, columns.iter().position(|&column| column == generated))
        });
        return Ok(Plan::Change(ChangePlan::new(analysis.routed(Some(&scope))?, Reach::AnyShards, insert_id, feed)));
    }
    if feed.is_some() {
        // The nested statements check the grants, and route.
        let routed = Routed { routing: subject.routing, sql: Template::default(), effects: analysis.effects.clone() };
        return Ok(Plan::Change(ChangePlan::new(routed, Reach::Nowhere, InsertId::Never, feed)));
    }
    let is_opaque = |column: &usize| {
        let column_is_defaulted = defaulted.contains(column);
        let column = &definition.columns[*column];
        let has_unread_default = column_is_defaulted && column.default.as_ref().is_some_and(|sql| is_unread(sql));
        column.generated || has_unread_default || matches!(column.kind, ColumnType::Float | ColumnType::Double)
    };
    let needs_stage = rebinds || analysis.differs_between_copies(reference) || subject.watched().iter().any(is_opaque);
    deal_out(analysis, *insert, columns, generated, subject, needs_stage).map(|plan| Plan::Insert(plan.into()))
}

/// The catalog names a default in this way if the server does not report it exactly.
pub fn is_unread(default: &str) -> bool {
    default.starts_with("DEFAULT(")
}

/// Returns the table's column for each of a row's cells.
fn walk(analysis: &mut Analysis<'_>, insert: &Insert) -> Result<Vec<usize>, PlanError> {
    let names: Vec<_> = match &insert.rows {
        InsertRows::Set(assignments) => assignments.iter().map(|assignment| assignment.column).collect(),
        _ => insert.columns.clone(),
    };
    let mut columns: Vec<_> = names.iter().map(|&name| position(analysis, name)).collect::<Result<_, _>>()?;
    let is_all_defaults = matches!(&insert.rows, InsertRows::Values(values) if values.cells.is_empty());
    if names.is_empty() && !is_all_defaults {
        let all = analysis.references[0].definition().columns.iter().enumerate();
        columns = all.filter(|(_, column)| !column.invisible).map(|(position, _)| position).collect();
    }
    match &insert.rows {
        InsertRows::Values(values) => values.expressions.iter().try_for_each(|expr| analysis.expr(expr))?,
        InsertRows::Set(assignments) => {
            assignments.iter().try_for_each(|assignment| analysis.expr(&assignment.value))?
        }
        InsertRows::Query(query) => analysis.apart(query)?,
    }
    insert.updates.iter().try_for_each(|update| analysis.expr(&update.value))?;
    analysis.returning(&insert.returning)?;
    Ok(columns)
}

fn updates_bound_column(analysis: &mut Analysis<'_>, insert: &Insert, subject: &Subject) -> Result<bool, SqlError> {
    let mut found = false;
    for update in &insert.updates {
        let column = position(analysis, update.column)?;
        found |= subject.binds(column) && !keeps_placement(analysis, subject, update, column);
    }
    Ok(found)
}

pub(super) fn position(analysis: &mut Analysis<'_>, name: ColumnName) -> Result<usize, SqlError> {
    name.table.into_iter().try_for_each(|table| analysis.qualifier(table))?;
    match analysis.look_up(analysis.scope(), name) {
        Lookup::Found(found) => Ok(found.column),
        _ => Err(analysis.unknown_column(name)),
    }
}

fn has_default(analysis: &Analysis<'_>, insert: &Insert) -> bool {
    let is_default = |expr: &Expr| analysis.statement.is(expr.span.start, "DEFAULT");
    insert.updates.iter().any(|update| is_default(&update.value))
        || match &insert.rows {
            InsertRows::Values(values) => values.expressions.iter().any(is_default),
            InsertRows::Set(assignments) => assignments.iter().any(|assignment| is_default(&assignment.value)),
            InsertRows::Query(_) => false,
        }
}

/// `c = c`, `c = LAST_INSERT_ID(c)` and `c = VALUES(c)` leave a value that was placed or checked already.
fn keeps_placement(analysis: &Analysis<'_>, subject: &Subject, update: &Assignment, column: usize) -> bool {
    let is_itself = |expr: &Expr| analysis.column_of(expr) == Some(Found { reference: 0, column });
    let is_computed = |other: &usize| subject.definition().columns[*other].generated;
    let is_whole_key = |columns: &[usize]| columns == [column] || !columns.contains(&column);
    match &update.value.bare().kind {
        ExprKind::Call(call) if matches!(&call.arguments[..], [argument] if is_itself(argument)) => {
            functions::classify(analysis.statement, call) == Class::SetsInsertId
                || (matches!(functions::name(analysis.statement, call).as_str(), "VALUES" | "VALUE")
                    && is_whole_key(&subject.reference().key)
                    && subject.slot.is_none()
                    && subject.children.is_empty()
                    && !subject.watched().iter().any(is_computed)
                    && subject.spanning_keys.iter().all(|unique| is_whole_key(&unique.columns)))
        }
        _ => is_itself(&update.value),
    }
}

fn insert_id(insert: &Insert, cell: Option<usize>) -> InsertId {
    match (&insert.rows, cell) {
        _ if !insert.updates.is_empty() || !insert.returning.is_empty() => InsertId::Unknown,
        (_, None) => InsertId::Always,
        (InsertRows::Values(values), Some(cell)) => {
            let in_row = |row: &ValuesRow| values.cells.get(row.first_cell as usize + cell).copied();
            InsertId::UnlessGiven(values.rows.iter().filter_map(in_row).collect())
        }
        (InsertRows::Set(assignments), Some(cell)) => InsertId::UnlessGiven(vec![assignments[cell].value.span]),
        (InsertRows::Query(_), Some(_)) => InsertId::Unknown,
    }
}

fn deal_out(
    analysis: &mut Analysis<'_>,
    insert: Insert,
    columns: Vec<usize>,
    generated: Option<usize>,
    subject: Subject,
    needs_stage: bool,
) -> Result<InsertPlan, PlanError> {
    let values = match insert.rows {
        InsertRows::Values(values) => Values { expressions: Vec::new(), ..values },
        InsertRows::Set(assignments) => {
            let cells: Vec<_> = assignments.iter().map(|assignment| assignment.value.span).collect();
            let row =
                ValuesRow { span: Span::before(cells[cells.len() - 1].end), first_cell: 0, width: cells.len() as u32 };
            Values { rows: vec![row], cells, expressions: Vec::new() }
        }
        InsertRows::Query(_) => unreachable!("a query's rows are fed as values"),
    };
    if let Some(row) = values.rows.iter().position(|row| row.width as usize != columns.len()) {
        return Err(wrong_value_count(row).into());
    }
    subject.check_writable()?;
    let rows_end = values.rows[values.rows.len() - 1].span.end;
    Ok(InsertPlan {
        routing: Routing::of(vec![subject.reference().clone()]),
        effects: analysis.effects.clone(),
        generated,
        subject,
        replace: insert.replace,
        ignore: insert.ignore,
        upserts: !insert.updates.is_empty(),
        reach: match () {
            () if needs_stage => Reach::Nowhere,
            () if analysis.obstacle.is_some() || !insert.returning.is_empty() => Reach::OneShard,
            () => Reach::AnyShards,
        },
        columns,
        values,
        head: analysis.spliced(insert.columns_span.start),
        tail: analysis.edits.apply(Span::new(rows_end, analysis.span.end)),
        edits: analysis.edits.clone(),
    })
}

pub(super) fn wrong_value_count(row: usize) -> SqlError {
    SqlError::new(code::VALUE_COUNT, format!("Column count doesn't match value count at row {}", row + 1))
}

impl Analysis<'_> {
    pub(super) fn unknown_column(&self, name: ColumnName) -> SqlError {
        let column = quote::qualified(&[&self.statement.name(name.column)], self.statement.dialect.charset);
        SqlError::new(
            code::UNKNOWN_COLUMN,
            [b"Unknown column '", &column[1..column.len() - 1], b"' in 'field list'"].concat(),
        )
    }

    pub(super) fn takes_default(&mut self, column: Found) {
        let default = self.definition_of(column).default.as_deref().unwrap_or_default().to_ascii_lowercase();
        if ["uuid", "rand", "sysdate", "sys_guid", "nextval"].iter().any(|name| default.contains(name))
            && default.contains('(')
        {
            self.volatile = Some(format!("the default {default}"));
        }
    }

    pub(super) fn returning(&mut self, items: &[shardcat_sql::ast::Item]) -> Result<(), PlanError> {
        if !items.is_empty() {
            self.writes(0, Verb::Select)?;
        }
        self.items(items)
    }
}
