//! Runs a program of the user's, and says how to install it if it is missing.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Result, anyhow, ensure};

use crate::project::Project;

pub(super) struct Tool<'a> {
    project: &'a Project,
    program: PathBuf,
    /// Completes "X is not installed: ...".
    remedy: String,
    environment: Vec<(&'a str, &'a OsStr)>,
}

impl<'a> Tool<'a> {
    pub(super) fn new(project: &'a Project, program: impl Into<PathBuf>, remedy: &str) -> Self {
        Self { project, program: program.into(), remedy: remedy.into(), environment: Vec::new() }
    }

    /// Prefers a copy in `bin`, under the project or a folder above it, where `install` puts one.
    pub(super) fn local(project: &'a Project, bin: &str, program: &str, install: &str, needs: &str) -> Self {
        let local = project.folder.ancestors().map(|folder| folder.join(bin).join(program)).find(|path| path.is_file());
        let remedy = format!("run `{install}` in {} (it needs {needs})", project.folder.display());
        Self::new(project, local.unwrap_or_else(|| program.into()), &remedy)
    }

    /// The folder of the program, unless it is left to PATH.
    pub(super) fn folder(&self) -> Option<PathBuf> {
        self.program.parent().filter(|folder| folder.is_absolute()).map(Path::to_owned)
    }

    pub(super) fn env(mut self, name: &'a str, value: &'a (impl AsRef<OsStr> + ?Sized)) -> Self {
        self.environment.push((name, value.as_ref()));
        self
    }

    /// Shows the user all that it prints.
    pub(super) fn run(&self, arguments: &[&str]) -> Result<()> {
        self.succeed(self.command(arguments).stdout(io::stderr())).map(drop)
    }

    /// Returns its standard output, and shows the user the rest.
    pub(super) fn ask(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8(self.succeed(&mut self.command(arguments))?.stdout)?.trim().into())
    }

    /// Shows nothing, and lets it fail.
    pub(super) fn probe(&self, arguments: &[&str]) -> Result<Output> {
        self.output(&mut self.command(arguments))
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(arguments).envs(self.environment.iter().copied());
        command.current_dir(&self.project.folder).stdin(Stdio::null());
        command
    }

    fn succeed(&self, command: &mut Command) -> Result<Output> {
        let output = self.output(command.stderr(Stdio::inherit()))?;
        ensure!(output.status.success(), "{} failed ({})", self.program.display(), output.status);
        Ok(output)
    }

    fn output(&self, command: &mut Command) -> Result<Output> {
        let program = self.program.display();
        command.output().map_err(|error| match error.kind() {
            ErrorKind::NotFound => anyhow!("{program} is not installed: {}", self.remedy),
            _ => anyhow!("cannot run {program}: {error}"),
        })
    }
}
