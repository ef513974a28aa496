//! Initialising a data folder takes seconds, so it is done once per release and then copied.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::geteuid;

use crate::{Flavor, Install, Scratch, cache, output_of};

/// Raise this when a change here makes cached data folders unfit.
const REVISION: u32 = 1;

/// Small files and no disk syncs. Committed rows survive a killed server, though not a power cut.
const STORAGE: [&str; 7] = [
    "--innodb-buffer-pool-size=32M",
    "--innodb-flush-log-at-trx-commit=2",
    "--innodb-flush-method=nosync",
    "--innodb-doublewrite=0",
    "--innodb-use-native-aio=0",
    "--character-set-server=utf8mb4",
    "--skip-name-resolve",
];

pub fn path_option(name: &str, path: &Path) -> OsString {
    let mut option = OsString::from(format!("--{name}="));
    option.push(path);
    option
}

/// A command with the options that initialising and serving share. The data is in the folder's `data`.
pub fn command(program: &Path, install: &Install, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.arg("--no-defaults").arg(path_option("basedir", &install.base));
    command.arg(path_option("datadir", &folder.join("data"))).args(STORAGE);
    // A starting server deletes the temporary tables that it finds, so it must not share a folder for them.
    command.env("TMPDIR", folder);
    command.args(match install.flavor {
        Flavor::MariaDb => ["--innodb-log-file-size=16M", "--loose-debug-no-sync"],
        Flavor::MySql => ["--innodb-redo-log-capacity=16M", "--skip-log-bin"],
    });
    if geteuid().is_root() {
        command.arg("--user=root");
    }
    command
}

/// Puts a fresh `data` in the folder.
pub fn copy_into(install: &Install, folder: &Path) -> Result<()> {
    let name = format!("data-{}-{}-r{REVISION}", install.flavor, install.version).to_lowercase();
    let template = cache::Entry::named(&name)?
        .get_or_make(|template| initialise(install, template))
        .with_context(|| format!("cannot initialise a data folder for {install}"))?;
    copy_folder(&template, &folder.join("data"))
}

fn initialise(install: &Install, template: &Path) -> Result<()> {
    let scratch = Scratch::new()?;
    let (program, options) = match install.flavor {
        Flavor::MariaDb => (install.base.join("bin/mariadb-install-db"), ["--skip-test-db", "--force"]),
        Flavor::MySql => (install.daemon.clone(), ["--initialize-insecure", "--loose-mysqlx=OFF"]),
    };
    output_of(command(&program, install, scratch.path()).args(options), Duration::from_secs(600))?;
    copy_folder(&scratch.path().join("data"), template)
}

fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy_folder(&entry.path(), &target)?;
        // That file holds MySQL's server_uuid, which each server must make for itself.
        } else if entry.file_name() != "auto.cnf" {
            fs::copy(entry.path(), &target).with_context(|| format!("cannot write {}", target.display()))?;
        }
    }
    Ok(())
}
