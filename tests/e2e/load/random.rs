//! Seeded random files in random formats. `SHARDCAT_LOADS` and `SHARDCAT_SEED` vary the run.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::{T, load_difference, serve};

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

fn pick<T: Copy>(random: &mut StdRng, choices: &[T]) -> T {
    *choices.choose(random).expect("a choice")
}

/// The rest of a statement, and a file that is mostly in its format.
fn load(random: &mut StdRng) -> (String, Vec<u8>) {
    let (field_end, line_end) = (pick(random, &[",", "\t", "||", "ab"]), pick(random, &["\n", "\r\n", "|;", "aa"]));
    let (quote, escape) = (pick(random, &["", "\"", "\""]), pick(random, &["\\", "\\", "", "\""]));
    let (line_start, charset) = (pick(random, &["", "", "", ">>"]), pick(random, &["utf8mb4", "gbk", "latin1"]));
    let (verb, table) = (pick(random, &["", "REPLACE "]), pick(random, &["t", "t", "u"]));
    let [f, l, q, e, s] = [field_end, line_end, quote, escape, line_start].map(|text| text.replace('\\', "\\\\"));
    let rest = format!(
        "{verb}{table} CHARACTER SET {charset} FIELDS TERMINATED BY '{f}' ENCLOSED BY '{q}' ESCAPED BY '{e}' \
         LINES STARTING BY '{s}' TERMINATED BY '{l}' IGNORE {} LINES {}",
        pick(random, &[0, 0, 1]),
        pick(random, &["", "", "", "(a, id, @v) SET b = HEX(@v)", "(a, @k, b) SET id = LENGTH(@k) + LENGTH(a)"]),
    );
    // On MySQL a variable keeps the character set of its first load.
    let rest = rest.replace('@', &format!("@{charset}_"));
    let wide: &[u8] = if charset == "utf8mb4" { "青".as_bytes() } else { b"\x95\\" };
    let noise = ["a", "b", "7", "N", "NULL", " ", "\"", "\\", "|", "\r", ">", field_end, line_end].map(str::as_bytes);
    let mut file = Vec::new();
    for _ in 0..random.random_range(0..12) {
        file.extend(line_start.bytes());
        for column in 0..pick(random, &[3, 3, 3, 3, 3, 2, 4]) {
            let quote = pick(random, &["", quote]);
            file.extend(if column > 0 { field_end } else { "" }.bytes().chain(quote.bytes()));
            if column == 1 {
                file.extend(random.random_range(0..40).to_string().bytes());
            }
            for _ in 0..if column == 1 { pick(random, &[0, 0, 0, 0, 1]) } else { random.random_range(0..3) } {
                file.extend(if random.random_ratio(1, 8) { wide } else { pick(random, &noise) });
            }
            file.extend(quote.bytes());
        }
        file.extend(line_end.bytes());
    }
    if random.random_ratio(1, 3) && file.ends_with(line_end.as_bytes()) {
        file.truncate(file.len() - line_end.len());
    }
    (rest, file)
}

#[test]
fn random_files_match_one_server() {
    let script = "CREATE TABLE t (a VARBINARY(200), id INT PRIMARY KEY, b VARBINARY(400));
        CREATE TABLE u (a VARBINARY(200) UNIQUE, id INT PRIMARY KEY, b TEXT CHARACTER SET utf8mb4)";
    let bed = serve(&format!("{T}u = {{ ALL, key = 'id', plugin = 'mod' }}"), script);
    let (seed, mut pair, mut faults) = (setting("SHARDCAT_SEED", 1), bed.pair(), Vec::new());
    let random = &mut StdRng::seed_from_u64(seed);
    for number in 0..setting("SHARDCAT_LOADS", 110) {
        let (rest, file) = load(random);
        if let Some(found) = load_difference(&mut pair, &rest, &file, pick(random, &[1, 7, 4096])) {
            faults.push(format!("load {number} of seed {seed}: {rest:?}\n{}\n{found}", file.escape_ascii()));
            pair = bed.pair();
            pair.reference.run("DELETE FROM t; DELETE FROM u");
            pair.proxy.run("DELETE FROM t; DELETE FROM u");
        } else if number % 10 == 9 {
            // A row that is on the wrong shard is not found by its key.
            let ids = pair.reference.column("SELECT id FROM t").into_iter();
            ids.for_each(|id| drop(pair.same(format!("SELECT id FROM t WHERE id = {id}"))));
            pair.load("DELETE FROM t;\nDELETE FROM u");
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    bed.cli(&["verify"]).ok();
}
