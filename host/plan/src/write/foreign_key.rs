//! A foreign key is allowed where every shard has all the rows that its own rows can refer to.

use shardcat_placement::Rule;
use shardcat_sql::Statement;
use shardcat_sql::ast::ForeignKey;
use shardcat_wire::SqlError;

use crate::routing::{Reference, places_equal_keys_together};

pub(super) fn check_foreign_key(
    statement: &Statement<'_>,
    key: &ForeignKey,
    child: &Reference,
    parent: &Reference,
) -> Result<(), SqlError> {
    let (own, other) = (&child.table, &parent.table);
    let is_named = |token: u32, name: &str| statement.name(token).eq_ignore_ascii_case(name);
    let links =
        |from: &String, to: &String| key.columns.iter().any(|pair| is_named(pair.0, from) && is_named(pair.1, to));
    let is_exact = |&part: &usize| places_equal_keys_together(other, &parent.definition().columns[part]);
    let is_beside = match (&own.layout.rule, &other.layout.rule) {
        (Rule::Keyed { columns: ours, .. }, Rule::Keyed { columns: theirs, .. }) => {
            own.layout.colocated_with(&other.layout)
                && ours.iter().zip(theirs).all(|(from, to)| links(from, to))
                && parent.key.iter().all(is_exact)
        }
        (Rule::WithParent { parent: name, key, parent_key }, _) => {
            own.schema == other.schema && name.eq_ignore_ascii_case(&other.name) && links(key, parent_key)
        }
        _ => false,
    };
    let is_whole = matches!(other.layout.rule, Rule::Single) && (parent.has_copies() || child.is_plain());
    if !is_beside && !is_whole {
        let what =
            format_args!("a foreign key from `{}` to `{}`, whose rows may be on other shards,", own.name, other.name);
        return Err(SqlError::unsupported(what, "shard both tables alike by its columns, or make the parent global"));
    }
    let shard_key = match &own.layout.rule {
        Rule::Single => &[][..],
        Rule::Keyed { columns, .. } => columns,
        Rule::WithParent { key, .. } => std::slice::from_ref(key),
    };
    let has_shard_key = key.columns.iter().any(|pair| shard_key.iter().any(|name| is_named(pair.0, name)));
    if has_shard_key && (key.clears || (key.cascades_updates && !is_beside)) {
        let what = format_args!("a foreign key whose rule would change the shard key of `{}` in place", own.name);
        return Err(SqlError::unsupported(what, "use RESTRICT, or ON DELETE CASCADE"));
    }
    Ok(())
}
