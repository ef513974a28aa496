//! A write that reads a column of its own table needs the right to select, as on a server.

use shardcat_config::Verb;
use shardcat_sql::ast::ColumnName;

use super::scope::Lookup;
use super::{Analysis, Walked};

impl Analysis<'_> {
    /// Called for each table that the statement names.
    pub(super) fn note_grant(&mut self, reference: usize) {
        if self.require_select(reference).is_err() {
            self.unreadable.push(reference);
        }
    }

    pub(super) fn require_select(&self, reference: usize) -> Walked {
        let table = &self.references[reference].table;
        Ok(self.context.require(Verb::Select, &table.schema, &table.name)?)
    }

    /// For `*`, USING and NATURAL, which read columns of the innermost tables.
    pub(super) fn read_unnamed(&self) -> Walked {
        let sources = self.scopes.last().into_iter().flat_map(|scope| &scope.sources);
        let mut references = sources.filter_map(|source| source.reference);
        references.find(|reference| self.unreadable.contains(reference)).map_or(Ok(()), |it| self.require_select(it))
    }

    /// A name that may be any table's counts as a read of each that has such a column.
    pub(super) fn read_column(&self, name: ColumnName) -> Walked {
        if self.unreadable.is_empty() {
            return Ok(());
        }
        let column = self.statement.name(name.column);
        for scope in self.scopes.iter().rev() {
            if let Lookup::Found(found) = self.look_up(scope, name) {
                return self.require_select(found.reference);
            }
            let references = scope.sources.iter().filter_map(|source| source.reference);
            let mut holders = references.filter(|&it| self.references[it].definition().position(&column).is_some());
            holders.try_for_each(|reference| self.require_select(reference))?;
        }
        Ok(())
    }
}
