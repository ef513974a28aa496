//! Another process's memory, as Linux counts it.

use anyhow::{Context, Result};

pub fn resident_megabytes(pid: u32) -> Result<f64> {
    megabytes(pid, "VmRSS:")
}

pub fn peak_megabytes(pid: u32) -> Result<f64> {
    megabytes(pid, "VmHWM:")
}

fn megabytes(pid: u32, label: &str) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let figure = status.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next());
    Ok(figure.context("the process has ended")?.parse::<f64>()? * 1024.0 / 1e6)
}
