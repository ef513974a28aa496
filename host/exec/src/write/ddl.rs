//! Runs DDL on every copy of every shard. It cannot be undone, so it is made safe to run again.

use shardcat_plan::routing::Target;
use shardcat_plan::write::{DdlPlan, DdlStep};
use shardcat_sql::ast::DdlKind;
use shardcat_sql::quote;
use shardcat_wire::{Outcome, SqlError, code};

use super::counts::total;
use crate::diagnostics::Diagnostics;
use crate::run::Run;
use crate::{Session, Sink};

/// What a shard answers to DDL that it has run before: the table, column, key or constraint exists, or is gone.
const ALREADY_DONE: [u16; 11] = [1050, 1051, 1054, 1060, 1061, 1068, 1091, 1176, 1826, 3821, 3822];
/// A message has room for about 500 bytes.
const SHARDS_NAMED: usize = 6;

impl Session {
    pub(crate) async fn ddl(&mut self, plan: &DdlPlan, run: Run<'_>, sink: &mut dyn Sink) -> Result<Outcome, SqlError> {
        if !plan.temporary {
            self.commit().await?;
        }
        if plan.kind == DdlKind::Maintain {
            return self.maintain(plan, run, sink).await;
        }
        if let Some(filling) = &plan.filling {
            return self.create_filled(&plan.steps[0], filling, run).await;
        }
        let mut tables = plan.steps.iter().flat_map(|step| &step.routing.references).map(|it| &it.table);
        let control = &self.worker.shared.control;
        if let Some(table) = tables.find(|it| !it.is_temporary() && control.is_resharding(&it.schema, &it.name)) {
            let what = format_args!("DDL on `{}` while it is being moved", table.name);
            return Err(SqlError::unsupported(what, "wait for `shardcat reshard` to end, or cancel it"));
        }
        let mut outcomes = Vec::new();
        for step in &plan.steps {
            let table = &step.routing.references[0].table;
            if table.is_temporary() {
                outcomes.push(self.temporary_ddl(step, run).await?);
                continue;
            }
            let result = self.ddl_step(step, plan.kind, run).await;
            for table in step.routing.references.iter().map(|reference| &reference.table) {
                // If a server is down, the catalog catches up when it returns.
                let _ = self.refresh(&table.schema, std::slice::from_ref(&table.name)).await;
            }
            outcomes.push(result?);
            let reference = &step.routing.references[0];
            if reference.table.layout.shards.len() > 1 || reference.has_copies() {
                self.restart_ids(&reference.table).await?;
            }
            self.check_keys_afterwards(reference).await?;
        }
        Ok(total(&outcomes))
    }

    async fn ddl_step(&mut self, step: &DdlStep, kind: DdlKind, run: Run<'_>) -> Result<Outcome, SqlError> {
        let targets = step.targets(self.circumstances(run, &|_| 0))?;
        targets.iter().try_for_each(|target| self.servers.check_writable(target.group))?;
        // This also fails, before anything is changed, if a server is down.
        let before = self.definitions(step, &targets, run).await?;
        self.check_guards(step, &targets, run).await?;

        // The first shard is always changed first. So if an earlier run stopped part-way, those like it are done.
        let (mut order, ahead): (Vec<_>, Vec<_>) = (0..targets.len()).partition(|&at| before[at] != before[0]);
        let lagging = order.len();
        order.extend(ahead);
        let clock = self.stop_clock(true);
        let (mut done, mut repeated, mut failure) = (Vec::new(), None, None);
        for (count, &position) in order.iter().enumerate() {
            if count == lagging && !done.is_empty() && kind == DdlKind::Alter {
                let now = self.definitions(step, &targets, run).await;
                if now.is_ok_and(|now| now.iter().all(|definition| *definition == before[0])) {
                    break;
                }
            }
            match self.ddl_on(step, &targets[position], done.is_empty(), run).await {
                Ok(outcome) => done.push(outcome),
                Err(error) if ALREADY_DONE.contains(&error.code) => repeated = Some(error),
                Err(error) => {
                    failure = Some((error, &order[count..]));
                    break;
                }
            }
        }
        self.restore(clock);
        match (failure, repeated) {
            (Some((error, _)), _) | (None, Some(error)) if done.is_empty() && lagging == 0 => Err(error),
            (Some((error, left)), _) => {
                let left =
                    if left.len() > order.len() - lagging { &left[..left.len() + lagging - order.len()] } else { left };
                Err(unfinished(error, left.iter().map(|&at| &targets[at]), step, run))
            }
            (None, Some(error)) => {
                // The error may also mean that a shard had only a part of the change.
                let after = self.definitions(step, &targets, run).await?;
                let differing = || targets.iter().zip(&after).filter(|(_, definition)| **definition != after[0]);
                match differing().count() {
                    0 => Ok(total(&done)),
                    _ => Err(unfinished(error, differing().map(|(target, _)| target), step, run)),
                }
            }
            (None, None) => Ok(total(&done)),
        }
    }

    async fn ddl_on(
        &mut self,
        step: &DdlStep,
        target: &Target,
        is_first: bool,
        run: Run<'_>,
    ) -> Result<Outcome, SqlError> {
        let names = run.names(&step.routing, target);
        let mut lease = self.servers.pool(target.group)?.lease(&self.variables.settings).await?;
        let sql = step.sql.to_sql(&run.bindings(&step.routing), target);
        let database = run.get_written_database(&step.routing, target);
        run.select_ddl_database(&mut lease, database, &sql).await.map_err(|error| names.error(error))?;
        let outcome = lease.execute(sql).await.map_err(|error| names.error(error))?;
        if is_first {
            self.diagnostics.add(Diagnostics::collect(&mut lease, &outcome, names).await?);
            return Ok(outcome);
        }
        // One server would give each warning about the definition once.
        Ok(if target.is_copy { Outcome::default() } else { Outcome { warnings: 0, ..outcome } })
    }

    /// Each without the names and counters that differ between shards. Empty for a table that does not exist.
    async fn definitions(&self, step: &DdlStep, targets: &[Target], run: Run<'_>) -> Result<Vec<String>, SqlError> {
        let mut definitions = Vec::new();
        for target in targets {
            let (database, table) = step.routing.physical_name(0, target, run.catalog);
            let mut lease = self.worker.primary(target.group).side_lease(&self.worker.own_settings).await?;
            let shown = match lease.query(format!("SHOW CREATE TABLE {}", quote::name(&[database, table]))).await {
                Err(error) if error.code == code::NO_SUCH_TABLE => Default::default(),
                other => other.map_err(|error| run.names(&step.routing, target).error(error))?,
            };
            let text =
                String::from_utf8_lossy(shown.first().get(1).copied().flatten().unwrap_or_default()).into_owned();
            let lines = text.lines().skip(1).map(|line| line.split(" REFERENCES ").next().unwrap_or(line));
            let words = lines.flat_map(str::split_whitespace).filter(|word| !word.starts_with("AUTO_INCREMENT="));
            definitions.push(words.collect::<Vec<_>>().join(" ").replace(&format!("`{table}_"), "`_"));
        }
        Ok(definitions)
    }

    async fn check_guards(&mut self, step: &DdlStep, targets: &[Target], run: Run<'_>) -> Result<(), SqlError> {
        for (condition, refusal) in &step.guards.forbidden {
            for target in targets {
                let table = quote::name(&<[_; 2]>::from(step.routing.physical_name(0, target, run.catalog)));
                let mut lease = self.worker.primary(target.group).side_lease(&self.worker.own_settings).await?;
                let any = lease.query(format!("SELECT 1 FROM {table} WHERE {condition} LIMIT 1")).await;
                if !any.map_err(|error| run.names(&step.routing, target).error(error))?.rows.is_empty() {
                    return Err(refusal.clone());
                }
            }
        }
        self.check_keys_beforehand(step).await
    }
}

/// Such as `dn1.orders`.
pub(super) fn shard_name(step: &DdlStep, target: &Target, run: Run<'_>) -> String {
    let node = &run.catalog.config.nodes[target.places[0].1].name;
    format!("{node}.{}", step.routing.physical_name(0, target, run.catalog).1)
}

fn unfinished<'a>(
    mut error: SqlError,
    differing: impl Iterator<Item = &'a Target>,
    step: &DdlStep,
    run: Run<'_>,
) -> SqlError {
    let mut names: Vec<_> = differing.map(|target| shard_name(step, target, run)).collect();
    if names.len() > SHARDS_NAMED {
        let more = names.split_off(SHARDS_NAMED).len();
        names.push(format!("and {more} more"));
    }
    let note =
        format!(" (shardcat: {} now differ from the other shards; mend the cause and run it again)", names.join(", "));
    error.message.extend_from_slice(note.as_bytes());
    error
}
