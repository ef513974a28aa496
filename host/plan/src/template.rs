//! SQL for a shard, spliced from the client's own bytes.

use std::collections::BTreeMap;

use shardcat_catalog::Catalog;
use shardcat_sql::{Span, Statement, quote};

use crate::routing::{Lists, Routing, Target};

/// Servers cut a label that they make from an expression at this many bytes.
const MAX_LABEL: usize = 255;

/// What only the proxy knows, because the session is not tied to a server's connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SessionValue {
    Schema,
    User,
    ConnectionId,
    InsertId,
    RowCount,
    FoundRows,
    Autocommit,
    InTransaction,
    WarningCount,
    ErrorCount,
}

#[derive(Clone, Debug)]
pub(crate) enum Piece {
    Source(Span),
    /// The spacing and comments before a token, where optimizer hints are.
    Gap(u32),
    Text(Box<[u8]>),
    /// The physical name of a table reference, with its database.
    Table(usize),
    /// The label that a server would give this expression, quoted.
    Label(Span),
    Value(SessionValue),
    /// The values of a long IN list on a key.
    List(Span),
    /// A LIMIT clause, if the bindings have one.
    Limit,
}

impl From<&str> for Piece {
    fn from(text: &str) -> Self {
        Self::Text(text.as_bytes().into())
    }
}

impl From<Vec<u8>> for Piece {
    fn from(text: Vec<u8>) -> Self {
        Self::Text(text.into())
    }
}

#[derive(Clone, Debug, Default)]
pub struct Template(Vec<Piece>);

/// What fills a template, apart from the shard.
#[derive(Clone, Copy)]
pub struct Bindings<'a> {
    pub statement: &'a Statement<'a>,
    pub catalog: &'a Catalog,
    pub routing: &'a Routing,
    /// A session's value as SQL.
    pub value: &'a dyn Fn(SessionValue) -> String,
    pub limit: Option<u64>,
}

impl Template {
    pub(crate) fn of<const N: usize>(pieces: [Piece; N]) -> Self {
        Self(pieces.into())
    }

    pub(crate) fn push(&mut self, piece: impl Into<Piece>) -> &mut Self {
        self.0.push(piece.into());
        self
    }

    pub(crate) fn append(&mut self, other: &Self) -> &mut Self {
        self.0.extend_from_slice(&other.0);
        self
    }

    pub(crate) fn size(&self) -> usize {
        self.0.len()
    }

    /// The bytes that it renders from `statement` and from its own text.
    pub(crate) fn count_bytes(&self, statement: &Statement<'_>) -> usize {
        let count = |piece: &Piece| match piece {
            Piece::Source(span) | Piece::List(span) => statement.bytes(*span).len(),
            Piece::Gap(0) => statement.preamble().len(),
            Piece::Gap(token) => statement.gap_before(*token).len(),
            Piece::Text(text) => text.len(),
            _ => 0,
        };
        self.0.iter().map(count).sum()
    }

    pub(crate) fn joined(parts: impl IntoIterator<Item = Self>, separator: &str) -> Self {
        let mut whole = Self::default();
        for (position, part) in parts.into_iter().enumerate() {
            whole.push(if position == 0 { "" } else { separator }).append(&part);
        }
        whole
    }

    /// `pattern` with this in place of each `{}`.
    pub(crate) fn inside(&self, pattern: &str) -> Self {
        let mut parts = pattern.split("{}");
        let mut whole = Self::of([parts.next().unwrap_or_default().into()]);
        for part in parts {
            whole.append(self).push(part);
        }
        whole
    }

    pub(crate) fn push_list(&mut self, items: impl IntoIterator<Item = Self>) -> &mut Self {
        self.append(&Self::joined(items, ", "))
    }

    pub fn render(&self, bindings: &Bindings<'_>, target: &Target, sql: &mut Vec<u8>) {
        self.render_with(bindings, target, sql, &Lists::default(), |_| None);
    }

    /// As [`to_sql`](Self::to_sql), with only the target's own values of each list.
    pub fn to_own_sql(&self, bindings: &Bindings<'_>, target: &Target, lists: &Lists) -> Vec<u8> {
        let mut sql = Vec::new();
        self.render_with(bindings, target, &mut sql, lists, |_| None);
        sql
    }

    /// `stand_in` may give another table's name for each mention of a reference.
    pub fn render_over(
        &self,
        bindings: &Bindings<'_>,
        target: &Target,
        sql: &mut Vec<u8>,
        stand_in: impl FnMut(usize) -> Option<Vec<u8>>,
    ) {
        self.render_with(bindings, target, sql, &Lists::default(), stand_in);
    }

    fn render_with(
        &self,
        bindings: &Bindings<'_>,
        target: &Target,
        sql: &mut Vec<u8>,
        lists: &Lists,
        mut stand_in: impl FnMut(usize) -> Option<Vec<u8>>,
    ) {
        let statement = bindings.statement;
        let charset = statement.dialect.charset;
        for piece in &self.0 {
            match piece {
                Piece::Source(span) => sql.extend_from_slice(statement.bytes(*span)),
                Piece::List(span) => {
                    for value in lists.share(*span, target).unwrap_or(std::slice::from_ref(span)) {
                        sql.extend_from_slice(statement.bytes(*value));
                        sql.push(b',');
                    }
                    sql.pop();
                }
                Piece::Gap(0) => sql.extend_from_slice(statement.preamble()),
                Piece::Gap(token) => sql.extend_from_slice(statement.gap_before(*token)),
                Piece::Text(text) => sql.extend_from_slice(text),
                Piece::Table(reference) => {
                    if let Some(name) = stand_in(*reference) {
                        sql.extend(name);
                        continue;
                    }
                    let (database, table) = bindings.routing.physical_name(*reference, target, bindings.catalog);
                    quote::push_name(sql, &charset.encode(database), charset);
                    sql.push(b'.');
                    quote::push_name(sql, &charset.encode(table), charset);
                }
                Piece::Label(span) => push_label(sql, statement, *span),
                Piece::Value(value) => sql.extend_from_slice((bindings.value)(*value).as_bytes()),
                Piece::Limit => {
                    sql.extend(bindings.limit.iter().flat_map(|count| format!(" LIMIT {count} ").into_bytes()))
                }
            }
        }
    }

    pub fn to_sql(&self, bindings: &Bindings<'_>, target: &Target) -> Vec<u8> {
        let mut sql = Vec::with_capacity(bindings.statement.bytes(bindings.statement.all()).len().min(4096) + 64);
        self.render(bindings, target, &mut sql);
        sql
    }
}

/// Replacements for spans of a statement. One of an empty span is added after the token before it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Edits(BTreeMap<Span, Template>);

impl Edits {
    pub fn replace(&mut self, span: Span, with: Template) {
        self.0.insert(span, with);
    }

    /// A copy of the edits inside `span`.
    pub fn copy_within(&self, span: Span) -> Self {
        Self(self.within(span).map(|(edited, with)| (*edited, with.clone())).collect())
    }

    pub fn remove(&mut self, span: Span) {
        self.0.remove(&span);
    }

    pub fn touch(&self, span: Span) -> bool {
        self.within(span).any(|(edited, _)| *edited != Span::before(span.end))
    }

    fn within(&self, span: Span) -> impl Iterator<Item = (&Span, &Template)> {
        let candidates = self.0.range(Span::before(span.start)..=Span::before(span.end));
        candidates.filter(move |(edited, _)| span.contains(**edited) && **edited != Span::before(span.start))
    }

    /// The span with the edits made.
    pub fn apply(&self, span: Span) -> Template {
        self.splice(span, true)
    }

    /// As [`apply`](Self::apply) for an expression that is copied elsewhere, so without a label added after it.
    pub fn expression(&self, span: Span) -> Template {
        self.splice(span, false)
    }

    fn splice(&self, span: Span, with_trailing: bool) -> Template {
        let (mut template, mut at) = (Template::default(), span.start);
        let copy_until = |template: &mut Template, from: u32, until: u32| {
            if from < until {
                template.0.extend((from > span.start).then_some(Piece::Gap(from)));
                template.push(Piece::Source(Span::new(from, until)));
            }
        };
        for (edited, replacement) in self.within(span) {
            if edited.start < at || (edited.start == span.end && !with_trailing) {
                continue;
            }
            copy_until(&mut template, at, edited.start);
            template.0.extend((!edited.is_empty() && edited.start > span.start).then_some(Piece::Gap(edited.start)));
            template.append(replacement);
            at = edited.end;
        }
        copy_until(&mut template, at, span.end);
        template
    }
}

/// The quoted name that a server gives the column of this expression.
pub(crate) fn push_label(sql: &mut Vec<u8>, statement: &Statement<'_>, expression: Span) {
    let (text, charset) = (statement.bytes(expression), statement.dialect.charset);
    let whole = (0..=text.len().min(MAX_LABEL)).rev().find(|&end| charset.decode(&text[..end]).is_some());
    quote::push_name(sql, &text[..whole.unwrap_or(0)], charset);
}
