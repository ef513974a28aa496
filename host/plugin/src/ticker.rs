//! Advances the engine's epoch, which makes running guests look at their deadlines. Rests while no guest runs.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::thread::{self, Thread};
use std::time::Duration;

const TICK: Duration = Duration::from_millis(4);
const TICKS_BEFORE_REST: usize = 25;
/// A guest's thread may lose the processor for longer than the ticker stays awake, so even a resting one ticks.
const RESTING_TICK: Duration = Duration::from_secs(1);

const NEEDED: u8 = 0;
const UNUSED: u8 = 1;
const RESTING: u8 = 2;

#[derive(Clone)]
pub(crate) struct Ticker {
    state: Arc<AtomicU8>,
    thread: Thread,
}

impl Ticker {
    /// The thread ends after the engine is dropped.
    pub(crate) fn start(engine: &wasmtime::Engine) -> io::Result<Self> {
        let state = Arc::new(AtomicU8::new(RESTING));
        let (engine, shared) = (engine.weak(), Arc::clone(&state));
        let tick = move || engine.upgrade().map(|engine| engine.increment_epoch());
        let thread = thread::Builder::new().name("plugin-ticker".into()).spawn(move || {
            while tick().is_some() {
                if shared.load(Relaxed) == RESTING {
                    thread::park_timeout(RESTING_TICK);
                    continue;
                }
                shared.store(UNUSED, Relaxed);
                for _ in 0..TICKS_BEFORE_REST {
                    thread::sleep(TICK);
                    tick();
                }
                let _ = shared.compare_exchange(UNUSED, RESTING, Relaxed, Relaxed);
            }
        })?;
        Ok(Self { state, thread: thread.thread().clone() })
    }

    /// Under steady traffic this only reads a cache line that changes a few times a second.
    #[inline]
    pub(crate) fn keep_awake(&self) {
        if self.state.load(Relaxed) != NEEDED && self.state.swap(NEEDED, Relaxed) == RESTING {
            self.thread.unpark();
        }
    }
}
