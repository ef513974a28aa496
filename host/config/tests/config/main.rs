mod mycat;
mod tddl;
mod toml;

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use shardcat_config::{Config, Loaded, Placement, Problems, Sharding};
use tempfile::TempDir;

fn folder(files: &[(&str, impl AsRef<[u8]>)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    folder
}

fn loaded(path: &Path) -> Loaded {
    shardcat_config::load(path).unwrap_or_else(|problems| panic!("{problems}"))
}

fn sharding<'a>(config: &'a Config, table: &str) -> &'a Sharding {
    match &config.schemas[0].tables[table].placement {
        Placement::Sharded(sharding) => sharding,
        other => panic!("{table} is {other:?}"),
    }
}

#[track_caller]
fn assert_mentions(problems: &Problems, expected: &str) {
    assert!(problems.to_string().contains(expected), "expected `{expected}` in:\n{problems}");
}

fn properties(config: &Config, table: &str) -> Vec<String> {
    sharding(config, table).function.properties.iter().map(|(name, value)| format!("{name}={value}")).collect()
}

/// Imports a folder and loads the result, saved in that folder.
fn imported(folder: &Path) -> Result<Loaded, Problems> {
    let imported = shardcat_config::import(&[folder.to_owned()])?;
    std::fs::write(folder.join("imported.toml"), imported.toml).unwrap();
    Ok(Loaded { notes: imported.notes, ..loaded(&folder.join("imported.toml")) })
}

/// Replaces text that must be in exactly one of the files.
#[track_caller]
fn edited<'a>(files: &[(&'a str, &str)], edits: &[(&str, &str)]) -> Vec<(&'a str, String)> {
    let mut files: Vec<_> = files.iter().map(|(name, text)| (*name, text.to_string())).collect();
    for (old, new) in edits {
        let mut holders = files.iter_mut().filter(|(_, text)| text.contains(old));
        let (Some((_, text)), None) = (holders.next(), holders.next()) else { panic!("`{old}` is not in one file") };
        *text = text.replacen(old, new, 1);
    }
    files
}

fn seeded() -> ProptestConfig {
    ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

/// Swaps up to three bytes of ASCII text for others.
fn damaged(text: &'static str) -> impl Strategy<Value = String> {
    (0..text.len(), 0..4usize, "[\"'=\\[\\]{}<>/&;:,.$#\\\\\n a1-]{0,2}").prop_map(|(at, removed, inserted)| {
        format!("{}{inserted}{}", &text[..at], &text[text.len().min(at + removed)..])
    })
}
