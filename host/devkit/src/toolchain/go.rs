use anyhow::Result;

use super::component::World;
use super::tool::Tool;
use super::{OUTPUT, Toolchain};
use crate::project::{BINDINGS, Kind, Project};

pub(super) const TOOLCHAIN: Toolchain = Toolchain { main_source: "plugin.go", preparation: None, build };

const INSTALL: &str = "install Go 1.27 or later from https://go.dev/dl";
/// Generated code imports its support from here. [`SUPPORT`] takes its place, so that a build fetches nothing.
const REMOTE_SUPPORT: &str = "go.bytecodealliance.org/pkg/wit";
const SUPPORT: [(&str, &str); 3] = [
    ("main.go", include_str!("../../support/go/main.go")),
    ("runtime/runtime.go", include_str!("../../support/go/runtime/runtime.go")),
    ("types/types.go", include_str!("../../support/go/types/types.go")),
];

fn build(project: &Project) -> Result<Vec<u8>> {
    let go = Tool::new(project, "go", INSTALL).env("GOOS", "wasip1").env("GOARCH", "wasm").env("GOWORK", "off");
    let module = go.ask(&["list", "-m"])?;
    let bindings = format!("{module}/{BINDINGS}");
    let exports = match project.manifest.kind {
        Kind::Partition => "export_shardcat_plugin_partition",
        Kind::Catlet => "export_shardcat_plugin_handler",
    };

    let world = World::of(project)?;
    let options = wit_bindgen_go::Opts { pkg_name: Some(bindings.clone()), ..Default::default() };
    let support = SUPPORT.map(|(name, text)| (name.to_owned(), text.to_owned()));
    for (name, text) in world.bindings(options.build())?.into_iter().chain(support) {
        // The plugin's functions are in the module's own package.
        let text = text.replace(&format!("\"{bindings}/exports/{exports}\""), &format!("{exports} \"{module}\""));
        project.write(format!("{BINDINGS}/{name}"), text.replace(REMOTE_SUPPORT, &bindings))?;
    }
    go.run(&["build", "-buildmode=c-shared", "-buildvcs=false", "-trimpath", "-ldflags=-s", "-o", OUTPUT, &bindings])?;
    world.label(project.read(OUTPUT)?)
}
