//! Deals an INSERT's rows out to their shards. If that proves not to be what one server would do, it is undone and the
//! statement is rehearsed.

use std::collections::BTreeMap;

use shardcat_catalog::ColumnType;
use shardcat_placement::{Place, Rule, ShardId, Value};
use shardcat_plan::routing::{integer, literal_of};
use shardcat_plan::write::{InsertPlan, Reach, Rows};
use shardcat_wire::{Outcome, SqlError, code};

use super::attempt::{Halt, Patience};
use super::counts::{count_check_failure, records, renumber};
use super::keys::Columns;
use super::lookup::{Among, Lookup};
use super::{check_unpinned, is_pinned};
use crate::relay::Access;
use crate::run::{Job, Run};
use crate::sink::Collector;
use crate::{Session, Sink};

/// The rows of each shard, by their positions in the statement.
type Deal = BTreeMap<ShardId, Vec<usize>>;

/// An INSERT whose ids are drawn.
struct Hand<'a> {
    plan: &'a InsertPlan,
    rows: Rows<'a>,
    columns: Columns,
    generated: Vec<u64>,
    /// To look for afterwards: in the table on the other shards, or in a child table.
    searches: Vec<Search>,
}

#[derive(Clone, Copy)]
enum Search {
    Key(usize),
    Child(usize),
}

impl Session {
    /// None if the table's placement has just changed.
    pub(crate) async fn insert(
        &mut self,
        plan: &InsertPlan,
        run: Run<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Option<Outcome>, SqlError> {
        let (subject, reads_clock) =
            (&plan.subject, plan.effects.reads_clock || plan.subject.definition().reads_clock());
        // A key may be computed apart from the rest of its row.
        let is_time =
            |kind| matches!(kind, &ColumnType::DateTime { .. } | &ColumnType::Timestamp { .. } | &ColumnType::Date);
        let has_timed_key =
            reads_clock && subject.columns(&subject.watched()).iter().any(|column| is_time(&column.kind));
        let clock = self.stop_clock(has_timed_key);
        let result = self.insert_rows(plan, run, sink).await;
        self.restore(clock);
        result
    }

    async fn insert_rows(
        &mut self,
        plan: &InsertPlan,
        run: Run<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Option<Outcome>, SqlError> {
        let mut rows = Rows::new(plan, run.bindings(&plan.routing));
        let known = match plan.reach {
            Reach::Nowhere => None,
            _ => match self.watched_values(plan, &mut rows, run).await {
                Err(error) if is_pinned(&plan.routing, run) => return Err(error),
                // Only the stage gives the client the warnings of a computed key.
                Ok(columns) if columns.has_lost_warnings && !is_pinned(&plan.routing, run) => None,
                other => other.ok(),
            },
        };
        let is_known = known.is_some();
        let mut columns = match known {
            Some(columns) => columns,
            None => {
                rows = Rows::new(plan, run.bindings(&plan.routing));
                self.stored_values(plan, &mut rows, Vec::from_iter(plan.generated), run).await?
            }
        };
        let generated = self.generate_ids(plan, &mut rows, &mut columns, run).await?;
        let searches = searches(plan, generated.are_unique);
        // Its rows could meet one another, and leave no trace of it to find afterwards.
        let rewrites_itself = (plan.replace || plan.upserts) && rows.count() > 1;
        let may_hide = rewrites_itself && searches.iter().any(|search| matches!(search, Search::Key(_)));
        let mut hand = Hand { plan, rows, columns, generated: generated.ids, searches };
        if is_known && !may_hide {
            match self.insert_directly(&mut hand, run, sink).await {
                Ok(outcome) => return Ok(Some(outcome)),
                Err(Halt::Failed(error)) => return Err(error),
                Err(Halt::Outdated) => return Ok(None),
                Err(Halt::Raced) => {}
            }
        }
        check_unpinned(&plan.routing, run)?;
        Box::pin(self.rehearse_insert(plan, &hand.rows, &hand.generated, run, sink)).await
    }

    /// Fails wherever a lenient server would store a value of its own choice.
    async fn watched_values(
        &mut self,
        plan: &InsertPlan,
        rows: &mut Rows<'_>,
        run: Run<'_>,
    ) -> Result<Columns, SqlError> {
        let wanted: Vec<_> = plan.subject.watched().into_iter().chain(plan.generated).collect();
        let columns = self.stored_values(plan, rows, wanted.clone(), run).await?;
        for (column, definition) in wanted.iter().zip(plan.subject.columns(&wanted)) {
            if !definition.nullable && Some(*column) != plan.generated && columns.of(*column).contains(&Value::Null) {
                return Err(SqlError::new(
                    code::NULL_IN_COLUMN,
                    format!("Column '{}' cannot be null", definition.name),
                ));
            }
        }
        Ok(columns)
    }

    async fn insert_directly(
        &mut self,
        hand: &mut Hand<'_>,
        run: Run<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, Halt> {
        let (plan, count) = (hand.plan, hand.rows.count());
        // A parent has to stay locked until its child is stored.
        let has_parent = matches!(plan.subject.table().layout.rule, Rule::WithParent { .. });
        let dealt = if has_parent { None } else { Some(self.deal_hand(hand, run).await?) };
        let may_skip_ids = (plan.ignore || plan.upserts) && count > 1 && !hand.generated.is_empty();
        if let Some((_, jobs)) = &dealt
            && let [only] = &jobs[..]
            && hand.searches.is_empty()
            && !may_skip_ids
        {
            let outcome = self.relay(&plan.routing, &plan.effects, only, Access::Write, run, sink).await?;
            return Ok(self.with_id(hand, outcome, hand.generated.first().copied()));
        }
        let mut returned = Collector::default();
        let work = async |session: &mut Self| {
            let (deal, jobs) = match dealt {
                Some(dealt) => dealt,
                None => session.deal_hand(hand, run).await?,
            };
            let outcome = match session.write_deal(plan, &deal, &jobs, run, &mut returned).await {
                // One server might have stopped at another row, and would give its own row number.
                Err(error) if count > 1 && is_about_a_row(&error) && !is_pinned(&plan.routing, run) => Err(Halt::Raced),
                other => Ok(other?),
            }?;
            for &search in &hand.searches {
                session.expect_none(&lookup(hand, search, &deal), Patience::BacksOff, run).await?;
            }
            let first_id = match may_skip_ids {
                true => session.first_stored_id(hand, &deal, run).await?,
                false => hand.generated.first().copied(),
            };
            Ok(session.with_id(hand, outcome, first_id))
        };
        let outcome = self.attempt(work).await?;
        Ok(self.send_returned(returned, outcome, sink).await?)
    }

    async fn write_deal(
        &mut self,
        plan: &InsertPlan,
        deal: &Deal,
        jobs: &[Job],
        run: Run<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, SqlError> {
        let earlier = self.diagnostics.fresh.len();
        let mut written = self.write_all(&plan.routing, &plan.effects, jobs, run, sink).await?;
        if written.len() == 1 {
            return Ok(written.remove(0).0);
        }
        for (outcome, range) in &mut written {
            count_check_failure(outcome, self.diagnostics.fresh[range.clone()].iter());
        }
        let mut warnings: Vec<_> = self.diagnostics.fresh.drain(earlier..).map(|entry| (0, entry)).collect();
        for ((_, range), rows) in written.iter().zip(deal.values()) {
            let mut last = rows[0];
            for (row, entry) in &mut warnings[range.start - earlier..range.end - earlier] {
                let in_statement = |number: usize| rows.get(number.wrapping_sub(1)).map_or(number, |row| row + 1);
                last = renumber(&mut entry.message, in_statement).unwrap_or(last);
                *row = last;
            }
        }
        warnings.sort_by_key(|(row, _)| *row);
        self.diagnostics.fresh.extend(warnings.into_iter().map(|(_, entry)| entry));
        let parts: Vec<_> = deal.values().map(Vec::len).zip(written.into_iter().map(|(outcome, _)| outcome)).collect();
        Ok(records(&parts, plan.ignore))
    }

    /// The lowest of the new ids whose row was neither skipped nor turned into an update.
    async fn first_stored_id(&mut self, hand: &Hand<'_>, deal: &Deal, run: Run<'_>) -> Result<Option<u64>, SqlError> {
        let (subject, column) = (&hand.plan.subject, hand.plan.generated.expect("ids were drawn"));
        let mut lookup = Lookup::by_columns(subject, &[column]);
        for (&shard, rows) in deal {
            let ids = rows.iter().filter_map(|&row| u64::try_from(integer(&hand.columns.of(column)[row])?).ok());
            let new = ids.filter(|id| hand.generated.binary_search(id).is_ok());
            new.for_each(|id| lookup.add(Among::Only(shard), vec![id.to_string()]));
        }
        self.lowest(&lookup, run).await
    }

    /// The servers were given the ids, so they do not know which is the session's new `LAST_INSERT_ID()`.
    fn with_id(&mut self, hand: &Hand<'_>, mut outcome: Outcome, first_id: Option<u64>) -> Outcome {
        let (plan, count) = (hand.plan, hand.rows.count());
        // A row that an upsert finds as it wants it may count as 1 too, but then the server names no id.
        let was_inserted = match plan.upserts && count == 1 {
            true => outcome.affected_rows == 1 && Some(outcome.insert_id) == first_id,
            false => outcome.affected_rows > 0,
        };
        let returns = self.rows_sent.is_some_and(|rows| rows > 0);
        match (first_id, plan.generated) {
            (Some(first), _) if was_inserted || returns => outcome.insert_id = self.record_generated_id(first),
            (None, Some(column)) if was_inserted && count > 1 && hand.generated.is_empty() => {
                outcome.insert_id = hand.columns.of(column).last().and_then(integer).map_or(0, |id| id as u64);
            }
            _ => {}
        }
        outcome
    }

    /// The statements that an INSERT would send, without drawing ids.
    pub(crate) async fn preview_insert(&mut self, plan: &InsertPlan, run: Run<'_>) -> Result<Vec<Job>, SqlError> {
        let mut rows = Rows::new(plan, run.bindings(&plan.routing));
        let (columns, key) = (self.watched_values(plan, &mut rows, run).await?, &plan.reference().key);
        let is_unknown = |column: &usize| {
            let definition = rows.column(*column);
            definition.generated
                || (Some(*column) == plan.generated && columns.of(*column).iter().any(|id| self.needs_id(id)))
        };
        if key.iter().any(is_unknown) {
            return Err(SqlError::unsupported("routing a row whose key is not generated yet", "give the key a value"));
        }
        let places = self.locate(&plan.subject, &columns.interleaved(key), rows.count(), run).await?;
        self.deal(plan, &mut rows, &places, run).map(|(_, jobs)| jobs)
    }

    async fn deal_hand(&mut self, hand: &mut Hand<'_>, run: Run<'_>) -> Result<(Deal, Vec<Job>), Halt> {
        let (plan, count) = (hand.plan, hand.rows.count());
        let places = self.place(&plan.subject, &hand.columns.interleaved(&plan.reference().key), count, run).await?;
        let (deal, jobs) = self.deal(plan, &mut hand.rows, &places, run)?;
        if plan.reach.includes(deal.len()) { Ok((deal, jobs)) } else { Err(Halt::Raced) }
    }

    fn deal(
        &self,
        plan: &InsertPlan,
        rows: &mut Rows<'_>,
        places: &[Place],
        run: Run<'_>,
    ) -> Result<(Deal, Vec<Job>), SqlError> {
        let mut deal = Deal::new();
        for (row, place) in places.iter().enumerate() {
            deal.entry(place.shard as ShardId).or_default().push(row);
            if let Some(column) = plan.subject.slot {
                rows.supply(row, column, place.slot.to_string());
            }
        }
        let cost = |group| self.cost(group);
        let mut jobs = Vec::new();
        for (&shard, positions) in &deal {
            let targets = plan.targets(shard, self.circumstances(run, &cost))?;
            jobs.extend(targets.into_iter().map(|target| Job { sql: rows.render(positions, &target), target }));
        }
        Ok((deal, jobs))
    }
}

/// An id from the sequence is in no other row.
fn searches(plan: &InsertPlan, has_new_ids: bool) -> Vec<Search> {
    let is_new = |column: &usize| has_new_ids && Some(*column) == plan.generated;
    let keys = plan.subject.spanning_keys.iter().enumerate().filter(|(_, key)| !key.columns.iter().any(is_new));
    let children = plan.subject.children.iter().enumerate().filter(|(_, child)| !is_new(&child.parent_key));
    keys.map(|(at, _)| Search::Key(at)).chain(children.map(|(at, _)| Search::Child(at))).collect()
}

fn lookup<'a>(hand: &Hand<'a>, search: Search, deal: &Deal) -> Lookup<'a> {
    let subject = &hand.plan.subject;
    let (mut lookup, columns) = match search {
        Search::Key(at) => {
            (Lookup::by_key(subject, &subject.spanning_keys[at]), &subject.spanning_keys[at].columns[..])
        }
        Search::Child(at) => {
            let child = &subject.children[at];
            (
                Lookup::by_columns(&child.subject, &child.subject.reference().key),
                std::slice::from_ref(&child.parent_key),
            )
        }
    };
    let sources: Vec<_> =
        columns.iter().map(|&column| (hand.columns.of(column), &hand.rows.column(column).kind)).collect();
    for (&shard, rows) in deal {
        for &row in rows.iter().filter(|&&row| sources.iter().all(|(values, _)| values[row] != Value::Null)) {
            lookup.add(
                Among::AllBut(shard),
                sources.iter().map(|(values, kind)| literal_of(&values[row], kind)).collect(),
            );
        }
    }
    lookup
}

/// Bad data or a broken constraint.
pub(super) fn is_about_a_row(error: &SqlError) -> bool {
    const BAD_VALUE: u16 = 1366;
    const CHECK_FAILED: u16 = 3819;
    matches!(&error.state[..2], b"01" | b"22" | b"23")
        || [code::NO_DEFAULT, BAD_VALUE, CHECK_FAILED].contains(&error.code)
}
