//! Loads the stand-ins on the gathering server, runs the statement there, and removes them.

use std::time::Duration;

use shardcat_catalog::{ColumnType, cells};
use shardcat_cluster::{Connection, Lease};
use shardcat_config::{GroupId, NodeId};
use shardcat_plan::gather::Form;
use shardcat_plan::routing::Target;
use shardcat_sql::quote;
use shardcat_wire::{Cells, Outcome, SqlError, code};

use super::Gathering;
use super::origins::{Origins, stand_in_name};
use super::stand_in::{Build, StandIn};
use crate::relay::execute_job;
use crate::run::Job;
use crate::{Session, Sink};

/// After this, the pool may be full of transactions that each wait for a second connection.
const SPARE_WAIT: Duration = Duration::from_millis(100);

/// The statement for the gathering server.
pub(super) struct Finish {
    pub job: Job,
    home: NodeId,
    /// For each input, how many stand-ins the statement names.
    copies: Vec<usize>,
}

/// A connection that has temporary tables or the loader's settings, and must not be pooled until they are gone.
struct Littered<'a>(Option<&'a mut Connection>);

impl Drop for Littered<'_> {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|connection| connection.taint());
    }
}

impl Session {
    pub(super) async fn finish_gather(
        &mut self,
        gathering: &mut Gathering<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, SqlError> {
        gathering.sort_rows();
        let anywhere = gathering.visited.get(rand::random_range(0..gathering.visited.len().max(1))).copied();
        let finish = gathering.finish(gathering.home.or(anywhere).unwrap_or_default());
        let (group, insert_id) = (finish.job.target.group, self.facts.insert_id);
        let mut spare;
        let connection = if gathering.owns_view {
            self.join_view(group, &gathering.settings).await?
        } else {
            spare = self.spare_connection(group, gathering).await?;
            &mut spare
        };

        let mut littered = Littered(Some(connection));
        let connection = littered.0.as_deref_mut().expect("it was just put there");
        let (run, routed) = (gathering.run, &gathering.plan.finish);
        let mut sink = Origins { plan: &gathering.plan, charset: run.statement.dialect.charset, sink };
        let reply = match gathering.load(connection, &finish).await {
            Ok(()) => {
                execute_job(connection, &routed.routing, &routed.effects, &finish.job, insert_id, run, &mut sink).await
            }
            Err(error) => Err(error),
        };
        if connection.is_ready() {
            gathering.remove_stand_ins(connection, &finish);
            // The end of the view waits for that.
            if gathering.owns_view || connection.confirm().await.is_ok() {
                littered.0 = None;
            }
        }
        drop(littered);

        let mut warning_count = 0_u16;
        for (count, warnings) in gathering.warnings.drain(..) {
            warning_count = warning_count.saturating_add(count);
            self.diagnostics.add_once(warnings);
        }
        let outcome = self.apply_reply(reply?, run).await?;
        Ok(Outcome { warnings: outcome.warnings.saturating_add(warning_count), ..outcome })
    }

    /// A client's transaction may be read-only or an XA branch, and neither takes temporary tables.
    async fn spare_connection(&self, group: GroupId, gathering: &Gathering<'_>) -> Result<Lease, SqlError> {
        let pool = self.servers.pool(group)?;
        match tokio::time::timeout(SPARE_WAIT, pool.lease(&gathering.settings)).await {
            Ok(lease) => lease,
            Err(_) => pool.side_lease(&gathering.settings).await,
        }
    }
}

impl Gathering<'_> {
    /// Puts rows in the order of a numeric primary key, which is how one server would most often meet them.
    fn sort_rows(&mut self) {
        for (input, fetched) in self.plan.inputs.iter().zip(self.fetched.iter_mut().flatten()) {
            let definition = self.plan.finish.routing.references[input.references[0]].definition();
            let is_number = |part: &&usize| matches!(definition.columns[**part].kind, ColumnType::Integer { .. });
            let at =
                |&part: &usize| input.columns.iter().position(|carried| carried.name == definition.columns[part].name);
            let key = cells::identifying(definition).unwrap_or_default().iter().take_while(is_number);
            let key: Vec<_> = key.map_while(at).take(2).collect();
            let Some(rows) = fetched.rows.as_mut().filter(|_| !matches!(input.form, Form::Groups)) else { continue };
            let number = |row: &[u8], part: usize| -> Option<i128> {
                str::from_utf8(Cells::new(row).nth(*key.get(part)?)??).ok()?.parse().ok()
            };
            rows.sort_by_cached_key(|row| (number(row, 0), number(row, 1)));
        }
    }

    pub(super) fn finish(&self, home: NodeId) -> Finish {
        let (routed, node) = (&self.plan.finish, &self.run.catalog.config.nodes[home]);
        let input_of = |reference| self.plan.inputs.iter().position(|input| input.references[0] == reference);
        let stays = |reference| self.fetched[input_of(reference)?].as_ref()?.stays;
        let places = (0..routed.routing.references.len()).map(|reference| stays(reference).unwrap_or((0, home)));
        let target = Target { group: node.group, places: places.collect(), is_copy: false };
        let (mut sql, mut copies) = (Vec::new(), vec![0; self.plan.inputs.len()]);
        routed.sql.render_over(&self.run.bindings(&routed.routing), &target, &mut sql, |reference| {
            let input = input_of(reference).filter(|_| stays(reference).is_none())?;
            copies[input] += 1;
            let name = stand_in_name(input, copies[input] - 1);
            Some(quote::qualified(&[&node.database, &name], self.run.statement.dialect.charset))
        });
        Finish { job: Job { target, sql }, home, copies }
    }

    fn table(&self, finish: &Finish, input: usize, copy: usize) -> String {
        quote::name(&[&self.run.catalog.config.nodes[finish.home].database, &stand_in_name(input, copy)])
    }

    async fn load(&self, connection: &mut Connection, finish: &Finish) -> Result<(), SqlError> {
        let is_read_only =
            |name| self.settings.get(name).is_some_and(|value| value.contains('1') || value.contains("ON"));
        if ["tx_read_only", "transaction_read_only"].into_iter().any(is_read_only) && !connection.in_transaction() {
            connection.execute("START TRANSACTION READ WRITE").await?;
        }
        let mut loaded = self.load_as(Build::Faithful, connection, finish).await;
        if loaded.as_ref().is_err_and(|error| error.code != code::NOT_SUPPORTED) && connection.is_ready() {
            self.remove_stand_ins(connection, finish);
            loaded = self.load_as(Build::Tolerant, connection, finish).await;
        }
        loaded.map_err(|error| match error.code {
            code::DATABASE_DENIED | code::TABLE_DENIED => {
                let database = &self.run.catalog.config.nodes[finish.home].database;
                let grant = format_args!("grant the proxy's account CREATE TEMPORARY TABLES on `{database}`");
                SqlError::own(error.code, format_args!("this query needs a temporary table; {grant}"))
            }
            _ => error,
        })
    }

    async fn load_as(&self, build: Build, connection: &mut Connection, finish: &Finish) -> Result<(), SqlError> {
        if finish.copies.iter().all(|&copies| copies == 0) {
            return Ok(());
        }
        let own = [
            ("sql_mode", cells::LENIENT_MODE),
            ("time_zone", "'+00:00'"),
            ("character_set_client", "'utf8mb4'"),
            ("collation_connection", "'utf8mb4_general_ci'"),
        ];
        connection.send(format!("SET {}", cells::list(own.iter().map(|(name, value)| format!("{name} = {value}")))));
        let filled = self.fill(build, connection, finish).await;
        let get_value = |name| self.settings.get(name).unwrap_or_else(|| connection.get_initial_value(name));
        let restored = cells::list(own.iter().map(|(name, _)| format!("{name} = {}", get_value(name))));
        connection.send(format!("SET {restored}"));
        let settled = connection.settle().await;
        filled.and(settled).map(drop)
    }

    async fn fill(&self, build: Build, connection: &mut Connection, finish: &Finish) -> Result<(), SqlError> {
        let packet = self.run.catalog.servers[finish.job.target.group].max_allowed_packet;
        let insert_bytes = shardcat_thresholds::get().gather_insert_bytes;
        let size = if packet == 0 { insert_bytes } else { insert_bytes.min(packet / 4) };
        for (position, (input, fetched)) in self.plan.inputs.iter().zip(self.fetched.iter().flatten()).enumerate() {
            let stand_in = StandIn { input, fetched, routing: &self.plan.finish.routing, is_plain: self.plan.is_plain };
            let first = self.table(finish, position, 0);
            for copy in 0..finish.copies[position] {
                let table = self.table(finish, position, copy);
                connection.send(stand_in.create(&table, build, self.run.statement.dialect.mariadb));
                if copy > 0 {
                    let columns = stand_in.column_list();
                    connection.send(format!("INSERT INTO {table} ({columns}) SELECT {columns} FROM {first}"));
                    continue;
                }
                let mut rows = stand_in.rows();
                while !rows.is_empty() {
                    let insert = stand_in.insert(&table, &mut rows, size)?;
                    // The server works on one statement while the next is written.
                    let is_large = insert.len() > size / 2;
                    if is_large {
                        connection.settle().await?;
                    }
                    connection.send(insert);
                    if is_large {
                        connection.flush().await?;
                    }
                }
            }
        }
        Ok(())
    }

    fn remove_stand_ins(&self, connection: &mut Connection, finish: &Finish) {
        let copies = finish.copies.iter().enumerate();
        let tables = cells::list(
            copies.flat_map(|(input, &copies)| (0..copies).map(move |copy| self.table(finish, input, copy))),
        );
        if !tables.is_empty() {
            connection.send_ahead(format!("DROP TEMPORARY TABLE IF EXISTS {tables}"));
        }
    }
}
