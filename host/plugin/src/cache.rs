//! Compiled code on disk. It only saves time: a file that cannot be trusted is ignored and replaced.

use std::fs::{DirBuilder, File};
use std::io::{Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use wasmtime::component::Component;

const WRITABLE_BY_OTHERS: u32 = 0o022;

/// Each file holds a checksum, then the machine code.
pub(crate) struct Cache {
    folder: PathBuf,
}

impl Cache {
    pub(crate) fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned() }
    }

    pub(crate) fn read(&self, engine: &wasmtime::Engine, sha256: &str) -> Option<Component> {
        let mut file = File::open(self.path(sha256)).ok()?;
        let metadata = file.metadata().ok()?;
        if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & WRITABLE_BY_OTHERS != 0 {
            return None;
        }
        let mut contents = Vec::new();
        file.read_to_end(&mut contents).ok()?;
        let (stored, code) = contents.split_first_chunk()?;
        if *stored != checksum(sha256, code) {
            return None;
        }
        // SAFETY: only this user can have written the file, and the checksum shows that it is what `write` stored for
        // this component. wasmtime itself refuses code from another version, processor or configuration.
        #[allow(unsafe_code)]
        unsafe { Component::deserialize(engine, code) }.ok()
    }

    pub(crate) fn write(&self, sha256: &str, component: &Component) -> wasmtime::Result<()> {
        let code = component.serialize()?;
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&checksum(sha256, &code))?;
        file.write_all(&code)?;
        file.persist(self.path(sha256))?;
        Ok(())
    }

    fn path(&self, sha256: &str) -> PathBuf {
        self.folder.join(format!("{sha256}.compiled"))
    }
}

/// Covers the component's identity too, so that one plugin's code cannot pass as another's.
fn checksum(sha256: &str, code: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(sha256).chain_update(code).finalize().into()
}
