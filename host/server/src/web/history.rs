//! The last minutes of traffic, so that the console's charts are full when they open.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use serde::Serialize;
use shardcat_control::traffic::{LATENCY_BOUNDS, Traffic};

const STEP: Duration = Duration::from_secs(2);
const KEPT: usize = 151;

#[derive(Default)]
pub struct History(Mutex<VecDeque<Sample>>);

#[derive(Clone, Copy, Serialize)]
pub struct Sample {
    /// In milliseconds since 1970.
    time: u64,
    /// These two are per second.
    statements: f64,
    errors: f64,
    p50_ms: Option<f64>,
    p99_ms: Option<f64>,
}

impl History {
    pub fn samples(&self) -> VecDeque<Sample> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub async fn record(&self, traffic: &Traffic) {
        let (mut before, mut then) = (traffic.totals(), Instant::now());
        loop {
            tokio::time::sleep(STEP).await;
            let (totals, now) = (traffic.totals(), Instant::now());
            let rate = |count: u64| count as f64 / (now - then).as_secs_f64();
            let buckets: Vec<_> = totals.buckets.iter().zip(before.buckets).map(|(new, old)| new - old).collect();
            let mut samples = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            if samples.len() == KEPT {
                samples.pop_front();
            }
            samples.push_back(Sample {
                time: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64,
                statements: rate(totals.statements - before.statements),
                errors: rate(totals.errors - before.errors),
                p50_ms: quantile_ms(&buckets, 0.5),
                p99_ms: quantile_ms(&buckets, 0.99),
            });
            (before, then) = (totals, now);
        }
    }
}

/// As Prometheus estimates it: evenly spread within a bucket, and never beyond the last bound.
fn quantile_ms(buckets: &[u64], quantile: f64) -> Option<f64> {
    let (mut rank, mut low) = (buckets.iter().sum::<u64>() as f64 * quantile, 0.0);
    if rank == 0.0 {
        return None;
    }
    for (&count, bound) in buckets.iter().zip(LATENCY_BOUNDS) {
        let (count, high) = (count as f64, bound as f64 / 1e3);
        if rank <= count {
            return Some(low + (high - low) * rank / count);
        }
        (rank, low) = (rank - count, high);
    }
    Some(low)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantile_lies_within_its_bucket() {
        let mut buckets = [0; LATENCY_BOUNDS.len() + 1];
        assert_eq!(quantile_ms(&buckets, 0.5), None);
        (buckets[0], buckets[3], buckets[LATENCY_BOUNDS.len()]) = (25, 50, 25);
        assert_eq!([0.5, 0.99].map(|it| quantile_ms(&buckets, it)), [Some(0.75), Some(10_000.0)]);
    }
}
