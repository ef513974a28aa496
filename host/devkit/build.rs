//! Embeds the files that new projects are made of, so that the binary needs no checkout.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// Symbolic links in `embedded`, which `cargo package` replaces with what they point to.
const FOLDERS: [&str; 3] = ["starters", "sdk", "wit"];

fn main() -> std::io::Result<()> {
    let variable = |name| PathBuf::from(env::var_os(name).expect("cargo sets it"));
    let root = variable("CARGO_MANIFEST_DIR").join("embedded");
    let mut entries = String::new();
    for folder in FOLDERS {
        println!("cargo::rerun-if-changed=embedded/{folder}");
        list(&root, folder, &mut entries)?;
    }
    fs::write(variable("OUT_DIR").join("embedded.rs"), format!("&[{entries}]"))
}

fn list(root: &Path, folder: &str, entries: &mut String) -> std::io::Result<()> {
    for entry in fs::read_dir(root.join(folder))? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let path = format!("{folder}/{name}");
        // What editors and linters leave behind.
        if name.starts_with(['.', '_']) || name == "target" || name == "node_modules" {
            continue;
        } else if entry.path().is_dir() {
            list(root, &path, entries)?;
        } else {
            // Cargo leaves out of a package any folder that has a Cargo.toml, so that one is Cargo.toml.in.
            let path = path.trim_end_matches(".in");
            writeln!(entries, "({path:?}, include_str!({:?})),", entry.path()).expect("a string grows");
        }
    }
    Ok(())
}
