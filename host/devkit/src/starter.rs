//! The files of a new project: an example from `examples/plugins`, with its own copy of the interface.

use clap::ValueEnum;

use crate::project::{Kind, Language, Manifest};

/// By path in `embedded`.
static EMBEDDED: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));
/// What the examples call themselves.
const PLACEHOLDER: &str = "my-plugin";

/// Paths within the project, and their text.
pub(crate) fn files(manifest: &Manifest) -> Vec<(String, String)> {
    let language = format!("starters/{}/", word(&manifest.language));
    let of_a_kind =
        |path: &str| Kind::value_variants().iter().any(|kind| path.starts_with(&format!("{}/", word(kind))));
    let mut files: Vec<_> = copy(&language, "")
        .filter(|(path, _)| !of_a_kind(path))
        .chain(copy(&format!("{language}{}/", word(&manifest.kind)), ""))
        .map(|(path, text)| (path, text.replace(PLACEHOLDER, &manifest.name)))
        .collect();
    if manifest.language == Language::Rust {
        files.extend(copy("sdk/", "sdk/src/").chain(copy("wit/", "sdk/wit/")));
        files.push(("sdk/Cargo.toml".into(), sdk_manifest()));
    } else {
        files.extend(copy("wit/", "wit/"));
    }
    files
}

fn word(value: &impl ValueEnum) -> String {
    value.to_possible_value().expect("no variant is skipped").get_name().into()
}

fn copy(from: &str, to: &str) -> impl Iterator<Item = (String, String)> {
    EMBEDDED.iter().filter_map(move |&(path, text)| Some((format!("{to}{}", path.strip_prefix(from)?), text.into())))
}

/// The SDK's own manifest inherits from a workspace that the copy has left.
fn sdk_manifest() -> String {
    let parse = |text: &str| text.parse::<toml::Table>().expect("cargo has read it");
    let workspace = &parse(include_str!("../embedded/workspace.toml"))["workspace"];
    let sdk = parse(include_str!("../embedded/sdk.toml"));
    let inherit = |section: &str| {
        let mut table = sdk[section].as_table().expect("a section").clone();
        for (key, value) in table.iter_mut().filter(|(_, value)| value.get("workspace").is_some()) {
            *value = workspace[section][key].clone();
        }
        (section.to_owned(), table.into())
    };
    toml::Table::from_iter(["package", "dependencies"].map(inherit)).to_string()
}
