//! A socket, in the clear or under TLS.

use std::future::poll_fn;
use std::io;
use std::os::fd::AsRawFd;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, BufReader, Interest, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{ClientConfig, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

/// A peer that sends a short statement and leaves at once still has it run, as by a server.
const DEPARTURE_GRACE: Duration = Duration::from_millis(200);
/// rustls reads 4 KB at a time, which is too little for a server's rows.
const SERVER_READ_SIZE: usize = 64 << 10;

#[derive(Debug, Default)]
pub enum Transport {
    Plain(Socket),
    Tls(Box<TlsStream<BufReader<Socket>>>),
    /// A TLS handshake has failed.
    #[default]
    Closed,
}

#[derive(Debug)]
pub struct Socket {
    reader: OwnedReadHalf,
    /// Shared with the lookout.
    writer: Arc<OwnedWriteHalf>,
    /// The start of a TLS handshake, which was read along with the request for it.
    early: Vec<u8>,
}

/// Our part in a TLS handshake.
pub enum TlsRole {
    Server(Arc<ServerConfig>),
    Client(Arc<ClientConfig>, ServerName<'static>),
}

/// Watches a stream that the same task uses meanwhile.
pub struct Lookout(Arc<OwnedWriteHalf>);

impl Lookout {
    /// Waits until the peer has closed the connection. While the peer is silent, this costs no system call.
    pub async fn departure(&self) {
        let socket: &TcpStream = (*self.0).as_ref();
        if poll_fn(|context| socket.poll_peek(context, &mut ReadBuf::new(&mut [0]))).await.is_ok() {
            Box::pin(self.closure()).await;
        }
    }

    /// The socket stays readable while a next request waits in it, so there is no event to wait for.
    async fn closure(&self) {
        loop {
            tokio::time::sleep(DEPARTURE_GRACE).await;
            if !self.0.ready(Interest::READABLE).await.is_ok_and(|ready| !ready.is_read_closed()) {
                return;
            }
        }
    }
}

impl Transport {
    pub fn new(socket: TcpStream) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        socket2::SockRef::from(&socket).set_tcp_keepalive(&keepalive())?;
        let (reader, writer) = socket.into_split();
        Ok(Self::Plain(Socket { reader, writer: writer.into(), early: Vec::new() }))
    }

    pub async fn secure(self, role: TlsRole, early: Vec<u8>) -> io::Result<Self> {
        let Self::Plain(socket) = self else { return Err(crate::malformed("a second request for TLS")) };
        let socket = Socket { early, ..socket };
        Ok(Self::Tls(Box::new(match role {
            TlsRole::Server(config) => {
                TlsAcceptor::from(config).accept(BufReader::with_capacity(1, socket)).await?.into()
            }
            TlsRole::Client(config, name) => {
                let socket = BufReader::with_capacity(SERVER_READ_SIZE, socket);
                TlsConnector::from(config).connect(name, socket).await?.into()
            }
        })))
    }

    fn socket(&self) -> Option<&Socket> {
        match self {
            Self::Plain(socket) => Some(socket),
            Self::Tls(tls) => Some(tls.get_ref().0.get_ref()),
            Self::Closed => None,
        }
    }

    pub fn lookout(&self) -> Option<Lookout> {
        self.socket().map(|socket| Lookout(socket.writer.clone()))
    }

    pub fn wake_at(&self, bytes: u16) -> io::Result<()> {
        let socket = self.socket().ok_or(io::ErrorKind::NotConnected)?.reader.as_ref().as_raw_fd();
        let (bytes, size) = (libc::c_int::from(bytes), size_of::<libc::c_int>() as libc::socklen_t);
        // SAFETY: the socket is open, and the option is an int that outlives the call. No crate of ours wraps it.
        #[allow(unsafe_code)]
        let status =
            unsafe { libc::setsockopt(socket, libc::SOL_SOCKET, libc::SO_RCVLOWAT, (&raw const bytes).cast(), size) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    #[inline]
    pub fn poll_read(&mut self, context: &mut Context<'_>, room: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        match self {
            Self::Plain(socket) => Pin::new(socket).poll_read(context, room),
            Self::Tls(tls) => Pin::new(tls).poll_read(context, room),
            Self::Closed => Poll::Ready(Err(io::ErrorKind::NotConnected.into())),
        }
    }

    #[inline]
    pub fn poll_write(&mut self, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        match self {
            Self::Plain(socket) => Pin::new(socket).poll_write(context, bytes),
            Self::Tls(tls) => Pin::new(tls).poll_write(context, bytes),
            Self::Closed => Poll::Ready(Err(io::ErrorKind::NotConnected.into())),
        }
    }

    #[inline]
    pub fn poll_flush(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if let Self::Tls(tls) = self {
            ready!(Pin::new(tls).poll_flush(context))?;
        }
        Poll::Ready(Ok(()))
    }

    /// Nothing waits to be read, and the peer has not closed the connection.
    pub fn is_quiet(&self) -> bool {
        let socket = match self {
            Self::Plain(socket) => socket,
            Self::Tls(tls) => match tls.get_ref() {
                (buffered, state) if buffered.buffer().is_empty() && state.wants_read() => buffered.get_ref(),
                _ => return false,
            },
            Self::Closed => return false,
        };
        socket.reader.try_read(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }
}

impl AsyncRead for Socket {
    #[inline]
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, room: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.early.is_empty() {
            return Pin::new(&mut self.reader).poll_read(context, room);
        }
        let count = self.early.len().min(room.remaining());
        room.put_slice(self.early.drain(..count).as_slice());
        Poll::Ready(Ok(()))
    }
}

impl Socket {
    #[inline]
    fn poll_send(&self, context: &mut Context<'_>, send: impl Fn() -> io::Result<usize>) -> Poll<io::Result<usize>> {
        loop {
            match send() {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    ready!((*self.writer).as_ref().poll_write_ready(context))?;
                }
                sent => return Poll::Ready(sent),
            }
        }
    }
}

impl AsyncWrite for Socket {
    #[inline]
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_send(context, || self.writer.try_write(bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        records: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.poll_send(context, || self.writer.try_write_vectored(records))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// Dropping it does that.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

/// Notices within half a minute that a peer's machine is gone.
fn keepalive() -> socket2::TcpKeepalive {
    socket2::TcpKeepalive::new()
        .with_time(Duration::from_secs(15))
        .with_interval(Duration::from_secs(5))
        .with_retries(3)
}
