//! ANALYZE, CHECK and OPTIMIZE TABLE. What all shards say is said once, and anything else names its shard.

use shardcat_plan::write::{DdlPlan, DdlStep};
use shardcat_wire::{Cells, Outcome, SqlError, row_of};

use super::ddl::shard_name;
use crate::relay::stream;
use crate::run::Run;
use crate::sink::Collector;
use crate::{Session, Sink};

impl Session {
    pub(super) async fn maintain(
        &mut self,
        plan: &DdlPlan,
        run: Run<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, SqlError> {
        let mut report = Collector::default();
        for step in &plan.steps {
            self.maintain_table(step, &mut report, run).await?;
        }
        self.send_returned(report, Outcome::default(), sink).await
    }

    async fn maintain_table(&self, step: &DdlStep, report: &mut Collector, run: Run<'_>) -> Result<(), SqlError> {
        let targets = step.targets(self.circumstances(run, &|_| 0))?;
        let mut messages = Vec::<(Vec<Vec<u8>>, Vec<String>)>::new();
        for target in &targets {
            let (names, mut own) = (run.names(&step.routing, target), Collector::default());
            let mut lease = self.servers.pool(target.group)?.lease(&self.variables.settings).await?;
            lease.use_database(run.get_written_database(&step.routing, target));
            lease.send(step.sql.to_sql(&run.bindings(&step.routing), target));
            stream(&mut lease, names, &mut own, &mut None).await.map_err(|error| names.error(error))?;
            report.definitions = own.definitions;
            for row in own.rows {
                let cells = Cells::new(&row).skip(1).map(|cell| names.message(cell.unwrap_or_default().to_vec()));
                let cells: Vec<_> = cells.collect();
                match messages.iter_mut().find(|(known, _)| *known == cells) {
                    Some((_, shards)) => shards.push(shard_name(step, target, run)),
                    None => messages.push((cells, vec![shard_name(step, target, run)])),
                }
            }
        }
        // Clients read the last row as the verdict, so a shard's trouble comes after the others' OK.
        let is_ok = |cells: &[Vec<u8>]| cells.last().is_some_and(|text| text == b"OK");
        messages.sort_by_key(|(cells, shards)| (shards.len() < targets.len()).then(|| !is_ok(cells)));
        let table = &step.routing.references[0].table;
        let name = run.statement.dialect.charset.encode(&format!("{}.{}", table.schema, table.name)).into_owned();
        for (mut cells, shards) in messages {
            if let Some(text) = cells.last_mut().filter(|_| shards.len() < targets.len()) {
                text.extend_from_slice(format!(" ({})", shards.join(", ")).as_bytes());
            }
            report.rows.push(row_of([&name].into_iter().chain(&cells).map(Some)));
        }
        Ok(())
    }
}
