//! One instance's store, with its limits on time, memory and output.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use wasmtime::{ResourceLimiter, Store, UpdateDeadline};

use crate::catlet::Port;
use crate::engine::Plugin;
use crate::error::Cause;
use crate::ticker::Ticker;
use crate::wasi::Wasi;
use crate::{Usage, limits};

/// Each memory reserves gigabytes of address space, however small it is.
const MEMORIES: usize = 4;
const CORE_INSTANCES_OR_TABLES: usize = 1000;

pub(crate) struct Sandbox {
    store: Store<State>,
}

pub(crate) struct State {
    pub(crate) wasi: Wasi,
    pub(crate) port: Port,
    memory: MemoryMeter,
    ticker: Ticker,
    usage: Arc<Usage>,
    time_allowed: Duration,
    /// The thread's processor time when the call first met a tick. Most calls meet none, and read no clock.
    first_tick: Option<Duration>,
}

impl Sandbox {
    pub(crate) fn new(plugin: &Plugin) -> Self {
        let state = State {
            wasi: Wasi::new(),
            port: Port::default(),
            memory: MemoryMeter::default(),
            ticker: plugin.compiled.ticker.clone(),
            usage: plugin.compiled.usage.clone(),
            time_allowed: Duration::ZERO,
            first_tick: None,
        };
        let mut store = Store::new(plugin.compiled.linked.engine(), state);
        store.limiter(|state| &mut state.memory);
        store.epoch_deadline_callback(|mut store| store.data_mut().on_tick());
        store.set_hostcall_fuel(limits::OUTPUT_BYTES);
        store.set_max_component_handles(limits::HANDLES);
        Self { store }
    }

    /// Runs guest code on this thread. After an error the sandbox must be dropped.
    #[inline]
    pub(crate) fn run<T>(
        &mut self,
        time_allowed: Duration,
        call: impl FnOnce(&mut Store<State>) -> wasmtime::Result<T>,
    ) -> Result<T, Cause> {
        let state = self.store.data_mut();
        state.time_allowed = time_allowed;
        state.first_tick = None;
        call(self.enter()).map_err(|error| self.explain(&error))
    }

    /// Readies the store for a call.
    #[inline]
    pub(crate) fn enter(&mut self) -> &mut Store<State> {
        self.store.set_epoch_deadline(1);
        let state = self.store.data_mut();
        state.wasi.printed.clear();
        state.ticker.keep_awake();
        state.usage.count_call();
        &mut self.store
    }

    pub(crate) fn explain(&self, error: &wasmtime::Error) -> Cause {
        Cause::of_call(error, &self.store.data().wasi.printed)
    }

    /// From now on, new memory also counts against a limit shared with other instances.
    pub(crate) fn charge_growth_to(&mut self, shared: SharedMemory) {
        self.store.data_mut().memory.shared = Some(shared);
    }

    /// The bytes charged to the shared limit.
    pub(crate) fn growth(&self) -> usize {
        self.store.data().memory.shared_bytes
    }
}

pub(crate) fn thread_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}

impl State {
    fn on_tick(&mut self) -> wasmtime::Result<UpdateDeadline> {
        let now = thread_time();
        if now.saturating_sub(*self.first_tick.get_or_insert(now)) > self.time_allowed {
            return Err(Cause::Deadline(self.time_allowed).into());
        }
        self.ticker.keep_awake();
        Ok(UpdateDeadline::Continue(1))
    }
}

#[derive(Clone, Default)]
pub(crate) struct SharedMemory(Arc<AtomicUsize>);

#[derive(Default)]
struct MemoryMeter {
    bytes: usize,
    shared: Option<SharedMemory>,
    shared_bytes: usize,
}

impl Drop for MemoryMeter {
    fn drop(&mut self) {
        if let Some(SharedMemory(total)) = &self.shared {
            total.fetch_sub(self.shared_bytes, Relaxed);
        }
    }
}

impl MemoryMeter {
    /// Traps at the limit, since a guest that is merely refused would crash with a message that hides the cause.
    fn grow(&mut self, current: usize, desired: usize, maximum: Option<usize>, unit: usize) -> wasmtime::Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        let more = desired.saturating_sub(current).saturating_mul(unit);
        self.bytes = self.bytes.saturating_add(more);
        if self.bytes > limits::MEMORY_BYTES {
            return Err(Cause::Memory.into());
        }
        if let Some(SharedMemory(total)) = &self.shared {
            self.shared_bytes += more;
            if total.fetch_add(more, Relaxed) + more > limits::CATLET_MEMORY_BYTES {
                let mebibytes = limits::CATLET_MEMORY_BYTES >> 20;
                return Err(Cause::Limit(format!("{mebibytes} MiB of memory for all its statements together")).into());
            }
        }
        Ok(true)
    }
}

impl ResourceLimiter for MemoryMeter {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, 1)
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, size_of::<usize>())
    }

    fn instances(&self) -> usize {
        CORE_INSTANCES_OR_TABLES
    }

    fn tables(&self) -> usize {
        CORE_INSTANCES_OR_TABLES
    }

    fn memories(&self) -> usize {
        MEMORIES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instances_share_a_limit_and_give_their_part_back() {
        let shared = SharedMemory::default();
        let full = || {
            let mut meter = MemoryMeter { bytes: 0, shared: Some(shared.clone()), shared_bytes: 0 };
            meter.memory_growing(0, limits::MEMORY_BYTES, None).map(|_| meter)
        };
        let mut meters: Vec<_> =
            (0..limits::CATLET_MEMORY_BYTES / limits::MEMORY_BYTES).map(|_| full().unwrap()).collect();
        assert!(full().is_err_and(|error| error.to_string().contains("all its statements together")));
        meters.pop();
        assert!(full().is_ok());
    }
}
