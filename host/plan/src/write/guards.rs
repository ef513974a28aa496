//! What DDL could do to stored rows that no shard would notice: strand them, repeat a unique key, or split copies.

use shardcat_catalog::{Column, ColumnType, UniqueKey};
use shardcat_sql::ast::{AlteredColumn, Ddl};
use shardcat_sql::{Kind, Span, Statement, quote};
use shardcat_wire::SqlError;

use crate::analysis::Analysis;
use crate::routing::Reference;

/// A write to several servers could not be undone in these.
const UNSAFE_ENGINES: [&str; 7] = ["myisam", "aria", "memory", "heap", "csv", "archive", "blackhole"];
const VOLATILE: [&str; 6] = ["RAND", "RANDOM_BYTES", "SYS_GUID", "SYSDATE", "UUID", "UUID_SHORT"];

#[derive(Debug, Default)]
pub struct Guards {
    /// Conditions, each with the error if any row meets it.
    pub forbidden: Vec<(String, SqlError)>,
    /// The new unique keys, on columns that exist, whose values no shard sees all of. They have no names yet.
    pub spanning_keys: Vec<UniqueKey>,
}

impl Guards {
    pub(super) fn of(analysis: &Analysis<'_>, ddl: &Ddl, table: &Reference) -> Result<Self, SqlError> {
        let (statement, mut guards) = (analysis.statement, Self::default());
        let engine = ddl.engine.map(|token| statement.name(token));
        if let Some(engine) =
            engine.filter(|engine| UNSAFE_ENGINES.contains(&&*engine.to_lowercase()) && !table.is_plain())
        {
            let what = format_args!("the engine {engine}, which cannot roll back, for a sharded or global table");
            return Err(SqlError::unsupported(what, "use InnoDB"));
        }
        if table.is_plain() || table.table.definition.is_none() {
            return Ok(guards);
        }
        for altered in &ddl.altered_columns {
            guards.check_altered(statement, table, altered)?;
        }
        let is_text = |&part: &usize| matches!(table.definition().columns[part].kind, ColumnType::Text { .. });
        if ddl.converts_text && table.key.iter().any(is_text) {
            guards.needs_empty(table, "converting the text of the shard key", "create a new table and copy the rows");
        }
        let added = || ddl.additions.iter().flat_map(|span| span.tokens());
        if added().any(|token| statement.is(token, "AUTO_INCREMENT") || statement.is(token, "SERIAL")) {
            guards.needs_empty(
                table,
                "adding an AUTO_INCREMENT column",
                "add a plain column, fill it, and then modify it",
            );
        }
        let is_volatile =
            |at| VOLATILE.iter().any(|name| statement.is(at, name)) && statement.kind(at + 1) == Kind::Open;
        if table.has_copies() && added().any(is_volatile) {
            guards.needs_empty(
                table,
                "adding a column with a random default",
                "add it without one, and fill it by UPDATE",
            );
        }
        for tokens in &ddl.new_unique_keys {
            guards.check_unique(analysis, table, tokens);
        }
        Ok(guards)
    }

    fn needs_empty(&mut self, table: &Reference, what: &str, way_out: &str) {
        let what = format_args!("{what} in `{}`, which has rows,", table.table.name);
        self.forbidden.push(("TRUE".into(), SqlError::unsupported(what, way_out)));
    }

    fn check_unique(&mut self, analysis: &Analysis<'_>, table: &Reference, tokens: &[u32]) {
        let statement = analysis.statement;
        let position = |&token: &u32| table.definition().position(&statement.name(token));
        let key =
            UniqueKey { name: String::new(), columns: tokens.iter().filter_map(position).collect(), partial: false };
        let is_partial = tokens.is_empty()
            || tokens.iter().any(|&token| [token, token + 1].map(|at| statement.kind(at)).contains(&Kind::Open));
        if !table.spreads(&UniqueKey { partial: is_partial, ..key.clone() }) {
            return;
        }
        if is_partial {
            self.needs_empty(table, "adding a unique prefix or expression", "add the shard key to it");
        } else if key.columns.len() == tokens.len() {
            self.spanning_keys.push(key);
        }
    }

    /// A key column may be redefined only in ways that leave every row where it is.
    fn check_altered(
        &mut self,
        statement: &Statement<'_>,
        table: &Reference,
        altered: &AlteredColumn,
    ) -> Result<(), SqlError> {
        let (name, columns) = (statement.name(altered.name), &table.definition().columns);
        let Some(position) = table.definition().position(&name) else { return Ok(()) };
        let (column, is_key, way_out) =
            (&columns[position], table.key.contains(&position), "create a new table and copy the rows");
        let Some(definition) = altered.definition else {
            let what = format_args!("dropping or renaming `{name}`, the shard key of `{}`,", table.table.name);
            return if is_key { Err(SqlError::unsupported(what, way_out)) } else { Ok(()) };
        };
        let has = |word| definition.tokens().any(|token| statement.is(token, word));
        // A generated key may depend on any column.
        let places = is_key || table.key.iter().any(|&part| columns[part].generated);
        if places && (has("AS") || !keeps_values(statement, column, definition)) {
            self.needs_empty(table, &format!("retyping `{name}`, which places the rows,"), way_out);
        }
        // Each shard would put values of its own in the place of these.
        let quoted = quote::name(&[&name]);
        let replaced = match () {
            () if has("AUTO_INCREMENT") && !column.auto_increment => format!("{quoted} IS NULL OR {quoted} = 0"),
            () if places && column.nullable && (has("NOT") || has("PRIMARY")) => format!("{quoted} IS NULL"),
            () => return Ok(()),
        };
        let what = format_args!("replacing the NULL or zero values of `{name}` in `{}` by DDL", table.table.name);
        self.forbidden.push((replaced, SqlError::unsupported(what, "UPDATE those rows first")));
        Ok(())
    }
}

fn keeps_values(statement: &Statement<'_>, column: &Column, definition: Span) -> bool {
    let has = |word| definition.tokens().any(|token| statement.is(token, word));
    match column.kind {
        ColumnType::Integer { min, max } if statement.is(definition.start, "BIGINT") => {
            if has("UNSIGNED") || has("ZEROFILL") { min == 0 } else { max <= i64::MAX.into() }
        }
        _ => {
            let written: Vec<u8> =
                definition.tokens().flat_map(|token| statement.token(token).to_ascii_lowercase()).collect();
            let declared = column.declared_type.replace(' ', "");
            let is_text = matches!(column.kind, ColumnType::Text { .. });
            let goes_on =
                |rest: &[u8]| rest.starts_with(b"(") || rest.starts_with(b"time") || rest.starts_with(b"unsigned");
            !is_text && written.strip_prefix(declared.as_bytes()).is_some_and(|rest| !goes_on(rest))
        }
    }
}
