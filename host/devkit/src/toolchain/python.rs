use anyhow::Result;

use super::tool::Tool;
use super::{OUTPUT, Toolchain};
use crate::project::{BINDINGS, Project};

pub(super) const TOOLCHAIN: Toolchain = Toolchain { main_source: "app.py", preparation: Some(INSTALL), build };

const INSTALL: &str = "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt";

fn build(project: &Project) -> Result<Vec<u8>> {
    let mut tool = Tool::local(project, ".venv/bin", "componentize-py", INSTALL, "Python 3.15 or later");
    // It bundles the packages of the environment that this names.
    let environment = tool.folder().map(|bin| bin.join(".."));
    if let Some(environment) = &environment {
        tool = tool.env("VIRTUAL_ENV", environment);
    }
    let world = ["--quiet", "--wit-path", "wit", "--world", project.manifest.kind.world()];
    tool.run(&[&world[..], &["bindings", BINDINGS]].concat())?;
    tool.run(&[&world[..], &["componentize", "app", "--output", OUTPUT]].concat())?;
    project.read(OUTPUT)
}
