//! Statements far larger than usual get an answer or a clear refusal, with bounded memory and bounded work for the
//! servers, while others are served. The benchmark's `limits` workload times them.

use std::thread;
use std::time::Duration;

use shardcat_tests::memory::peak_megabytes;
use shardcat_tests::{Answer, Bed, NODES, Setup, Wiretap};

/// With one worker, the other client shares a thread with the large statement.
const TABLES: &str = r#"
    server.workers = 1
    schemas.shop.tables.things = { nodes = ["dn$0-3"], key = "id", plugin = "mod" }
"#;
const MAX_PEAK_MB: f64 = 400.0;

/// What the servers received for one statement.
#[derive(Debug)]
struct ServerWork {
    statement_count: usize,
    /// Their total length, divided by that of the client's statement.
    length_ratio: f64,
}

fn ask_beside_another_client(sql: String) -> (Answer, ServerWork) {
    let mut bed = Setup::default().without_proxy();
    let wiretap = Wiretap::new(&bed.backends, 2);
    bed.serve(&(wiretap.toml() + TABLES));
    bed.load("CREATE TABLE things (id INT PRIMARY KEY);\nINSERT INTO things VALUES (1), (3), (4), (99999), (499999)");
    let (mut client, mut other, mut answer) = (bed.client(), bed.client(), Answer::default());
    let mut heard = wiretap.listen("large", || {
        thread::scope(|scope| {
            let large = scope.spawn(|| answer = client.ask(&sql));
            while !large.is_finished() {
                assert_eq!(other.value("SELECT id FROM things WHERE id = 1"), "1");
                thread::sleep(Duration::from_millis(50));
            }
        })
    });
    let peak = peak_megabytes(bed.proxy().process.pid()).unwrap();
    assert!(peak < MAX_PEAK_MB, "the proxy's peak memory is {peak:.0} MB");
    assert_eq!(client.value("SELECT COUNT(*) FROM things"), "5");
    heard.retain(|statement| statement.sql.contains("large"));
    let length: usize = heard.iter().map(|statement| statement.sql.len()).sum();
    (answer, ServerWork { statement_count: heard.len(), length_ratio: length as f64 / sql.len() as f64 })
}

fn keys(count: u32, separator: &str) -> String {
    (3..count + 3).map(|id| id.to_string()).collect::<Vec<_>>().join(separator)
}

fn select_ids(condition: String) -> (Vec<String>, ServerWork) {
    let (answer, work) =
        ask_beside_another_client(format!("SELECT id AS large FROM things WHERE {condition} ORDER BY id"));
    (answer.into_result().unwrap().text().concat(), work)
}

fn refusal(sql: String) -> String {
    let (answer, work) = ask_beside_another_client(sql);
    assert_eq!(work.statement_count, 0);
    answer.into_result().unwrap_err().message
}

#[test]
fn an_in_list_of_500_000_values_is_sent_once_to_each_shard() {
    let (ids, work) = select_ids(format!("id IN ({})", keys(500_000, ",")));
    assert_eq!(ids, ["3", "4", "99999", "499999"]);
    assert!(work.statement_count == NODES.len() && work.length_ratio < 4.1, "{work:?}");
}

#[test]
fn an_or_of_100_000_terms_is_sent_once_to_each_shard() {
    let (ids, work) = select_ids(format!("id = {}", keys(100_000, " OR id = ")));
    assert_eq!(ids, ["3", "4", "99999"]);
    assert!(work.statement_count == NODES.len() && work.length_ratio < 4.1, "{work:?}");
}

#[test]
fn nesting_is_answered_up_to_its_limit_and_refused_beyond() {
    let nested = |depth| format!("{}id = 1{}", "(".repeat(depth), ")".repeat(depth));
    let (ids, work) = select_ids(nested(190));
    assert_eq!((ids, work.statement_count), (vec!["1".to_owned()], 1));
    assert!(refusal(format!("SELECT id AS large FROM things WHERE {}", nested(50_000))).contains("nests more than"));
}

#[test]
fn an_unclosed_quote_of_5_mb_is_refused() {
    assert!(refusal(format!("SELECT 'large{}", "x".repeat(5 << 20))).contains("not closed"));
}

#[test]
fn a_shape_that_was_quick_may_come_back_with_long_literals_and_large_results() {
    let bed = Bed::new(TABLES);
    bed.load("CREATE TABLE things (id INT PRIMARY KEY, n INT, v LONGBLOB)");
    let mut client = bed.client();
    client.run("INSERT INTO things VALUES (0, 0, REPEAT('x', 12000000)), (1, 0, '')");
    let select = |least: u8, text: &str| format!("SELECT v FROM things WHERE n >= {least} AND '{text}' <> 'x'");
    (0..20).for_each(|_| assert!(client.run(select(1, "")).rows.is_empty()));
    assert_eq!(client.run(select(0, &"y".repeat(12_000_000))).rows.len(), 2);
}

#[test]
fn many_shards_on_one_server_give_the_same_answer_at_each_pace() {
    let bed =
        Bed::new("schemas.shop.tables.things = { nodes = 'dn0', subtables = 't$0-63', key = 'id', plugin = 'mod' }");
    let rows: Vec<_> = (0..200).map(|id| format!("({id}, '{id}x')")).collect();
    bed.load(&format!(
        "CREATE TABLE things (id INT PRIMARY KEY, v CHAR(9));\nINSERT INTO things VALUES {}",
        rows.join(",")
    ));
    // Long enough for a connection's statements to need several writes.
    let filter = format!("WHERE v <> '{}'", "y".repeat(5000));
    for _ in 0..4 {
        bed.same(format!("SELECT COUNT(*), MAX(id) FROM things {filter}"));
        bed.same(format!("SELECT id FROM things {filter} ORDER BY id DESC"));
        bed.same(format!("SELECT v FROM things {filter}"));
    }
}
