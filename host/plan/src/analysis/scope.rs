//! Which table a column's name means.

use std::ops::Range;

use shardcat_catalog::{Column, is_same_name};
use shardcat_sql::ast::{ColumnName, Expr, ExprKind};

use super::Analysis;

/// The tables of one FROM clause.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scope {
    pub sources: Vec<Bound>,
    /// USING or NATURAL makes one column of two.
    pub merges_columns: bool,
    /// False for an INSERT and for MariaDB's single-table DELETE.
    pub(super) takes_aliases: bool,
    /// An ON clause sees only its own operands.
    pub(super) first_visible: usize,
    /// Its SELECT returns nothing but counts.
    pub(super) only_counts: bool,
    /// Any name may belong here, so the search goes no further out.
    pub(super) opaque: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Bound {
    pub name: String,
    /// None for a derived table or a CTE, whose columns are not known.
    pub reference: Option<usize>,
    /// The references that have exactly one row, or one shard's group of rows, behind each of its rows.
    pub anchors: Vec<usize>,
    /// On the side that an outer join pads with NULL.
    pub nullable: bool,
}

/// A column of a table reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Found {
    pub reference: usize,
    /// Its position in the table.
    pub column: usize,
}

pub(crate) enum Lookup {
    Found(Found),
    Absent,
    /// It may be here, but it is ambiguous or belongs to a source with unknown columns.
    Unsure,
}

impl Scope {
    pub fn anchors(&self) -> impl Iterator<Item = usize> {
        self.sources.iter().filter(|source| !source.nullable).flat_map(|source| source.anchors.iter().copied())
    }

    pub(super) fn opaque() -> Self {
        Self { opaque: true, ..Self::default() }
    }
}

impl Analysis<'_> {
    /// The table column that an expression surely is, looking outwards from the current scope.
    pub(crate) fn column_of(&self, expr: &Expr) -> Option<Found> {
        let ExprKind::Column(name) = expr.bare().kind else { return None };
        let mut lookups = self.scopes.iter().rev().map(|scope| self.look_up(scope, name));
        match lookups.find(|lookup| !matches!(lookup, Lookup::Absent))? {
            Lookup::Found(found) => Some(found),
            _ => None,
        }
    }

    pub(crate) fn look_up(&self, scope: &Scope, name: ColumnName) -> Lookup {
        if scope.opaque {
            return Lookup::Unsure;
        }
        let qualifier = name.table.map(|table| self.statement.name(table.table));
        self.look_among(
            scope,
            scope.first_visible..scope.sources.len(),
            qualifier.as_deref(),
            &self.statement.name(name.column),
        )
    }

    pub(super) fn look_among(
        &self,
        scope: &Scope,
        among: Range<usize>,
        qualifier: Option<&str>,
        column: &str,
    ) -> Lookup {
        let (mut found, mut unknown) = (Vec::new(), false);
        // Whether case matters in an alias depends on the server, so names that differ only in case are ambiguous.
        let named = |source: &&Bound| qualifier.is_none_or(|name| is_same_name(name, &source.name));
        for source in scope.sources[among].iter().filter(named) {
            let Some(reference) = source.reference else {
                unknown = true;
                continue;
            };
            unknown |= qualifier.is_some_and(|name| name != source.name);
            found.extend(
                self.references[reference].definition().position(column).map(|column| Found { reference, column }),
            );
        }
        match found[..] {
            [] if !unknown => Lookup::Absent,
            // Had a source with unknown columns this one too, the server would call it ambiguous.
            [only] if !unknown || (qualifier.is_none() && !scope.merges_columns) => Lookup::Found(only),
            _ => Lookup::Unsure,
        }
    }

    pub(crate) fn definition_of(&self, found: Found) -> &Column {
        &self.references[found.reference].definition().columns[found.column]
    }
}
