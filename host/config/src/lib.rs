//! The configuration model and its readers. Opens no socket and runs no plugin.
//!
//! Each reader turns its files into a `document`, which has the shape of the TOML file. `build` checks a document
//! and makes the model from it, and `import` prints the same document, so the two cannot disagree.

mod backend;
mod build;
mod cluster;
mod document;
mod java;
mod model;
mod monitoring;
mod mycat;
mod names;
mod password;
mod problems;
mod revision;
mod sequences;
mod tddl;
mod text;
mod tls;
mod toml;
mod xml;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use cluster::*;
pub use model::*;
pub use monitoring::*;
pub use password::Password;
pub use problems::Problems;
use problems::Report;
pub use sequences::*;
pub use text::map_file_text;
pub use tls::{BackendTls, ListenerTls, TlsIdentity, pem};

#[derive(Clone, Debug)]
pub struct Loaded {
    pub config: Config,
    pub bundle: Bundle,
    /// Things that the operator should know, none of which stops the configuration from being served.
    pub notes: Vec<String>,
}

/// A configuration as TOML with its map files, to be loaded later or elsewhere. Passwords that it takes from files or
/// the environment, certificates and plugins are not in it.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bundle {
    /// The file that relative paths start from.
    pub path: PathBuf,
    pub toml: String,
    pub maps: BTreeMap<PathBuf, String>,
}

impl std::fmt::Debug for Bundle {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}", self.path.display())
    }
}

impl Bundle {
    /// A map file that it lacks is read from the disk.
    pub fn load(&self) -> Result<Loaded, Problems> {
        let report = Report::default();
        report.maps.replace(self.maps.clone());
        let source = text::Source::from_utf8(&self.path, self.toml.as_bytes(), &report);
        finish(source.and_then(|source| Some((toml::parse(&source, &report)?, source.text))), &self.path, report)
    }

    pub fn is_from_mycat(&self) -> bool {
        self.path.extension().is_some_and(|extension| extension == "xml")
    }
}

/// It has no `Debug`, because the text holds passwords.
pub struct Imported {
    /// A configuration that needs no other file.
    pub toml: String,
    pub notes: Vec<String>,
}

/// Reads and checks a TOML file or a Mycat `conf` folder.
pub fn load(path: &Path) -> Result<Loaded, Problems> {
    let report = Report::default();
    let (read, file) = match mycat::folder(path) {
        Some(folder) => {
            let with_text = |document| (toml::print(&document), document);
            (
                mycat::read(&folder, &report).map(with_text).map(|(text, document)| (document, text)),
                folder.join("schema.xml"),
            )
        }
        None if path.is_dir() || path.extension().is_some_and(|extension| extension == "xml") => {
            let message = "this is neither a TOML file nor a Mycat folder with a schema.xml";
            let fix = "name one of those; `shardcat import` makes a TOML file from TDDL's files";
            (report.fail(&text::whole_file(path), message, fix), path.to_owned())
        }
        None => {
            let source = text::Source::read(path, &text::whole_file(path), &report);
            (source.and_then(|source| Some((toml::parse(&source, &report)?, source.text))), path.to_owned())
        }
    };
    finish(read, &file, report)
}

fn finish(read: Option<(document::Item, String)>, file: &Path, report: Report) -> Result<Loaded, Problems> {
    let built = read.and_then(|(document, toml)| Some((build::config(&document, &report)?, toml)));
    let (path, maps) = (std::path::absolute(file).unwrap_or_else(|_| file.to_owned()), report.maps.take());
    report.finish(built).map(|((config, toml), notes)| Loaded { config, bundle: Bundle { path, toml, maps }, notes })
}

/// Translates a Mycat `conf` folder, or TDDL's Spring files and its group and atom records.
pub fn import(paths: &[PathBuf]) -> Result<Imported, Problems> {
    let report = Report::default();
    let folders: Vec<_> = paths.iter().filter_map(|path| mycat::folder(path)).collect();
    let document = match folders.first() {
        Some(first) if folders.iter().all(|folder| folder == first) => mycat::read(first, &report),
        Some(first) => report.fail(&text::whole_file(first), "there are several Mycat folders", "import one at a time"),
        None => tddl::read(paths, &report),
    };
    let checked = document.filter(|document| build::config(document, &report).is_some());
    report.finish(checked).map(|(document, notes)| Imported { toml: toml::print(&document), notes })
}
