//! Times the largest statements, and the waits of another client on the same worker.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use shardcat_tests::Bed;

use crate::meter::Meter;

const TABLES: &str = r#"
    server.workers = 1
    schemas.shop.tables.things = { nodes = ["dn$0-3"], key = "id", plugin = "mod" }
"#;

/// `row_count` scales the lists: 400,000 gives an IN of 500,000 keys and an OR of 100,000 terms.
pub fn measure(row_count: u64) -> Result<()> {
    let (key_count, term_count) = (row_count * 5 / 4, row_count.div_ceil(4));
    let join_keys = |count: u64, separator| Vec::from_iter((0..count).map(|id| id.to_string())).join(separator);
    let cases = [
        (format!("IN with {key_count} keys"), format!("id IN ({})", join_keys(key_count, ",")), true),
        (format!("OR of {term_count} terms"), format!("id = {}", join_keys(term_count, " OR id = ")), true),
        ("50,000 nested parentheses".into(), format!("{}id = 1{}", "(".repeat(50_000), ")".repeat(50_000)), false),
        ("An unclosed quote of 5 MB".into(), format!("'{}", "x".repeat(5 << 20)), false),
    ];
    println!("| Statement | Outcome | Time, s | Peak memory, MB | The other client's longest wait, ms |");
    println!("|---|---|---|---|---|");
    for (title, condition, is_answered) in cases {
        let bed = Bed::new(TABLES);
        bed.load("CREATE TABLE things (id INT PRIMARY KEY);\nINSERT INTO things VALUES (1), (3), (4), (99999)");
        let (mut client, mut other, mut longest_wait) = (bed.client(), bed.client(), Duration::ZERO);
        let sql = format!("SELECT id FROM things WHERE {condition} ORDER BY id");
        let (meter, start) = (Meter::start(bed.proxy().process.pid())?, Instant::now());
        let (answer, time) = thread::scope(|scope| {
            let large = scope.spawn(|| (client.ask(&sql), start.elapsed()));
            while !large.is_finished() {
                let sent = Instant::now();
                other.run("SELECT id FROM things WHERE id = 1");
                longest_wait = longest_wait.max(sent.elapsed());
                thread::sleep(Duration::from_millis(10));
            }
            large.join().expect("the large statement's answer")
        });
        ensure!(answer.error.is_none() == is_answered, "{title}: unexpected outcome, with error {:?}", answer.error);
        let (outcome, peak) = (if is_answered { "Answered" } else { "Refused" }, meter.stop()?.peak_megabytes);
        println!("| {title} | {outcome} | {:.2} | {peak:.0} | {} |", time.as_secs_f64(), longest_wait.as_millis());
    }
    Ok(())
}
