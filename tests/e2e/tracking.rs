//! Session tracking: what OK packets say has changed.

use mysql_async::OptsBuilder;
use mysql_async::consts::Command::{self, COM_INIT_DB, COM_QUERY};
use mysql_common::constants::{CapabilityFlags, StatusFlags};
use mysql_common::io::ParseBuf;
use mysql_common::packets::{CommonOkPacket, OkPacket, OkPacketDeserializer};
use shardcat_tests::{Raw, Setup};

const TRACKS: CapabilityFlags = CapabilityFlags::CLIENT_SESSION_TRACK;

/// For each step, its info text and its changes.
fn reports(opts: OptsBuilder, capabilities: CapabilityFlags, steps: &[(Command, &str)]) -> Vec<String> {
    let mut raw = Raw::with(opts.db_name(None::<String>), capabilities);
    let report = |&(command, text): &(Command, &str)| {
        let packet = raw.ask(command, text).remove(0);
        let ok: OkPacket =
            ParseBuf(&packet).parse::<OkPacketDeserializer<CommonOkPacket>>(capabilities).expect(text).into();
        let mut changes = Vec::new();
        if capabilities.contains(TRACKS) && ok.status_flags().contains(StatusFlags::SERVER_SESSION_STATE_CHANGED) {
            for change in ok.session_state_info().expect(text) {
                changes.push(format!("{:?}", change.decode().expect(text)));
            }
        }
        changes.sort();
        format!("{text}: {:?} {changes:?}", ok.info_str())
    };
    steps.iter().map(report).collect()
}

#[test]
fn changes_are_reported_as_by_one_server() {
    let setup = Setup { private_reference: true, ..Default::default() };
    let bed = setup.serve("schemas.shop.tables.t = { nodes = ['dn0', 'dn2'], key = 'id', plugin = 'mod' }");
    bed.load("CREATE TABLE t (id INT PRIMARY KEY, n INT);\nINSERT INTO t VALUES (1, 1), (2, 2)");
    let steps = [
        (COM_QUERY, "USE shop"),
        (COM_INIT_DB, "shop"),
        (COM_QUERY, "SET NAMES gbk"),
        (COM_QUERY, "SET character_set_results = latin1"),
        (COM_QUERY, "SET autocommit = 0, time_zone = '+08:00'"),
        (COM_QUERY, "UPDATE t SET n = n + 1"),
        (COM_QUERY, "UPDATE t SET n = n + 1 WHERE id = 1"),
        (COM_QUERY, "SET @a = 1, sql_mode = ''"),
        (COM_QUERY, "SET autocommit = 1"),
        (COM_QUERY, "DO 1"),
    ];
    for capabilities in [TRACKS, CapabilityFlags::empty()] {
        let [expected, actual] = [bed.reference_opts(), bed.proxy().opts()].map(|it| reports(it, capabilities, &steps));
        assert_eq!(expected[0].contains("Schema"), capabilities == TRACKS);
        actual.iter().zip(&expected).for_each(|(actual, expected)| assert_eq!(actual, expected));
    }
}
