//! A server stalls, hangs up or talks nonsense. Part of a result never passes for the whole, and the connection goes.

use std::thread;
use std::time::{Duration, Instant};

use shardcat_tests::{Answer, Bed, Client, Held, Moment, Setup, TEST_TIMEOUT, Wiretap};

const TABLES: &str = r#"
    server.workers = 1
    schemas.shop.tables.things = { nodes = ["dn0", "dn2"], key = "id", plugin = "mod" }
"#;

/// Pipelined, relayed, concatenated, merged, folded and gathered.
const READS: [&str; 6] = [
    "SELECT v FROM things WHERE id = 2 AND v < 777",
    "SELECT v FROM things WHERE id IN (2, 4, 6) AND v < 777",
    "SELECT v FROM things WHERE v < 777",
    "SELECT id, v FROM things WHERE v < 777 ORDER BY v DESC",
    "SELECT COUNT(*), SUM(v) FROM things WHERE v < 777",
    "SELECT id, RANK() OVER (ORDER BY v) FROM things WHERE v < 777 ORDER BY id",
];

fn tapped(settings: &str) -> (Bed, Wiretap) {
    let mut bed = Setup::default().without_proxy();
    let tap = Wiretap::new(&bed.backends, 2);
    bed.serve(&format!("{}{settings}{TABLES}", tap.toml()));
    bed.load("CREATE TABLE things (id INT PRIMARY KEY, v INT)");
    bed.load("INSERT INTO things VALUES (1, 10), (2, 20), (3, 30), (4, 40), (5, 50), (6, 60)");
    // With their plans cached and their connections open, the next reply is the statement's own.
    READS.iter().for_each(|sql| drop(bed.same(sql)));
    (bed, tap)
}

/// Runs `sql`, with `script` in the place of one server's reply. The connection is held until the answer comes.
fn ask<T>(client: &mut Client, tap: &Wiretap, sql: &str, script: impl FnOnce(Held) -> T) -> (Answer, T) {
    let moment = if sql.starts_with("SELECT") { Moment::AfterRows } else { Moment::After };
    let armed = tap.arm(|_, sql| sql.contains("< 777") && !sql.contains("JSON_TABLE"), moment);
    thread::scope(|scope| {
        let answer = scope.spawn(|| client.ask(sql));
        let kept = script(armed.wait());
        (answer.join().unwrap(), kept)
    })
}

/// Where each packet starts.
fn starts(reply: &[u8]) -> Vec<usize> {
    let next = |&at: &usize| Some(at + 4 + (u32::from_le_bytes(*reply[at..].first_chunk()?) & 0xFF_FFFF) as usize);
    std::iter::successors(Some(0), next).take_while(|&at| at < reply.len()).collect()
}

/// The proxy may repeat a read, so the whole answer is as good as an error.
#[track_caller]
fn assert_whole_or_failed(bed: &Bed, sql: &str, answer: Answer) {
    match answer.into_result() {
        Ok(reply) => assert_eq!(sorted(reply.text()), sorted(bed.reference().rows(sql)), "{sql}"),
        Err(failure) => assert!(failure.code == 1429 && failure.message.contains("dn"), "{sql}: {failure}"),
    }
    bed.same(sql);
}

fn sorted(mut rows: Vec<Vec<String>>) -> Vec<Vec<String>> {
    rows.sort();
    rows
}

#[track_caller]
fn assert_abandoned(held: &Held, sql: &str) {
    let started = Instant::now();
    while !held.is_abandoned() {
        assert!(started.elapsed() < TEST_TIMEOUT, "the proxy kept the connection after {sql}");
        thread::sleep(Duration::from_millis(2));
    }
}

/// Spoils the reply to each read at each of its packets in turn.
fn at_every_packet(spoil: impl Fn(Held, usize) -> Option<Held>) {
    let (bed, tap) = tapped("");
    let mut client = bed.client();
    for sql in READS {
        let (mut packet, mut packets) = (0, 1);
        while packet < packets {
            let (answer, held) = ask(&mut client, &tap, sql, |held| {
                let starts = starts(&held.reply);
                packets = starts.len();
                spoil(held, starts[packet.min(packets - 1)])
            });
            held.inspect(|held| assert_abandoned(held, sql));
            assert_whole_or_failed(&bed, sql, answer);
            packet += 1;
        }
        assert!(packets > 4, "{sql} met no result");
    }
}

#[test]
fn a_reply_that_ends_between_packets_or_inside_one() {
    for extra in [0, 4] {
        at_every_packet(|held, at| {
            held.say(&held.reply[..at + extra]);
            held.cut();
            None
        });
    }
}

#[test]
fn a_reply_that_turns_to_nonsense() {
    for nonsense in [&b""[..], b"\xFE", b"\xFF"] {
        at_every_packet(|held, at| {
            let header = [nonsense.len() as u8, 0, 0, held.reply[at + 3]];
            held.say(&[&held.reply[..at], &header, nonsense, &held.reply[at..]].concat());
            Some(held)
        });
    }
}

#[test]
fn a_reply_that_nobody_asked_for_is_never_the_next_statements() {
    let (bed, tap) = tapped("");
    for sql in READS {
        let (answer, held) = ask(&mut bed.client(), &tap, sql, |held| {
            held.say(&held.reply.repeat(2));
            held
        });
        for id in 1..=6 {
            bed.same(format!("SELECT v FROM things WHERE id = {id}"));
            bed.same(format!("SELECT -v FROM things WHERE id >= {id}"));
        }
        assert_abandoned(&held, sql);
        assert_whole_or_failed(&bed, sql, answer);
    }
}

#[test]
fn a_write_whose_reply_is_nonsense_takes_its_transaction_with_it() {
    let (bed, tap) = tapped("");
    let mut client = bed.client();
    client.run("BEGIN");
    client.run("INSERT INTO things VALUES (7, 70), (8, 80)");
    let (answer, held) = ask(&mut client, &tap, "UPDATE things SET v = 0 WHERE id = 2 AND v < 777", |held| {
        held.say(b"\x01\x00\x00\x01\x00");
        held
    });
    assert!(answer.error.is_some() && client.ask("COMMIT").error.is_some());
    assert_abandoned(&held, "an UPDATE");
    bed.same("SELECT * FROM things");
}

/// Falls silent before the reply's last packet. Others are served meanwhile, and `end` must free the client.
fn stall(settings: &str, sql: &str, end: impl FnOnce(&Bed, u32)) {
    let (bed, tap) = tapped(settings);
    let mut client = bed.client();
    let id = client.driver().id();
    let (answer, held) = ask(&mut client, &tap, sql, |held| {
        held.say(&held.reply[..*starts(&held.reply).last().unwrap()]);
        bed.same("SELECT SUM(v) FROM things");
        end(&bed, id);
        held
    });
    let failure = answer.into_result().unwrap_err();
    assert!(failure.message.contains("stayed silent"), "{failure}");
    assert_abandoned(&held, sql);
    assert_eq!(client.value("SELECT v FROM things WHERE id = 4"), "40");
}

#[test]
fn kill_query_ends_the_wait_on_a_silent_connection() {
    stall("", READS[1], |bed, id| drop(bed.client().run(format!("KILL QUERY {id}"))));
}

#[test]
fn a_timeout_ends_the_wait_on_a_silent_connection() {
    stall("limits.statement_timeout_ms = 3000\n", READS[3], |_, _| {});
}
