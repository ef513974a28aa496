//! SELECT and the clauses around it.

use super::{Parsed, Parser};
use crate::Kind;
use crate::ast::{Body, Cte, ExprKind, Into, Item, Limit, OrderBy, OrderKey, Query, Select};

pub(super) const SET_OPERATORS: [&str; 3] = ["UNION", "INTERSECT", "EXCEPT"];
const SELECT_OPTIONS: [&str; 8] = [
    "ALL",
    "HIGH_PRIORITY",
    "STRAIGHT_JOIN",
    "SQL_SMALL_RESULT",
    "SQL_BIG_RESULT",
    "SQL_BUFFER_RESULT",
    "SQL_CACHE",
    "SQL_NO_CACHE",
];

impl Parser<'_> {
    pub(super) fn starts_query(&self, ahead: u32) -> bool {
        // `VALUES(column)` in an upsert is a function.
        let is_function = self.kind_ahead(ahead + 1) == Kind::Open && !self.kind_ahead(ahead + 2).is_literal();
        let values = self.is_ahead(ahead, "VALUES") && !is_function;
        self.is_ahead(ahead, "SELECT") || self.is_ahead(ahead, "WITH") || values
    }

    pub(super) fn continues_query(&self) -> bool {
        self.is_any(&SET_OPERATORS) || self.is_any(&["ORDER", "LIMIT"])
    }

    pub(super) fn query(&mut self) -> Parsed<Query> {
        let start = self.at;
        let (mut recursive, mut ctes) = (false, Vec::new());
        if self.eat_words("WITH") {
            recursive = self.eat_words("RECURSIVE");
            ctes = self.list(Self::cte)?;
        }
        let first = self.body()?;
        Ok(Query { recursive, ctes, ..self.query_after(start, first)? })
    }

    pub(super) fn query_after(&mut self, start: u32, first: Body) -> Parsed<Query> {
        let mut operands = vec![first];
        while self.eat_any(&SET_OPERATORS) {
            self.eat_any(&["ALL", "DISTINCT"]);
            operands.push(self.body()?);
        }
        let body = if operands.len() == 1 { operands.remove(0) } else { Body::Compound(operands) };
        let (order_by, limit) = (self.order_by("ORDER BY")?, self.limit()?);
        let early_into = self.destination()?;
        let locking_span = self.locking()?;
        let locking = !locking_span.is_empty();
        let into = early_into.or(self.destination()?);
        Ok(Query {
            span: self.since(start),
            recursive: false,
            ctes: Vec::new(),
            body,
            order_by,
            limit,
            locking,
            locking_span,
            into,
        })
    }

    fn cte(&mut self) -> Parsed<Cte> {
        let name = self.name()?;
        if self.kind() == Kind::Open {
            self.parenthesized_list(Self::name)?;
        }
        self.expect_words("AS")?;
        let query = self.parenthesized(Self::query)?;
        Ok(Cte { span: self.since(name), name, query })
    }

    fn body(&mut self) -> Parsed<Body> {
        if self.kind() == Kind::Open {
            self.parenthesized(Self::query).map(|query| Body::Nested(query.into()))
        } else if self.eat_words("VALUES") {
            self.list(Self::expr).map(Body::Values)
        } else {
            self.expect_words("SELECT")?;
            self.select().map(|select| Body::Select(select.into()))
        }
    }

    fn select(&mut self) -> Parsed<Select> {
        let (start, mut distinct, mut calc_found_rows) = (self.at - 1, false, false);
        loop {
            if self.eat_any(&["DISTINCT", "DISTINCTROW"]) {
                distinct = true;
            } else if self.eat_words("SQL_CALC_FOUND_ROWS") {
                calc_found_rows = true;
            } else if !self.eat_any(&SELECT_OPTIONS) {
                break;
            }
        }
        let items = self.list(Self::item)?;
        let into = self.destination()?;
        let from_start = self.at;
        let from = if !self.eat_words("FROM DUAL") && self.eat_words("FROM") { self.sources()? } else { Vec::new() };
        let from_span = self.since(from_start);
        let filter = self.clause("WHERE")?;
        let group_by = self.order_by("GROUP BY")?;
        let rollup = self.eat_words("WITH ROLLUP");
        let having = self.clause("HAVING")?;
        let mut windows = Vec::new();
        if self.eat_words("WINDOW") {
            self.list(|parser| {
                parser.name()?;
                parser.expect_words("AS")?;
                parser.skim(0, &mut windows)
            })?;
        }
        Ok(Select {
            start,
            distinct,
            calc_found_rows,
            items,
            from,
            from_span,
            filter,
            group_by,
            rollup,
            having,
            windows,
            into,
        })
    }

    pub(super) fn clause(&mut self, keyword: &str) -> Parsed<Option<crate::ast::Expr>> {
        self.eat_words(keyword).then(|| self.expr()).transpose()
    }

    pub(super) fn item(&mut self) -> Parsed<Item> {
        if self.eat(Kind::Star) {
            return Ok(Item { expr: self.node(self.at - 1, ExprKind::Star(None)), alias: None });
        }
        let expr = self.expr()?;
        let alias = if self.kind() == Kind::String { Some(self.advance()) } else { self.alias()? };
        Ok(Item { expr, alias })
    }

    pub(super) fn alias(&mut self) -> Parsed<Option<u32>> {
        if self.eat_words("AS") {
            return self.any_name().map(Some);
        }
        // Only one of the servers reserves each of these.
        let starts_clause = (self.is("WINDOW") && self.is_ahead(2, "AS"))
            || (self.is("OFFSET") && self.kind_ahead(1).is_literal())
            || (self.is("RETURNING") && self.statement.dialect.mariadb);
        Ok((self.at_name() && !starts_clause).then(|| self.advance()))
    }

    pub(super) fn order_by(&mut self, keywords: &str) -> Parsed<OrderBy> {
        let start = self.at;
        let key = |parser: &mut Self| {
            let expr = parser.expr()?;
            let descending = !parser.eat_words("ASC") && parser.eat_words("DESC");
            Ok(OrderKey { expr, descending })
        };
        let keys = if self.eat_words(keywords) { self.list(key)? } else { Vec::new() };
        Ok(OrderBy { span: self.since(start), keys })
    }

    pub(super) fn limit(&mut self) -> Parsed<Option<Limit>> {
        let start = self.at;
        let (mut count, mut offset, mut plain) = (None, None, true);
        if self.eat_words("LIMIT") && !self.is("ROWS") {
            count = Some(self.row_count()?);
            if self.eat(Kind::Comma) {
                (offset, count) = (count, Some(self.row_count()?));
            }
        }
        if self.eat_words("OFFSET") {
            offset = Some(self.row_count()?);
            plain = count.is_some() || self.is_ahead(1, "FETCH");
            if !self.is_ahead(1, "EXAMINED") {
                self.eat_any(&["ROW", "ROWS"]);
            }
        }
        if self.eat_any(&["FETCH FIRST", "FETCH NEXT"]) {
            count = (self.kind() != Kind::Word).then(|| self.row_count()).transpose()?;
            self.eat_any(&["ROW", "ROWS"]);
            plain = !self.eat_words("WITH TIES") && self.eat_words("ONLY") && count.is_some();
        }
        if self.eat_words("ROWS EXAMINED") {
            plain = self.row_count().map(|_| false)?;
        }
        Ok((self.at > start).then(|| Limit { span: self.since(start), plain, count, offset }))
    }

    fn row_count(&mut self) -> Parsed<u32> {
        if self.kind() == Kind::Parameter { Ok(self.advance()) } else { self.expect(Kind::Integer, "a number of rows") }
    }

    fn destination(&mut self) -> Parsed<Option<Into>> {
        if !self.eat_words("INTO") {
            return Ok(None);
        }
        if self.eat_any(&["OUTFILE", "DUMPFILE"]) {
            while self.kind() == Kind::String || (self.kind() == Kind::Word && !self.is_any(&["FROM", "FOR", "LOCK"])) {
                self.at += 1;
            }
            return Ok(Some(Into::File));
        }
        let start = self.at;
        self.list(|parser| parser.expect(Kind::UserVariable, "a user variable"))?;
        Ok(Some(Into::Variables(self.since(start))))
    }

    fn locking(&mut self) -> Parsed<crate::Span> {
        let start = self.at;
        while self.eat_any(&["FOR UPDATE", "FOR SHARE", "LOCK IN SHARE MODE"]) {
            if self.eat_words("OF") {
                self.list(Self::name)?;
            }
            if self.eat_words("WAIT") {
                self.row_count()?;
            }
            self.eat_any(&["NOWAIT", "SKIP LOCKED"]);
        }
        Ok(self.since(start))
    }
}
