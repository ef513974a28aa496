//! The FROM clause.

use super::{Parsed, Parser};
use crate::Kind;
use crate::ast::{Body, Join, JoinCondition, JoinKind, Source, TableSource};

impl Parser<'_> {
    pub(super) fn sources(&mut self) -> Parsed<Vec<Source>> {
        let mut sources = self.list(Self::joined)?;
        // Mycat's ShareJoin is written `a, b ON ...`. A server refuses it, but a Catlet may take it.
        if sources.len() == 2 && self.is("ON") {
            let (right, left, condition) = (sources.remove(1), sources.remove(0), self.join_condition()?);
            sources.push(Source::Join(Join { kind: JoinKind::Inner, left, right, condition }.into()));
        }
        Ok(sources)
    }

    fn joined(&mut self) -> Parsed<Source> {
        self.nested(|parser| {
            let left = parser.factor()?;
            parser.joins_after(left)
        })
    }

    fn joins_after(&mut self, mut left: Source) -> Parsed<Source> {
        while let Some((kind, natural)) = self.join_operator() {
            self.descend()?;
            let mut right = self.factor()?;
            // In `a LEFT JOIN b JOIN c ON x ON y` the outer join still needs its condition, so `b JOIN c` is its operand.
            if kind != JoinKind::Inner && !natural {
                right = self.joins_after(right)?;
            }
            let condition = if natural { JoinCondition::Natural } else { self.join_condition()? };
            left = Source::Join(Join { kind, left, right, condition }.into());
            // In `a JOIN b JOIN c ON x ON y` only the second condition shows that `b JOIN c` is an operand.
            while (self.is("USING") || (self.is("ON") && !self.is_ahead(1, "DUPLICATE")))
                && let Some(outer) = undo_bare_join(&mut left)
            {
                let condition = self.join_condition()?;
                left = Source::Join(Join { kind: JoinKind::Inner, left: outer, right: left, condition }.into());
            }
        }
        Ok(left)
    }

    fn join_operator(&mut self) -> Option<(JoinKind, bool)> {
        let natural = self.eat_words("NATURAL");
        let kind = if self.eat_any(&["JOIN", "INNER JOIN", "CROSS JOIN", "STRAIGHT_JOIN"]) {
            JoinKind::Inner
        } else if self.eat_any(&["LEFT JOIN", "LEFT OUTER JOIN"]) {
            JoinKind::Left
        } else if self.eat_any(&["RIGHT JOIN", "RIGHT OUTER JOIN"]) {
            JoinKind::Right
        } else {
            self.at -= u32::from(natural);
            return None;
        };
        Some((kind, natural))
    }

    fn join_condition(&mut self) -> Parsed<JoinCondition> {
        if !self.is_ahead(1, "DUPLICATE") && self.eat_words("ON") {
            self.expr().map(JoinCondition::On)
        } else if self.eat_words("USING") {
            self.parenthesized_list(Self::name).map(JoinCondition::Using)
        } else {
            Ok(JoinCondition::None)
        }
    }

    fn factor(&mut self) -> Parsed<Source> {
        if self.kind_ahead(1) == Kind::Open {
            self.eat_words("LATERAL");
        }
        if self.eat(Kind::OpenBrace) {
            self.expect_words("OJ")?;
            let inner = self.joined()?;
            return self.expect(Kind::CloseBrace, "}").map(|_| inner);
        }
        if self.is("JSON_TABLE") && self.kind_ahead(1) == Kind::Open {
            return Ok(Source::Function { call: self.expr()?, alias: self.alias()? });
        }
        if self.kind() != Kind::Open {
            return self.table_source(true).map(Source::Table);
        }
        match self.parenthesized(Self::inside_parentheses)? {
            Source::Derived { query, alias: None } => {
                let alias = self.alias()?;
                if alias.is_some() && self.kind() == Kind::Open {
                    self.parenthesized_list(Self::name)?;
                }
                Ok(Source::Derived { query, alias })
            }
            other => Ok(other),
        }
    }

    fn inside_parentheses(&mut self) -> Parsed<Source> {
        let start = self.at;
        if self.starts_query(0) {
            return self.query().map(|query| Source::Derived { query: query.into(), alias: None });
        }
        let mut sources = self.list(Self::joined)?;
        match sources.pop_if(|only| matches!(only, Source::Derived { alias: None, .. })) {
            Some(Source::Derived { query, .. }) if sources.is_empty() => {
                Ok(Source::Derived { query: self.query_after(start, Body::Nested(query))?.into(), alias: None })
            }
            Some(_) => self.fail("an alias for the derived table"),
            None => Ok(Source::List(sources)),
        }
    }

    pub(super) fn table_source(&mut self, takes_alias: bool) -> Parsed<TableSource> {
        let name = self.table_name()?;
        if self.eat_words("PARTITION") {
            self.parenthesized_list(Self::name)?;
        }
        let alias_position = self.at;
        let alias = match takes_alias {
            true if self.statement.dialect.mariadb && self.eat(Kind::Equal) => Some(self.name()?),
            true => self.alias()?,
            false => None,
        };
        while takes_alias
            && (self.is_ahead(1, "INDEX") || self.is_ahead(1, "KEY"))
            && self.eat_any(&["USE", "FORCE", "IGNORE"])
        {
            self.at += 1;
            self.eat_any(&["FOR JOIN", "FOR ORDER BY", "FOR GROUP BY"]);
            self.parenthesized_list(Self::any_name)?;
        }
        Ok(TableSource { name, alias, alias_position, end: self.at })
    }
}

/// Takes the left operand of the last join that has no condition out of a chain of joins.
fn undo_bare_join(chain: &mut Source) -> Option<Source> {
    let Source::Join(join) = chain else { return None };
    if !matches!((join.kind, &join.condition), (JoinKind::Inner, JoinCondition::None)) {
        return undo_bare_join(&mut join.left);
    }
    let [left, right] = [&mut join.left, &mut join.right].map(|side| std::mem::replace(side, Source::List(Vec::new())));
    *chain = right;
    Some(left)
}
