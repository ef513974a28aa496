//! A folder that holds one plugin's source.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::{starter, toolchain};

const MANIFEST: &str = "plugin.toml";
const LONGEST_NAME: usize = 64;
/// Generated for the compiler and the editor by each build.
pub(crate) const BINDINGS: &str = "bindings";
/// Intermediate files.
pub(crate) const SCRATCH: &str = "target";
const NOT_SOURCE: [&str; 5] = [BINDINGS, SCRATCH, ".venv", "__pycache__", "node_modules"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "js")]
    Javascript,
    C,
    Go,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Says which shard holds a key
    Partition,
    /// Routes or answers statements
    Catlet,
}

impl Kind {
    pub(crate) fn world(self) -> &'static str {
        match self {
            Self::Partition => "partitioner",
            Self::Catlet => "catlet",
        }
    }
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Manifest {
    pub(crate) name: String,
    pub(crate) language: Language,
    pub(crate) kind: Kind,
}

pub struct Project {
    /// Absolute.
    pub(crate) folder: PathBuf,
    pub(crate) manifest: Manifest,
}

impl Project {
    /// Fills a new or empty folder, whose name becomes the plugin's.
    pub fn create(folder: &Path, language: Language, kind: Kind) -> Result<Self> {
        let folder = std::path::absolute(folder)?;
        let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        check_name(&name)?;
        let is_free = fs::read_dir(&folder).map_or(!folder.exists(), |mut entries| entries.next().is_none());
        ensure!(is_free, "{} already exists: choose another name", folder.display());
        let project = Self { folder, manifest: Manifest { name, language, kind } };
        for (path, text) in starter::files(&project.manifest) {
            project.write(path, text)?;
        }
        project.write(".gitignore", format!("*.wasm\n{}/\n", NOT_SOURCE.join("/\n")))?;
        project.write(MANIFEST, toml::to_string(&project.manifest)?)?;
        Ok(project)
    }

    /// The project that `folder` is, or lies in.
    pub fn open(folder: &Path) -> Result<Self> {
        let start = fs::canonicalize(folder).with_context(|| format!("cannot open {}", folder.display()))?;
        let folder = start.ancestors().find(|folder| folder.join(MANIFEST).is_file()).with_context(|| {
            format!("{} has no {MANIFEST}: name a folder that `shardcat plugin new` made", start.display())
        })?;
        let path = folder.join(MANIFEST);
        let read = || -> Result<Manifest> {
            let manifest: Manifest = toml::from_str(&fs::read_to_string(&path)?)?;
            check_name(&manifest.name).map(|()| manifest)
        };
        Ok(Self { folder: folder.into(), manifest: read().with_context(|| path.display().to_string())? })
    }

    /// Where [`Self::build`] puts the component.
    pub fn component(&self) -> PathBuf {
        self.folder.join(format!("{}.wasm", self.manifest.name))
    }

    /// A folder for the component's machine code, which takes seconds to make. A build empties it.
    pub fn cache(&self) -> PathBuf {
        self.folder.join(SCRATCH).join("compiled")
    }

    /// The file to edit first, within the folder.
    pub fn main_source(&self) -> &'static str {
        toolchain::of(self.manifest.language).main_source
    }

    /// What to run once in the folder, before the first build.
    pub fn preparation(&self) -> Option<&'static str> {
        toolchain::of(self.manifest.language).preparation
    }

    /// Runs the language's tools, which print to this process's standard error.
    pub fn build(&self) -> Result<()> {
        // A failed build must not leave an older component to be loaded in its place.
        let _ = fs::remove_file(self.component());
        let _ = fs::remove_dir_all(self.cache());
        let _ = fs::remove_dir_all(self.folder.join(BINDINGS));
        fs::create_dir_all(self.folder.join(SCRATCH))?;
        let start = SystemTime::now();
        let built = (toolchain::of(self.manifest.language).build)(self)?;
        self.write(self.component(), toolchain::into_component(built)?)?;
        // An edit made during the build is not in it.
        Ok(fs::File::options().write(true).open(self.component())?.set_modified(start)?)
    }

    /// True if no source has changed since the last build began.
    pub fn is_built(&self) -> bool {
        let built = fs::metadata(self.component()).and_then(|file| file.modified());
        built.and_then(|built| has_source_after(&self.folder, built)).is_ok_and(|has_newer| !has_newer)
    }

    pub(crate) fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<()> {
        let path = self.folder.join(path);
        fs::create_dir_all(path.parent().unwrap_or(&self.folder))
            .and_then(|()| fs::write(&path, contents))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    pub(crate) fn read(&self, path: impl AsRef<Path>) -> Result<Vec<u8>> {
        let path = self.folder.join(path);
        fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
    }
}

/// The name becomes that of a file, a crate, an npm package and a Go module.
fn check_name(name: &str) -> Result<()> {
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || matches!(letter, '-' | '_'));
    ensure!(
        is_plain && name.len() <= LONGEST_NAME,
        "{name:?} cannot name a plugin: use up to {LONGEST_NAME} letters, digits, `-` and `_`, starting with a letter"
    );
    Ok(())
}

fn has_source_after(folder: &Path, time: SystemTime) -> std::io::Result<bool> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        if name.as_encoded_bytes().starts_with(b".") || NOT_SOURCE.iter().any(|other| name == *other) {
            continue;
        }
        let path = entry.path();
        // A folder's own time tells of a file that was removed from it.
        if path.metadata()?.modified()? > time || entry.file_type()?.is_dir() && has_source_after(&path, time)? {
            return Ok(true);
        }
    }
    Ok(false)
}
