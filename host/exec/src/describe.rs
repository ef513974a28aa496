//! SHOW and DESCRIBE.

use shardcat_plan::utility::DescribePlan;
use shardcat_sql::quote;
use shardcat_wire::{Cells, Outcome, SqlError, row_of};

use crate::relay::{Access, stream};
use crate::run::Run;
use crate::sink::{Collector, send_rows};
use crate::{Session, Sink};

impl Session {
    pub(crate) async fn describe(
        &mut self,
        plan: &DescribePlan,
        run: Run<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, SqlError> {
        let routing = &plan.routed.routing;
        let job = run.job(&plan.routed, self.route(run, routing).await?.remove(0));
        let names = Run { schema: None, ..run }.names(routing, &job.target);
        let mut result = Collector::default();
        let mut line = self.line(&job.target, Access::Read, false).await?;
        line.connection().send(&job.sql);
        let outcome =
            stream(line.connection(), names, &mut result, &mut None).await.map_err(|error| names.error(error))?;
        drop(line);

        self.rows_sent = Some(result.rows.len() as u64);
        self.found_rows = run.statement.is(1, "CREATE").then_some(self.facts.found_rows);
        result.replay_columns(result.definitions.len(), sink);
        let present = |row: &Vec<u8>| {
            let mut cells: Vec<_> = Cells::new(row).map(|cell| cell.map(<[u8]>::to_vec)).collect();
            match &mut cells[..] {
                [Some(name), rest @ ..] if plan.names_table => {
                    let charset = run.statement.dialect.charset;
                    let logical = &routing.references[0].table.name;
                    let physical = quote::qualified(&[routing.physical_name(0, &job.target, run.catalog).1], charset);
                    let is_temporary = routing.references[0].table.is_temporary();
                    let verb: &[u8] = if is_temporary { b"CREATE TEMPORARY TABLE " } else { b"CREATE TABLE " };
                    if let [Some(create)] = rest
                        && let Some(definition) =
                            create.strip_prefix(verb).and_then(|rest| rest.strip_prefix(&physical[..]))
                    {
                        *create =
                            names.message([verb, &quote::qualified(&[logical], charset)[..], definition].concat());
                    }
                    *name = charset.encode(logical).into_owned();
                }
                // The servers always have it on.
                [Some(name), Some(value)]
                    if name == b"autocommit" && routing.references.is_empty() && !self.facts.autocommit =>
                {
                    *value = b"OFF".into();
                }
                _ => {}
            }
            row_of(cells)
        };
        send_rows(sink, result.rows.iter().map(present).collect()).await?;
        Ok(Outcome { warnings: 0, ..outcome })
    }
}
