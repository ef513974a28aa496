//! A partition function's spread, determinism and speed.

use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use shardcat_plugin::{Node, Partitioner, Place, Plugin, Setup, ZonePeriod};

use super::keys::{self, Column, Key};
use super::{Trial, microseconds, ranges};

const BATCH: usize = 512;
const BAR_WIDTH: usize = 40;
/// More shards than this share the histogram's lines.
const BARS: usize = 32;

/// A configured function, with what each call needs.
pub(super) struct Function<'a> {
    pub(super) partitioner: Partitioner,
    pub(super) columns: &'a [Column],
    now: i64,
}

pub(super) type Placed = (Key, Result<Place, String>);

impl Function<'_> {
    pub(super) async fn locate(&self, keys: Vec<Key>) -> Result<Vec<Placed>> {
        let error = match self.partitioner.locate(&keys::values(self.columns, &keys), self.now).await {
            Ok(places) => return Ok(keys.into_iter().zip(places).collect()),
            Err(error) => error,
        };
        // Halves the batch until one key is left to blame, if one is.
        let mut suspects = &keys[..];
        while suspects.len() > 1 {
            let (first, second) = suspects.split_at(suspects.len() / 2);
            suspects = if self.fails_on(first).await { first } else { second };
        }
        ensure!(self.fails_on(suspects).await, error);
        Err(error).context(format!("on the key {}", keys::show(self.columns, &suspects[0])))
    }

    async fn fails_on(&self, keys: &[Key]) -> bool {
        self.partitioner.locate(&keys::values(self.columns, keys), self.now).await.is_err()
    }

    pub(super) fn shard_count(&self) -> usize {
        let described = self.partitioner.description().shards.as_ref();
        described.map_or(self.partitioner.setup().shard_count as usize, Vec::len)
    }
}

pub(super) async fn run(trial: &Trial, plugin: &Plugin, out: &mut impl Write) -> Result<()> {
    let default = [Column::default()];
    let columns = if trial.columns.is_empty() { &default } else { &trial.columns[..] };
    let partitioner = Partitioner::new(plugin, setup(trial, columns))?;
    let depends_on_time = partitioner.description().depends_on_time;
    let now = if depends_on_time { jiff::Timestamp::now().as_millisecond() } else { 0 };
    let function = Function { partitioner, columns, now };

    let random = &mut StdRng::seed_from_u64(0);
    let sample =
        trial.sample.as_ref().map_or_else(|| Ok(keys::usual(columns, random)), |text| keys::parse(columns, text))?;
    let mut placed = function.locate(sample).await?;
    write_spread(&function, &placed, out)?;
    let taken = placed.iter().filter(|(_, place)| place.is_ok()).map(|(key, _)| key);
    let batch = keys::values(columns, taken.cycle().take(BATCH));
    placed.extend(function.locate(keys::unusual(columns, random)).await?);

    let twin = Function { partitioner: Partitioner::new(plugin, setup(trial, columns))?, ..function };
    check_determinism(&twin, &mut placed, random).await?;
    writeln!(out, "determinism: ok, a second instance places {} keys alike in another order", placed.len())?;
    if depends_on_time {
        writeln!(out, "ranges:      not asked, since a function of the time reads every shard")?;
    } else {
        let ranges::Checked { ranges, narrowed } = ranges::check(&function, placed, random).await?;
        writeln!(out, "ranges:      ok, {ranges} tried, of which {narrowed} read fewer than all shards")?;
    }

    let time =
        async |values| microseconds(async || Ok(function.partitioner.locate(values, now).await.map(drop)?)).await;
    let (single, batched) = (time(&batch[..columns.len()]).await?, time(&batch).await? / BATCH as f64);
    Ok(writeln!(out, "time:        {single:.2} µs for one key, {batched:.3} µs a key in batches of {BATCH}")?)
}

fn setup(trial: &Trial, columns: &[Column]) -> Setup {
    Setup {
        columns: columns.iter().map(|column| column.name.clone()).collect(),
        nodes: trial.node_names().map(|name| Node { name, datacenter: "dc1".into(), rack: "rack1".into() }).collect(),
        shard_count: trial.nodes,
        properties: trial.properties.clone(),
        files: trial.files.clone(),
        zone: vec![ZonePeriod { since: jiff::Timestamp::MIN.as_second(), offset: 0 }],
    }
}

fn write_spread(function: &Function, placed: &[Placed], out: &mut impl Write) -> Result<()> {
    let show = |key| keys::show(function.columns, key);
    let (shards, total) = (function.shard_count(), placed.len());
    let mut counts = vec![0; shards];
    placed.iter().flat_map(|(_, place)| place).for_each(|place| counts[place.shard as usize] += 1);
    let refused = total - counts.iter().sum::<usize>();
    let refusal = placed.iter().find_map(|(key, place)| Some(format!("{}: {}", show(key), place.as_ref().err()?)));
    if let Some(refusal) = refusal.as_ref().filter(|_| refused == total) {
        bail!(
            "it refuses every key, such as {refusal}\nGive the key's type with --column, or your own keys with --sample"
        );
    }

    let (first, last) = (show(&placed[0].0), show(&placed[total - 1].0));
    writeln!(out, "spread:      {total} keys, {first} to {last}")?;
    let per_bar = shards.div_ceil(BARS);
    let bars: Vec<usize> = counts.chunks(per_bar).map(|counts| counts.iter().sum()).collect();
    let longest = *bars.iter().max().expect("a table has a shard");
    for (index, &count) in bars.iter().enumerate() {
        let (low, high) = (index * per_bar, ((index + 1) * per_bar).min(shards) - 1);
        let label = if low == high { format!("shard {low}") } else { format!("shards {low}-{high}") };
        let (share, bar) = (100.0 * count as f64 / total as f64, "#".repeat((count * BAR_WIDTH).div_ceil(longest)));
        writeln!(out, "{}", format!("  {label:<18} {count:>7} {share:>5.1}% {bar}").trim_end())?;
    }
    Ok(refusal.map_or(Ok(()), |refusal| writeln!(out, "  {:<18} {refused:>7} such as {refusal}", "refused"))?)
}

/// The sandbox has no clock or entropy, so answers can differ only by what an instance was asked before or beside.
async fn check_determinism(twin: &Function<'_>, placed: &mut [Placed], random: &mut StdRng) -> Result<()> {
    placed.shuffle(random);
    let (alone, together) = placed.split_at(BATCH.min(placed.len()));
    for batch in alone.chunks(1).chain(together.chunks(BATCH - 1)) {
        let again = twin.locate(batch.iter().map(|(key, _)| key.clone()).collect()).await?;
        for ((key, first), (_, second)) in batch.iter().zip(&again) {
            ensure!(
                first.as_ref().ok() == second.as_ref().ok(),
                "it is not deterministic: the key {} got {}, then {}. `locate` must keep no state between keys",
                keys::show(twin.columns, key),
                describe(first),
                describe(second),
            );
        }
    }
    Ok(())
}

fn describe(place: &Result<Place, String>) -> String {
    match place {
        Ok(Place { shard, slot: 0 }) => format!("shard {shard}"),
        Ok(Place { shard, slot }) => format!("shard {shard} and slot {slot}"),
        Err(_) => "an error".into(),
    }
}
