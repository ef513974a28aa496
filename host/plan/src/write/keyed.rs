//! An UPDATE or DELETE as a locking read that picks the rows, and then writes by their keys.

use shardcat_catalog::{Column, cells};
use shardcat_sql::ast::{Action, Assignment, Change, Expr, ExprKind};
use shardcat_sql::{Kind, Span, Statement, quote};
use shardcat_wire::SqlError;

use super::{NO_LIMIT, Stand, Subject, imports};
use crate::analysis::{Analysis, Bound, Found, Lookup};
use crate::template::Piece;
use crate::{Bindings, Template};

/// The column of a stage that says which of the picked rows a row is, counting from 1.
pub const ROW_NUMBER: &str = "_shardcat_row";

/// The column of a stage for one of a [`Part`]'s imports.
pub fn import_name(position: usize) -> String {
    format!("_shardcat_value_{position}")
}

#[derive(Debug)]
pub struct KeyedPlan {
    /// One for each table that is written.
    pub parts: Vec<Part>,
    pub ignore: bool,
    pub is_ordered: bool,
    /// A join can give a row more than once.
    pub joins: bool,
    /// The items of a RETURNING clause, which the read selects last.
    pub returning: Option<Span>,
    sources: Span,
    filter: Option<Span>,
    order_by: Span,
    limit: Option<Span>,
}

#[derive(Debug)]
pub struct Part {
    pub subject: Subject,
    /// What its new values take from other tables, with the column if that is all it is.
    pub imports: Vec<(Span, Option<Column>)>,
    /// What the statement calls the table.
    name: String,
    /// For a stage, up to the WHERE clause. None for a DELETE.
    update: Option<Template>,
}

impl KeyedPlan {
    /// Gives the types of the imports that are no plain columns, if there are any.
    pub fn describe(&self, statement: &Statement<'_>) -> Option<Vec<u8>> {
        let unknown = self.parts.iter().flat_map(|part| &part.imports).filter(|(_, column)| column.is_none());
        let items: Vec<_> = unknown.map(|(span, _)| statement.bytes(*span).to_vec()).collect();
        (!items.is_empty()).then(|| [&self.select(statement, &items)[..], b" LIMIT 0"].concat())
    }

    /// For each part it selects the identity, the shard key, and the imports, whose types are `imported`.
    pub fn read(&self, statement: &Statement<'_>, imported: &[Vec<Column>]) -> Vec<u8> {
        let encode = |text: String| statement.dialect.charset.encode(&text).into_owned();
        let exact = |column: &Column, sql: &[u8]| {
            let (before, after) = cells::exact_around(&column.kind);
            [before.as_bytes(), sql, after.as_bytes()].concat()
        };
        let mut items = Vec::new();
        for (part, imported) in self.parts.iter().zip(imported) {
            let identity = part.subject.columns(&part.subject.identity()).into_iter();
            items.extend(identity.map(|column| exact(column, &encode(quote::name(&[&part.name, &column.name])))));
            items.extend(part.subject.key_readings(&(quote::name(&[&part.name]) + ".")).map(encode));
            let enclosed = |span| [b"(", statement.bytes(span), b")"].concat();
            items.extend(part.imports.iter().zip(imported).map(|((span, _), column)| exact(column, &enclosed(*span))));
        }
        // Otherwise ORDER BY could take a column's name for one of these.
        for (position, item) in items.iter_mut().enumerate() {
            item.extend_from_slice(format!(" AS _shardcat_read_{position}").as_bytes());
        }
        items.extend(self.returning.map(|span| self.returned(statement, span)));
        let limit = self.limit.map_or(NO_LIMIT.as_bytes(), |limit| statement.bytes(limit));
        [&self.select(statement, &items), statement.bytes(self.order_by), limit, b"FOR UPDATE"].join(&b' ')
    }

    /// A bare `*` can only come first.
    fn returned(&self, statement: &Statement<'_>, items: Span) -> Vec<u8> {
        let mut qualifier = quote::qualified(&[&self.parts[0].name], statement.dialect.charset);
        qualifier.push(b'.');
        [if statement.kind(items.start) == Kind::Star { &qualifier[..] } else { b"" }, statement.bytes(items)].concat()
    }

    fn select(&self, statement: &Statement<'_>, items: &[Vec<u8>]) -> Vec<u8> {
        let filter = self.filter.map_or(Vec::new(), |filter| [b" WHERE ", statement.bytes(filter)].concat());
        [b"SELECT ", &items.join(&b',')[..], b" FROM ", statement.bytes(self.sources), &filter].concat()
    }
}

impl Part {
    pub fn deletes(&self) -> bool {
        self.update.is_none()
    }

    /// Updates the first `count` rows of a stage.
    pub fn update(&self, count: usize, is_ordered: bool, bindings: Bindings<'_>, stage: &Stand) -> Vec<u8> {
        let update = self.update.as_ref().expect("a DELETE needs no stage");
        let mut sql = update.to_sql(&Bindings { routing: &stage.routing, ..bindings }, &stage.target);
        sql.extend_from_slice(format!(" WHERE {ROW_NUMBER} <= {count}").as_bytes());
        if is_ordered {
            sql.extend(format!(" ORDER BY {ROW_NUMBER}").bytes());
        }
        sql
    }
}

/// In the statement's scope.
pub(super) fn plan_keyed(
    analysis: &Analysis<'_>,
    change: &Change,
    assigned: &[(Found, &Assignment)],
) -> Result<KeyedPlan, SqlError> {
    let mut parts = Vec::<Part>::new();
    for source in &analysis.scope().sources {
        let Some(reference) = source.reference.filter(|&reference| analysis.references[reference].written) else {
            continue;
        };
        let part = plan_part(analysis, change, source, reference, assigned)?;
        let table = part.subject.table();
        if parts.iter().any(|earlier| std::ptr::eq(&**earlier.subject.table(), &**table)) {
            let what = format_args!("writing `{}` under two names across shards", table.name);
            return Err(SqlError::unsupported(what, "use a statement for each"));
        }
        if source.nullable && !part.subject.has_identity() {
            let what = format_args!("writing `{}`, which has no key, through an outer join across shards", table.name);
            return Err(SqlError::unsupported(what, "give it a primary key"));
        }
        parts.push(part);
    }
    let returned = change.returning.first().zip(change.returning.last());
    let joins = analysis.scope().sources.len() > 1;
    let is_limited = change.limit.is_some() || !change.order_by.keys.is_empty();
    if parts.is_empty()
        || (joins && is_limited)
        || (returned.is_some() && !matches!(change.action, Action::Delete(None)))
    {
        return Err(SqlError::unsupported("this form of a write to several tables", "write one table at a time"));
    }
    Ok(KeyedPlan {
        parts,
        ignore: change.ignore,
        is_ordered: !change.order_by.keys.is_empty(),
        joins,
        returning: returned.map(|(first, last)| Span::new(first.expr.span.start, last.end())),
        sources: change.sources_span,
        filter: change.filter.as_ref().map(|filter| filter.span),
        order_by: change.order_by.span,
        limit: change.limit.map(|limit| limit.span),
    })
}

fn plan_part(
    analysis: &Analysis<'_>,
    change: &Change,
    source: &Bound,
    reference: usize,
    assigned: &[(Found, &Assignment)],
) -> Result<Part, SqlError> {
    let statement = analysis.statement;
    let mut part =
        Part { subject: analysis.subject(reference), imports: Vec::new(), name: source.name.clone(), update: None };
    if matches!(change.action, Action::Delete(_)) {
        return Ok(part);
    }
    let is_foreign = |expr: &Expr| match expr.kind {
        ExprKind::Column(name) => match analysis.look_up(analysis.scope(), name) {
            Lookup::Found(found) => found.reference != reference,
            Lookup::Absent => false,
            Lookup::Unsure => true,
        },
        _ => false,
    };
    let (mut settings, mut earlier) = (Vec::new(), Vec::new());
    for (found, Assignment { column, value }) in assigned.iter().filter(|(found, _)| found.reference == reference) {
        let mut imported = Vec::new();
        imports::collect(statement, value, &is_foreign, &mut imported);
        let holes: Vec<_> = imported.iter().map(|expr| expr.span).collect();
        let mut setting = Template::of([Piece::Source(Span::of(column.column)), " = ".into()]);
        for (position, stretch) in imports::around(value.span, &holes).enumerate() {
            setting.append(&analysis.edits.expression(stretch));
            let Some(&expr) = imported.get(position) else { break };
            let plain = analysis.column_of(expr).map(|found| analysis.definition_of(found).clone());
            if plain.is_none() {
                check_fresh(statement, expr.span, &source.name, &earlier)?;
            }
            setting.push(format!(" {} ", import_name(part.imports.len())).as_str());
            part.imports.push((expr.span, plain));
        }
        settings.push(setting);
        earlier.push(analysis.definition_of(*found));
    }
    let mut update = Template::of([if change.ignore { "UPDATE IGNORE " } else { "UPDATE " }.into(), Piece::Table(0)]);
    update.push(" AS ").push(quote::qualified(&[&source.name], statement.dialect.charset)).push(" SET ");
    update.push_list(settings);
    Ok(Part { update: Some(update), ..part })
}

/// An import is read before any assignment is made, but a server would let it see the earlier ones.
fn check_fresh(statement: &Statement<'_>, import: Span, table: &str, earlier: &[&Column]) -> Result<(), SqlError> {
    let may_be_own = |&token: &u32| {
        matches!(statement.kind(token), Kind::Word | Kind::Name | Kind::QuotedName)
            && (statement.kind(token - 1) != Kind::Dot || statement.name(token - 2).eq_ignore_ascii_case(table))
    };
    let mut names = import.tokens().filter(may_be_own).map(|token| statement.name(token));
    let Some(name) = names.find(|name| earlier.iter().any(|column| column.name.eq_ignore_ascii_case(name))) else {
        return Ok(());
    };
    let what = format_args!("a subquery across shards that names `{name}` after the statement assigns it");
    Err(SqlError::unsupported(what, "assign that column last, or qualify the name with its table"))
}
