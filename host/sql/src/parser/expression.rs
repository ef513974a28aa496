//! Expressions. Chains of operators stay flat, so only nesting costs stack.

use super::query::SET_OPERATORS;
use super::{Parsed, Parser, keywords};
use crate::Kind;
use crate::ast::{Body, Call, ColumnName, Expr, ExprKind, TableName};

/// What joins the operands of a comparison.
#[derive(Clone, Copy)]
enum Predicate {
    Compare(Kind),
    In,
    Between,
    Other,
}

impl Parser<'_> {
    pub(super) fn expr(&mut self) -> Parsed<Expr> {
        self.chain(Self::exclusive_or, |parser| parser.eat(Kind::Pipes) || parser.eat_words("OR"), ExprKind::Or)
    }

    fn exclusive_or(&mut self) -> Parsed<Expr> {
        self.chain(Self::conjunction, |parser| parser.eat_words("XOR"), ExprKind::Other)
    }

    fn conjunction(&mut self) -> Parsed<Expr> {
        self.chain(Self::negation, |parser| parser.eat(Kind::Ampersands) || parser.eat_words("AND"), ExprKind::And)
    }

    fn arithmetic(&mut self) -> Parsed<Expr> {
        let operator = |parser: &mut Self| match parser.kind() {
            kind @ (Kind::Operator | Kind::Plus | Kind::Minus | Kind::Star | Kind::Slash) => parser.eat(kind),
            Kind::Word => parser.eat_any(&["DIV", "MOD"]),
            _ => false,
        };
        self.chain(Self::operand, operator, ExprKind::Other)
    }

    fn chain(
        &mut self,
        operand: fn(&mut Self) -> Parsed<Expr>,
        operator: fn(&mut Self) -> bool,
        join: fn(Vec<Expr>) -> ExprKind,
    ) -> Parsed<Expr> {
        let start = self.at;
        let first = operand(self)?;
        if !operator(self) {
            return Ok(first);
        }
        let mut operands = vec![first, operand(self)?];
        while operator(self) {
            operands.push(operand(self)?);
        }
        Ok(self.node(start, join(operands)))
    }

    pub(super) fn node(&self, start: u32, kind: ExprKind) -> Expr {
        Expr { span: self.since(start), kind }
    }

    fn negation(&mut self) -> Parsed<Expr> {
        let start = self.at;
        while self.eat_words("NOT") {}
        let negated = self.at > start;
        let inner = self.comparison()?;
        Ok(if negated { self.node(start, ExprKind::Other(vec![inner])) } else { inner })
    }

    /// The servers group a chain such as `a = b IN (c)` differently, so only a lone predicate keeps its structure.
    fn comparison(&mut self) -> Parsed<Expr> {
        let start = self.at;
        let first = self.arithmetic()?;
        if matches!(self.kind(), Kind::Comma | Kind::Close | Kind::End) {
            return Ok(first);
        }
        let (mut operands, mut only) = (vec![first], None);
        while let Some(predicate) = self.predicate(&mut operands)? {
            only = Some(if only.is_some() { Predicate::Other } else { predicate });
        }
        let kind = match only {
            None => return Ok(operands.remove(0)),
            Some(Predicate::Compare(operator)) => ExprKind::Compare(operator, exactly(operands)),
            Some(Predicate::Between) => ExprKind::Between(exactly(operands)),
            Some(Predicate::In) => ExprKind::In(operands),
            Some(Predicate::Other) => ExprKind::Other(operands),
        };
        Ok(self.node(start, kind))
    }

    fn predicate(&mut self, operands: &mut Vec<Expr>) -> Parsed<Option<Predicate>> {
        use Kind::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual, NullSafeEqual};
        let start = self.at;
        if let kind @ (Equal | NullSafeEqual | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual) = self.kind() {
            self.at += 1;
            operands.push(self.arithmetic()?);
            return Ok(Some(Predicate::Compare(kind)));
        }
        if self.eat_any(&["IS NOT", "IS"]) {
            return self.expect(Kind::Word, "NULL, TRUE, FALSE or UNKNOWN").map(|_| Some(Predicate::Other));
        }
        let negated = self.eat_words("NOT");
        let predicate = if self.is("IN") && self.kind_ahead(1) == Kind::Open {
            self.at += 1;
            let list = self.parentheses()?;
            match list.kind {
                ExprKind::Parenthesized(items) => operands.extend(items),
                _ => operands.push(list),
            }
            Predicate::In
        } else if self.eat_words("BETWEEN") {
            operands.push(self.arithmetic()?);
            self.expect_words("AND")?;
            operands.push(self.arithmetic()?);
            Predicate::Between
        } else if self.eat_any(&["LIKE", "REGEXP", "RLIKE", "SOUNDS LIKE", "MEMBER OF"]) {
            operands.push(self.arithmetic()?);
            if self.eat_words("ESCAPE") {
                operands.push(self.arithmetic()?);
            }
            Predicate::Other
        } else {
            self.at = start;
            return Ok(None);
        };
        Ok(Some(if negated { Predicate::Other } else { predicate }))
    }

    fn operand(&mut self) -> Parsed<Expr> {
        let start = self.at;
        while self.eat(Kind::Minus) || self.eat(Kind::Plus) {}
        let signed_number = self.kind().is_number();
        while self.at_prefix_operator() {
            self.at += 1;
        }
        let primary = self.primary()?;
        while self.eat_words("COLLATE") {
            self.any_name()?;
        }
        Ok(match primary.span {
            span if span == self.since(start) => primary,
            span if signed_number && span.end == self.at => self.node(start, ExprKind::Literal),
            _ => self.node(start, ExprKind::Other(vec![primary])),
        })
    }

    fn at_prefix_operator(&self) -> bool {
        match self.kind() {
            Kind::Minus | Kind::Plus | Kind::Negation => true,
            Kind::Word => {
                self.is("NOT")
                    || (self.is("BINARY") && !matches!(self.kind_ahead(1), Kind::Close | Kind::Comma | Kind::End))
            }
            _ => false,
        }
    }

    fn primary(&mut self) -> Parsed<Expr> {
        let start = self.at;
        let kind = match self.kind() {
            Kind::Open => return self.parentheses(),
            kind if kind.is_literal() => self.literal(),
            Kind::SystemVariable => {
                self.at += 1;
                ExprKind::SystemVariable
            }
            Kind::UserVariable => {
                self.at += 1;
                if self.eat(Kind::Assign) {
                    ExprKind::Assignment(self.nested(Self::expr)?.into())
                } else {
                    ExprKind::UserVariable
                }
            }
            Kind::OpenBrace => {
                self.at += 1;
                self.any_name()?;
                let inner = self.nested(Self::expr)?;
                self.expect(Kind::CloseBrace, "}")?;
                ExprKind::Other(vec![inner])
            }
            Kind::Word => self.starting_with_word()?,
            _ => self.named()?,
        };
        Ok(self.node(start, kind))
    }

    fn literal(&mut self) -> ExprKind {
        let is_string = matches!(self.kind(), Kind::String | Kind::NationalString);
        self.at += 1;
        while is_string && self.eat(Kind::String) {}
        ExprKind::Literal
    }

    fn starting_with_word(&mut self) -> Parsed<ExprKind> {
        let (word, next) = (self.statement.token(self.at), self.kind_ahead(1));
        let introduces = word.starts_with(b"_") && matches!(next, Kind::String | Kind::Hex | Kind::Bits);
        if introduces || (next == Kind::String && self.is_any(&["DATE", "TIME", "TIMESTAMP"])) {
            self.at += 1;
            Ok(self.literal())
        } else if self.eat_any(&["NULL", "TRUE", "FALSE"]) {
            Ok(ExprKind::Literal)
        } else if self.eat_words("CASE") {
            self.nested(Self::case)
        } else if self.eat_words("INTERVAL") {
            let amount = self.nested(Self::expr)?;
            self.at +=
                u32::from(self.kind() == Kind::Word && keywords::is_interval_unit(self.statement.token(self.at)));
            Ok(ExprKind::Other(vec![amount]))
        } else if self.eat_any(&["NEXT VALUE FOR", "PREVIOUS VALUE FOR"]) {
            self.table_name().map(ExprKind::NextValue)
        } else if keywords::is_bare_function(word) || (next == Kind::Open && keywords::is_reserved_function(word)) {
            let name = self.advance();
            self.call(None, name)
        } else if self.eat_words("DEFAULT") {
            Ok(ExprKind::Default)
        } else {
            self.named()
        }
    }

    fn case(&mut self) -> Parsed<ExprKind> {
        let mut parts = Vec::new();
        if !self.is("WHEN") {
            parts.push(self.expr()?);
        }
        while self.eat_any(&["WHEN", "THEN", "ELSE"]) {
            parts.push(self.expr()?);
        }
        self.expect_words("END").map(|()| ExprKind::Other(parts))
    }

    /// A column, `table.*` or a call.
    fn named(&mut self) -> Parsed<ExprKind> {
        if !self.at_name() {
            return self.fail("an expression");
        }
        let path = self.column_name()?;
        match (self.kind(), path.table) {
            (Kind::Dot, qualifier) => {
                self.at += 1;
                self.expect(Kind::Star, "*")?;
                Ok(ExprKind::Star(Some(TableName { schema: qualifier.map(|name| name.table), table: path.column })))
            }
            (Kind::Open, qualifier) => self.call(qualifier.map(|name| name.table), path.column),
            _ => Ok(ExprKind::Column(path)),
        }
    }

    pub(super) fn column_name(&mut self) -> Parsed<ColumnName> {
        let TableName { schema, table } = self.table_name()?;
        if schema.is_some() && self.kind() == Kind::Dot && self.kind_ahead(1) != Kind::Star {
            self.at += 1;
            return Ok(ColumnName { table: Some(TableName { schema, table }), column: self.any_name()? });
        }
        Ok(ColumnName { table: schema.map(|table| TableName { schema: None, table }), column: table })
    }

    fn call(&mut self, schema: Option<u32>, name: u32) -> Parsed<ExprKind> {
        let (start, mut arguments) = (self.at + 1, Vec::new());
        let distinct = self.is_ahead(1, "DISTINCT") || self.is_ahead(1, "DISTINCTROW");
        if self.kind() == Kind::Open {
            let skipped =
                u32::from(keywords::takes_unit(self.statement.token(name)) && self.kind_ahead(1) == Kind::Word);
            self.skim(skipped, &mut arguments)?;
        }
        let inside = crate::Span::new(start, start.max(self.at - 1));
        if self.kind_ahead(1) == Kind::Open && self.eat_words("AGAINST") || self.eat_words("WITHIN GROUP") {
            self.skim(0, &mut arguments)?;
        }
        self.eat_any(&["RESPECT NULLS", "IGNORE NULLS"]);
        let windowed = self.eat_words("OVER");
        if windowed && self.kind() == Kind::Open {
            self.skim(0, &mut arguments)?;
        } else if windowed {
            self.name()?;
        }
        Ok(ExprKind::Call(Call { schema, name, distinct, inside, arguments, windowed }.into()))
    }

    /// Collects the expressions between parentheses and passes over the keywords among them. This reads the special
    /// syntax of CAST, TRIM, GROUP_CONCAT, windows and JSON_TABLE without a rule for each.
    pub(super) fn skim(&mut self, skipped: u32, found: &mut Vec<Expr>) -> Parsed<()> {
        if self.starts_query(1) {
            return self.parentheses().map(|subquery| found.push(subquery));
        }
        self.parenthesized(|parser| {
            parser.at += skipped;
            while !matches!(parser.kind(), Kind::Close | Kind::End) {
                if parser.is_any(&["SELECT", "TABLE"]) {
                    return parser.fail("parentheses around the subquery");
                } else if parser.eat_any(&["AS", "USING"]) {
                    while parser.kind() == Kind::Word && !parser.is_any(&["SELECT", "TABLE"]) {
                        parser.at += 1;
                    }
                } else if parser.starts_expression() {
                    let first = parser.expr()?;
                    found.push(if parser.is_any(&SET_OPERATORS) { parser.subquery_from(first)? } else { first });
                } else {
                    parser.at += 1;
                }
            }
            Ok(())
        })
    }

    fn starts_expression(&self) -> bool {
        match self.kind() {
            Kind::Open | Kind::OpenBrace | Kind::UserVariable | Kind::SystemVariable => true,
            Kind::Word
                if self.kind_ahead(1) == Kind::Open
                    && keywords::is_reserved_function(self.statement.token(self.at)) =>
            {
                true
            }
            kind => {
                kind.is_literal()
                    || self.at_name()
                    || self.at_prefix_operator()
                    || self.is_any(&["NULL", "TRUE", "FALSE", "CASE", "INTERVAL"])
            }
        }
    }

    /// The rest of a query whose first operand was read as an expression.
    fn subquery_from(&mut self, first: Expr) -> Parsed<Expr> {
        let ExprKind::Subquery(query) = first.kind else { return self.fail(")") };
        let query = self.query_after(first.span.start, Body::Nested(query))?;
        Ok(self.node(first.span.start, ExprKind::Subquery(query.into())))
    }

    fn parentheses(&mut self) -> Parsed<Expr> {
        let start = self.at;
        let kind = self.parenthesized(|parser| {
            if parser.starts_query(0) {
                return parser.query().map(|query| ExprKind::Subquery(query.into()));
            }
            let mut items = parser.list(Self::expr)?;
            // Only now is it clear that `((SELECT ...` opens a query and not an expression.
            if items.len() == 1 && parser.continues_query() {
                return parser.subquery_from(items.remove(0)).map(|subquery| subquery.kind);
            }
            Ok(ExprKind::Parenthesized(items))
        })?;
        Ok(self.node(start, kind))
    }
}

fn exactly<const N: usize>(operands: Vec<Expr>) -> Box<[Expr; N]> {
    operands.try_into().expect("a lone predicate has its own number of operands")
}
