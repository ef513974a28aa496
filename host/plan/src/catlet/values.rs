//! The values that a statement on one table allows in a column.

use shardcat_placement::Value as Key;
use shardcat_plugin::catlet::Value;
use shardcat_sql::ast::{Action, Body, ColumnName, Command, Expr, ExprKind, Insert, InsertRows, Source};
use shardcat_sql::{Kind, Span, Statement};

use crate::Plan;
use crate::routing::{Conversions, Operands};

/// None if the statement may read or write a row with any other value.
pub fn values_of(statement: &Statement<'_>, plan: &Plan, conversions: Conversions, column: &str) -> Option<Vec<Value>> {
    let [reference] = &plan.routing()?.references[..] else { return None };
    let definition = reference.definition();
    let position = definition.position(column)?;
    let kind = &definition.columns[position].kind;
    let is_it = |name: &ColumnName| definition.position(&statement.name(name.column)) == Some(position);
    let command = shardcat_sql::parse(statement, super::start(statement)).ok()?;
    let (sources, filter) = match &command {
        Command::Query(query) if query.ctes.is_empty() => {
            let Body::Select(select) = &query.body else { return None };
            (&select.from, &select.filter)
        }
        Command::Change(change) => match &change.action {
            Action::Update(assignments) if assignments.iter().any(|it| is_it(&it.column)) => return None,
            _ => (&change.sources, &change.filter),
        },
        Command::Insert(insert) if !definition.columns[position].auto_increment => {
            let unlisted = definition.columns[..position].iter().filter(|column| !column.invisible).count();
            let unlisted = (!definition.columns[position].invisible).then_some(unlisted);
            let stored = |span| conversions.stored(&statement.literal(span)?, kind, statement.dialect.strict);
            return inserted(insert, unlisted, &is_it)?.into_iter().map(|span| stored(span).map(value)).collect();
        }
        _ => return None,
    };
    let [Source::Table(_)] = &sources[..] else { return None };
    let convert_list = |operands: &[Expr]| {
        let literals = operands.iter().map(Expr::bare).map(|operand| match operand.kind {
            ExprKind::Literal => statement.literal(operand.span),
            _ => None,
        });
        Operands::new(conversions, kind).convert_list(literals)
    };
    Some(allowed(filter.as_ref()?, &is_it, &convert_list)?.into_iter().map(value).collect())
}

/// The values among which a condition keeps the column.
fn allowed(
    condition: &Expr,
    is_it: &impl Fn(&ColumnName) -> bool,
    convert_list: &impl Fn(&[Expr]) -> Option<Vec<Key>>,
) -> Option<Vec<Key>> {
    let among = |column: &Expr, values: &[Expr]| {
        matches!(&column.bare().kind, ExprKind::Column(name) if is_it(name)).then(|| convert_list(values))?
    };
    let inner = |term| allowed(term, is_it, convert_list);
    match &condition.bare().kind {
        ExprKind::And(terms) => terms.iter().filter_map(inner).min_by_key(Vec::len),
        ExprKind::Or(terms) => {
            Some(terms.iter().map(inner).collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
        }
        ExprKind::In(operands) => among(&operands[0], &operands[1..]),
        ExprKind::Compare(Kind::Equal, sides) => {
            among(&sides[0], &sides[1..]).or_else(|| among(&sides[1], &sides[..1]))
        }
        _ => None,
    }
}

/// The column's cell in each row. `unlisted` is its position where there is no column list.
fn inserted(insert: &Insert, unlisted: Option<usize>, is_it: &impl Fn(&ColumnName) -> bool) -> Option<Vec<Span>> {
    // These change whichever row has the same unique key.
    if insert.replace || !insert.updates.is_empty() {
        return None;
    }
    match &insert.rows {
        InsertRows::Values(values) => {
            let position = if insert.columns.is_empty() { unlisted? } else { insert.columns.iter().position(is_it)? };
            let cell =
                |first: u32, width: u32| (position < width as usize).then(|| values.cells[first as usize + position]);
            values.rows.iter().map(|row| cell(row.first_cell, row.width)).collect()
        }
        InsertRows::Set(assignments) => Some(vec![assignments.iter().find(|it| is_it(&it.column))?.value.span]),
        InsertRows::Query(_) => None,
    }
}

fn value(key: Key) -> Value {
    match key {
        Key::Null => Value::Null,
        Key::Int(number) => Value::Int(number),
        Key::Uint(number) => Value::Uint(number),
        Key::Decimal(text) => Value::Decimal(text),
        Key::Text(text) => Value::Text(text),
        Key::Bytes(bytes) => Value::Bytes(bytes),
        Key::Date(_) | Key::Datetime(_) => Value::Text(key.to_string()),
    }
}
