//! What a Gather needs to know: which columns and which rows of each table can matter.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use shardcat_catalog::is_same_name;
use shardcat_sql::ast::{Body, Expr, ExprKind, Select, TableSource};
use shardcat_sql::{Kind, Span, quote};

use super::{Analysis, Found, Scope, functions};
use crate::Template;
use crate::template::Piece;

#[derive(Default)]
pub(crate) struct Survey {
    /// By reference.
    pub tables: Vec<Mention>,
    /// Each name of a column.
    pub uses: BTreeMap<Span, Use>,
    /// The columns that the statement may read.
    pub read: BTreeSet<Found>,
    /// Only rows whose second column equals some row's first column matter.
    pub equalities: Vec<(Found, Found)>,
    /// By the position of the keyword SELECT.
    pub scopes: BTreeMap<u32, Scope>,
    /// A CTE, and a place that names it.
    pub cte_uses: Vec<(Span, TableSource)>,
    /// A subquery's WHERE or ON has an aggregate.
    pub counts_outer_rows: bool,
    /// A `*` in EXISTS, which reads nothing.
    idle_stars: BTreeSet<Span>,
    /// The elements of `equalities`.
    equality_set: BTreeSet<(Found, Found)>,
}

pub(crate) struct Mention {
    pub source: TableSource,
    pub name: String,
    /// Conditions on this table alone that every row which matters passes.
    pub terms: Vec<Template>,
    /// One of them is an equality or a list.
    pub is_selective: bool,
}

pub(crate) struct Use {
    pub surely: Option<Found>,
    pub perhaps: Vec<Found>,
}

impl Analysis<'_> {
    pub(crate) fn surveyed(&self) -> &Survey {
        self.survey.as_ref().expect("a survey was asked for")
    }

    /// The column that an expression which has been walked surely is.
    pub(crate) fn surveyed_column(&self, expr: &Expr) -> Option<Found> {
        self.surveyed().uses.get(&expr.bare().span)?.surely
    }

    pub(super) fn survey_scope(&mut self, select: &Select) {
        if let (Some(survey), Some(scope)) = (&mut self.survey, self.scopes.last()) {
            survey.scopes.insert(select.start, scope.clone());
        }
    }

    pub(super) fn survey_table(&mut self, source: &TableSource, name: &str) {
        let Some(survey) = &mut self.survey else { return };
        // A stand-in needs an alias, and has neither the table's partitions nor all of its indexes.
        let alias = quote::qualified(&[name], self.statement.dialect.charset);
        let bare = Template::of([Piece::Table(survey.tables.len()), " AS ".into(), alias.into()]);
        let start = source.name.span().start;
        self.edits.remove(Span::new(start, source.alias_position));
        self.edits.replace(Span::new(start, source.end), bare);
        survey.tables.push(Mention { source: *source, name: name.into(), terms: Vec::new(), is_selective: false });
    }

    pub(super) fn survey_expr(&mut self, expr: &Expr) {
        let Some(mut survey) = self.survey.take_if(|_| !matches!(expr.kind, ExprKind::Literal)) else { return };
        let statement = self.statement;
        let named = |scopes: &[Scope], table: Option<String>| -> Vec<usize> {
            let sources = scopes.iter().flat_map(|scope| &scope.sources);
            let is_named = |name: &str| table.as_ref().is_none_or(|table| is_same_name(table, name));
            sources.filter(|source| is_named(&source.name)).filter_map(|source| source.reference).collect()
        };
        match &expr.kind {
            ExprKind::Column(name) => {
                let column = statement.name(name.column);
                let find = |reference: usize| {
                    Some(Found { reference, column: self.references[reference].definition().position(&column)? })
                };
                let references = named(&self.scopes, name.table.map(|name| statement.name(name.table)));
                let perhaps: Vec<_> = references.into_iter().filter_map(find).collect();
                survey.read.extend(&perhaps);
                survey.uses.insert(expr.span, Use { surely: self.column_of(expr), perhaps });
            }
            ExprKind::Star(table) if !survey.idle_stars.contains(&expr.span) => {
                let scopes = &self.scopes[if table.is_some() { 0 } else { self.scopes.len() - 1 }..];
                for reference in named(scopes, table.map(|name| statement.name(name.table))) {
                    let columns = self.references[reference].definition().columns.iter().enumerate();
                    let visible = columns.filter(|(_, column)| !column.invisible);
                    survey.read.extend(visible.map(|(column, _)| Found { reference, column }));
                }
            }
            ExprKind::Call(call) if statement.is(call.name, "EXISTS") => {
                if let [Expr { kind: ExprKind::Subquery(query), .. }] = &call.arguments[..]
                    && let Body::Select(select) = &query.body
                    && !select.distinct
                    && select.having.is_none()
                    && select.group_by.keys.is_empty()
                    && query.order_by.keys.is_empty()
                {
                    survey.idle_stars.extend(select.items.iter().map(|item| item.expr.span));
                }
            }
            _ => {}
        }
        self.survey = Some(survey);
    }

    /// Notes the columns of these sources that USING or NATURAL may compare.
    pub(super) fn survey_sources(&mut self, sources: Range<usize>, is_read: impl Fn(&str) -> bool) {
        let (Some(survey), Some(scope)) = (&mut self.survey, self.scopes.last()) else { return };
        for reference in scope.sources[sources].iter().filter_map(|source| source.reference) {
            let columns = self.references[reference].definition().columns.iter().enumerate();
            let read = columns.filter(|(_, column)| is_read(&column.name));
            survey.read.extend(read.map(|(column, _)| Found { reference, column }));
        }
    }

    pub(super) fn survey_equality(&mut self, one: Found, other: Found, narrowed: &[usize]) {
        let Some(survey) = self.survey.as_mut().filter(|_| one.reference != other.reference) else { return };
        let both_ways = [(one, other), (other, one)].into_iter();
        let narrowing = both_ways.filter(|(_, follower)| narrowed.contains(&follower.reference));
        survey.equalities.extend(narrowing.filter(|&pair| survey.equality_set.insert(pair)));
    }

    pub(super) fn survey_condition(&mut self, condition: &Expr, reference: usize) {
        if self.survey.is_none() {
            return;
        }
        let is_padded =
            self.scope().sources.iter().any(|source| source.reference == Some(reference) && source.nullable);
        for term in condition.conjuncts() {
            let Some(implied) = self.implied(term, reference, is_padded) else { continue };
            let mention = &mut self.survey.as_mut().expect("checked above").tables[reference];
            mention.is_selective |= matches!(term.kind, ExprKind::Compare(Kind::Equal, _) | ExprKind::In(_))
                && term.any(&|expr| matches!(expr.kind, ExprKind::Column(_)));
            mention.terms.push(implied);
        }
    }

    /// A condition on one table that holds wherever `condition` does.
    fn implied(&self, condition: &Expr, reference: usize, is_padded: bool) -> Option<Template> {
        let inner = |term| self.implied(term, reference, is_padded);
        let condition = condition.bare();
        let implied = match &condition.kind {
            ExprKind::Or(terms) => Template::joined(terms.iter().map(inner).collect::<Option<Vec<_>>>()?, " OR "),
            ExprKind::And(terms) => {
                Some(Template::joined(terms.iter().filter_map(inner), " AND ")).filter(|terms| terms.size() > 0)?
            }
            // A row that loses its partner is padded, and must then fail the term too.
            _ if is_padded && !self.fails_for_null(condition) => return None,
            _ => {
                self.depends_only_on(condition, &[reference]).then(|| Template::of([Piece::Source(condition.span)]))?
            }
        };
        Some(implied.inside("({})"))
    }

    /// Whether a table that no join pads is given all of this condition.
    pub(crate) fn is_pushed_whole(&self, condition: &Expr, reference: usize) -> bool {
        match &condition.bare().kind {
            ExprKind::And(terms) | ExprKind::Or(terms) => {
                terms.iter().all(|term| self.is_pushed_whole(term, reference))
            }
            _ => self.implied(condition, reference, false).is_some(),
        }
    }

    /// Whether a shard can compute the expression from one row of each of these references.
    pub(crate) fn depends_only_on(&self, expr: &Expr, references: &[usize]) -> bool {
        !expr.any(&|inner| match inner.kind {
            ExprKind::Column(_) => {
                !self.surveyed_column(inner).is_some_and(|found| references.contains(&found.reference))
            }
            ExprKind::Subquery(_) => true,
            _ => !functions::is_portable(self.statement, inner) || functions::spans_rows(self.statement, inner),
        })
    }

    fn fails_for_null(&self, term: &Expr) -> bool {
        let is_column = |expr: &Expr| matches!(expr.bare().kind, ExprKind::Column(_));
        match (&term.kind, term.children()) {
            (ExprKind::Compare(operator, _), sides) => *operator != Kind::NullSafeEqual && sides.iter().any(is_column),
            (ExprKind::In(_) | ExprKind::Between(_), [value, ..]) => is_column(value),
            (ExprKind::Other(_), [value, pattern]) => {
                is_column(value) && self.statement.is(value.span.end, "LIKE") && pattern.span.end == term.span.end
            }
            _ => false,
        }
    }
}
