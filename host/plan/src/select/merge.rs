//! A SELECT of which each shard answers its part, and the proxy merges and folds the rows.

use std::cell::OnceCell;
use std::rc::Rc;

use shardcat_wire::SqlError;

use super::keys::{Cell, Comparison, KeyType, SortKey};
use super::{Window, across_shards};
use crate::Template;
use crate::template::Piece;

/// A merge that may still need the types of some values.
#[derive(Debug)]
pub struct MergePlan {
    /// Gives one row, with [`KeyType::DESCRIPTION_WIDTH`] columns for each type that is not known.
    pub describe: Option<Template>,
    pub window: Window,
    /// SQL_CALC_FOUND_ROWS: every row is fetched, to be counted.
    pub counts_all: bool,
    /// The types of the values that are compared. None until described.
    pub(super) types: Vec<Option<KeyType>>,
    pub(super) keys: Vec<Key>,
    pub(super) folds: Option<Vec<Aggregate>>,
    pub(super) is_grouped: bool,
    pub(super) is_mariadb: bool,
    pub(super) sums_expressions: bool,
    /// Up to the end of the select list, from there to ORDER BY, and after LIMIT.
    pub(super) parts: [Template; 3],
    /// The client's ORDER BY, unless the shards must sort by `keys`.
    pub(super) order_by: Option<Template>,
    /// A user variable's type can change between statements.
    pub(super) types_vary: bool,
    pub(super) finished: OnceCell<Rc<Merge>>,
}

#[derive(Debug)]
pub struct Merge {
    pub sql: Template,
    /// The columns at the end of a shard's row that the client does not get.
    pub hidden: usize,
    /// The order of each shard's rows.
    pub keys: Vec<SortKey>,
    /// If present, rows that are equal in `keys` become one, column by column.
    pub folds: Option<Vec<Fold>>,
    /// Whether each shard need send no more rows than the client skips and takes.
    pub limits_shards: bool,
    /// A SUM or AVG in `folds` has an argument other than a column, whose type may round a shard's sum.
    pub sums_expressions: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fold {
    First,
    Sum,
    /// The value from the row that sorts first.
    Extreme(SortKey),
    Average {
        sum: Cell,
        count: Cell,
    },
    BitAnd,
    BitOr,
    BitXor,
}

#[derive(Debug)]
pub(super) struct Key {
    pub(super) sql: Template,
    pub(super) output: Option<usize>,
    /// A position in `types`.
    pub(super) kind: usize,
    pub(super) descending: bool,
    pub(super) is_volatile: bool,
    /// It is one of the expressions of GROUP BY, and not a column.
    pub(super) is_group_expression: bool,
    /// The declared length of a string column, or 0 for another column. None for an expression.
    pub(super) column_length: Option<u64>,
}

#[derive(Debug)]
pub(super) enum Aggregate {
    Simple(Fold),
    Extreme(Key),
    /// With its argument.
    Average(Template),
}

impl MergePlan {
    /// The merge, if no description is needed or an earlier one still holds.
    pub fn finished(&self) -> Option<Rc<Merge>> {
        self.finished.get().cloned()
    }

    /// Takes the types that [`describe`](Self::describe) asked for.
    pub fn finish(&self, described: Vec<KeyType>) -> Result<Rc<Merge>, SqlError> {
        let mut described = described.into_iter();
        let types =
            self.types.iter().map(|known| known.clone().or_else(|| described.next())).collect::<Option<Vec<_>>>();
        let types =
            types.ok_or_else(|| SqlError::own(shardcat_wire::code::UNKNOWN, "a server described too few columns"))?;
        let mut hidden = Hidden { columns: Vec::new(), types: &types, is_grouped: self.is_grouped };
        let keys: Vec<_> = self.keys.iter().map(|key| hidden.sort_key(key, false)).collect::<Result<_, _>>()?;
        // MySQL groups TIMESTAMP values by local time, so in a repeated hour equal ones are not adjacent in the merge.
        if !self.is_mariadb && self.folds.is_some() && self.keys.iter().any(|key| types[key.kind] == KeyType::Timestamp)
        {
            return Err(across_shards("grouping by a TIMESTAMP"));
        }
        let folds =
            self.folds.as_ref().map(|folds| folds.iter().map(|fold| hidden.fold(fold)).collect()).transpose()?;

        let [mut sql, middle, end] = self.parts.clone();
        for (position, column) in hidden.columns.iter().enumerate() {
            sql.push(", ").append(column).push(format!(" AS _shardcat_{position}").as_str());
        }
        sql.push(" ").append(&middle).push(" ");
        match &self.order_by {
            Some(own) => sql.append(own),
            None => sql
                .push(if keys.is_empty() { "" } else { "ORDER BY " })
                .push_list(self.keys.iter().zip(&keys).map(ordering)),
        };
        sql.push(Piece::Limit).push(" ").append(&end);
        // Under DISTINCT, a shard's rows may differ only in their hidden weights, and then fold into fewer.
        let may_shrink = folds.is_some() && !self.is_grouped && !hidden.columns.is_empty();
        let merge = Rc::new(Merge {
            sql,
            hidden: hidden.columns.len(),
            keys,
            folds,
            sums_expressions: self.sums_expressions,
            limits_shards: !may_shrink && !self.counts_all,
        });
        if !self.types_vary {
            self.finished.get_or_init(|| merge.clone());
        }
        Ok(merge)
    }
}

fn ordering((key, sort_key): (&Key, &SortKey)) -> Template {
    let mut term = match (key.output, sort_key.cell) {
        (Some(position), _) => Template::of([(position + 1).to_string().as_str().into()]),
        (None, Cell::Hidden(position)) if key.is_volatile => {
            Template::of([format!("_shardcat_{position}").as_str().into()])
        }
        (None, _) => key.sql.clone(),
    };
    term.push(if key.descending { " DESC" } else { "" });
    term
}

/// The columns that the shards add to the client's.
struct Hidden<'a> {
    columns: Vec<Template>,
    types: &'a [KeyType],
    is_grouped: bool,
}

impl Hidden<'_> {
    fn add(&mut self, column: Template) -> Cell {
        self.columns.push(column);
        Cell::Hidden(self.columns.len() - 1)
    }

    fn sort_key(&mut self, key: &Key, is_extreme: bool) -> Result<SortKey, SqlError> {
        let (comparison, stand_in): (Comparison, _) = self.types[key.kind].comparable(&key.sql, is_extreme);
        let cell = match (stand_in, key.output) {
            (Some(_), _) if key.is_volatile => return Err(across_shards("ordering by random text")),
            (None, Some(position)) => Cell::Visible(position),
            // ONLY_FULL_GROUP_BY does not see that a function of a grouped expression has one value in a group.
            (stand_in, _) if (self.is_grouped || key.is_group_expression) && !is_extreme => {
                self.add(stand_in.as_ref().unwrap_or(&key.sql).inside("MIN({})"))
            }
            (stand_in, _) => self.add(stand_in.unwrap_or_else(|| key.sql.clone())),
        };
        let is_string = matches!(comparison, Comparison::Weights(_));
        let max_length = key.column_length.unwrap_or(if is_string { u64::MAX } else { 0 });
        let bytes_per_character = match self.types[key.kind] {
            KeyType::Text { has_expansions: true, .. } => 36,
            _ => 4,
        };
        Ok(SortKey {
            cell,
            comparison,
            descending: key.descending,
            max_bytes: max_length.saturating_mul(bytes_per_character),
        })
    }

    fn fold(&mut self, aggregate: &Aggregate) -> Result<Fold, SqlError> {
        Ok(match aggregate {
            Aggregate::Simple(fold) => fold.clone(),
            Aggregate::Extreme(key) => Fold::Extreme(self.sort_key(key, true)?),
            Aggregate::Average(argument) => Fold::Average {
                sum: self.add(argument.inside("SUM({})")),
                count: self.add(argument.inside("COUNT({})")),
            },
        })
    }
}
