//! WASI with nothing granted: no files, sockets or environment, a clock that stands still and fixed "random" bytes.
//!
//! wasmtime's own streams and polls block on a tokio runtime, which panics on a worker. Ours never wait: input is at
//! its end, output is swallowed, and a sleep is over at once.

use std::time::Duration;

use wasmtime::Result;
use wasmtime::component::{HasSelf, Linker, Resource, ResourceTable};
use wasmtime_wasi::p2::bindings::sync::io::poll::{self, Pollable};
use wasmtime_wasi::p2::bindings::sync::io::streams::{self, InputStream, OutputStream};
use wasmtime_wasi::p2::{StreamError, StreamResult, subscribe};
use wasmtime_wasi::{Deterministic, HostMonotonicClock, HostWallClock, WasiCtx, WasiCtxView, WasiView};

use crate::limits;
use crate::sandbox::State;

const BYTES_PER_REQUEST: u64 = 64 << 10;

pub(crate) struct Wasi {
    context: WasiCtx,
    table: ResourceTable,
    /// The end of what the current call wrote to stdout and stderr.
    pub(crate) printed: Vec<u8>,
}

pub(crate) fn link(linker: &mut Linker<State>) -> Result<()> {
    wasmtime_wasi::p2::add_to_linker_sync(linker)?;
    linker.allow_shadowing(true);
    poll::add_to_linker::<_, HasSelf<Wasi>>(linker, |state| &mut state.wasi)?;
    streams::add_to_linker::<_, HasSelf<Wasi>>(linker, |state| &mut state.wasi)
}

impl Wasi {
    pub(crate) fn new() -> Self {
        let fixed_bytes = || Deterministic::new((0..=u8::MAX).collect());
        let context = WasiCtx::builder()
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .wall_clock(StoppedClock)
            .monotonic_clock(StoppedClock)
            .secure_random(fixed_bytes())
            .insecure_random(fixed_bytes())
            .insecure_random_seed(0)
            .max_random_size(BYTES_PER_REQUEST)
            .build();
        let mut table = ResourceTable::new();
        table.set_max_capacity(limits::HANDLES);
        Self { context, table, printed: Vec::new() }
    }

    fn close<T: 'static>(&mut self, resource: Resource<T>) -> Result<()> {
        self.table.delete(resource)?;
        Ok(())
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi.context, table: &mut self.wasi.table }
    }
}

struct StoppedClock;

impl HostWallClock for StoppedClock {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    fn now(&self) -> Duration {
        Duration::ZERO
    }
}

impl HostMonotonicClock for StoppedClock {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        0
    }
}

impl poll::Host for Wasi {
    fn poll(&mut self, pollables: Vec<Resource<Pollable>>) -> Result<Vec<u32>> {
        Ok((0..u32::try_from(pollables.len())?).collect())
    }
}

impl poll::HostPollable for Wasi {
    fn ready(&mut self, _: Resource<Pollable>) -> Result<bool> {
        Ok(true)
    }

    fn block(&mut self, _: Resource<Pollable>) -> Result<()> {
        Ok(())
    }

    fn drop(&mut self, pollable: Resource<Pollable>) -> Result<()> {
        poll::HostPollable::drop(&mut self.table, pollable)
    }
}

impl streams::Host for Wasi {
    fn convert_stream_error(&mut self, error: StreamError) -> Result<streams::StreamError> {
        streams::Host::convert_stream_error(&mut self.table, error)
    }
}

type Input = Resource<InputStream>;
type Output = Resource<OutputStream>;

impl streams::HostInputStream for Wasi {
    fn read(&mut self, _: Input, _: u64) -> StreamResult<Vec<u8>> {
        Err(StreamError::Closed)
    }

    fn blocking_read(&mut self, stream: Input, length: u64) -> StreamResult<Vec<u8>> {
        self.read(stream, length)
    }

    fn skip(&mut self, _: Input, _: u64) -> StreamResult<u64> {
        Err(StreamError::Closed)
    }

    fn blocking_skip(&mut self, stream: Input, length: u64) -> StreamResult<u64> {
        self.skip(stream, length)
    }

    fn subscribe(&mut self, stream: Input) -> Result<Resource<Pollable>> {
        subscribe(&mut self.table, stream)
    }

    fn drop(&mut self, stream: Input) -> Result<()> {
        self.close(stream)
    }
}

impl streams::HostOutputStream for Wasi {
    fn check_write(&mut self, _: Output) -> StreamResult<u64> {
        Ok(BYTES_PER_REQUEST)
    }

    fn write(&mut self, _: Output, bytes: Vec<u8>) -> StreamResult<()> {
        self.printed.extend_from_slice(&bytes[bytes.len().saturating_sub(limits::MESSAGE_BYTES)..]);
        self.printed.drain(..self.printed.len().saturating_sub(limits::MESSAGE_BYTES));
        Ok(())
    }

    fn blocking_write_and_flush(&mut self, stream: Output, bytes: Vec<u8>) -> StreamResult<()> {
        self.write(stream, bytes)
    }

    fn write_zeroes(&mut self, _: Output, _: u64) -> StreamResult<()> {
        Ok(())
    }

    fn blocking_write_zeroes_and_flush(&mut self, stream: Output, length: u64) -> StreamResult<()> {
        self.write_zeroes(stream, length)
    }

    fn flush(&mut self, _: Output) -> StreamResult<()> {
        Ok(())
    }

    fn blocking_flush(&mut self, stream: Output) -> StreamResult<()> {
        self.flush(stream)
    }

    fn splice(&mut self, _: Output, _: Input, _: u64) -> StreamResult<u64> {
        Err(StreamError::Closed)
    }

    fn blocking_splice(&mut self, stream: Output, source: Input, length: u64) -> StreamResult<u64> {
        self.splice(stream, source, length)
    }

    fn subscribe(&mut self, stream: Output) -> Result<Resource<Pollable>> {
        subscribe(&mut self.table, stream)
    }

    fn drop(&mut self, stream: Output) -> Result<()> {
        self.close(stream)
    }
}
