//! A loopback relay between the proxy and a server. It records statements, and can stop a connection at one.

use std::collections::BTreeSet;
use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, Weak};
use std::thread::spawn;

use mysql_async::Opts;

use crate::{Backends, TEST_TIMEOUT};

const COM_QUERY: u8 = 3;
const COM_CHANGE_USER: u8 = 0x11;
const COM_RESET_CONNECTION: u8 = 0x1F;

/// Taps every group of one proxy.
pub struct Wiretap {
    shared: Arc<Shared>,
    addresses: Vec<SocketAddr>,
}

#[derive(Default)]
struct Shared {
    trap: Mutex<Option<Trap>>,
    heard: Mutex<Option<Vec<Heard>>>,
    flights: AtomicUsize,
    is_closed: AtomicBool,
    lines: Mutex<Vec<Weak<Line>>>,
}

/// A statement on its way to a server.
#[derive(Clone, Debug)]
pub struct Heard {
    pub group: usize,
    pub connection: u16,
    /// Equal for statements that were written together, and so share a round trip.
    pub flight: usize,
    pub sql: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// The server has not seen the statement.
    Before,
    /// The server has answered, and the proxy has not heard.
    After,
    /// The same, but replies pass until one ends a result set, as those to the statements sent ahead of it do not.
    AfterRows,
}

/// Given a connection's last statement and its new one.
pub type Trigger = fn(&str, &str) -> bool;

struct Trap {
    trigger: Trigger,
    moment: Moment,
    sprung: Sender<Held>,
}

/// A stopped connection. Dropping it lets it go on.
pub struct Held {
    pub group: usize,
    /// What the proxy has not heard, if the server has answered.
    pub reply: Vec<u8>,
    line: Arc<Line>,
    _resume: Sender<()>,
}

pub struct Armed(Receiver<Held>);

struct Line {
    group: usize,
    proxy: TcpStream,
    server: TcpStream,
    /// Stops the next reply.
    trap: Mutex<Option<Trap>>,
    is_cut: AtomicBool,
    temporary_tables: Mutex<BTreeSet<String>>,
}

impl Wiretap {
    pub fn new(backends: &Backends, groups: usize) -> Self {
        Self::to((0..groups).map(|group| Opts::from(backends.server_opts(group)).tcp_port()))
    }

    /// Given the port of each group's server.
    pub fn to(ports: impl IntoIterator<Item = u16>) -> Self {
        let shared = Arc::<Shared>::default();
        let listen = |(group, port)| {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a loopback port");
            let (address, shared) = (listener.local_addr().expect("an address"), Arc::downgrade(&shared));
            spawn(move || {
                while let (Ok((proxy, _)), Some(shared)) = (listener.accept(), shared.upgrade()) {
                    // If the server is down, the proxy finds its connection closed.
                    let _ = shared.connect(group, proxy, port);
                }
            });
            address
        };
        Self { addresses: ports.into_iter().enumerate().map(listen).collect(), shared }
    }

    pub fn address(&self, group: usize) -> SocketAddr {
        self.addresses[group]
    }

    /// To the proxy, the servers are down from now on.
    pub fn close(&self) {
        self.shared.is_closed.store(true, SeqCst);
        (0..self.addresses.len()).for_each(|group| self.cut_all(group));
    }

    /// The settings that send the proxy through the tap.
    pub fn toml(&self) -> String {
        self.addresses.iter().enumerate().map(|(group, at)| format!("groups.g{group}.primary = '{at}'\n")).collect()
    }

    /// What is sent during `work` on the connections that carry a statement with `marker` in it.
    pub fn listen(&self, marker: &str, work: impl FnOnce()) -> Vec<Heard> {
        *self.shared.heard.lock().unwrap() = Some(Vec::new());
        work();
        let all = self.shared.heard.lock().unwrap().take().unwrap_or_default();
        let is_marked =
            |heard: &&Heard| all.iter().any(|it| it.connection == heard.connection && it.sql.contains(marker));
        all.iter().filter(is_marked).cloned().collect()
    }

    /// Stops the first connection that sends such a statement.
    pub fn arm(&self, trigger: Trigger, moment: Moment) -> Armed {
        let (sprung, held) = channel();
        *self.shared.trap.lock().unwrap() = Some(Trap { trigger, moment, sprung });
        Armed(held)
    }

    /// For each open connection, the temporary tables that it has created and not dropped. MariaDB lists them nowhere.
    pub fn list_temporary_tables(&self) -> Vec<BTreeSet<String>> {
        let lines = self.shared.lines.lock().unwrap();
        let open_lines = lines.iter().filter_map(Weak::upgrade).filter(|line| !line.is_cut.load(SeqCst));
        open_lines.map(|line| line.temporary_tables.lock().unwrap().clone()).collect()
    }

    pub fn cut_all(&self, group: usize) {
        let lines = self.shared.lines.lock().unwrap();
        lines.iter().filter_map(Weak::upgrade).filter(|line| line.group == group).for_each(|line| line.cut());
    }
}

impl Armed {
    #[track_caller]
    pub fn wait(self) -> Held {
        self.0.recv_timeout(TEST_TIMEOUT).expect("the statement was never sent")
    }

    /// None while no connection has been stopped. After `self` is dropped, a stopped connection resumes at once.
    pub fn try_wait(&self) -> Option<Held> {
        self.0.try_recv().ok()
    }
}

impl Held {
    /// Sends the proxy these bytes in the server's name.
    pub fn say(&self, bytes: &[u8]) {
        (&self.line.proxy).write_all(bytes).expect("an open connection");
    }

    /// Whether the proxy has hung up, on one whose server has answered.
    pub fn is_abandoned(&self) -> bool {
        self.line.is_cut.load(SeqCst)
    }

    /// Closes it, and loses what it was holding.
    pub fn cut(self) {
        self.line.cut();
    }
}

impl Shared {
    fn connect(self: Arc<Self>, group: usize, proxy: TcpStream, port: u16) -> io::Result<()> {
        let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        proxy.set_nodelay(true).and(server.set_nodelay(true))?;
        let (trap, is_cut, temporary_tables) = Default::default();
        let line = Arc::new(Line { group, proxy, server, trap, is_cut, temporary_tables });
        {
            let mut lines = self.lines.lock().unwrap();
            if self.is_closed.load(SeqCst) {
                return Ok(());
            }
            lines.retain(|line| line.strong_count() > 0);
            lines.push(Arc::downgrade(&line));
        }
        let back = line.clone();
        spawn(move || back.pass_replies().inspect_err(|_| back.cut()));
        spawn(move || self.pass_requests(&line).inspect_err(|_| line.cut()));
        Ok(())
    }

    fn pass_requests(&self, line: &Arc<Line>) -> io::Result<()> {
        let (mut proxy, connection) = (BufReader::new(&line.proxy), line.proxy.peer_addr()?.port());
        let (mut last, mut flight) = (String::new(), 0);
        loop {
            if proxy.buffer().is_empty() {
                flight = self.flights.fetch_add(1, SeqCst);
            }
            let mut header = [0; 4];
            proxy.read_exact(&mut header)?;
            let mut payload = vec![0; u32::from_le_bytes(header) as usize & 0xFF_FFFF];
            proxy.read_exact(&mut payload)?;
            if let (0, [COM_CHANGE_USER | COM_RESET_CONNECTION, ..]) = (header[3], &payload[..]) {
                line.temporary_tables.lock().unwrap().clear();
            }
            if let (0, [COM_QUERY, sql @ ..]) = (header[3], &payload[..]) {
                let sql = String::from_utf8_lossy(sql).into_owned();
                line.track_temporary_tables(&sql);
                if let Some(heard) = &mut *self.heard.lock().unwrap() {
                    heard.push(Heard { group: line.group, connection, flight, sql: sql.clone() });
                }
                let trap = self.trap.lock().unwrap().take_if(|trap| (trap.trigger)(&last, &sql));
                match trap {
                    Some(trap) if trap.moment == Moment::Before => line.hold(trap, &[]),
                    Some(trap) => *line.trap.lock().unwrap() = Some(trap),
                    None => {}
                }
                last = sql;
            }
            (&line.server).write_all(&[&header[..], &payload].concat())?;
        }
    }
}

impl Line {
    fn track_temporary_tables(&self, sql: &str) {
        let mut tables = self.temporary_tables.lock().unwrap();
        if let Some(definition) = sql.strip_prefix("CREATE TEMPORARY TABLE ") {
            tables.extend(definition.trim_start_matches("IF NOT EXISTS ").split(' ').next().map(str::to_owned));
        } else if let Some(list) = sql.strip_prefix("DROP TEMPORARY TABLE ") {
            tables.retain(|table| !list.split([' ', ',']).any(|name| name == table));
        }
    }

    fn pass_replies(self: &Arc<Self>) -> io::Result<()> {
        let mut buffer = vec![0; 16 << 10];
        loop {
            let count = (&self.server).read(&mut buffer);
            let reply = &buffer[..*count.as_ref().unwrap_or(&0)];
            let ends_rows = matches!(reply, [.., 5, 0, 0, _, 0xFE, _, _, _, _]);
            let trap = self.trap.lock().unwrap().take_if(|trap| trap.moment == Moment::After || ends_rows);
            trap.into_iter().for_each(|trap| self.hold(trap, reply));
            match count? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => (&self.proxy).write_all(&buffer[..count])?,
            }
        }
    }

    fn hold(self: &Arc<Self>, trap: Trap, reply: &[u8]) {
        let (resume, resumed) = channel();
        drop(trap.sprung.send(Held { group: self.group, reply: reply.to_vec(), line: self.clone(), _resume: resume }));
        // Nothing is ever sent: the wait ends when the sender is dropped.
        let _ = resumed.recv();
    }

    fn cut(&self) {
        self.is_cut.store(true, SeqCst);
        let _ = (self.proxy.shutdown(Shutdown::Both), self.server.shutdown(Shutdown::Both));
    }
}
