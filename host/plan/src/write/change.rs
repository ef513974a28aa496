//! UPDATE and DELETE.

use shardcat_catalog::ColumnType;
use shardcat_config::Verb;
use shardcat_sql::ast::{Action, Assignment, Change, Expr, ExprKind, Source, TableName};
use shardcat_sql::{Kind, Literal, Span, Statement};
use shardcat_wire::{SqlError, code};

use super::keyed::plan_keyed;
use super::{FeedPlan, KeyedPlan, Reach};
use crate::analysis::{Analysis, Found, Lookup};
use crate::routing::places_equal_keys_together;
use crate::template::Piece;
use crate::{PlanError, Routed, Template};

#[derive(Debug)]
pub struct ChangePlan {
    pub routed: Routed,
    pub insert_id: InsertId,
    general: Option<Result<Box<General>, SqlError>>,
    reach: Reach,
    /// Pairs of literals: a key's new value and the one that WHERE gives it.
    restated: Vec<(Span, Span)>,
}

#[derive(Debug)]
pub enum General {
    Keyed(KeyedPlan),
    Feed(FeedPlan),
}

/// Whether the id in the server's OK packet is a generated one, and so the session's new `LAST_INSERT_ID()`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum InsertId {
    Never,
    Always,
    /// Not if all these cells are literals above zero.
    UnlessGiven(Vec<Span>),
    Unknown,
}

impl ChangePlan {
    pub(super) fn new(
        routed: Routed,
        reach: Reach,
        insert_id: InsertId,
        general: Option<Result<General, SqlError>>,
    ) -> Self {
        Self { routed, insert_id, general: general.map(|plan| plan.map(Box::new)), reach, restated: Vec::new() }
    }

    /// What to do when the shards cannot run the statement as it stands.
    pub fn general(&self) -> Result<&General, SqlError> {
        let general = self.general.as_ref().ok_or_else(|| SqlError::unsupported("this hint", "leave it out"))?;
        general.as_deref().map_err(SqlError::clone)
    }

    pub fn reach(&self, statement: &Statement<'_>) -> Reach {
        let is_same = |&(new, old): &(Span, Span)| {
            statement.bytes(new) == statement.bytes(old) && statement.kind(new.start) != Kind::Parameter
        };
        if self.restated.iter().all(is_same) { self.reach } else { Reach::Nowhere }
    }
}

impl InsertId {
    /// None if only the server can tell.
    pub fn is_generated(&self, statement: &Statement<'_>) -> Option<bool> {
        let is_given = |cell: &Span| matches!(statement.literal(*cell), Some(Literal::Exact { digits, .. }) if !digits.starts_with(['0', '.']));
        match self {
            Self::Never => Some(false),
            Self::Always => Some(true),
            Self::UnlessGiven(cells) if cells.iter().all(is_given) => Some(false),
            Self::UnlessGiven(_) | Self::Unknown => None,
        }
    }
}

pub(crate) fn plan_change(analysis: &mut Analysis<'_>, change: &Change) -> Result<ChangePlan, PlanError> {
    let takes_aliases = !(matches!(change.action, Action::Delete(None)) && analysis.statement.dialect.mariadb);
    analysis.enter(&change.sources, change.filter.as_ref(), takes_aliases)?;
    let mut assigned = Vec::new();
    match &change.action {
        Action::Update(assignments) => {
            for assignment in assignments {
                assigned.push((assign(analysis, assignment)?, assignment));
            }
        }
        Action::Delete(Some(targets)) => targets.iter().try_for_each(|&target| delete_from(analysis, target))?,
        Action::Delete(None) => analysis.writes(0, Verb::Delete)?,
    }
    change.order_by.keys.iter().try_for_each(|key| analysis.expr(&key.expr))?;
    analysis.returning(&change.returning)?;

    let keyed = plan_keyed(analysis, change, &assigned);
    let rebinding = assigned.iter().filter(|(found, assignment)| {
        analysis.subject(found.reference).binds(found.column) && analysis.column_of(&assignment.value) != Some(*found)
    });
    let restated: Option<Vec<_>> =
        rebinding.map(|(found, assignment)| restatement(analysis, *found, &assignment.value, change)).collect();
    // Which rows these pick, or skip, depends on the order in which a server meets them.
    let follows_scan = change.limit.is_some() || change.ignore || analysis.references.len() > 1;
    let mut written = analysis.references.iter().filter(|reference| reference.written);
    let splits_copies =
        written.any(|reference| analysis.differs_between_copies(reference) || (follows_scan && reference.has_copies()));
    // Servers take the alias of such a target for a table of the connection's default database, which is read-only.
    let is_denied = matches!(&change.action, Action::Delete(Some(targets)) if !omit_target(analysis, change, targets));
    let reach = match () {
        () if splits_copies || is_denied || restated.is_none() => Reach::Nowhere,
        () if analysis.obstacle.is_some() || change.limit.is_some() || !change.returning.is_empty() => Reach::OneShard,
        () => Reach::AnyShards,
    };
    let scope = analysis.leave();
    let plan = ChangePlan::new(analysis.routed(Some(&scope))?, reach, InsertId::Never, Some(keyed.map(General::Keyed)));
    Ok(ChangePlan { restated: restated.unwrap_or_default(), ..plan })
}

fn delete_from(analysis: &mut Analysis<'_>, target: TableName) -> Result<(), SqlError> {
    let name = analysis.statement.name(target.table);
    analysis.edits.replace(target.span(), Template::of([Piece::Source(Span::of(target.table))]));
    let named = analysis.scope().sources.iter().filter(|source| source.name.to_lowercase() == name.to_lowercase());
    let references: Vec<_> = named.map(|source| source.reference).collect();
    if references.is_empty() {
        return Err(SqlError::new(code::UNKNOWN_TARGET, format!("Unknown table '{name}' in MULTI DELETE")));
    }
    references.into_iter().flatten().try_for_each(|reference| analysis.writes(reference, Verb::Delete))
}

/// Hibernate writes `DELETE t FROM books t`, which MySQL takes without the target too. False for any other form.
fn omit_target(analysis: &mut Analysis<'_>, change: &Change, targets: &[TableName]) -> bool {
    let ([target], [Source::Table(_)], [table]) = (targets, &change.sources[..], &analysis.references[..]) else {
        return false;
    };
    let has_clauses = change.limit.is_some() || !change.order_by.keys.is_empty();
    let statement = analysis.statement;
    let can = table.written && !has_clauses && !statement.dialect.mariadb && statement.is(target.span().end, "FROM");
    if can {
        analysis.edits.replace(target.span(), Template::of([" ".into()]));
    }
    can
}

fn assign(analysis: &mut Analysis<'_>, assignment: &Assignment) -> Result<Found, PlanError> {
    let Assignment { column, value } = assignment;
    column.table.into_iter().try_for_each(|name| analysis.qualifier(name))?;
    analysis.expr(value)?;
    let found = match analysis.look_up(analysis.scope(), *column) {
        Lookup::Found(found) => found,
        Lookup::Absent => return Err(analysis.unknown_column(*column).into()),
        Lookup::Unsure => {
            return Err(SqlError::unsupported("assigning a column whose table is unclear", "qualify its name").into());
        }
    };
    analysis.writes(found.reference, Verb::Update)?;
    if matches!(value.bare().kind, ExprKind::Default) {
        analysis.takes_default(found);
    }
    Ok(found)
}

/// ORMs set every column, the key too, to the value by which they find the row. Gives the new literal and the old.
fn restatement(analysis: &Analysis<'_>, column: Found, value: &Expr, change: &Change) -> Option<(Span, Span)> {
    let (table, definition) = (&analysis.references[column.reference].table, analysis.definition_of(column));
    let is_one_spelling =
        !matches!(definition.kind, ColumnType::Text { .. }) || places_equal_keys_together(table, definition);
    let old = required_literal(analysis, change.filter.as_ref()?, column)?;
    (is_one_spelling && matches!(value.kind, ExprKind::Literal)).then_some((value.span, old))
}

/// The literal that a condition says the column equals.
fn required_literal(analysis: &Analysis<'_>, condition: &Expr, column: Found) -> Option<Span> {
    analysis.budget.try_spend(condition.span.tokens().len()).then_some(())?;
    condition.conjuncts().into_iter().find_map(|term| match &term.kind {
        ExprKind::Compare(Kind::Equal, sides) if analysis.column_of(&sides[0]) == Some(column) => {
            let value = &sides[1];
            // A number equals many strings.
            let is_like_for_like = !analysis.definition_of(column).kind.is_string()
                || analysis.statement.kind(value.span.start) == Kind::String;
            (matches!(value.kind, ExprKind::Literal) && is_like_for_like).then_some(value.span)
        }
        _ => None,
    })
}
