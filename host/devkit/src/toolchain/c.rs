use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Result, bail};

use super::component::World;
use super::tool::Tool;
use super::{OUTPUT, Toolchain};
use crate::project::{BINDINGS, Project};

pub(super) const TOOLCHAIN: Toolchain = Toolchain { main_source: "plugin.c", preparation: None, build };

/// Older C libraries know only the second name, which clang warns of.
const TARGETS: [&[&str]; 2] = [&["--target=wasm32-wasip1"], &["--target=wasm32-wasi", "-Wno-deprecated"]];
const INSTALL: &str = "run `apt install clang-22 lld-22 libclang-rt-22-dev-wasm32 wasi-libc`, \
    or unpack https://github.com/WebAssembly/wasi-sdk and set WASI_SDK_PATH to its folder";

fn build(project: &Project) -> Result<Vec<u8>> {
    let clang = Tool::new(project, compiler(), INSTALL);
    let target = working_target(project, &clang)?;

    let world = World::of(project)?;
    let options = wit_bindgen_c::Opts {
        no_object_file: true,
        rename_world: Some("wit".into()),
        rename: world.short_names(),
        ..Default::default()
    };
    for (name, text) in world.bindings(options.build())? {
        project.write(format!("{BINDINGS}/{name}"), text)?;
    }
    // The generated source refers to a symbol of the object file, whose job `World::label` does.
    project.write(format!("{BINDINGS}/link.c"), "void __component_type_object_force_link_wit(void) {}\n")?;

    let sources = [sources_in(project, ".")?, sources_in(project, BINDINGS)?].concat();
    // With the stack first, an overflow traps and overwrites nothing.
    let mut arguments =
        [target, &["@compile_flags.txt", "-mexec-model=reactor", "-Wl,--stack-first,-s", "-o", OUTPUT]].concat();
    arguments.extend(sources.iter().map(String::as_str));
    clang.run(&arguments)?;
    world.label(project.read(OUTPUT)?)
}

fn compiler() -> PathBuf {
    // Debian's plain `clang` is too old for C23.
    const NUMBERED: &str = "clang-22";
    let path = env::var_os("PATH").unwrap_or_default();
    match env::var_os("WASI_SDK_PATH") {
        Some(sdk) => Path::new(&sdk).join("bin/clang"),
        None if env::split_paths(&path).any(|folder| folder.join(NUMBERED).is_file()) => NUMBERED.into(),
        None => "clang".into(),
    }
}

/// Tells an old compiler, or a missing linker or C library, from a mistake in the plugin.
fn working_target(project: &Project, clang: &Tool) -> Result<&'static [&'static str]> {
    const PROBE: &str = "target/probe.c";
    project.write(PROBE, "#include <stdlib.h>\nint main(void) { return EXIT_SUCCESS; }\n")?;
    let mut complaint = Vec::new();
    for target in TARGETS {
        let output = clang.probe(&[target, &["-std=c23", PROBE, "-o", OUTPUT]].concat())?;
        if output.status.success() {
            return Ok(target);
        }
        complaint = output.stderr;
    }
    bail!(
        "clang lacks C23, or the linker or C library for WebAssembly: {INSTALL}\n{}",
        String::from_utf8_lossy(&complaint)
    )
}

fn sources_in(project: &Project, folder: &str) -> Result<Vec<String>> {
    let mut sources = Vec::new();
    for entry in fs::read_dir(project.folder.join(folder))? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name.ends_with(".c") && !name.starts_with('.') {
            sources.push(format!("{folder}/{name}"));
        }
    }
    sources.sort();
    Ok(sources)
}
