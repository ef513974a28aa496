//! Feeds bytes to the protocol's readers.

use std::io::Write;
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::LazyLock;

use shardcat_wire::{Inbox, Stream};
use tokio::runtime::{Builder, Runtime};

/// The payloads in `bytes`, which arrive `chunk` at a time.
fn unframe(mut bytes: &[u8], chunk: usize) -> Vec<Vec<u8>> {
    let (mut inbox, mut payloads) = (Inbox::new(1 << 20), Vec::new());
    loop {
        match inbox.advance() {
            Ok(true) => payloads.push(inbox.payload().to_vec()),
            Ok(false) if !bytes.is_empty() => {
                let room = inbox.spare();
                let count = room.len().min(chunk).min(bytes.len());
                room[..count].copy_from_slice(bytes.split_off(..count).unwrap());
                inbox.filled(count);
            }
            _ => return payloads,
        }
    }
}

pub fn payloads(bytes: &[u8]) -> Vec<Vec<u8>> {
    let payloads = unframe(bytes, usize::MAX);
    assert_eq!(payloads, unframe(bytes, 7), "framing depends on how the bytes arrive");
    payloads
}

/// Runs `work` on a loopback connection whose other end has sent `bytes` and no more.
pub fn hearing(bytes: &[u8], work: impl AsyncFnOnce(&mut Stream)) {
    static LISTENER: LazyLock<TcpListener> = LazyLock::new(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap());
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());
    let mut peer = TcpStream::connect(LISTENER.local_addr().unwrap()).unwrap();
    peer.write_all(bytes).and_then(|()| peer.shutdown(Shutdown::Write)).unwrap();
    let (socket, _) = LISTENER.accept().unwrap();
    socket.set_nonblocking(true).unwrap();
    RUNTIME.block_on(async {
        let mut stream = Stream::new(tokio::net::TcpStream::from_std(socket).unwrap()).unwrap();
        work(&mut stream).await;
        // Closing on unread bytes resets the connection, which frees its port at once.
        stream.outbox.push(b"");
        let _ = stream.flush().await;
        drop(peer);
    });
}
