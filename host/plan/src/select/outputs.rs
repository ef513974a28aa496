//! What the names and numbers in ORDER BY and GROUP BY stand for.

use shardcat_sql::ast::{Expr, ExprKind, Select};
use shardcat_sql::{Kind, quote};
use shardcat_wire::SqlError;

use super::across_shards;
use crate::Template;
use crate::analysis::functions::{self, Class};
use crate::analysis::{Analysis, Found, Lookup, Scope};
use crate::budget::BYTES_PER_STEP;

/// A value that each row has.
#[derive(Clone)]
pub(crate) struct Term<'a> {
    /// Valid in the select list.
    pub sql: Template,
    /// None for a column that `*` stands for.
    pub expr: Option<&'a Expr>,
    pub column: Option<Found>,
    /// Its position in the result.
    pub output: Option<usize>,
}

pub(crate) struct Outputs<'a> {
    pub analysis: &'a Analysis<'a>,
    pub scope: &'a Scope,
    /// The result's columns with their aliases, up to a `*` whose columns are not known.
    terms: Vec<(Term<'a>, Option<String>)>,
    select: &'a Select,
    pub is_complete: bool,
    /// A position was read from a literal, so the plan does not fit other statements of this shape.
    pub used_literal: bool,
}

impl<'a> Outputs<'a> {
    pub fn new(analysis: &'a Analysis<'a>, select: &'a Select, scope: &'a Scope) -> Self {
        let mut outputs = Self { analysis, scope, terms: Vec::new(), select, is_complete: true, used_literal: false };
        for item in &select.items {
            let alias = item.alias.map(|alias| analysis.statement.name(alias));
            outputs.used_literal |= item.alias.is_some_and(|alias| analysis.statement.kind(alias) == Kind::String);
            let terms = match item.expr.kind {
                ExprKind::Star(table) => outputs.expand(table.map(|name| analysis.statement.name(name.table))),
                _ => Some(vec![outputs.term(&item.expr)]),
            };
            outputs.is_complete &= terms.is_some();
            for term in terms.into_iter().flatten() {
                let output = outputs.is_complete.then_some(outputs.terms.len());
                outputs.terms.push((Term { output, ..term }, alias.clone()));
            }
        }
        outputs
    }

    pub fn terms(&self) -> impl Iterator<Item = &Term<'a>> {
        self.terms.iter().map(|(term, _)| term)
    }

    fn expand(&self, table: Option<String>) -> Option<Vec<Term<'a>>> {
        if table.is_none() && self.scope.merges_columns {
            return None;
        }
        let mut terms = Vec::new();
        for source in self.scope.sources.iter().filter(|source| table.as_ref().is_none_or(|name| *name == source.name))
        {
            let reference = source.reference?;
            let columns = self.analysis.references[reference].definition().columns.iter().enumerate();
            terms.extend(columns.filter(|(_, column)| !column.invisible).map(|(position, column)| {
                let sql = Template::of([quote::qualified(
                    &[&source.name, &column.name],
                    self.analysis.statement.dialect.charset,
                )
                .into()]);
                Term { sql, expr: None, column: Some(Found { reference, column: position }), output: None }
            }));
        }
        Some(terms).filter(|terms| !terms.is_empty())
    }

    pub fn column(&self, expr: &Expr) -> Option<Found> {
        let ExprKind::Column(name) = expr.bare().kind else { return None };
        if let Lookup::Found(found) = self.analysis.look_up(self.scope, name) { Some(found) } else { None }
    }

    pub fn term(&self, expr: &'a Expr) -> Term<'a> {
        Term {
            sql: self.analysis.edits.expression(expr.span),
            expr: Some(expr),
            column: self.column(expr),
            output: None,
        }
    }

    pub fn same(&self, one: &Term<'_>, other: &Term<'_>) -> bool {
        if (one.output.is_some() && one.output == other.output) || (one.column.is_some() && one.column == other.column)
        {
            return true;
        }
        let Some((one, other)) = one.expr.zip(other.expr).map(|(one, other)| (one.bare().span, other.bare().span))
        else {
            return false;
        };
        let statement = self.analysis.statement;
        // Literals may differ in the next statement of this shape.
        let same_token = |(one, other)| {
            !statement.kind(one).is_literal() && statement.token(one).eq_ignore_ascii_case(statement.token(other))
        };
        one == other || (one.tokens().len() == other.tokens().len() && one.tokens().zip(other.tokens()).all(same_token))
    }

    /// As [`same`](Self::same), but it also compares literals, at the price of a plan for this statement only.
    pub fn same_text(&mut self, one: &Term<'_>, other: &Term<'_>) -> bool {
        let text = |term: &Term<'_>| term.expr.map(|expr| self.analysis.statement.bytes(expr.bare().span));
        let same_shape = self.same(one, other);
        let only_by_text = !same_shape && text(one).is_some() && text(one) == text(other);
        self.used_literal |= only_by_text;
        same_shape || only_by_text
    }

    /// ORDER BY prefers an alias to a column of the same name, and GROUP BY the column.
    pub fn resolve(&mut self, expr: &'a Expr, prefer_alias: bool) -> Result<Term<'a>, SqlError> {
        self.spend_steps(self.terms.len().saturating_mul(expr.span.tokens().len()))?;
        let term = self.resolve_term(expr, prefer_alias)?;
        self.spend_copy(&term)?;
        Ok(term)
    }

    /// Fails, so that the query gets a plainer plan, if the planning budget has fewer than `steps` left.
    pub fn spend_steps(&self, steps: usize) -> Result<(), SqlError> {
        if self.analysis.budget.try_spend(steps) { Ok(()) } else { Err(across_shards("this many sort or group keys")) }
    }

    fn spend_copy(&self, term: &Term<'_>) -> Result<(), SqlError> {
        let token_count = term.expr.map_or(0, |expr| expr.span.tokens().len());
        self.spend_steps(token_count + term.sql.count_bytes(self.analysis.statement) / BYTES_PER_STEP)
    }

    fn resolve_term(&mut self, expr: &'a Expr, prefer_alias: bool) -> Result<Term<'a>, SqlError> {
        let (statement, bare) = (self.analysis.statement, expr.bare());
        if matches!(bare.kind, ExprKind::Literal) && statement.kind(bare.span.end - 1) == Kind::Integer {
            self.used_literal = true;
            let position =
                statement.unsigned(bare.span.start).and_then(|position| usize::try_from(position).ok()?.checked_sub(1));
            return match position
                .and_then(|position| self.terms.get(position))
                .filter(|(term, _)| term.output.is_some())
            {
                Some((term, _)) => Ok(term.clone()),
                None if self.is_complete && bare.span.tokens().len() == 1 => {
                    Err(unknown_position(statement.token(bare.span.start), prefer_alias))
                }
                None => Err(across_shards("ordering or grouping by this position")),
            };
        }
        if let Some(aliased) = self.aliased(bare).filter(|_| prefer_alias || self.is_no_column(bare)) {
            return Ok(aliased.clone());
        }
        let mut edits = self.analysis.edits.copy_within(expr.span);
        self.substitute_aliases(expr, &mut edits)?;
        let term = Term { sql: edits.expression(expr.span), ..self.term(expr) };
        Ok(self.terms().find(|output| self.same(output, &term)).cloned().unwrap_or(term))
    }

    fn aliased(&self, expr: &Expr) -> Option<&Term<'a>> {
        let ExprKind::Column(name) = expr.kind else { return None };
        let wanted = self.analysis.statement.name(name.column).to_lowercase();
        let label = |term: &Term<'_>| term.column.map(|found| self.analysis.definition_of(found).name.clone());
        let is_named = |(term, alias): &&(Term<'a>, Option<String>)| {
            alias.clone().or_else(|| label(term)).is_some_and(|alias| alias.to_lowercase() == wanted)
        };
        self.terms.iter().find(is_named).map(|(term, _)| term).filter(|_| name.table.is_none())
    }

    fn is_no_column(&self, expr: &Expr) -> bool {
        matches!(expr.kind, ExprKind::Column(name) if matches!(self.analysis.look_up(self.scope, name), Lookup::Absent))
    }

    /// Inside a larger expression a name is a column if it can be, and otherwise an alias.
    fn substitute_aliases(&self, expr: &Expr, edits: &mut crate::template::Edits) -> Result<(), SqlError> {
        let has_aliases = self.select.items.iter().any(|item| item.alias.is_some());
        match self.aliased(expr).filter(|_| self.column(expr).is_none()) {
            Some(term) if self.is_no_column(expr) && !self.is_volatile(term) => {
                self.spend_copy(term)?;
                edits.replace(expr.span, term.sql.inside("({})"))
            }
            Some(_) => return Err(across_shards("ordering or grouping by an expression of this alias")),
            None if has_aliases && matches!(expr.kind, ExprKind::Subquery(_)) => {
                return Err(across_shards("ordering or grouping by a subquery"));
            }
            None => {}
        }
        expr.children().iter().try_for_each(|child| self.substitute_aliases(child, edits))
    }

    pub fn is_volatile(&self, term: &Term<'_>) -> bool {
        self.has(term, Class::Volatile)
    }

    pub fn has(&self, term: &Term<'_>, class: Class) -> bool {
        term.expr.is_some_and(|expr| expr.any(&|inner| functions::is(class, self.analysis.statement, inner)))
    }
}

fn unknown_position(position: &[u8], ordering: bool) -> SqlError {
    let clause = if ordering { "order clause" } else { "group statement" };
    SqlError::new(
        shardcat_wire::code::UNKNOWN_COLUMN,
        format!("Unknown column '{}' in '{clause}'", String::from_utf8_lossy(position)),
    )
}
