//! A second loopback address for a server, on a line that a test can break or delay.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::{sleep, spawn};
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

pub struct Cable {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    is_broken: bool,
    sockets: Vec<TcpStream>,
    accepted: usize,
    jitter: Option<SmallRng>,
}

impl Cable {
    pub fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a loopback port");
        let cable = Self { address: listener.local_addr().expect("an address"), state: Arc::default() };
        let state = Arc::downgrade(&cable.state);
        spawn(move || {
            while let (Ok((caller, _)), Some(state)) = (listener.accept(), state.upgrade()) {
                // If the server is down, the caller finds its connection closed.
                let _ = state.lock().unwrap().connect(caller, server);
            }
        });
        cable
    }

    /// Splits and delays some of the server's replies, as `seed` decides.
    pub fn with_jitter(server: SocketAddr, seed: u64) -> Self {
        let cable = Self::to(server);
        cable.state.lock().unwrap().jitter = Some(SmallRng::seed_from_u64(seed));
        cable
    }

    /// Ends its connections. New ones are accepted and hear nothing.
    pub fn unplug(&self) {
        self.state.lock().unwrap().reset(true);
    }

    pub fn plug_in(&self) {
        self.state.lock().unwrap().reset(false);
    }

    /// How many connections it has had.
    pub fn accepted(&self) -> usize {
        self.state.lock().unwrap().accepted
    }
}

impl State {
    fn connect(&mut self, caller: TcpStream, server: SocketAddr) -> io::Result<()> {
        self.accepted += 1;
        if !self.is_broken {
            let server = TcpStream::connect(server)?;
            let reply_jitter = self.jitter.as_mut().map(SmallRng::from_rng);
            for (from, to, jitter) in [(&caller, &server, None), (&server, &caller, reply_jitter)] {
                let (from, to) = (from.try_clone()?, to.try_clone()?);
                to.set_nodelay(true)?;
                spawn(move || (copy_stream(&from, &to, jitter), to.shutdown(Shutdown::Both)));
            }
        }
        self.sockets.push(caller);
        Ok(())
    }

    fn reset(&mut self, is_broken: bool) {
        self.is_broken = is_broken;
        self.sockets.drain(..).for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    }
}

/// With `jitter`, one read in three is forwarded in two parts with a delay between them. The proxy then receives other
/// servers' replies in the middle of this one.
fn copy_stream(mut from: &TcpStream, mut to: &TcpStream, jitter: Option<SmallRng>) -> io::Result<()> {
    let Some(mut random) = jitter else { return io::copy(&mut from, &mut to).map(drop) };
    let mut buffer = vec![0; 64 << 10];
    while let byte_count @ 1.. = from.read(&mut buffer)? {
        let mut bytes = &buffer[..byte_count];
        if random.random_ratio(1, 3) {
            let first_part;
            (first_part, bytes) = bytes.split_at(random.random_range(0..byte_count));
            to.write_all(first_part)?;
            sleep(Duration::from_micros(random.random_range(50..600)));
        }
        to.write_all(bytes)?;
    }
    Ok(())
}
