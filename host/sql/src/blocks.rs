//! Finds every SELECT of a statement.

use crate::Span;
use crate::ast::{Body, Expr, ExprKind, JoinCondition, Limit, OrderKey, Query, Select, Source};

/// One SELECT.
#[derive(Clone, Copy, Debug)]
pub struct Block<'a> {
    pub select: &'a Select,
    /// The query whose ORDER BY and LIMIT are its own. None for an operand of UNION.
    pub query: Option<&'a Query>,
    /// Its own locking clause, or that of the UNION or the parentheses around it.
    pub locking: Option<Span>,
}

impl<'a> Block<'a> {
    pub fn order(self) -> &'a [OrderKey] {
        self.query.map_or(&[], |query| &query.order_by.keys)
    }

    pub fn limit(self) -> Option<Limit> {
        self.query?.limit
    }

    /// The expressions outside FROM and WHERE.
    pub fn computed(self) -> impl Iterator<Item = &'a Expr> {
        let Select { items, group_by, having, windows, .. } = self.select;
        let keys = group_by.keys.iter().chain(self.order()).map(|key| &key.expr);
        items.iter().map(|item| &item.expr).chain(keys).chain(having).chain(windows)
    }

    /// The expressions in FROM and WHERE.
    pub fn conditions(self) -> Vec<&'a Expr> {
        let mut found = Vec::from_iter(&self.select.filter);
        each_source(&self.select.from, &mut |source| match source {
            Source::Function { call, .. } => found.push(call),
            Source::Join(join) => {
                if let JoinCondition::On(condition) = &join.condition {
                    found.push(condition);
                }
            }
            _ => {}
        });
        found
    }

    fn add_to(self, blocks: &mut Vec<Self>) {
        blocks.push(self);
        each_source(&self.select.from, &mut |source| {
            if let Source::Derived { query, .. } = source {
                query.add_blocks(blocks);
            }
        });
        self.computed().chain(self.conditions()).for_each(|expr| expr.add_blocks(blocks));
    }
}

fn each_source<'a>(sources: &'a [Source], visit: &mut impl FnMut(&'a Source)) {
    for source in sources {
        visit(source);
        match source {
            Source::Join(join) => {
                [&join.left, &join.right].into_iter().for_each(|side| each_source(std::slice::from_ref(side), visit))
            }
            Source::List(inner) => each_source(inner, visit),
            _ => {}
        }
    }
}

impl Query {
    pub fn add_blocks<'a>(&'a self, blocks: &mut Vec<Block<'a>>) {
        self.add_locked_blocks(blocks, None);
    }

    fn add_locked_blocks<'a>(&'a self, blocks: &mut Vec<Block<'a>>, outer: Option<Span>) {
        let locking = self.locking.then_some(self.locking_span).or(outer);
        self.ctes.iter().for_each(|cte| cte.query.add_blocks(blocks));
        if let Body::Select(select) = &self.body {
            return Block { select, query: Some(self), locking }.add_to(blocks);
        }
        self.body.add_blocks(blocks, locking);
        self.order_by.keys.iter().for_each(|key| key.expr.add_blocks(blocks));
    }
}

impl Body {
    fn add_blocks<'a>(&'a self, blocks: &mut Vec<Block<'a>>, locking: Option<Span>) {
        match self {
            Self::Select(select) => Block { select, query: None, locking }.add_to(blocks),
            Self::Nested(query) => query.add_locked_blocks(blocks, locking),
            Self::Compound(operands) => operands.iter().for_each(|operand| operand.add_blocks(blocks, locking)),
            Self::Values(rows) => rows.iter().for_each(|row| row.add_blocks(blocks)),
        }
    }
}

impl Expr {
    pub fn add_blocks<'a>(&'a self, blocks: &mut Vec<Block<'a>>) {
        match &self.kind {
            ExprKind::Subquery(query) => query.add_blocks(blocks),
            _ => self.children().iter().for_each(|child| child.add_blocks(blocks)),
        }
    }
}
