use anyhow::Result;

use super::tool::Tool;
use super::{OUTPUT, Toolchain};
use crate::project::{BINDINGS, Project};

pub(super) const TOOLCHAIN: Toolchain = Toolchain { main_source: SOURCE, preparation: Some(INSTALL), build };

const SOURCE: &str = "plugin.js";
const INSTALL: &str = "npm install";

fn build(project: &Project) -> Result<Vec<u8>> {
    let jco = Tool::local(project, "node_modules/.bin", "jco", INSTALL, "Node.js 26 or later");
    let world = project.manifest.kind.world();
    jco.run(&["guest-types", "wit", "--world-name", world, "--out-dir", BINDINGS, "--quiet"])?;
    // The host links no wasi:http. Standard error stays, to carry an uncaught exception's message.
    let features = ["--disable", "http", "fetch-event"];
    let build = ["componentize", SOURCE, "--wit", "wit", "--world-name", world, "--out", OUTPUT];
    jco.run(&[&build[..], &features].concat())?;
    project.read(OUTPUT)
}
