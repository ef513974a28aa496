//! A plain HTTP client, which sends exactly the headers that it is given.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use crate::TEST_TIMEOUT;

#[derive(Debug)]
pub struct Page {
    pub status: u16,
    head: String,
    pub body: String,
}

#[derive(Clone)]
pub struct Http {
    address: SocketAddr,
    headers: Vec<(&'static str, String)>,
}

impl Http {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, headers: vec![("Host", address.to_string())] }
    }

    /// Sets a header, or with an empty value drops it.
    pub fn with(&self, name: &'static str, value: &str) -> Self {
        let others = self.headers.iter().filter(|(other, _)| *other != name).cloned();
        Self { headers: others.chain((!value.is_empty()).then(|| (name, value.to_owned()))).collect(), ..*self }
    }

    pub fn get(&self, path: &str) -> Page {
        self.exchange(self.connect(), &format!("GET {path}"), "")
    }

    pub fn post(&self, path: &str, body: impl ToString) -> Page {
        self.exchange(self.connect(), &format!("POST {path}"), &body.to_string())
    }

    pub fn connect(&self) -> TcpStream {
        let socket = TcpStream::connect(self.address).expect("the HTTP port");
        socket.set_read_timeout(Some(TEST_TIMEOUT)).expect("an open socket");
        socket
    }

    /// `request` is a method and a path.
    pub fn send(&self, stream: &mut impl Write, request: &str, body: &str) {
        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let length = body.len();
        let text =
            format!("{request} HTTP/1.1\r\n{headers}Connection: close\r\nContent-Length: {length}\r\n\r\n{body}");
        stream.write_all(text.as_bytes()).expect("sending");
    }

    pub fn exchange(&self, mut stream: impl Read + Write, request: &str, body: &str) -> Page {
        self.send(&mut stream, request, body);
        let mut reply = Vec::new();
        // A refusal that leaves the request unread may end in a reset.
        let ending = stream.read_to_end(&mut reply);
        let reply = String::from_utf8(reply).expect("text");
        let (head, body) = reply.split_once("\r\n\r\n").unwrap_or_else(|| panic!("no reply: {ending:?}"));
        let status = head.split(' ').nth(1).and_then(|status| status.parse().ok()).expect("a status");
        Page { status, head: head.to_owned(), body: body.to_owned() }
    }
}

impl Page {
    /// `name` is in lower case.
    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        let value = self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        value.unwrap_or_else(|| panic!("no {name} in {}", self.head))
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).expect("JSON")
    }

    #[track_caller]
    pub fn assert(&self, status: u16, text: &str) {
        assert!(self.status == status && self.body.contains(text), "expected {status} and {text:?}: {self:#?}");
    }
}
