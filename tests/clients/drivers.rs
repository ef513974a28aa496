//! A program for each driver must print through the proxy what it prints on a plain server.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use mysql_async::{Opts, OptsBuilder};
use shardcat_testbed::Flavor;
use shardcat_tests::{Bed, Client, NODES, Output, Servers, Setup, run, runtime};

use crate::{install, rust_driver};

struct Program {
    /// The folder of its sources.
    folder: &'static str,
    /// The commands that get its dependencies and build it, one a line.
    fetch: &'static str,
    command: String,
}

fn programs() -> Vec<Program> {
    let program = |folder, fetch, command: &str| Program { folder, fetch, command: command.to_owned() };
    let java = |class| {
        let fetch = "mvn --quiet --batch-mode dependency:copy-dependencies
            javac --release 25 -Xlint:all,-path,-classfile,-processing -Werror -cp target/dependency/* Session.java MyBatisSession.java HibernateSession.java";
        let options = "-XX:TieredStopAtLevel=1 -Dstdout.encoding=UTF-8 -cp .:target/dependency/*";
        program("java", fetch, &format!("java {options} {class}"))
    };
    vec![
        java("Session"),
        java("MyBatisSession"),
        java("HibernateSession"),
        program("go", "go vet", "go run ."),
        program("node", "npm install --no-audit --ignore-scripts", "node session.mjs"),
        program("php", "php --syntax-check session.php", "php session.php"),
        program("python", "python3 -m compileall -q .", "python3 sqlalchemy_session.py"),
        program("python", "python3 -m compileall -q .", "python3 django_session.py"),
        program("sqlx", "cargo build --locked --target-dir target", "cargo run --quiet --target-dir target"),
    ]
}

impl Program {
    /// Programs run in a copy, to keep what they fetch and build out of the sources.
    fn copy(&self) -> PathBuf {
        Path::new(env!("CARGO_TARGET_TMPDIR")).join("drivers").join(self.folder)
    }

    fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().expect("a program"));
        command.args(words).current_dir(self.copy());
        command
    }

    fn run(&self, flavor: Flavor, target: OptsBuilder) -> Output {
        let (target, mut command) = (Opts::from(target), self.command(&self.command));
        command.env("FLAVOR", flavor.to_string().to_lowercase());
        command.args([target.ip_or_hostname(), &target.tcp_port().to_string()]);
        run(command.args([target.user(), target.pass(), target.db_name()].map(Option::unwrap_or_default)))
    }
}

/// Those that `SHARDCAT_CLIENTS` has a part of the command of, or else all.
static FETCHED: LazyLock<Vec<Program>> = LazyLock::new(|| {
    let (wanted, mut programs) = (env::var("SHARDCAT_CLIENTS").unwrap_or_default(), programs());
    programs.retain(|program| wanted.split(',').any(|part| program.command.contains(part)));
    for sharing in programs.chunk_by(|a, b| a.folder == b.folder) {
        let program = &sharing[0];
        copy_changes(&Path::new(env!("CARGO_MANIFEST_DIR")).join("clients").join(program.folder), &program.copy());
        program.fetch.lines().for_each(|line| drop(run(&mut program.command(line)).ok()));
    }
    programs
});

pub fn copy_changes(from: &Path, to: &Path) {
    if from.is_dir() {
        fs::create_dir_all(to).expect("a folder");
        for entry in from.read_dir().expect("a folder").flatten() {
            copy_changes(&entry.path(), &to.join(entry.file_name()));
        }
    } else if fs::read(from).ok() != fs::read(to).ok() {
        fs::copy(from, to).expect("a copy");
    }
}

#[test]
fn on_mariadb() {
    check_programs(Flavor::MariaDb);
}

#[test]
fn on_mysql() {
    check_programs(Flavor::MySql);
}

fn check_programs(flavor: Flavor) {
    let (programs, install) = (&*FETCHED, &install(flavor));
    let setup = Setup { servers: Servers::Private(2), install, private_reference: true, ..Setup::default() };
    let bed = setup.serve(&format!(
        "[schemas.shop.tables]
         notes = {{ nodes = {NODES:?}, key = 'id', plugin = 'mod' }}
         authors = {{ nodes = {NODES:?}, key = 'id', plugin = 'mod' }}
         books = {{ parent = 'authors', key = 'author_id', parent_key = 'id' }}"
    ));
    let mut faults = Vec::new();
    for program in programs {
        let (expected, actual) =
            (program.run(flavor, bed.reference_opts()).ok(), program.run(flavor, bed.proxy().opts()));
        if actual.code == Some(0) {
            faults.extend(difference(&expected, &actual.stdout).map(|lines| format!("{}\n{lines}", program.command)));
        } else {
            faults.push(format!("{}\n{}", program.command, actual.stderr));
        }
        drop_tables(&bed);
    }
    let [expected, actual] = [bed.reference_opts(), bed.proxy().opts()]
        .map(|side| runtime().block_on(rust_driver::session(side)).expect("mysql_async's session"));
    faults.extend(difference(&expected, &actual));
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

fn difference(expected: &str, actual: &str) -> Option<String> {
    assert!(expected.contains("青竹"), "{expected}");
    let differing = expected.lines().zip(actual.lines()).find(|(expected, actual)| expected != actual);
    let (server, proxy) = differing.or((expected != actual).then_some((expected, actual)))?;
    Some(format!("server: {server}\nproxy:  {proxy}"))
}

fn drop_tables(bed: &Bed) {
    for mut client in [bed.reference_opts(), bed.proxy().opts()].map(Client::connect) {
        client.run("SET foreign_key_checks = 0");
        for table in client.column("SHOW TABLES") {
            client.run(format!("DROP TABLE {table}"));
        }
    }
}
