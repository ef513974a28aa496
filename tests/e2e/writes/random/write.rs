//! A generated statement, and the facts about it by which an expected failure selects it.

use std::collections::BTreeSet;

use super::schema::{ForeignKey, Table, list_referrers};
use super::session::Settings;
use super::types::Type;

/// A statement has one verb, from `Insert` to `Load`, and any of the other forms. A LOAD DATA also has `Replace` or `Ignore`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    Insert,
    Replace,
    Upsert,
    Update,
    Delete,
    Load,
    Ignore,
    /// An INSERT of a query's rows.
    Select,
    /// An INSERT that may have more than one row.
    MultiRow,
    Join,
    OrderBy,
    Limit,
    Subquery,
    Prepared,
    Returning,
    GeneratedIds,
    /// The server chooses the order of the rows, and so which of several bad rows it reports.
    ScanOrder,
    /// The WHERE clause gives the whole primary key.
    PointFilter,
    /// A value for a foreign key's column that its parent table lacks.
    MissingParent,
    /// A key's value may be that of another row.
    Collision,
    /// NULL for a NOT NULL column.
    RejectedNull,
    /// A value that is read from another table has more digits than it prints.
    HiddenDigits,
    HexLiteralInQuery,
    JsonDecimal,
    InvalidJson,
    /// An ENUM column is copied from a table in which it holds the error value.
    EnumErrorValue,
    /// A subquery of an INSERT of values, or of an UPDATE or DELETE, reads the written table.
    ReadsTarget,
    /// An upsert's subquery is correlated with the stored row.
    CorrelatedUpsert,
    /// A row's value depends on a variable that the previous row assigned.
    InsertIdChain,
    VariableChain,
    /// A value in an INSERT names its own column.
    ReadsOwnDefault,
    /// An upsert computes a unique key from its stored value.
    IncrementsKey,
    RowAliasColumns,
    CommonTableExpression,
    DivisionByZero,
    GroupConcat,
}

pub struct Write<'a> {
    pub sql: String,
    pub table: &'a Table,
    /// A second table that a join writes.
    pub joined_table: Option<&'a Table>,
    pub tables: &'a [Table],
    pub settings: Settings,
    pub forms: BTreeSet<Form>,
    /// The columns that an UPDATE or an upsert assigns.
    pub assigned_columns: Vec<&'static str>,
    pub written_types: Vec<&'static Type>,
    /// For each value that is read from a column: its type, and the type of the column that stores it.
    pub copied_types: Vec<(&'static Type, &'static Type)>,
}

impl Write<'_> {
    pub fn has(&self, form: Form) -> bool {
        self.forms.contains(&form)
    }

    pub fn has_all(&self, forms: &[Form]) -> bool {
        forms.iter().all(|&form| self.has(form))
    }

    pub fn assigns(&self, column: &str) -> bool {
        self.assigned_columns.contains(&column)
    }

    pub fn assigns_shard_key(&self) -> bool {
        self.table
            .shard_key
            .is_some_and(|key| self.assigns(key) || (key == "total" && (self.assigns("id") || self.assigns("n"))))
    }

    pub fn assigns_unique_column(&self) -> bool {
        self.assigned_columns.iter().any(|column| self.table.is_unique(column))
    }

    /// The foreign keys that refer to the table, if the session enforces them.
    pub fn list_enforced_referrers(&self) -> Vec<&ForeignKey> {
        let referrers = list_referrers(self.tables, self.table).into_iter().map(|(_, key)| key);
        referrers.filter(|_| self.settings.checks_foreign_keys()).collect()
    }
}
