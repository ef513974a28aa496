//! A socket with its two buffers.

use std::future::poll_fn;
use std::io;
use std::task::{Context, Poll, ready};

use tokio::io::ReadBuf;
use tokio::net::TcpStream;

use crate::transport::{Lookout, TlsRole, Transport};
use crate::{Inbox, Outbox};

/// Before login, a peer gets no more memory than this.
const LOGIN_PAYLOAD_LIMIT: usize = 128 << 10;

#[derive(Debug)]
pub struct Stream {
    transport: Transport,
    pub inbox: Inbox,
    pub outbox: Outbox,
}

impl Stream {
    pub fn new(socket: TcpStream) -> io::Result<Self> {
        let transport = Transport::new(socket)?;
        Ok(Self { transport, inbox: Inbox::new(LOGIN_PAYLOAD_LIMIT), outbox: Outbox::default() })
    }

    /// Bytes that came early go to the handshake, so that none sent in the clear can pass for an encrypted one.
    pub(crate) async fn secure(&mut self, role: TlsRole) -> io::Result<()> {
        self.flush().await?;
        self.transport = Box::pin(std::mem::take(&mut self.transport).secure(role, self.inbox.take_unread())).await?;
        Ok(())
    }

    pub fn is_secure(&self) -> bool {
        matches!(self.transport, Transport::Tls(_))
    }

    /// None after a failed TLS handshake.
    pub fn lookout(&self) -> Option<Lookout> {
        self.transport.lookout()
    }

    /// From now on a reader is woken only when so many bytes wait, or the peer closes the connection.
    pub fn wake_at(&self, bytes: u16) -> io::Result<()> {
        self.transport.wake_at(bytes)
    }

    pub fn poll_flush(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.outbox.pending().is_empty() {
            let count = ready!(self.transport.poll_write(context, self.outbox.pending()))?;
            self.outbox.consume(count);
        }
        self.transport.poll_flush(context)
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        poll_fn(|context| self.poll_flush(context)).await
    }

    /// Reads more bytes into the inbox. It keeps writing meanwhile, since the peer may answer one request before it
    /// reads the next.
    pub fn poll_fill(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if let Poll::Ready(Err(error)) = self.poll_flush(context) {
            return Poll::Ready(Err(error));
        }
        let mut spare = ReadBuf::new(self.inbox.spare());
        ready!(self.transport.poll_read(context, &mut spare))?;
        match spare.filled().len() {
            0 => Poll::Ready(Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed"))),
            count => {
                self.inbox.filled(count);
                Poll::Ready(Ok(()))
            }
        }
    }

    /// Waits until the inbox is at the next payload.
    #[inline]
    pub fn poll_advance(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.inbox.advance()? {
            ready!(self.poll_fill(context))?;
        }
        Poll::Ready(Ok(()))
    }

    /// Waits for the next payload, and numbers what is sent next as its answer.
    pub async fn receive(&mut self) -> io::Result<&[u8]> {
        let advanced = poll_fn(|context| self.poll_advance(context)).await;
        self.outbox.sequence = self.inbox.sequence().end;
        advanced.map(|()| self.inbox.payload())
    }

    /// False if the peer has closed the connection or sent something unasked. Usually costs no system call.
    pub fn is_quiet(&self) -> bool {
        self.inbox.is_empty() && self.transport.is_quiet()
    }
}
