//! Downloads a server into a folder. Needs no root, starts no service and changes no system package.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::{Flavor, Scratch, cache, find_program, output_of};

const PATIENCE: Duration = Duration::from_secs(30 * 60);
const MARIADB_PROGRAMS: &[(&str, &str)] =
    &[("usr/sbin", "mariadbd"), ("usr/bin", "mariadb"), ("usr/bin", "my_print_defaults")];

pub const REDIS: Tool = Tool {
    name: "redis",
    program: "redis-server",
    debian_packages: &["redis-server", "redis-tools"],
    // The second is a link to the first.
    debian_programs: &[("usr/bin", "redis-check-rdb"), ("usr/bin", "redis-server")],
};
pub const ETCD: Tool =
    Tool { name: "etcd", program: "etcd", debian_packages: &["etcd-server"], debian_programs: &[("usr/bin", "etcd")] };

/// Keeps apt's lists and downloads out of the system's folders, and switches off the hooks that would write there.
const APT_SETTINGS: &str = r#"
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
Debug::NoLocking "true";
APT::Install-Recommends "false";
Acquire::Languages "none";
Acquire::Retries "3";
"#;

/// Stands in for an unpacked program, and shows it the libraries that were unpacked beside it.
const LAUNCHER: &str = r#"#!/bin/sh
root=${0%/*}/../..
for libraries in "$root"/usr/lib/*-linux-* "$root"/lib/*-linux-*; do
    export LD_LIBRARY_PATH="$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
    if [ -d "$libraries/libmariadb3/plugin" ]; then export MARIADB_PLUGIN_DIR="$libraries/libmariadb3/plugin"; fi
done
exec "$root/unpacked/${0##*/}" "$@"
"#;

pub fn fetch(flavor: Flavor, folder: &Path) -> Result<()> {
    match flavor {
        Flavor::MariaDb => from_debian(&["mariadb-server-core", "mariadb-client-core"], MARIADB_PROGRAMS, folder),
        Flavor::MySql => from_conda_forge(&["mysql-server=8.4", "mysql-client=8.4"], folder),
    }
    .with_context(|| format!("{flavor} is not on this machine and could not be fetched"))
}

/// The directory of MariaDB's own `.test` scripts, from Debian's package: the installed one, or else a fetched one.
pub fn locate_mariadb_tests() -> Result<PathBuf> {
    const PACKAGE: &str = "mariadb-test-data";
    let find_under = |root: &Path| {
        let candidates = ["usr/share/mysql/mysql-test/main", "usr/share/mariadb/mariadb-test/main"];
        candidates.iter().map(|path| root.join(path)).find(|directory| directory.join("select.test").is_file())
    };
    if let Some(installed) = find_under(Path::new("/")) {
        return Ok(installed);
    }
    let root = cache::Entry::named(PACKAGE)?
        .get_or_make(|directory| from_debian(&[PACKAGE], &[], directory))
        .with_context(|| format!("{PACKAGE} is not on this machine and could not be fetched"))?;
    find_under(&root).with_context(|| format!("{} lacks select.test; delete it", root.display()))
}

/// A program that both Debian and conda-forge have.
pub struct Tool {
    name: &'static str,
    /// Also its package on conda-forge.
    program: &'static str,
    debian_packages: &'static [&'static str],
    debian_programs: &'static [(&'static str, &'static str)],
}

impl Tool {
    /// The installed program, or else a fetched one.
    pub fn locate(&self) -> Result<PathBuf> {
        if let Some(installed) = find_program(self.program) {
            return Ok(installed);
        }
        let folder = cache::Entry::named(self.name)?.get_or_make(|folder| self.fetch(folder))?;
        let fetched = ["usr/bin", "bin"].map(|bin| folder.join(bin).join(self.program));
        let fetched = fetched.into_iter().find(|path| path.is_file());
        fetched.with_context(|| format!("{} lacks {}; delete it", folder.display(), self.program))
    }

    fn fetch(&self, folder: &Path) -> Result<()> {
        match find_program("apt-get") {
            Some(_) => from_debian(self.debian_packages, self.debian_programs, folder),
            None => from_conda_forge(&[self.program], folder),
        }
        .with_context(|| format!("{} is not on this machine and could not be fetched", self.program))
    }
}

/// Writes past the test runner's capture, so that the user sees it while waiting.
pub fn announce(message: &str) {
    let _ = writeln!(std::io::stderr(), "{message}");
}

fn from_debian(packages: &[&str], programs: &[(&str, &str)], folder: &Path) -> Result<()> {
    let apt_get = find_program("apt-get").context("there is no apt-get; install the server and put it on PATH")?;
    announce(&format!(
        "Downloading {} with apt-get, to unpack in {}. Nothing is installed system-wide.",
        packages.join(" and "),
        folder.display()
    ));
    let scratch = Scratch::new()?;
    let settings = scratch.write("apt.conf", APT_SETTINGS)?;
    let (lists, archives) = (scratch.path().join("lists"), scratch.path().join("archives"));
    fs::create_dir_all(lists.join("partial"))?;
    fs::create_dir_all(archives.join("partial"))?;
    let apt = || {
        let mut command = Command::new(&apt_get);
        command.arg("-c").arg(&settings);
        for (option, path) in [("State::Lists", &*lists), ("Cache", scratch.path()), ("Cache::Archives", &archives)] {
            command.arg("-o").arg(format!("Dir::{option}={}", path.display()));
        }
        command
    };
    // One unreachable source fails the update, though the others may have all that we need.
    let updated = output_of(apt().arg("update"), PATIENCE).unwrap_or_else(|error| format!("{error:#}"));
    // apt adds the libraries that this machine lacks.
    output_of(apt().args(["install", "--download-only", "--reinstall", "--yes"]).args(packages), PATIENCE)
        .with_context(|| format!("apt-get update said:\n{updated}"))?;

    for archive in fs::read_dir(&archives)? {
        let archive = archive?;
        if archive.file_name().as_encoded_bytes().ends_with(b".deb") {
            announce(&format!("  unpacking {}", archive.file_name().display()));
            output_of(Command::new("dpkg-deb").arg("--extract").arg(archive.path()).arg(folder), PATIENCE)?;
        }
    }
    fs::create_dir(folder.join("unpacked"))?;
    for (place, name) in programs {
        let program = folder.join(place).join(name);
        fs::rename(&program, folder.join("unpacked").join(name))
            .with_context(|| format!("the packages lack {name}"))?;
        fs::write(&program, LAUNCHER)?;
        fs::set_permissions(&program, fs::Permissions::from_mode(0o755))?;
    }
    Ok(())
}

fn from_conda_forge(packages: &[&str], folder: &Path) -> Result<()> {
    let conda = ["micromamba", "mamba", "conda"].into_iter().find_map(find_program).context(
        "there is no micromamba, mamba or conda on PATH; install one, or install the server and put it on PATH",
    )?;
    announce(&format!(
        "Installing conda-forge's {} in {}, with {}.",
        packages.join(" and "),
        folder.display(),
        conda.display()
    ));
    let mut create = Command::new(conda);
    create.args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"]).arg(folder);
    output_of(create.args(packages), PATIENCE).map(drop)
}
