//! A client that sends any packet, for the commands that the driver lacks.

use std::io::{Read, Write};
use std::net::TcpStream;

use mysql_async::consts::Command;
use mysql_async::{Opts, OptsBuilder};
use mysql_common::auth::plugins::caching_sha2_password::scramble_sha256;
use mysql_common::auth::plugins::mysql_native_password::scramble_native;
use mysql_common::constants::CapabilityFlags;
use mysql_common::io::ParseBuf;
use mysql_common::packets::{AuthPlugin, AuthSwitchRequest, HandshakePacket, HandshakeResponse};
use mysql_common::proto::MySerialize;

use crate::TEST_TIMEOUT;

const PLUGIN: AuthPlugin = AuthPlugin::MysqlNativePassword;

fn prove(plugin: &AuthPlugin, password: &str, nonce: &[u8]) -> Option<Vec<u8>> {
    if *plugin == PLUGIN {
        scramble_native(nonce, password.as_bytes()).map(Vec::from)
    } else {
        scramble_sha256(nonce.try_into().expect("a whole nonce"), password.as_bytes()).map(Vec::from)
    }
}

pub struct Raw {
    socket: TcpStream,
    sequence: u8,
    pub id: u32,
}

impl Raw {
    pub fn connect(opts: OptsBuilder, deprecates_eof: bool) -> Self {
        Self::with(opts, if deprecates_eof { CapabilityFlags::CLIENT_DEPRECATE_EOF } else { CapabilityFlags::empty() })
    }

    /// Asks for these beside what every client does.
    pub fn with(opts: OptsBuilder, capabilities: CapabilityFlags) -> Self {
        let opts = Opts::from(opts);
        let socket = TcpStream::connect((opts.ip_or_hostname(), opts.tcp_port())).expect("a connection");
        socket.set_read_timeout(Some(TEST_TIMEOUT)).and(socket.set_nodelay(true)).expect("an open socket");
        let mut raw = Self { socket, sequence: 0, id: 0 };
        let greeting = raw.read();
        let greeting: HandshakePacket = ParseBuf(&greeting).parse(()).expect("a greeting");
        raw.id = greeting.connection_id();
        let capabilities = capabilities
            | CapabilityFlags::CLIENT_PROTOCOL_41
            | CapabilityFlags::CLIENT_LONG_PASSWORD
            | CapabilityFlags::CLIENT_SECURE_CONNECTION
            | CapabilityFlags::CLIENT_TRANSACTIONS
            | CapabilityFlags::CLIENT_PLUGIN_AUTH;
        let password = opts.pass().unwrap_or_default();
        let proof = prove(&PLUGIN, password, &greeting.nonce());
        let (user, database) = (opts.user().map(str::as_bytes), opts.db_name().map(str::as_bytes));
        let mut response = Vec::new();
        HandshakeResponse::new(proof.as_deref(), (8, 0, 0), user, database, Some(PLUGIN), capabilities, None, 1 << 24)
            .serialize(&mut response);
        raw.write(&response);
        assert_eq!(raw.finish_login(password)[0], 0, "cannot log in");
        raw
    }

    /// The OK or the error that ends it.
    pub fn change_user(&mut self, user: &str, password: &str, database: &str) -> Vec<u8> {
        self.send(Command::COM_CHANGE_USER, format!("{user}\0\0{database}\0\x2D\0mysql_native_password\0"));
        self.finish_login(password)
    }

    fn finish_login(&mut self, password: &str) -> Vec<u8> {
        loop {
            let packet = self.read();
            if packet[0] == 0xFE {
                let switch: AuthSwitchRequest = ParseBuf(&packet).parse(()).expect("a change of method");
                let proof = prove(&switch.auth_plugin(), password, switch.plugin_data());
                self.write(&proof.unwrap_or_default());
            } else if packet[0] != 1 {
                return packet;
            }
        }
    }

    /// The next packet of the exchange that is under way.
    pub fn write(&mut self, payload: &[u8]) {
        let header = (payload.len() as u32 | u32::from(self.sequence) << 24).to_le_bytes();
        self.socket.write_all(&[&header, payload].concat()).expect("an open connection");
    }

    pub fn send(&mut self, command: Command, argument: impl AsRef<[u8]>) {
        self.sequence = 0;
        self.write(&[&[command as u8], argument.as_ref()].concat());
    }

    /// None if the connection was closed.
    pub fn try_read(&mut self) -> Option<Vec<u8>> {
        let mut header = [0; 4];
        self.socket.read_exact(&mut header).ok()?;
        self.sequence = std::mem::take(&mut header[3]).wrapping_add(1);
        let mut payload = vec![0; u32::from_le_bytes(header) as usize];
        self.socket.read_exact(&mut payload).ok().map(|()| payload)
    }

    pub fn read(&mut self) -> Vec<u8> {
        self.try_read().expect("a packet")
    }

    /// Every packet of the replies to what has been sent. It finds their end by a request that must fail.
    pub fn replies(&mut self) -> Vec<Vec<u8>> {
        const LAST: &str = "4000000001";
        self.send(Command::COM_STMT_RESET, LAST.parse::<u32>().expect("a number").to_le_bytes());
        std::iter::repeat_with(|| self.read())
            .take_while(|packet| !String::from_utf8_lossy(packet).contains(LAST))
            .collect()
    }

    pub fn ask(&mut self, command: Command, argument: impl AsRef<[u8]>) -> Vec<Vec<u8>> {
        self.send(command, argument);
        self.replies()
    }
}
