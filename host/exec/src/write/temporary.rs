//! DDL on a session's temporary tables, which live on a connection that the session keeps.

use std::sync::Arc;

use shardcat_catalog::{Column, Definition, Table, UniqueKey};
use shardcat_cluster::{Connection, ResultSet};
use shardcat_plan::routing::{Routing, Target};
use shardcat_plan::write::DdlStep;
use shardcat_sql::quote;
use shardcat_wire::{Outcome, SqlError, code};

use crate::Session;
use crate::relay::Access;
use crate::run::{Job, Run};
use crate::sink::Collector;

impl Session {
    pub(super) async fn temporary_ddl(&mut self, step: &DdlStep, run: Run<'_>) -> Result<Outcome, SqlError> {
        let target = step.targets(self.circumstances(Run { pin: None, ..run }, &|_| 0))?.remove(0);
        self.keep_connection(&target).await?;
        let job = Job { sql: step.sql.to_sql(&run.bindings(&step.routing), &target), target };
        let result = self
            .relay(&step.routing, &Default::default(), &job, Access::TemporaryDdl, run, &mut Collector::default())
            .await;

        let (table, physical) =
            (&step.routing.references[0].table, step.routing.physical_name(0, &job.target, run.catalog));
        let definition = self.temporary_definition(&job.target, quote::name(&<[_; 2]>::from(physical))).await?;
        let others = self.facts.temporaries.iter().filter(|other| other.key() != table.key()).cloned();
        let own = definition
            .map(|it| Arc::new(Table::plain(&table.schema, &table.name, table.layout.clone(), Some(it.into()))));
        self.facts.temporaries = others.chain(own).collect();
        self.let_connections_go();
        result
    }

    /// A side connection cannot see the session's temporary tables, so it gets empty ones like those in `routing`.
    /// It must not be pooled afterwards.
    pub(super) async fn imitate_temporaries(
        &mut self,
        side: &mut Connection,
        routing: &Routing,
        target: &Target,
        run: Run<'_>,
    ) -> Result<(), SqlError> {
        for at in (0..routing.references.len()).filter(|&at| routing.references[at].table.is_temporary()) {
            let (database, table) = routing.physical_name(at, target, run.catalog);
            let name = quote::name(&[database, table]);
            let shown = self.ask_losslessly(target, format!("SHOW CREATE TABLE {name}")).await?;
            let text = shown.first().get(1).copied().flatten().unwrap_or_default();
            let definition = &text[memchr::memchr(b'(', text).unwrap_or(0)..];
            let own = side.settings.clone();
            side.adopt(&self.lossless().settings.clone()).await?;
            side.send(format!("DROP TEMPORARY TABLE IF EXISTS {name}"));
            side.send([b"CREATE TEMPORARY TABLE ", name.as_bytes(), definition].concat());
            side.settle().await?;
            side.adopt(&own).await?;
        }
        Ok(())
    }

    async fn ask_losslessly(&mut self, target: &Target, sql: String) -> Result<ResultSet, SqlError> {
        let ask =
            async |session: &mut Self| session.line(target, Access::Read, false).await?.connection().query(sql).await;
        self.losslessly(ask).await
    }

    /// None if it does not exist. `information_schema` does not list temporary tables.
    async fn temporary_definition(&mut self, target: &Target, name: String) -> Result<Option<Definition>, SqlError> {
        let shown = match self.ask_losslessly(target, format!("SHOW FULL COLUMNS FROM {name}")).await {
            Err(error) if error.code == code::NO_SUCH_TABLE => return Ok(None),
            other => other?,
        };
        let (mut definition, mut key) = (Definition::default(), Vec::new());
        for cells in shown.cells() {
            let text = |at: usize| String::from_utf8_lossy(cells[at].unwrap_or_default()).into_owned();
            key.extend((text(4) == "PRI").then_some(definition.columns.len()));
            definition.columns.push(Column::new(text(0), text(1), &text(2), text(3) == "YES", &text(6)));
        }
        definition.unique_keys.extend((!key.is_empty()).then(|| UniqueKey {
            name: "PRIMARY".into(),
            columns: key,
            partial: false,
        }));
        Ok(Some(definition))
    }
}
