//! Dead servers and bad packets.

use std::io::{Read, Write};
use std::net::TcpStream;

use shardcat_tests::{Bed, Client, Servers, Setup, TEST_TIMEOUT};

const TABLES: &str = r#"
    users.open.password = ""
    schemas.shop.tables.things = { nodes = ["dn$0-3"], key = "id", plugin = "mod" }
"#;
const FILL: &str = "CREATE TABLE things (id INT PRIMARY KEY);\nINSERT INTO things VALUES (0), (1), (2), (3)";

fn packet(sequence: u8, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32 | u32::from(sequence) << 24).to_le_bytes(), payload].concat()
}

fn read_packet(socket: &mut TcpStream) -> Vec<u8> {
    let mut header = [0; 4];
    socket.read_exact(&mut header).unwrap();
    let mut payload = vec![0; u32::from_le_bytes(header) as usize & 0xFF_FFFF];
    socket.read_exact(&mut payload).unwrap();
    payload
}

fn greeted(bed: &Bed) -> TcpStream {
    let mut socket = TcpStream::connect(bed.proxy().clients).unwrap();
    socket.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
    assert_eq!(read_packet(&mut socket)[0], 10);
    socket
}

fn logged_in(bed: &Bed) -> TcpStream {
    let mut socket = greeted(bed);
    socket.write_all(&packet(1, &[&[0, 0x82, 0, 0, 0, 0, 0, 1, 45][..], &[0; 23], b"open\0\0"].concat())).unwrap();
    assert_eq!(read_packet(&mut socket)[0], 0);
    socket
}

#[test]
fn a_malformed_packet_closes_its_own_connection_only() {
    let bed = Bed::new(TABLES);
    bed.load(FILL);
    let before_login = [packet(1, b"\x01\x02"), b"GET / HTTP/1.1\r\n\r\n".to_vec(), vec![0xFF; 4]];
    let after_login = [packet(0, b""), packet(7, b"\x03SELECT 1")];
    let attempts = before_login
        .map(|bytes| (greeted(&bed), bytes))
        .into_iter()
        .chain(after_login.map(|bytes| (logged_in(&bed), bytes)));
    for (mut socket, bytes) in attempts {
        socket.write_all(&bytes).unwrap();
        assert_eq!(read_packet(&mut socket)[0], 0xFF, "{bytes:?}");
        assert_eq!(socket.read(&mut [0]).unwrap_or(0), 0, "{bytes:?}");
        bed.same("SELECT COUNT(*) FROM things");
    }
}

#[test]
fn an_unknown_command_gets_an_error_and_the_session_goes_on() {
    let bed = Bed::new(TABLES);
    let mut socket = logged_in(&bed);
    socket.write_all(&[packet(0, b"\x7Fwhat"), packet(0, b"\x0E")].concat()).unwrap();
    assert_eq!(read_packet(&mut socket)[..3], [0xFF, 0x17, 0x04]);
    assert_eq!(read_packet(&mut socket)[0], 0);
}

#[test]
fn a_wrong_password_or_schema_is_refused() {
    let bed = Bed::new(TABLES);
    let code = |opts| Client::try_connect(opts).err().map(|failure| failure.code);
    assert_eq!(code(bed.proxy().opts().pass(Some("wrong"))), Some(1045));
    assert_eq!(code(bed.proxy().opts().pass(None::<String>)), Some(1045));
    assert_eq!(code(bed.proxy().opts().user(Some("nobody"))), Some(1045));
    assert_eq!(code(bed.proxy().opts().db_name(Some(bed.backends.database("dn0")))), Some(1049));
}

#[test]
fn a_dead_server_is_named_and_the_others_go_on() {
    let mut bed = Setup { servers: Servers::Private(2), ..Setup::default() }.serve(TABLES);
    bed.load(FILL);
    let mut in_transaction = bed.client();
    in_transaction.run("BEGIN");
    in_transaction.run("INSERT INTO things VALUES (4), (6)");
    bed.backends.private_server(1).kill();

    // As with one server that is gone, the session must not go on as if its transaction were there.
    assert!(in_transaction.error("INSERT INTO things VALUES (7)").message.contains("dn3"));
    assert_eq!(in_transaction.error("COMMIT").code, 0);
    for restarts in [false, true] {
        if restarts {
            bed.restart();
        }
        for sql in [
            "SELECT id FROM things WHERE id = 2",
            "SELECT COUNT(*) FROM things",
            "INSERT INTO things VALUES (8), (10)",
            "DROP TABLE things",
        ] {
            let failure = bed.client().error(sql);
            assert!(failure.code == 1429 && failure.message.contains("dn2"), "{sql}: {failure}");
        }
        bed.same("SELECT id FROM things WHERE id IN (0, 1, 4, 8)");
    }
    bed.backends.private_server(1).restart().unwrap();
    bed.same("SELECT id FROM things ORDER BY id");
}
