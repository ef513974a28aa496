//! The commands that open no socket.

use std::io::{BufWriter, Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::Result;
use shardcat_config::Config;
use shardcat_control::{Offline, TableName, locate_key, offline};

pub async fn check(path: &Path) -> Result<()> {
    let loaded = shardcat_config::load(path)?;
    let Offline { config, layouts } = offline(loaded.config).await?;
    let mut out = stdout().lock();
    for note in &loaded.notes {
        writeln!(out, "note: {note}")?;
    }
    let Config { schemas, nodes, .. } = &*config;
    let counts = [(schemas.len(), "schema"), (layouts.len(), "table"), (nodes.len(), "node")];
    let counts = counts.map(|(count, noun)| format!("{count} {noun}{}", if count == 1 { "" } else { "s" }));
    Ok(writeln!(out, "ok: {}", counts.join(", "))?)
}

pub fn import(paths: &[PathBuf]) -> Result<()> {
    let imported = shardcat_config::import(paths)?;
    for note in &imported.notes {
        eprintln!("note: {note}");
    }
    Ok(stdout().write_all(imported.toml.as_bytes())?)
}

pub async fn locate(path: &Path, table: &TableName, keys: &[String]) -> Result<()> {
    let Offline { config, layouts } = offline(shardcat_config::load(path)?.config).await?;
    let layout = &layouts[&table.resolve(&config)?];
    let mut out = BufWriter::new(stdout());
    for key in keys {
        match locate_key(&config, layout, key).await {
            Ok([nodes, table]) => writeln!(out, "{nodes}\t{table}")?,
            Err(reason) => writeln!(out, "error\t{}", reason.replace(char::is_control, " "))?,
        }
    }
    Ok(out.flush()?)
}
