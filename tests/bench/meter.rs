//! Another process's CPU time and peak memory, as Linux counts them.

use std::fs;
use std::time::Duration;

use anyhow::{Result, ensure};
use shardcat_tests::memory::peak_megabytes;

#[derive(Clone, Copy)]
pub struct Usage {
    pub cpu: Duration,
    pub peak_megabytes: f64,
}

pub struct Meter {
    pid: u32,
    cpu_at_start: Duration,
}

impl Meter {
    pub fn start(pid: u32) -> Result<Self> {
        // Resets the peak. Only the process's owner may; for anyone else the peak is that of its whole life.
        let _ = fs::write(format!("/proc/{pid}/clear_refs"), "5");
        Ok(Self { pid, cpu_at_start: cpu_time(pid)? })
    }

    pub fn stop(self) -> Result<Usage> {
        let cpu = cpu_time(self.pid)? - self.cpu_at_start;
        Ok(Usage { cpu, peak_megabytes: peak_megabytes(self.pid)? })
    }
}

/// User and kernel time of all threads, ended ones too. `/proc` has that only in steps of 10 ms.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn cpu_time(pid: u32) -> Result<Duration> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call only writes to the local that it is given.
    let found = unsafe {
        libc::clock_getcpuclockid(pid as libc::pid_t, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0
    };
    ensure!(found, "there is no process {pid}");
    Ok(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

#[cfg(not(target_os = "linux"))]
fn cpu_time(_: u32) -> Result<Duration> {
    anyhow::bail!("the benchmark needs Linux")
}
