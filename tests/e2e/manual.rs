//! The manual's links lead somewhere, its configuration samples are valid, and its commands work.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use shardcat_testbed::Scratch;
use shardcat_tests::config::{overlay, write_mycat};
use shardcat_tests::{Authority, Bed, run, shardcat};
use toml::{Table, Value};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn entries(folder: &str) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(root().join(folder)).unwrap().map(|entry| entry.unwrap().path())
}

fn pages() -> Vec<PathBuf> {
    let readmes = entries("examples").map(|folder| folder.join("README.md"));
    let all = entries(".").chain(entries("docs")).chain(readmes);
    all.filter(|path| path.extension().is_some_and(|it| it == "md") && path.exists()).collect()
}

/// The page's prose, and its code blocks with their languages' names.
fn read(page: &Path) -> (String, Vec<String>) {
    let text = fs::read_to_string(page).unwrap();
    (text.split("```").step_by(2).collect(), text.split("```").skip(1).step_by(2).map(String::from).collect())
}

fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let heading = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        heading.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
    };
    read(page).0.lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

fn links(page: &Path) -> Vec<String> {
    let prose: String = read(page).0.split('`').step_by(2).collect();
    let targets = prose.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
    targets.filter(|target| !target.contains("://")).map(String::from).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in pages() {
        for link in links(&page) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !(anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor)) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_lists_every_page() {
    let listed: BTreeSet<_> = links(&root().join("README.md")).iter().map(|link| root().join(link)).collect();
    let unlisted: Vec<_> =
        pages().into_iter().filter(|page| page.starts_with(root().join("docs")) && !listed.contains(page)).collect();
    assert!(unlisted.is_empty(), "{unlisted:#?}");
}

fn samples(page: &Path) -> Vec<Table> {
    let parse = |text: &str| text.parse().unwrap_or_else(|error| panic!("{}: {error}", page.display()));
    read(page).1.iter().filter_map(|block| block.strip_prefix("toml")).map(parse).collect()
}

/// What the samples name without defining it.
const SURROUNDINGS: &str = r#"
    users.reports.password = "change-me"
    groups.east = { primary = "127.0.0.1:3307", user = "shardcat" }
    groups.west = { primary = "127.0.0.1:3308", user = "shardcat" }
    nodes."group_$0-1" = { group = "east", database = "group_$0-1" }
"#;

/// Points the files and variables that a sample names at ones that exist.
fn supply(value: &mut Value, files: &[(&str, PathBuf)]) {
    match value {
        Value::Table(table) if table.len() == 1 && (table.contains_key("env") || table.contains_key("file")) => {
            let secret = files.iter().find(|(ending, _)| *ending == ".txt").unwrap();
            table.iter_mut().for_each(|(source, name)| {
                *name = if source == "env" { "PATH".into() } else { secret.1.to_str().unwrap().into() }
            });
        }
        Value::Table(table) => {
            // They are for a plugin that the reader writes.
            if table.get("plugin").and_then(Value::as_str).is_some_and(|plugin| plugin.ends_with(".wasm")) {
                table.remove("properties");
            }
            table.iter_mut().for_each(|(_, value)| supply(value, files));
        }
        Value::String(name) => {
            if let Some((_, file)) = files.iter().find(|(ending, _)| name.ends_with(ending)) {
                *name = file.display().to_string();
            }
        }
        _ => {}
    }
}

/// A sample is laid over the first one in configuration.md. One with a `key` describes a table.
#[test]
fn every_configuration_sample_passes_check() {
    let (scratch, authority) = (Scratch::new().unwrap(), Authority::default());
    let issued = authority.issue("localhost");
    let files = [
        (".crt", issued.certificate),
        (".key", issued.key),
        (".pem", authority.ca.clone()),
        (".txt", scratch.write("secret.txt", "a long enough secret").unwrap()),
        (".wasm", root().join("plugins/builtin/components/example-puppet.wasm")),
    ];
    let mut base = samples(&root().join("docs/configuration.md")).remove(0);
    overlay(&mut base, SURROUNDINGS.parse().unwrap());
    let mut problems = Vec::new();
    for page in pages() {
        for mut sample in samples(&page) {
            let mut config = base.clone();
            if sample.contains_key("key") {
                config["schemas"]["shop"]["tables"]["orders"] = std::mem::take(&mut sample).into();
            } else if let Some(nodes) = sample.get("nodes").filter(|_| sample.len() == 1) {
                config["nodes"] = nodes.clone();
            }
            overlay(&mut config, sample);
            let mut config = Value::from(config);
            supply(&mut config, &files);
            let file = scratch.write("sample.toml", config.as_table().unwrap().to_string()).unwrap();
            let output = run(shardcat().arg("check").arg(file));
            if output.code != Some(0) {
                problems.push(format!("{}: {}{}", page.display(), output.stdout, output.stderr));
            }
        }
    }
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}

/// A proxy with the tables that the manual names, in a folder with the files that it names.
fn stage() -> Bed {
    let table =
        |name| format!("schemas.shop.tables.{name} = {{ nodes = ['dn0', 'dn1'], key = 'id', plugin = 'mod' }}\n");
    let bed = Bed::new(&["orders", "events"].map(table).concat());
    bed.load("CREATE TABLE orders (id INT PRIMARY KEY, note TEXT);\nCREATE TABLE events (id INT PRIMARY KEY)");
    bed.load("INSERT INTO orders (id) VALUES (1), (2), (3), (4), (5)");
    let mut next: Table = fs::read_to_string(bed.config()).unwrap().parse().unwrap();
    overlay(&mut next, "schemas.shop.tables.orders.nodes = ['dn0', 'dn1', 'dn2']".parse().unwrap());
    bed.scratch.write("next.toml", next.to_string()).unwrap();
    bed.scratch.write("ranges.txt", "0-1000=0\n1001-2000=1\n").unwrap();
    for (name, source) in [
        ("grow.wasm", "plugins/builtin/components/example-grow.wasm"),
        ("report.wasm", "plugins/builtin/components/example-puppet.wasm"),
        ("tddl-rule.xml", "host/config/tests/config/tddl-files/rule.xml"),
    ] {
        fs::copy(root().join(source), bed.scratch.path().join(name)).unwrap();
    }
    let records = fs::read_to_string(root().join("host/config/tests/config/tddl-files/records.txt")).unwrap();
    bed.scratch.write("records.txt", records + "com.taobao.tddl.atom.app.store.c\n    userName=proxy\n").unwrap();
    let mycat = [
        ("schema.xml", include_str!("../conformance/mycat/schema.xml")),
        ("rule.xml", include_str!("../conformance/mycat/rule.xml")),
    ];
    write_mycat(&bed.scratch, &bed.backends, &mycat);
    fs::create_dir_all(bed.scratch.path().join(".local/share/bash-completion/completions")).unwrap();
    bed
}

/// Every test here runs `serve`, and the `languages` suite runs the pages that need a plugin's compiler.
#[test]
fn the_shardcat_commands_of_each_page_succeed_in_order() {
    let mut count = 0;
    for page in pages() {
        let blocks = read(&page).1;
        let lines = blocks.iter().filter_map(|block| block.strip_prefix("sh\n")).flat_map(str::lines);
        let commands: Vec<_> =
            lines.filter_map(|line| line.strip_prefix("shardcat ")).filter(|it| !it.starts_with("serve")).collect();
        let builds = commands.iter().any(|command| command.starts_with("plugin build"));
        if commands.is_empty() || builds || page.starts_with(root().join("examples")) {
            continue;
        }
        let bed = stage();
        for command in commands {
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("\"$0\" {command}")]).arg(shardcat().get_program());
            shell.env("SHARDCAT_ADMIN", bed.proxy().admin_url()).env("HOME", bed.scratch.path());
            let output = run(shell.current_dir(bed.scratch.path()));
            assert_eq!(output.code, Some(0), "{}: shardcat {command}\n{output:#?}", page.display());
            count += 1;
        }
    }
    assert!(count > 15, "only {count} commands were found");
}
