//! `plugin new`, `build` and `test`, as far as they go without a compiler. `tests/languages` has the rest.

use shardcat_testbed::Scratch;
use shardcat_tests::{Output, run, shardcat};

/// Finds no tool on its PATH.
fn plugin(scratch: &Scratch, arguments: &str) -> Output {
    let mut command = shardcat();
    command.arg("plugin").args(arguments.split(' ')).current_dir(scratch.path());
    run(command.env("PATH", scratch.path().join("nowhere")).env_remove("WASI_SDK_PATH"))
}

#[test]
fn a_missing_tool_is_named_with_its_remedy() {
    let scratch = Scratch::new().unwrap();
    for (language, complaint) in [
        ("rust", "rustc is not installed: install Rust from https://rustup.rs"),
        ("python", "componentize-py is not installed: run `python3 -m venv .venv && .venv/bin/pip install"),
        ("javascript", "jco is not installed: run `npm install`"),
        ("c", "clang is not installed: run `apt install clang"),
        ("go", "go is not installed: install Go"),
    ] {
        plugin(&scratch, &format!("new --lang {language} --kind catlet {language}")).ok();
        for command in ["build", "test"] {
            let refusal = plugin(&scratch, &format!("{command} {language}")).failed();
            assert!(refusal.contains(complaint), "{refusal}");
        }
    }
}

#[test]
fn mistaken_commands_name_their_cause() {
    let scratch = Scratch::new().unwrap();
    plugin(&scratch, "new --lang c --kind partition taken").ok();
    scratch.write("keys.txt", "1\nx\n").unwrap();
    for (arguments, cause) in [
        ("new --lang go --kind catlet taken", "already exists"),
        ("new --lang go --kind catlet keys.txt", "cannot name a plugin"),
        ("new --lang go --kind catlet a\"b", "cannot name a plugin"),
        ("build", "has no plugin.toml"),
        ("test modulo", "no folder or default plugin"),
        ("test keys.txt", "not a WebAssembly file"),
        ("test mod -p cuont=2", "unknown property `cuont`"),
        ("test mod -s SELECT", "takes no --statement"),
        ("test mod -c id:float", "NAME:TYPE"),
        ("test fixed-long -c id:text", "refuses every key"),
        ("test mod --sample keys.txt", "line 2 of the sample"),
        ("test share-join -c id:int", "is a Catlet"),
        ("test share-join -s COMMIT", "only queries, writes and DDL"),
    ] {
        let refusal = plugin(&scratch, arguments).failed();
        assert!(refusal.contains(cause), "{arguments}: {refusal}");
    }
    assert!(scratch.path().join("taken/plugin.c").exists() && !scratch.path().join("taken/go.mod").exists());
}

#[test]
fn the_histogram_counts_a_sample_and_its_refusals() {
    let scratch = Scratch::new().unwrap();
    scratch.write("map.txt", "0-9=0\n10-99=1\n").unwrap();
    scratch.write("keys.txt", "\u{feff}5\r\n\r\n10\r\n 99\r\n100\r\n").unwrap();
    let report = plugin(&scratch, "test range --nodes 3 -f map=map.txt --sample keys.txt").ok();
    let lines: Vec<_> = report.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let bar = "#".repeat(20);
    let shards = [format!("shard 0 1 25.0% {bar}"), format!("shard 1 2 50.0% {bar}{bar}"), "shard 2 0 0.0%".into()];
    assert_eq!(lines[2..5], shards, "{report}");
    assert!(lines[5].starts_with("refused 1 such as 100: "), "{report}");
}

#[test]
fn default_functions_are_sound_on_each_type_of_key() {
    let scratch = Scratch::new().unwrap();
    for arguments in [
        "mod --nodes 100",
        "murmur -c name:text",
        "slots -c name:bytes",
        "month -c day:date --nodes 12",
        "date -c at:datetime -p begin=2024-01-01 -p days=200",
        "ring -c tenant:int -c name:text",
    ] {
        let report = plugin(&scratch, &format!("test {arguments}")).ok();
        assert!(report.contains("determinism: ok") && report.contains("ranges:      ok"), "{arguments}: {report}");
    }
}

#[test]
fn a_catlet_shows_its_queries_and_its_reply() {
    let report = plugin(&Scratch::new().unwrap(), "test hello-join").ok();
    for line in ["route:     take", "WHERE `id` = ? with [Decimal(\"2\")]", "row:       3 | NULL"] {
        assert!(report.contains(line), "{report}");
    }
}
