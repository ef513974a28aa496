//! The foreign keys that refer to a row that moves. Its shard cannot apply their ON UPDATE rules.

use shardcat_plan::write::Subject;
use shardcat_sql::quote;
use shardcat_wire::{SqlError, code};

use super::record::Record;
use crate::Session;
use crate::run::Run;

const ROW_IS_REFERENCED: u16 = 1451;

struct ForeignKey {
    name: String,
    table: String,
    restricts: bool,
    /// Each of its columns, and the position of the one that it refers to.
    columns: Vec<(String, usize)>,
}

impl Session {
    /// Fails if a row is left without its parent. The rows of a child table follow theirs.
    pub(super) async fn check_referrers(
        &mut self,
        subject: &Subject,
        moves: &[(&Record, &Record)],
        run: Run<'_>,
    ) -> Result<(), SqlError> {
        if matches!(self.variables.settings.get("foreign_key_checks"), Some("0" | "'OFF'")) {
            return Ok(());
        }
        for shard in subject.shards().filter(|&shard| moves.iter().any(|(old, _)| old.shard == shard)) {
            let target = subject.first_copy(shard, run.catalog);
            let (database, table) = subject.routing.physical_name(0, &target, run.catalog);
            let listed = self.ask_shard(subject, shard, &listing(database, table), run).await?;
            for key in foreign_keys(subject, listed.cells()) {
                let referred: Vec<_> = key.columns.iter().map(|(_, position)| *position).collect();
                let follows = subject.children.iter().any(|child| {
                    child.subject.table().layout.shards[shard].table.eq_ignore_ascii_case(&key.table)
                        && referred.contains(&child.parent_key)
                });
                let is_left = |(old, new): &&(&Record, &Record)| {
                    old.shard == shard && !(follows && old.pick(&referred) == new.pick(&referred))
                };
                let names = key.columns.iter().map(|(name, _)| quote::name(&[name])).collect::<Vec<_>>().join(", ");
                let left = moves.iter().filter(is_left).filter_map(|(old, _)| old.literals(subject, &referred));
                let tuples: Vec<_> = left.map(|literals| format!("({})", literals.join(", "))).collect();
                for tuples in tuples.chunks(shardcat_thresholds::get().write_foreign_key_lookup_rows) {
                    let (child, tuples) = (quote::name(&[database, &key.table]), tuples.join(", "));
                    let sql = format!("SELECT 1 FROM {child} WHERE ({names}) IN ({tuples}) LIMIT 1 LOCK IN SHARE MODE");
                    if !self.ask_shard(subject, shard, &sql, run).await?.rows.is_empty() {
                        return Err(key.error(subject));
                    }
                }
            }
        }
        Ok(())
    }
}

impl ForeignKey {
    fn error(&self, subject: &Subject) -> SqlError {
        let (name, table) = (&self.name, &subject.table().name);
        if !self.restricts {
            let what = format_args!("cascading `{name}` from a row of `{table}` that moves to another shard");
            return SqlError::unsupported(what, "insert the new parent, update its children, and delete the old one");
        }
        let message =
            format!("Cannot delete or update a parent row: a foreign key constraint fails (CONSTRAINT `{name}`)");
        SqlError { code: ROW_IS_REFERENCED, ..SqlError::new(code::NO_PARENT_ROW, message) }
    }
}

fn listing(database: &str, table: &str) -> String {
    let [database, table] = [database, table].map(|name| quote::string(name.as_bytes(), "utf8"));
    format!(
        "SELECT k.constraint_name, k.table_name, r.update_rule, k.column_name, k.referenced_column_name \
         FROM information_schema.key_column_usage k JOIN information_schema.referential_constraints r \
         ON r.constraint_name = k.constraint_name AND r.table_name = k.table_name \
         WHERE k.table_schema = {database} AND r.constraint_schema = {database} \
         AND k.referenced_table_schema = {database} AND k.referenced_table_name = {table} ORDER BY 2, 1"
    )
}

fn foreign_keys<'a>(subject: &Subject, rows: impl Iterator<Item = Vec<Option<&'a [u8]>>>) -> Vec<ForeignKey> {
    let mut keys = Vec::<ForeignKey>::new();
    for cells in rows {
        let [name, table, rule, column, referred] =
            std::array::from_fn(|at| String::from_utf8_lossy(cells[at].unwrap_or_default()).into_owned());
        if keys.last().is_none_or(|key| key.name != name || key.table != table) {
            keys.push(ForeignKey {
                name,
                table,
                restricts: rule == "RESTRICT" || rule == "NO ACTION",
                columns: vec![],
            });
        }
        let key = keys.last_mut().expect("pushed above");
        key.columns.extend(subject.definition().position(&referred).map(|position| (column, position)));
    }
    keys
}
