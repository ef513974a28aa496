use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use super::Toolchain;
use super::tool::Tool;
use crate::project::Project;

pub(super) const TOOLCHAIN: Toolchain = Toolchain { main_source: "src/lib.rs", preparation: None, build };

/// Only the first tells the host what a panic said.
const TARGETS: [&str; 2] = ["wasm32-wasip2", "wasm32-unknown-unknown"];
const INSTALL: &str = "install Rust from https://rustup.rs, then run `rustup target add wasm32-wasip2`";

/// A line of cargo's output.
#[derive(Deserialize)]
struct Message {
    #[serde(default)]
    filenames: Vec<PathBuf>,
}

fn build(project: &Project) -> Result<Vec<u8>> {
    let target = installed_target(&Tool::new(project, "rustc", INSTALL))?;
    let arguments = ["build", "--lib", "--release", "--target", target, "--message-format=json-render-diagnostics"];
    let messages = Tool::new(project, "cargo", INSTALL).ask(&arguments)?;
    let mut files = messages.lines().flat_map(serde_json::from_str::<Message>).flat_map(|message| message.filenames);
    let built = files.rfind(|file| file.extension().is_some_and(|extension| extension == "wasm"));
    project.read(built.context("cargo made no .wasm file: set `crate-type = [\"cdylib\"]` under [lib] in Cargo.toml")?)
}

fn installed_target(rustc: &Tool) -> Result<&'static str> {
    for target in TARGETS {
        if Path::new(&rustc.ask(&["--print", "target-libdir", "--target", target])?).is_dir() {
            return Ok(target);
        }
    }
    bail!("Rust's WebAssembly target is not installed: run `rustup target add {}`", TARGETS[0])
}
