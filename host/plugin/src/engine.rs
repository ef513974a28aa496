//! Turns the bytes of a component into machine code, once.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use sha2::{Digest, Sha256};
use wasmtime::component::{Component, InstancePre, Linker};

use crate::cache::Cache;
use crate::error::{Cause, PluginError, tidy};
use crate::sandbox::State;
use crate::ticker::Ticker;
use crate::{Usage, catlet, limits, wasi};

/// Of the interfaces in `wit/`.
pub(crate) const VERSION: &str = "0.1";
const WASM_MAGIC: &[u8] = b"\0asm";
const CORE_MODULE_HEADER: &[u8] = b"\0asm\x01\0\0\0";

pub struct Engine {
    linker: Linker<State>,
    ticker: Ticker,
    cache: Option<Cache>,
    /// The components in use, by SHA-256.
    compiled: Mutex<HashMap<String, Weak<Compiled>>>,
}

/// A compiled component under a name. Cheap to clone.
#[derive(Clone)]
pub struct Plugin {
    name: Arc<str>,
    pub(crate) compiled: Arc<Compiled>,
}

pub(crate) struct Compiled {
    sha256: String,
    size: usize,
    pub(crate) linked: InstancePre<State>,
    pub(crate) ticker: Ticker,
    pub(crate) usage: Arc<Usage>,
}

impl Engine {
    /// Keeps compiled code in `cache_dir`, which is made when first needed.
    ///
    /// # Panics
    /// If wasmtime does not support this processor, or no thread can be started.
    pub fn new(cache_dir: Option<&Path>) -> Self {
        let mut config = wasmtime::Config::new();
        config.epoch_interruption(true).max_wasm_stack(limits::STACK_BYTES).wasm_backtrace_max_frames(None);
        // A key must land on the same shard on every processor.
        config.cranelift_nan_canonicalization(true).relaxed_simd_deterministic(true);
        let engine = wasmtime::Engine::new(&config).expect("wasmtime supports this processor");
        let mut linker = Linker::new(&engine);
        wasi::link(&mut linker).expect("WASI links into an empty linker");
        catlet::link(&mut linker).expect("our interface has a name of its own");
        let ticker = Ticker::start(&engine).expect("a thread can be started");
        Self { linker, ticker, cache: cache_dir.map(Cache::new), compiled: Mutex::default() }
    }

    /// Blocks, for seconds if the component is large and not cached: keep it off threads that serve clients.
    pub fn compile(&self, name: &str, bytes: &[u8]) -> Result<Plugin, PluginError> {
        let compiled = self.find_or_compile(bytes).map_err(|reason| PluginError::new(name, Cause::Unfit(reason)))?;
        Ok(Plugin { name: name.into(), compiled })
    }

    fn find_or_compile(&self, bytes: &[u8]) -> Result<Arc<Compiled>, String> {
        check_header(bytes)?;
        let sha256 = hex::encode(Sha256::digest(bytes));
        if let Some(compiled) = self.in_use().get(&sha256).and_then(Weak::upgrade) {
            return Ok(compiled);
        }
        let engine = self.linker.engine();
        let cached = self.cache.as_ref().and_then(|cache| cache.read(engine, &sha256));
        let is_new = cached.is_none();
        let component = cached
            .map_or_else(|| Component::new(engine, bytes), Ok)
            .map_err(|error| format!("it is not a valid component: {}", tidy(&format!("{error:#}"))))?;
        let linked = self.linker.instantiate_pre(&component).map_err(|error| {
            format!("it imports something that the host does not offer: {}", tidy(&format!("{error:#}")))
        })?;
        if is_new && let Some(Err(error)) = self.cache.as_ref().map(|cache| cache.write(&sha256, &component)) {
            tracing::warn!("cannot cache compiled code, so the next start will compile it again: {error:#}");
        }
        let (ticker, usage) = (self.ticker.clone(), Arc::default());
        let compiled = Arc::new(Compiled { sha256, size: bytes.len(), linked, ticker, usage });
        let mut in_use = self.in_use();
        in_use.retain(|_, compiled| compiled.strong_count() > 0);
        in_use.insert(compiled.sha256.clone(), Arc::downgrade(&compiled));
        Ok(compiled)
    }

    fn in_use(&self) -> MutexGuard<'_, HashMap<String, Weak<Compiled>>> {
        self.compiled.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn check_header(bytes: &[u8]) -> Result<(), String> {
    if bytes.len() > limits::COMPONENT_BYTES {
        Err(format!("it is larger than the limit of {} MiB", limits::COMPONENT_BYTES >> 20))
    } else if !bytes.starts_with(WASM_MAGIC) {
        Err("it is not a WebAssembly file; give the .wasm file that the plugin's build made".into())
    } else if bytes.starts_with(CORE_MODULE_HEADER) {
        Err("it is a core module, not a component; build it for wasm32-wasip2, or run `wasm-tools component new`"
            .into())
    } else {
        Ok(())
    }
}

impl Plugin {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Of the component file, in lower-case hexadecimal.
    pub fn sha256(&self) -> &str {
        &self.compiled.sha256
    }

    /// Of the component file, in bytes.
    pub fn size(&self) -> usize {
        self.compiled.size
    }

    /// Of the component, under whatever names it is in use.
    pub fn usage(&self) -> &Usage {
        &self.compiled.usage
    }

    pub(crate) fn error(&self, cause: Cause) -> PluginError {
        self.usage().count_failure();
        PluginError::new(&self.name, cause)
    }

    /// Explains why the component is not `kind`, which exports `interface`.
    pub(crate) fn lacks(&self, interface: &str, kind: &str, error: &wasmtime::Error) -> Cause {
        let exports = self.exports();
        let wanted = format!("{interface}@{VERSION}");
        Cause::Unfit(tidy(&match exports.iter().find(|name| name.split('@').next() == Some(interface)) {
            Some(name) if name.starts_with(&format!("{wanted}.")) => format!("its `{name}` is not ours: {error:#}"),
            Some(name) => format!("it was built for `{name}`, and this host runs `{wanted}`; rebuild it"),
            None if exports.is_empty() => format!("it exports nothing, and {kind} exports `{wanted}`"),
            None => format!("{kind} exports `{wanted}`, and it exports `{}`", exports.join("`, `")),
        }))
    }

    fn exports(&self) -> Vec<String> {
        let linked = &self.compiled.linked;
        linked.component().component_type().exports(linked.engine()).map(|(name, _)| name.to_owned()).collect()
    }
}

impl fmt::Debug for Plugin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}@{}", self.name, self.sha256())
    }
}
