//! CREATE TABLE ... SELECT. A server works out the definition, and the rest is CREATE TABLE and INSERT ... SELECT.

use shardcat_catalog::OWN_TABLE_PREFIX;
use shardcat_plan::write::{DdlStep, Filling};
use shardcat_sql::quote;
use shardcat_wire::{Outcome, SqlError, code};

use crate::Session;
use crate::relay::stream;
use crate::run::Run;
use crate::sink::Collector;

impl Session {
    pub(super) async fn create_filled(
        &mut self,
        step: &DdlStep,
        filling: &Filling,
        run: Run<'_>,
    ) -> Result<Outcome, SqlError> {
        let (statement, table) = (run.statement, &step.routing.references[0].table);
        let (definition, labels) = self.derive_definition(filling, run).await?;
        let create = [statement.bytes(filling.head), b" ", &definition].concat();
        let earlier = self.diagnostics.fresh.len();
        let created = self.run_nested(&create, &mut Collector::default()).await?;
        // With IF NOT EXISTS, a table that was there gets no rows.
        if self.diagnostics.fresh[earlier..].iter().any(|note| note.code == b"1050") {
            return Ok(created);
        }
        let name = quote::qualified(&[&table.schema, &table.name], statement.dialect.charset);
        let insert = [filling.verb.as_bytes(), b" ", &name, b" (", &labels, b") ", statement.bytes(filling.query)];
        let filled = match self.run_nested(&insert.concat(), &mut Collector::default()).await {
            Ok(outcome) if table.is_temporary() => Ok(outcome),
            Ok(outcome) => self.commit().await.map(|()| outcome),
            Err(error) => Err(error),
        };
        if filled.is_err() {
            let drop: &[u8] = if table.is_temporary() { b"DROP TEMPORARY TABLE " } else { b"DROP TABLE " };
            if !table.is_temporary() {
                self.roll_back().await;
            }
            self.run_nested(&[drop, &name[..]].concat(), &mut Collector::default()).await?;
        }
        filled
    }

    /// What follows the table's name in a plain CREATE TABLE, and the list of the query's labels.
    async fn derive_definition(&mut self, filling: &Filling, run: Run<'_>) -> Result<(Vec<u8>, Vec<u8>), SqlError> {
        let (target, charset) =
            (filling.target(self.circumstances(run, &|group| self.cost(group)))?, run.statement.dialect.charset);
        let (names, nodes) = (run.names(&filling.routing, &target), &run.catalog.config.nodes);
        let node = target.node().map_or_else(
            || run.catalog.config.nodes_of(target.group).map(|(_, node)| node).next(),
            |node| nodes.get(node),
        );
        let model = [&node.expect("a group has a node").database, &*format!("{OWN_TABLE_PREFIX}model")];
        let model = quote::qualified(&model, charset);
        let query = filling.empty_query.to_sql(&run.bindings(&filling.routing), &target);

        let mut lease = self.worker.primary(target.group).side_lease(&self.variables.settings).await?;
        self.imitate_temporaries(&mut lease, &filling.routing, &target, run).await?;
        let mut result = Collector::default();
        lease.send(&query);
        stream(&mut lease, names, &mut result, &mut None).await.map_err(|error| names.error(error))?;
        let mut labels = Vec::new();
        for column in result.columns() {
            labels.extend((!labels.is_empty()).then_some(b','));
            quote::push_name(&mut labels, column.label, charset);
        }
        let create = [b"CREATE TEMPORARY TABLE", &model[..], run.statement.bytes(filling.definition), b"AS", &query];
        lease.execute(create.join(&b' ')).await.map_err(|error| names.error(error))?;
        let shown = lease.query([b"SHOW CREATE TABLE ", &model[..]].concat()).await;
        // The temporary table ends with the connection.
        lease.taint();
        let shown = shown?;
        let text = shown.first().get(1).copied().flatten().unwrap_or_default();
        let start =
            memchr::memchr(b'(', text).ok_or_else(|| SqlError::own(code::UNKNOWN, "a server gave no definition"))?;
        Ok((text[start..].to_vec(), labels))
    }
}
