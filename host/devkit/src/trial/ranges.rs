//! Range soundness: `cover` must name the shard of every key within its spans, or reads would miss rows.

use anyhow::{Context, Result, bail};
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use shardcat_plugin::Span;

use super::keys::{self, Cell, Key};
use super::partition::{Function, Placed};

const EDGES: usize = 200;
const RANDOM_RANGES: usize = 1000;

pub(super) struct Checked {
    pub(super) ranges: usize,
    pub(super) narrowed: usize,
}

/// Positions in the sorted keys. None is an open end.
type Window = (Option<usize>, Option<usize>);

pub(super) async fn check(function: &Function<'_>, mut placed: Vec<Placed>, random: &mut StdRng) -> Result<Checked> {
    sort(&mut placed);
    let found = find_edges(function, &placed, random).await?;
    placed.extend(found);
    sort(&mut placed);
    let stored: Vec<_> =
        placed.into_iter().filter_map(|(key, place)| Some((key, place.ok()?.shard as usize))).collect();

    let windows = windows(&stored, random);
    let mut narrowed = 0;
    for &(low, high) in &windows {
        let within = &stored[low.unwrap_or(0)..=high.unwrap_or(stored.len() - 1)];
        let spans = spans(function, within, (low, high));
        let cover = function.partitioner.cover(&spans).await;
        let Some(shards) = cover.with_context(|| format!("on the range {}", show(&spans)))? else { continue };
        if let Some((key, shard)) = within.iter().find(|(_, shard)| shards.binary_search(shard).is_err()) {
            bail!(
                "it is unsound, so reads would miss rows: the key {} is in shard {shard}, but `cover` of {} names \
                 only {shards:?}. Return no list to ask every shard",
                keys::show(function.columns, key),
                show(&spans),
            );
        }
        narrowed += usize::from(shards.len() < function.shard_count());
    }
    Ok(Checked { ranges: windows.len(), narrowed })
}

/// No range holds NULL.
fn sort(placed: &mut Vec<Placed>) {
    placed.retain(|(key, _)| !key.contains(&Cell::Null));
    placed.sort_by(|(one, _), (other, _)| one.cmp(other));
    placed.dedup_by(|(one, _), (other, _)| one == other);
}

/// Mistakes sit where the shard changes, so this bisects gaps in the sample down to the keys on either side.
async fn find_edges(function: &Function<'_>, placed: &[Placed], random: &mut StdRng) -> Result<Vec<Placed>> {
    let shard = |(_, place): &Placed| place.as_ref().ok().map(|place| place.shard);
    let changes = placed.windows(2).filter(|pair| shard(&pair[0]) != shard(&pair[1]) && middle(pair).is_some());
    let mut gaps: Vec<_> = changes.sample(random, EDGES).into_iter().map(<[_]>::to_vec).collect();
    loop {
        let (open, middles): (Vec<_>, _) = gaps.iter_mut().filter_map(|gap| middle(gap).map(|key| (gap, key))).unzip();
        if open.is_empty() {
            return Ok(gaps.concat());
        }
        for (gap, middle) in open.into_iter().zip(function.locate(middles).await?) {
            let side = usize::from(shard(&middle) != shard(&gap[0]));
            gap[side] = middle;
        }
    }
}

fn middle(gap: &[Placed]) -> Option<Key> {
    match (&gap[0].0[..], &gap[1].0[..]) {
        ([Cell::Number(low)], [Cell::Number(high)]) if high - low > 1 => Some(vec![Cell::Number(low.midpoint(*high))]),
        _ => None,
    }
}

/// Points, and closed and open ranges of every width, that end at random keys and beside changes of shard.
fn windows(stored: &[(Key, usize)], random: &mut StdRng) -> Vec<Window> {
    let Some(last) = stored.len().checked_sub(1) else { return Vec::new() };
    let edges = (0..last).filter(|&position| stored[position].1 != stored[position + 1].1);
    let mut ends: Vec<_> = edges.sample(random, 2 * EDGES).into_iter().flat_map(|edge| [edge, edge + 1]).collect();
    ends.extend((0..RANDOM_RANGES / 4).map(|_| random.random_range(0..=last)));
    let mut windows = Vec::new();
    for end in ends {
        let magnitude = random.random_range(0..=stored.len().ilog2());
        let width = random.random_range(1..=1_usize << magnitude);
        let (below, above) = (end.saturating_sub(width), (end + width).min(last));
        windows.extend(
            [(end, end), (end.saturating_sub(1), end), (below, end), (end, above)]
                .map(|(low, high)| (Some(low), Some(high))),
        );
        if random.random_ratio(1, 8) {
            windows.extend([(None, Some(end)), (Some(end), None)]);
        }
    }
    windows.push((None, None));
    windows
}

/// The smallest spans that hold these keys, but for the window's open ends.
fn spans(function: &Function, within: &[(Key, usize)], (low, high): Window) -> Vec<Span> {
    let span = |(position, column): (usize, &keys::Column)| {
        let mut cells = within.iter().map(|(key, _)| &key[position]);
        // The keys are sorted by their first column.
        let (least, most) =
            if position == 0 { (cells.clone().next(), cells.next_back()) } else { (cells.clone().min(), cells.max()) };
        Span { low: low.and(least).map(|cell| column.value(cell)), high: high.and(most).map(|cell| column.value(cell)) }
    };
    function.columns.iter().enumerate().map(span).collect()
}

fn show(spans: &[Span]) -> String {
    let end = |end: &Option<_>| end.as_ref().map_or("(open)".into(), ToString::to_string);
    spans.iter().map(|span| format!("{} to {}", end(&span.low), end(&span.high))).collect::<Vec<_>>().join(" and ")
}
