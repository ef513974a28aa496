//! The state folder: the notices that outlive a restart, and files that are known by their SHA-256.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

/// Each is a file, without etcd.
pub const DURABLE: [&str; 3] = ["plugins", "operations", "reshard"];

#[derive(Clone)]
pub struct Folder(pub PathBuf);

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

impl Folder {
    pub fn notice_path(&self, key: &str) -> PathBuf {
        self.0.join(format!("{key}.json"))
    }

    pub fn blob_path(&self, sha256: &str) -> PathBuf {
        self.0.join("components").join(sha256)
    }

    pub fn notices(&self) -> Result<BTreeMap<String, String>> {
        let read = |key: &str| Some(read(&self.notice_path(key)).transpose()?.map(|text| (key.to_owned(), text)));
        DURABLE.into_iter().filter_map(read).collect()
    }

    pub fn blob(&self, digest: &str) -> Result<Vec<u8>> {
        let path = self.blob_path(digest);
        let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(sha256(&bytes) == digest, "{} is damaged. Restore it", path.display());
        Ok(bytes)
    }

    /// After a crash the file is either the old one or the new one. Only its owner can read it.
    pub fn write(&self, path: &Path, bytes: Option<&[u8]>) -> Result<()> {
        let write = || {
            let folder = path.parent().context("a file has a folder")?;
            fs::create_dir_all(folder)?;
            match bytes {
                None if path.exists() => fs::remove_file(path)?,
                None => {}
                Some(bytes) => {
                    let mut file = tempfile::NamedTempFile::new_in(folder)?;
                    file.write_all(bytes)?;
                    file.as_file().sync_all()?;
                    file.persist(path)?;
                }
            }
            anyhow::Ok(File::open(folder)?.sync_all()?)
        };
        write().with_context(|| format!("cannot write to the state folder {}", self.0.display()))
    }

    /// What tells this proxy from others, also after a restart.
    pub fn proxy_id(&self) -> Result<String> {
        let (path, new) = (self.0.join("proxy-id"), format!("{:08x}", rand::random::<u32>()));
        read(&path)?
            .map_or_else(|| self.write(&path, Some(new.as_bytes())).map(|()| new), |id| Ok(id.trim().to_owned()))
    }

    /// A file that cannot be removed only takes up room.
    pub fn prune(&self, is_used: impl Fn(&str) -> bool) {
        for file in fs::read_dir(self.0.join("components")).into_iter().flatten().flatten() {
            if file.file_name().to_str().is_some_and(|name| name.len() == 64 && !is_used(name)) {
                fs::remove_file(file.path()).ok();
            }
        }
    }
}

fn read(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        text => text.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}
