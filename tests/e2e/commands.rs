//! The protocol's commands, packet by packet against a plain server.

use mysql_async::consts::Command::{self, *};
use shardcat_tests::{ADMIN, APP, Bed, Client, Raw, SCHEMA};
use shardcat_wire::{ColumnDefinition, SqlError};

fn bed() -> Bed {
    let bed =
        Bed::new(r#"schemas.shop.tables.t = { nodes = ["dn0", "dn1", "dn2", "dn3"], key = "id", plugin = "mod" }"#);
    bed.load("CREATE TABLE t (id INT PRIMARY KEY, body LONGBLOB, kind INT DEFAULT 7)");
    bed.load("INSERT INTO t (id) VALUES (1), (2), (3), (4), (5)");
    bed
}

fn error_code(packet: &[u8]) -> Option<u16> {
    SqlError::parse(packet).map(|error| error.code)
}

/// Without the database's name, messages, and the status flags that describe a server's own plan.
fn essence(packet: &[u8]) -> String {
    const TRANSACTION_AND_CURSOR: u8 = 0b1100_0011;
    match (packet, ColumnDefinition::parse(packet), error_code(packet)) {
        (_, _, Some(code)) => format!("error {code}"),
        (_, Some(column), _) => format!("column {} {:?}", column.label.escape_ascii(), column.format.kind),
        ([0xFE, _, _, status, ..], ..) => {
            format!("end of {} bytes, {:#b}", packet.len(), status & TRANSACTION_AND_CURSOR)
        }
        _ => packet.escape_ascii().to_string(),
    }
}

fn prepare(raw: &mut Raw, sql: &str) -> [u8; 4] {
    raw.ask(COM_STMT_PREPARE, sql)[0][1..5].try_into().unwrap()
}

/// Sends all the commands before reading any reply. Those for statements get the id put before their argument.
fn same_packets(bed: &Bed, sql: &str, commands: &[(Command, &[u8])]) {
    for deprecates_eof in [false, true] {
        let [expected, actual] = [bed.reference_opts(), bed.proxy().opts()].map(|opts| {
            let mut raw = Raw::connect(opts, deprecates_eof);
            let described = raw.ask(COM_STMT_PREPARE, sql);
            for &(command, argument) in commands {
                let id = if format!("{command:?}").starts_with("COM_STMT") { &described[0][1..5] } else { b"" };
                raw.send(command, [id, argument].concat());
            }
            described[1..].iter().chain(&raw.replies()).map(|packet| essence(packet)).collect::<Vec<_>>()
        });
        assert_eq!(actual, expected, "{sql}, deprecating EOF: {deprecates_eof}");
    }
}

#[test]
fn cursors_and_executions_without_types() {
    let fetch = (COM_STMT_FETCH, &b"\x02\0\0\0"[..]);
    let with_cursor = (COM_STMT_EXECUTE, &b"\x01\x01\0\0\0\0\0\x01\0\0\0"[..]);
    let typed = (COM_STMT_EXECUTE, &b"\0\x01\0\0\0\0\x01\x03\0\x03\0\0\0"[..]);
    let (reset, close) = ((COM_STMT_RESET, &b""[..]), (COM_STMT_CLOSE, &b""[..]));
    let between = (COM_QUERY, &b"SELECT id FROM t WHERE id = 1"[..]);
    let commands =
        [typed, fetch, with_cursor, fetch, between, fetch, fetch, fetch, with_cursor, reset, fetch, close, typed];
    same_packets(&bed(), "SELECT id, kind FROM t WHERE id > ? ORDER BY id", &commands);
}

#[test]
fn long_data_is_joined_used_once_and_reset() {
    let execute = (COM_STMT_EXECUTE, &b"\0\x01\0\0\0\0\x01\xFC\0"[..]);
    let inline = (COM_STMT_EXECUTE, &b"\0\x01\0\0\0\0\x01\xFC\0\x02hi"[..]);
    let (piece, reset) = ((COM_STMT_SEND_LONG_DATA, &b"\0\0a'\\\xFF"[..]), (COM_STMT_RESET, &b""[..]));
    let misplaced = (COM_STMT_SEND_LONG_DATA, &b"\x09\0a"[..]);
    let commands = [piece, piece, execute, inline, piece, reset, inline, misplaced, inline];
    same_packets(&bed(), "SELECT CAST(HEX(?) AS CHAR(20)) AS digits FROM t WHERE id = 1", &commands);
}

#[test]
fn other_commands() {
    let bed = bed();
    let commands: [(Command, &[u8]); 9] = [
        (COM_FIELD_LIST, b"t\0"),
        (COM_FIELD_LIST, b"t\0k%"),
        (COM_FIELD_LIST, b"missing\0"),
        (COM_SET_OPTION, b"\x01\0"),
        (COM_QUERY, b"DO 1; DO 2"),
        (COM_TIME, b""),
        (COM_RESET_CONNECTION, b""),
        (COM_PING, b""),
        (COM_STMT_RESET, b""),
    ];
    same_packets(&bed, "DO 1", &commands);
    let statistics = Raw::connect(bed.proxy().opts(), false).ask(COM_STATISTICS, "");
    assert!(statistics[0].starts_with(b"Uptime: "), "{statistics:?}");
}

#[test]
fn a_session_has_a_limited_number_of_statements() {
    let bed = bed();
    let mut raw = Raw::connect(bed.proxy().opts(), false);
    let first = prepare(&mut raw, "COMMIT");
    let mut replies = Vec::new();
    for _ in 0..32 {
        (0..512).for_each(|_| raw.send(COM_STMT_PREPARE, "COMMIT"));
        replies.extend(raw.replies().iter().map(|packet| error_code(packet)));
    }
    assert_eq!(replies[16_380..], [None, Some(1461), Some(1461), Some(1461)]);
    raw.send(COM_STMT_CLOSE, first);
    assert_eq!(error_code(&raw.ask(COM_STMT_PREPARE, "COMMIT")[0]), None);
}

#[test]
fn a_change_of_user_starts_afresh_or_ends_the_connection() {
    let bed = bed();
    let mut raw = Raw::connect(bed.proxy().opts(), true);
    let statement = prepare(&mut raw, "DO 1");
    for sql in ["SET @v = 1", "BEGIN", "DELETE FROM t"] {
        assert_eq!(raw.ask(COM_QUERY, sql)[0][0], 0);
    }
    assert_eq!(raw.change_user(APP.user, APP.password, SCHEMA)[0], 0);
    assert_eq!(raw.ask(COM_QUERY, "SELECT @v IS NULL")[2], b"\x011");
    assert_eq!(raw.ask(COM_QUERY, "SELECT COUNT(*) FROM t")[2], b"\x015");
    assert_eq!(error_code(&raw.ask(COM_STMT_RESET, statement)[0]), Some(1243));
    assert_eq!(raw.change_user(ADMIN.user, ADMIN.password, "")[0], 0);
    assert!(raw.ask(COM_QUERY, "SELECT USER()")[2][1..].starts_with(ADMIN.user.as_bytes()));
    assert_eq!(error_code(&raw.change_user(APP.user, "wrong", SCHEMA)), Some(1045));
    assert_eq!(raw.try_read(), None);
}

#[test]
fn ten_failed_logins_pause_the_user() {
    let bed = bed();
    let code = |password| Client::try_connect(bed.proxy().opts().pass(Some(password))).err().map(|error| error.code);
    assert_eq!(["wrong"; 10].map(code), [Some(1045); 10]);
    assert_eq!(code(APP.password), Some(1129));
    bed.admin().run("SHOW PROCESSLIST");
}
