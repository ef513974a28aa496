//! The walk over expressions: subqueries, qualified names, and what they take from the session.

use shardcat_catalog::is_same_name;
use shardcat_sql::Span;
use shardcat_sql::ast::{Call, Expr, ExprKind, Scope as VariableScope, TableName};
use shardcat_wire::{SqlError, code};

use super::functions::{self, Class};
use super::scope::Lookup;
use super::{Analysis, Walked};
use crate::template::Piece;
use crate::{SessionValue, Template, Variable};

impl Analysis<'_> {
    pub(crate) fn expr(&mut self, expr: &Expr) -> Walked {
        self.survey_expr(expr);
        match &expr.kind {
            ExprKind::Column(name) => {
                self.read_column(*name)?;
                name.table.into_iter().try_for_each(|table| self.qualifier(table))?;
            }
            ExprKind::Star(table) => {
                self.read_unnamed()?;
                table.iter().try_for_each(|table| self.qualifier(*table))?;
            }
            ExprKind::Subquery(query) => drop(self.query(query)?),
            ExprKind::Call(call) => self.call(expr, call)?,
            ExprKind::UserVariable => self.has_variables = true,
            ExprKind::Assignment(_) => self.assigns(expr.span.start)?,
            ExprKind::SystemVariable => self.system_variable(expr.span),
            ExprKind::NextValue(_) => {
                return Err(SqlError::unsupported(
                    "a server's own sequence",
                    "configure one, and write NEXT VALUE FOR MYCATSEQ_name",
                )
                .into());
            }
            _ => {}
        }
        expr.children().iter().try_for_each(|child| self.expr(child))
    }

    /// Makes the table's name before a column match what the FROM clause has become.
    pub(crate) fn qualifier(&mut self, name: TableName) -> Walked {
        let spelling = self.statement.name(name.table);
        if let Some(schema) = name.schema {
            self.check_schema_qualifier(&self.statement.name(schema), &spelling)?;
        }
        let unaliased = self.scopes.iter().rev().find_map(|scope| {
            let source = scope.sources.iter().find(|source| source.name == spelling)?;
            Some(source.reference.filter(|_| !scope.takes_aliases))
        });
        match unaliased.flatten() {
            Some(reference) => self.edits.replace(name.span(), Template::of([Piece::Table(reference)])),
            None if name.schema.is_some() => {
                self.edits.replace(name.span(), Template::of([Piece::Source(Span::of(name.table))]));
            }
            None => {}
        }
        Ok(())
    }

    /// A shard's SQL has no logical schema names, so `schema.table` must mean the source that `table` alone means.
    fn check_schema_qualifier(&self, schema: &str, table: &str) -> Walked {
        let sources = self.scopes.iter().rev().flat_map(|scope| &scope.sources);
        let mut candidates = sources.filter(|source| source.name == table);
        let Some(nearest) = candidates.next() else { return Ok(()) };
        // A view has become a derived table by now, and its schema is not known.
        let is_in_schema = nearest.reference.map(|index| is_same_name(&self.references[index].table.schema, schema));
        match (is_in_schema, candidates.next()) {
            (Some(true), _) | (None, None) => Ok(()),
            (Some(false), None) => {
                Err(SqlError::own(code::UNKNOWN_COLUMN, format_args!("the query has no table `{schema}`.`{table}`"))
                    .into())
            }
            (_, Some(_)) => {
                let what = format_args!("telling two tables named `{table}` apart by their schemas");
                Err(SqlError::unsupported(what, "give each an alias").into())
            }
        }
    }

    pub(crate) fn assigns(&mut self, variable: u32) -> Walked {
        let name = self.statement.name(variable).to_lowercase();
        if !name.is_ascii() {
            return Err(SqlError::unsupported("a user variable whose name is not ASCII", "rename it").into());
        }
        self.has_variables = true;
        self.obstacle = Some("assigning a user variable");
        self.changes(Variable::User(name));
        Ok(())
    }

    pub(crate) fn changes(&mut self, variable: Variable) {
        if self.changed_variables.insert(variable.clone()) {
            self.effects.changes.push(variable);
        }
    }

    fn system_variable(&mut self, span: Span) {
        self.has_variables = true;
        let (scope, name) = self.statement.system_variable(span.start);
        self.effects.reads_database_charset |= matches!(name.as_str(), "character_set_database" | "collation_database");
        match functions::session_variable(&name).filter(|_| scope != VariableScope::Global) {
            Some(value) => self.substitute(span, value),
            None => self.volatile = Some(format!("@@{name}")),
        }
    }

    /// The original stays in a branch that is never taken, so that the column has its type.
    fn substitute(&mut self, span: Span, value: SessionValue) {
        let pieces = [" IF(TRUE, ".into(), Piece::Value(value), ", ".into(), Piece::Source(span), ")".into()];
        self.edits.replace(span, Template::of(pieces));
    }

    fn call(&mut self, expr: &Expr, call: &Call) -> Walked {
        self.has_calls = true;
        let name = || functions::name(self.statement, call);
        if call.schema.is_some() {
            return Err(SqlError::unsupported("a stored function", "compute the value in the statement").into());
        }
        match functions::classify(self.statement, call) {
            Class::Aggregate if self.scopes.len() > 1 && self.uses_outer_columns(expr) => {
                self.obstacle = Some("an aggregate of an outer query's columns");
                self.has_outer_aggregate = true;
            }
            Class::Clock => self.effects.reads_clock = true,
            Class::Volatile => self.volatile = Some(name() + "()"),
            Class::Local(what) => (self.obstacle, self.volatile) = (Some(what), Some(name() + "()")),
            Class::Session(value) => self.substitute(expr.span, value),
            Class::SetsInsertId => {
                self.obstacle = Some("LAST_INSERT_ID with an argument");
                self.changes(Variable::InsertId);
            }
            Class::NamedLock => self.named_lock(expr, call)?,
            Class::Refused(way_out) => return Err(SqlError::unsupported(name() + "()", way_out).into()),
            Class::Aggregate | Class::Plain => {}
        }
        Ok(())
    }

    fn named_lock(&mut self, expr: &Expr, call: &Call) -> Walked {
        let (names, statement) = (self.effects.named_locks.get_or_insert_default(), self.statement);
        match (functions::name(statement, call).as_str(), call.arguments.first()) {
            ("GET_LOCK", Some(name)) => {
                let is_unknown = |part: &Expr| {
                    matches!(part.kind, ExprKind::Column(_) | ExprKind::Assignment(_))
                        || functions::is(Class::Volatile, statement, part)
                };
                if name.any(&is_unknown) {
                    return Err(SqlError::unsupported("a lock's name that varies", "put it in a variable first").into());
                }
                names.push(name.span);
            }
            // A server knows its own connections. Another's becomes a number that no client has.
            ("IS_USED_LOCK", _) => {
                let (own, open) = (Piece::Value(SessionValue::ConnectionId), Span::of(call.name));
                self.edits.replace(open, Template::of([" ((".into(), Piece::Source(open)]));
                let close = [") ^ CONNECTION_ID()) * 4294967296 + ".into(), own, ")".into()];
                self.edits.replace(Span::of(expr.span.end - 1), Template::of(close));
            }
            _ => {}
        }
        Ok(())
    }

    fn uses_outer_columns(&self, expr: &Expr) -> bool {
        expr.any(&|inner| match inner.kind {
            ExprKind::Column(name) => !matches!(self.look_up(self.scope(), name), Lookup::Found(_)),
            _ => false,
        })
    }
}
