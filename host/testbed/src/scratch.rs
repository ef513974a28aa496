//! Folders and processes that end with their owner, however it ends.
//!
//! Destructors do not run on SIGKILL or for statics. So each resource has a small shell that waits for the end of a
//! pipe, which the kernel closes when the owner dies. The shells have their own process groups, out of Ctrl-C's reach.

use std::fs::{self, File};
use std::io::{PipeWriter, pipe};
use std::os::unix::{fs::PermissionsExt, process::CommandExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

const POLL: Duration = Duration::from_millis(5);

/// Runs `script` once every copy of the returned pipe is closed.
fn when_closed(script: &str, argument: &Path, keeps_open: Stdio) -> Result<(Child, PipeWriter)> {
    let (reader, writer) = pipe()?;
    let watcher = Command::new("/bin/sh")
        .args(["-c", &format!("trap '' HUP INT TERM; read -r _; {script}"), "shardcat-cleanup"])
        .arg(argument)
        .env("PATH", format!("{}:/usr/bin:/bin", std::env::var("PATH").unwrap_or_default()))
        .stdin(reader)
        .stdout(keeps_open)
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .context("cannot run /bin/sh")?;
    Ok((watcher, writer))
}

/// A private temporary folder, removed on drop or when this process ends.
pub struct Scratch {
    path: PathBuf,
    watcher: Child,
    lifeline: PipeWriter,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("shardcat-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir()
            .context("cannot make a temporary folder; check TMPDIR")?;
        // A process that is being killed may still finish a write, hence the second try.
        let script = r#"rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#;
        let (watcher, lifeline) = when_closed(script, folder.path(), Stdio::null())?;
        Ok(Self { path: folder.keep(), watcher, lifeline })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes a file in the folder and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path.join(name);
        fs::write(&path, contents).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// Starts a process with its output in the file `log` of this folder, which it replaces. Drop it before the folder.
    pub fn spawn(&self, command: &mut Command, log: &str) -> Result<Process> {
        let log = self.path.join(log);
        let file = File::create(&log)?;
        // This watcher holds the folder's pipe open, so the folder goes only after the process.
        let (mut watcher, lifeline) = when_closed("kill -KILL 0", &self.path, self.lifeline.try_clone()?.into())?;
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).process_group(watcher.id() as i32);
        match command.spawn() {
            Ok(child) => Ok(Process { child, watcher, log, _lifeline: lifeline }),
            Err(error) => {
                drop(lifeline);
                watcher.wait()?;
                Err(error).with_context(|| format!("cannot run {}", command.get_program().display()))
            }
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if fs::remove_dir_all(&self.path).is_ok() && self.watcher.kill().is_ok() {
            let _ = self.watcher.wait();
        }
    }
}

/// A process that is killed, with its children, on drop or when this process ends.
pub struct Process {
    child: Child,
    /// Leads the process group. It is reaped last, so the group's id cannot pass to a stranger.
    watcher: Child,
    log: PathBuf,
    _lifeline: PipeWriter,
}

impl Process {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// What it has written so far, to either stream.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Waits for a whole line of output that contains `text`, and returns the rest of that line.
    pub fn wait_for_line(&mut self, text: &str, patience: Duration) -> Result<String> {
        let deadline = Instant::now() + patience;
        loop {
            let status = self.child.try_wait()?;
            let log = self.log();
            if let Some((line, _)) = log.split_once(text).and_then(|(_, rest)| rest.split_once('\n')) {
                return Ok(line.to_owned());
            }
            if let Some(status) = status {
                bail!("it ended ({status}) before printing {text:?}:\n{log}");
            }
            ensure!(Instant::now() < deadline, "it did not print {text:?} within {patience:?}:\n{log}");
            std::thread::sleep(POLL);
        }
    }

    pub fn has_ended(&mut self) -> Result<bool> {
        Ok(self.child.try_wait()?.is_some())
    }

    pub fn wait(&mut self, patience: Duration) -> Result<ExitStatus> {
        let deadline = Instant::now() + patience;
        loop {
            if let Some(status) = self.child.try_wait()? {
                return Ok(status);
            }
            ensure!(Instant::now() < deadline, "it did not end within {patience:?}:\n{}", self.log());
            std::thread::sleep(POLL);
        }
    }

    /// Waits for it to succeed, and returns its output.
    pub fn finish(mut self, patience: Duration) -> Result<String> {
        let status = self.wait(patience)?;
        ensure!(status.success(), "it failed ({status}):\n{}", self.log());
        Ok(self.log())
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        ensure!(!self.has_ended()?, "it has already ended:\n{}", self.log());
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.watcher), Signal::KILL);
        let _ = self.child.kill();
        let _ = self.child.wait();
        let _ = self.watcher.wait();
    }
}

/// Runs a command that must succeed in time, and returns what it wrote to either stream.
pub fn output_of(command: &mut Command, patience: Duration) -> Result<String> {
    let scratch = Scratch::new()?;
    let process = scratch.spawn(command, "output")?;
    process.finish(patience).with_context(|| format!("running {}", command.get_program().display()))
}
