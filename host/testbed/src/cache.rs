//! The user's cache folder, whose entries are each made once, by one process, and never seen half made.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub struct Entry {
    path: PathBuf,
}

impl Entry {
    pub fn named(name: &str) -> Result<Self> {
        let base = std::env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
            .or_else(|| Some(std::env::home_dir()?.join(".cache")))
            .context("there is no cache folder; set HOME or XDG_CACHE_HOME")?;
        Ok(Self { path: base.join("shardcat").join(name) })
    }

    /// Exists while the entry is being made. A conda prefix cannot be renamed, so entries are made in place.
    fn unfinished(&self) -> PathBuf {
        self.path.with_added_extension("unfinished")
    }

    pub fn get(&self) -> Option<&Path> {
        (self.path.exists() && !self.unfinished().exists()).then_some(&self.path)
    }

    /// `make` is given a path that does not exist yet.
    pub fn get_or_make(self, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let _lock = self.lock().with_context(|| {
            format!("cannot write to {}; point XDG_CACHE_HOME at a folder of yours", self.path.display())
        })?;
        if self.get().is_none() {
            File::create(self.unfinished())?;
            if self.path.exists() {
                fs::remove_dir_all(&self.path)?;
            }
            make(&self.path)?;
            fs::remove_file(self.unfinished())?;
        }
        Ok(self.path)
    }

    fn lock(&self) -> std::io::Result<File> {
        fs::create_dir_all(self.path.parent().unwrap_or(&self.path))?;
        let file = File::create(self.path.with_added_extension("lock"))?;
        file.lock()?;
        Ok(file)
    }
}
