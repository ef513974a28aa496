//! Walks a statement's tree once: resolves its names, checks grants, and gathers what routing and rewriting need.

mod conditions;
mod division;
mod expressions;
pub(crate) mod functions;
mod grants;
mod scope;
mod survey;
mod view;

use std::cell::OnceCell;
use std::collections::HashSet;
use std::ops::Range;

use shardcat_sql::ast::{
    Body, Expr, ExprKind, Into, Item, Join, JoinCondition, JoinKind, Query, Select, Source, TableSource,
};
use shardcat_sql::{Span, Statement, quote};
use shardcat_wire::{SqlError, code};

pub(crate) use scope::{Bound, Found, Lookup, Scope};
pub(crate) use survey::Survey;

use crate::budget::{BYTES_PER_STEP, Budget};
use crate::routing::{Filter, Follows, Reference, Routing};
use crate::template::{Edits, Piece};
use crate::{Context, Effects, PlanError, Routed, Template, Variable};

const MAX_REFERENCES: usize = 2000;
/// The CTEs that are visible at one point. Each table name is compared with all of them.
const MAX_CTES: usize = 2000;
/// The servers' own limit. Each condition of a join is analysed once for each of its tables.
const MAX_JOINED_TABLES: usize = 61;
const BUDGET_STEPS_PER_TOKEN: usize = 8;

type Walked<T = ()> = Result<T, PlanError>;

pub(crate) struct Analysis<'a> {
    pub statement: &'a Statement<'a>,
    pub context: Context<'a>,
    /// The statement, without an EXPLAIN before it.
    pub span: Span,
    pub references: Vec<Reference>,
    pub edits: Edits,
    pub effects: Effects,
    /// Something that gives another result when several shards each run it.
    pub obstacle: Option<&'static str>,
    /// A function that gives another result each time.
    pub volatile: Option<String>,
    /// It calls a function or reads a variable, so what it costs and depends on is unknown.
    pub has_calls: bool,
    pub has_variables: bool,
    /// A subquery has an aggregate that may belong to a query around it.
    pub has_outer_aggregate: bool,
    pub locks: bool,
    /// False once the plan depends on a literal's value.
    pub reusable: bool,
    /// For the optimizations that compare each expression with many others.
    pub budget: Budget,
    follows: Follows,
    /// The elements of `effects.changes`.
    changed_variables: HashSet<Variable>,
    /// The `/` and AVG tokens in `span`.
    division_count: OnceCell<usize>,
    /// It assigns no user variable and no insert id.
    keeps_session: OnceCell<bool>,
    /// The references that the user may not select from.
    unreadable: Vec<usize>,
    scopes: Vec<Scope>,
    ctes: Vec<(String, Span)>,
    /// Taken only for a Gather.
    pub survey: Option<Survey>,
    /// Taken only for a new view, in which other views stay as they are: the tables that are named without a schema.
    pub unqualified: Option<Vec<u32>>,
}

impl<'a> Analysis<'a> {
    pub fn new(statement: &'a Statement<'a>, context: Context<'a>) -> Self {
        let all = statement.all();
        let size = all.tokens().len() + statement.bytes(all).len() / BYTES_PER_STEP;
        Self {
            statement,
            context,
            span: statement.all(),
            references: Vec::new(),
            edits: Edits::default(),
            effects: Effects::default(),
            obstacle: None,
            volatile: None,
            has_calls: false,
            has_variables: false,
            has_outer_aggregate: false,
            locks: false,
            reusable: true,
            budget: Budget::new(shardcat_thresholds::get().planning_base_steps + BUDGET_STEPS_PER_TOKEN * size),
            follows: Follows::new(),
            changed_variables: HashSet::new(),
            division_count: OnceCell::new(),
            keeps_session: OnceCell::new(),
            unreadable: Vec::new(),
            scopes: Vec::new(),
            ctes: Vec::new(),
            survey: None,
            unqualified: None,
        }
    }

    /// Ends the analysis. `top` is the scope whose rows the statement returns or changes.
    fn routing(&mut self, top: Option<&Scope>) -> Walked<Routing> {
        let mut only_read = self.unreadable.iter().filter(|&&reference| !self.references[reference].written);
        only_read.try_for_each(|&reference| self.require_select(reference))?;
        let anchors = top.into_iter().flat_map(Scope::anchors).collect();
        let routing = Routing::new(self.references.clone(), self.follows.clone(), anchors);
        if !self.context.is_pinned {
            routing.check_full_scans()?;
        }
        Ok(routing)
    }

    pub fn routed(&mut self, top: Option<&Scope>) -> Walked<Routed> {
        Ok(Routed { routing: self.routing(top)?, sql: self.spliced(self.span.end), effects: self.effects.clone() })
    }

    /// The edited statement up to a token, with the comments that open it.
    pub fn spliced(&self, end: u32) -> Template {
        let mut sql = Template::of([Piece::Gap(0)]);
        sql.append(&self.edits.apply(Span::new(self.span.start, end)));
        sql
    }

    /// Returns the scope of its SELECT, if it is one and no more.
    pub fn query(&mut self, query: &Query) -> Walked<Option<Scope>> {
        let outer_ctes = self.ctes.len();
        if outer_ctes + query.ctes.len() > MAX_CTES {
            return Err(SqlError::own(code::UNKNOWN, format_args!("a query may define {MAX_CTES} CTEs at most")).into());
        }
        // MariaDB lets a recursive WITH name its later CTEs too.
        if query.recursive && self.statement.dialect.mariadb {
            self.ctes.extend(query.ctes.iter().map(|cte| (self.statement.name(cte.name), cte.span)));
        }
        for cte in &query.ctes {
            // Before its own query a name is still the table that it hides, unless the CTE is recursive.
            let name = (self.statement.name(cte.name), cte.span);
            self.ctes.extend(query.recursive.then(|| name.clone()));
            self.apart(&cte.query)?;
            self.ctes.push(name);
        }
        let is_select = matches!(query.body, Body::Select(_));
        if let Body::Select(select) = &query.body {
            self.enter_select(select)?;
        } else {
            self.body(&query.body)?;
            self.scopes.push(Scope::opaque());
        }
        query.order_by.keys.iter().try_for_each(|key| self.expr(&key.expr))?;
        self.destination(query.into.as_ref())?;
        self.locks |= query.locking;
        self.ctes.truncate(outer_ctes);
        Ok(self.scopes.pop().filter(|_| is_select))
    }

    /// A query whose names are not matched with the tables around it.
    pub fn apart(&mut self, query: &Query) -> Walked {
        self.scope_apart(query).map(drop)
    }

    fn scope_apart(&mut self, query: &Query) -> Walked<Option<Scope>> {
        self.scopes.push(Scope::opaque());
        let scope = self.query(query)?;
        self.scopes.pop();
        Ok(scope)
    }

    fn body(&mut self, body: &Body) -> Walked {
        match body {
            Body::Select(select) => self.enter_select(select).map(|()| drop(self.scopes.pop())),
            Body::Nested(query) => self.query(query).map(drop),
            Body::Compound(operands) => operands.iter().try_for_each(|operand| self.body(operand)),
            Body::Values(rows) => rows.iter().try_for_each(|row| self.expr(row)),
        }
    }

    /// Leaves its scope open, for the ORDER BY.
    fn enter_select(&mut self, select: &Select) -> Walked {
        let counts = |item: &Item| matches!(&item.expr.kind, ExprKind::Call(call) if self.statement.is(call.name, "COUNT") && !call.windowed);
        let scope = Scope { takes_aliases: true, only_counts: select.items.iter().all(counts), ..Scope::default() };
        self.enter_scope(scope, &select.from, select.filter.as_ref())?;
        self.survey_scope(select);
        self.items(&select.items)?;
        let keys = select.group_by.keys.iter().map(|key| &key.expr);
        keys.chain(&select.having).chain(&select.windows).try_for_each(|expr| self.expr(expr))?;
        self.destination(select.into.as_ref())
    }

    /// Opens the scope of a FROM clause and its WHERE.
    pub fn enter(&mut self, sources: &[Source], filter: Option<&Expr>, takes_aliases: bool) -> Walked {
        self.enter_scope(Scope { takes_aliases, ..Scope::default() }, sources, filter)
    }

    fn enter_scope(&mut self, scope: Scope, sources: &[Source], filter: Option<&Expr>) -> Walked {
        self.scopes.push(scope);
        let all = self.sources(sources)?;
        filter.map_or(Ok(()), |filter| self.condition(filter, all))
    }

    pub fn leave(&mut self) -> Scope {
        self.scopes.pop().expect("a scope was entered")
    }

    pub fn scope(&self) -> &Scope {
        self.scopes.last().expect("a scope was entered")
    }

    fn scope_mut(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("a scope was entered")
    }

    pub fn items(&mut self, items: &[Item]) -> Walked {
        items.iter().try_for_each(|item| match self.expr(&item.expr) {
            Err(PlanError::Expanded(_)) if item.alias.is_none() => Err(self.label_before_expanding(item.expr.span)),
            walked => walked.map(|()| self.keep_label(item)),
        })
    }

    /// Gives an edited item the label that its original text would have.
    pub fn keep_label(&mut self, Item { expr, alias }: &Item) {
        let labelled_by_text = alias.is_none() && !matches!(expr.bare().kind, ExprKind::Column(_) | ExprKind::Star(_));
        if labelled_by_text && self.edits.touch(expr.span) {
            self.edits.replace(Span::before(expr.span.end), Template::of([" AS ".into(), Piece::Label(expr.span)]));
        }
    }

    fn destination(&mut self, into: Option<&Into>) -> Walked {
        match into {
            None => Ok(()),
            Some(Into::Variables(list)) => list.tokens().step_by(2).try_for_each(|token| self.assigns(token)),
            Some(Into::File) => {
                Err(SqlError::own(code::PRIVILEGE_NEEDED, "a statement may not write a server's files").into())
            }
        }
    }

    /// Returns their positions in the scope.
    fn sources(&mut self, sources: &[Source]) -> Walked<Range<usize>> {
        let start = self.scope().sources.len();
        for source in sources {
            match source {
                Source::Table(table) => self.table(table)?,
                Source::Join(join) => self.join(join)?,
                Source::List(inner) => _ = self.sources(inner)?,
                Source::Derived { query, alias } => {
                    let anchors = self.scope_apart(query)?.map(|scope| self.derived_anchors(query, &scope));
                    self.bind_opaque(*alias, anchors.unwrap_or_default());
                }
                Source::Function { call, alias } => self.expr(call).map(|()| self.bind_opaque(*alias, Vec::new()))?,
            }
            if self.scope().sources.len() > MAX_JOINED_TABLES {
                let message = format_args!("too many tables; a join may use {MAX_JOINED_TABLES} at most");
                return Err(SqlError::own(code::TOO_MANY_TABLES, message).into());
            }
        }
        Ok(start..self.scope().sources.len())
    }

    fn bind_opaque(&mut self, name: Option<u32>, anchors: Vec<usize>) {
        let name = name.map(|token| self.statement.name(token)).unwrap_or_default();
        self.scope_mut().sources.push(Bound { name, reference: None, anchors, nullable: false });
    }

    fn table(&mut self, source: &TableSource) -> Walked {
        let (statement, name) = (self.statement, source.name);
        let spelling = statement.name(name.table);
        let cte = self.ctes.iter().rev().find(|(cte, _)| name.schema.is_none() && self.is_same_cte(cte, &spelling));
        if let Some(&(_, cte)) = cte {
            if let Some(survey) = &mut self.survey {
                survey.cte_uses.push((cte, *source));
            }
            self.bind_opaque(source.alias.or(Some(name.table)), Vec::new());
            return Ok(());
        }
        if self.references.len() == MAX_REFERENCES {
            return Err(SqlError::own(
                code::UNKNOWN,
                format_args!("a statement may name {MAX_REFERENCES} tables at most"),
            )
            .into());
        }
        let (table, shard) = self.context.table(statement, name)?;
        match &mut self.unqualified {
            Some(names) => names.extend(name.schema.is_none().then_some(name.table)),
            None => self.expand_view(&table, source)?,
        }
        let reference = self.references.len();
        let mut physical = Template::of([Piece::Table(reference)]);
        if source.alias_position > name.span().end {
            physical.push(" ").push(Piece::Source(Span::new(name.span().end, source.alias_position)));
        }
        // A multi-table DELETE finds its targets only by alias.
        let needs_alias =
            statement.is(self.span.start, "DELETE") || table.layout.shards.iter().any(|shard| shard.table != spelling);
        if source.alias.is_none() && self.scope().takes_aliases && needs_alias {
            physical.push(" AS ").push(quote::qualified(&[&spelling], statement.dialect.charset));
        }
        self.edits.replace(Span::new(name.span().start, source.alias_position), physical);
        self.references.push(Reference::new(table, shard.map_or(Filter::Any, Filter::Shard)));
        self.note_grant(reference);
        let name = source.alias.map_or(spelling, |alias| statement.name(alias));
        self.survey_table(source, &name);
        self.scope_mut().sources.push(Bound {
            name,
            reference: Some(reference),
            anchors: vec![reference],
            nullable: false,
        });
        Ok(())
    }

    fn is_same_cte(&self, cte: &str, name: &str) -> bool {
        cte == name || (self.statement.dialect.mariadb && cte.eq_ignore_ascii_case(name))
    }

    fn join(&mut self, join: &Join) -> Walked {
        let left = self.sources(std::slice::from_ref(&join.left))?;
        let right = self.sources(std::slice::from_ref(&join.right))?;
        // An outer join's condition says nothing about which rows of the preserved side matter.
        let narrowed = match join.kind {
            JoinKind::Inner => left.start..right.end,
            JoinKind::Left => right.clone(),
            JoinKind::Right => left.clone(),
        };
        self.scope_mut().first_visible = left.start;
        match &join.condition {
            JoinCondition::On(condition) => self.condition(condition, narrowed.clone())?,
            JoinCondition::Using(columns) => self.using(columns, [left, right], &narrowed),
            JoinCondition::Natural => self.survey_sources(left.start..right.end, |_| true),
            JoinCondition::None => {}
        }
        if matches!(join.condition, JoinCondition::Using(_) | JoinCondition::Natural) {
            self.read_unnamed()?;
            self.scope_mut().merges_columns = true;
        }
        let scope = self.scope_mut();
        scope.first_visible = 0;
        if join.kind != JoinKind::Inner {
            scope.sources[narrowed].iter_mut().for_each(|source| source.nullable = true);
        }
        Ok(())
    }
}
