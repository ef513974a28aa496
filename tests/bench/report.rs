//! Prints one workload's results as a Markdown table.

use shardcat_tests::Failure;

use crate::meter::Usage;
use crate::stage::{Column, HAPROXY};

/// One column's turn in one round.
pub struct Sample {
    pub units: f64,
    pub seconds: f64,
    pub p99_ms: f64,
    /// `None` for a direct connection.
    pub usage: Option<Usage>,
}

impl Sample {
    /// From the seconds that each unit took, one after the other.
    pub fn of(mut times: Vec<f64>, usage: Option<Usage>) -> Self {
        times.sort_by(f64::total_cmp);
        let p99_ms = times[(times.len() * 99).div_ceil(100) - 1] * 1e3;
        Self { units: times.len() as f64, seconds: times.iter().sum(), p99_ms, usage }
    }
}

pub enum Cell {
    Measured(Vec<Sample>),
    Declined(Failure),
}

type Figure = fn(&Sample) -> Option<f64>;

const CPU: Figure = |sample| Some(sample.usage?.cpu.as_secs_f64() * 1e6 / sample.units);
const RATE: Figure = |sample| Some(sample.units / sample.seconds);
const WALL: Figure = |sample| Some(sample.seconds / sample.units);
const P99: Figure = |sample| Some(sample.p99_ms);
const PEAK: Figure = |sample| Some(sample.usage?.peak_megabytes);

const HEADINGS: [&str; 10] = [
    "",
    "CPU µs/unit",
    "units/s",
    "p99 ms",
    "peak MB",
    "CPU ratio",
    "(range)",
    "rate ratio",
    "time ratio",
    "p99 ratio",
];

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[values.len() / 2] + values[(values.len() - 1) / 2]) / 2.0
}

fn figures(samples: &[Sample], figure: Figure) -> Option<Vec<f64>> {
    samples.iter().map(figure).collect()
}

/// Each round against HAProxy's turn in the same round, which cancels the machine's drift.
fn ratios(samples: &[Sample], baseline: Option<&[Sample]>, figure: Figure) -> Option<Vec<f64>> {
    samples.iter().zip(baseline?).map(|(sample, base)| Some(figure(sample)? / figure(base)?)).collect()
}

fn extremes(values: Vec<f64>) -> (f64, f64) {
    values.into_iter().fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)))
}

fn number(value: Option<f64>) -> String {
    value.map_or("-".to_owned(), |value| format!("{value:.*}", if value < 100.0 { 2 } else { 0 }))
}

pub fn print_row<T: AsRef<str>>(cells: &[T]) {
    println!("{}|", cells.iter().map(|cell| format!("| {:>11} ", cell.as_ref())).collect::<String>());
}

pub fn print(columns: &[Column], cells: &[Cell]) {
    let baseline = columns.iter().zip(cells).find_map(|(column, cell)| match cell {
        Cell::Measured(samples) if column.name == HAPROXY => Some(&samples[..]),
        _ => None,
    });
    print_row(&HEADINGS);
    print_row(&HEADINGS.map(|_| "----------:"));
    for (column, cell) in columns.iter().zip(cells) {
        match cell {
            Cell::Declined(failure) if failure.is_refusal() => {
                print_row(&[&column.name, &format!("refused: {}", failure.message)])
            }
            Cell::Declined(failure) => print_row(&[&column.name, &format!("FAILED with {failure}")]),
            Cell::Measured(samples) => {
                let middle = |figure| number(figures(samples, figure).map(median));
                let ratio = |figure| number(ratios(samples, baseline, figure).map(median));
                let range = ratios(samples, baseline, CPU).map(extremes);
                print_row(&[
                    column.name.clone(),
                    middle(CPU),
                    middle(RATE),
                    middle(P99),
                    number(figures(samples, PEAK).map(|peaks| extremes(peaks).1)),
                    ratio(CPU),
                    range.map_or("-".to_owned(), |(low, high)| format!("{low:.2}-{high:.2}")),
                    ratio(RATE),
                    ratio(WALL),
                    ratio(P99),
                ]);
            }
        }
    }
}
