//! What a table's layout guarantees about equal values.

use std::mem::discriminant;

use shardcat_catalog::{Column, ColumnType, Table};
use shardcat_config::TextKeys;
use shardcat_placement::Rule;

/// The positions of the columns that decide a row's shard. Empty for a table of one shard, or if one is missing.
pub(crate) fn key_columns(table: &Table) -> Vec<usize> {
    let names = match &table.layout.rule {
        Rule::Single => &[][..],
        Rule::Keyed { columns, .. } => columns,
        Rule::WithParent { key, .. } => std::slice::from_ref(key),
    };
    names.iter().map(|name| table.definition.as_ref()?.position(name)).collect::<Option<_>>().unwrap_or_default()
}

/// Whether all rows that SQL finds equal in this key column have the same value for the partition function.
pub(crate) fn places_equal_keys_together(table: &Table, column: &Column) -> bool {
    let Rule::Keyed { text_keys, .. } = &table.layout.rule else { return !table.misplaced };
    let is_exact = match (&column.kind, text_keys) {
        (ColumnType::Text { .. }, TextKeys::Exact) => true,
        (ColumnType::Text { collation, .. }, TextKeys::Collated(named)) => same_collation(collation, named),
        (ColumnType::Text { collation, .. }, TextKeys::Raw) => compares_code_points(collation),
        (ColumnType::Float | ColumnType::Double | ColumnType::Json | ColumnType::Other, _) => false,
        _ => true,
    };
    is_exact && !table.misplaced && !table.layout.depends_on_time()
}

fn same_collation(one: &str, other: &str) -> bool {
    one == other || one.strip_prefix("utf8mb3_").is_some_and(|rest| other.strip_prefix("utf8_") == Some(rest))
}

pub(super) fn compares_code_points(collation: &str) -> bool {
    matches!(collation, "utf8mb4_0900_bin" | "utf8mb4_nopad_bin" | "utf8mb3_nopad_bin" | "ascii_nopad_bin")
}

/// Whether rows that are equal in these two columns are always at the same position in their tables' shards.
pub(crate) fn keys_meet(one: (&Table, usize), other: (&Table, usize)) -> bool {
    let is_key = |(table, position): (&Table, usize)| {
        key_columns(table) == [position]
            && column_at((table, position)).is_some_and(|column| places_equal_keys_together(table, column))
    };
    let is_child_of = |child: (&Table, usize), parent: (&Table, usize)| {
        let Rule::WithParent { parent: name, parent_key, .. } = &child.0.layout.rule else { return false };
        let identifies_parent = parent.0.definition.as_ref().is_some_and(|definition| {
            definition.position(parent_key) == Some(parent.1)
                && definition.unique_keys.iter().any(|key| key.columns == [parent.1])
        });
        is_key(child)
            && identifies_parent
            && !parent.0.misplaced
            && child.0.schema == parent.0.schema
            && name.eq_ignore_ascii_case(&parent.0.name)
    };
    let alike = column_at(one).zip(column_at(other)).is_some_and(|(one, other)| compare_alike(&one.kind, &other.kind));
    let same_function = is_key(one) && is_key(other) && one.0.layout.colocated_with(&other.0.layout);
    alike && (same_function || is_child_of(one, other) || is_child_of(other, one))
}

fn column_at((table, position): (&Table, usize)) -> Option<&Column> {
    table.definition.as_ref()?.columns.get(position)
}

/// Whether values of the two types that compare equal reach a partition function as the same value.
fn compare_alike(one: &ColumnType, other: &ColumnType) -> bool {
    match (one, other) {
        (ColumnType::Text { collation: one, .. }, ColumnType::Text { collation: other, .. }) => one == other,
        (ColumnType::Decimal { scale: one, .. }, ColumnType::Decimal { scale: other, .. }) => one == other,
        (ColumnType::Time | ColumnType::Bit | ColumnType::Enum | ColumnType::Set, _) => false,
        _ => discriminant(one) == discriminant(other),
    }
}
