//! Bindings and wrapping for compilers that make core modules, so that their users install no other tool.

use std::path::Path;

use anyhow::{Context, Result};
use wit_bindgen_core::wit_parser::{Resolve, WorldId};
use wit_bindgen_core::{Files, WorldGenerator};
use wit_component::{ComponentEncoder, StringEncoding};

use crate::project::Project;

const CORE_MODULE_HEADER: &[u8] = b"\0asm\x01\0\0\0";

pub(super) struct World {
    resolve: Resolve,
    id: WorldId,
}

impl World {
    pub(super) fn of(project: &Project) -> Result<Self> {
        let mut resolve = Resolve::default();
        let (package, _) = resolve.push_dir(project.folder.join("wit"))?;
        Ok(Self { id: resolve.select_world(&[package], Some(project.manifest.kind.world()))?, resolve })
    }

    /// Each interface's full name, with its name within the package.
    pub(super) fn short_names(&self) -> Vec<(String, String)> {
        let world = &self.resolve.worlds[self.id];
        let names = world.imports.keys().chain(world.exports.keys()).map(|key| self.resolve.name_world_key(key));
        names.filter_map(|name| Some((name.clone(), name.split(['/', '@']).nth(1)?.into()))).collect()
    }

    /// Paths, and their text.
    pub(super) fn bindings(&self, mut generator: Box<dyn WorldGenerator>) -> Result<Vec<(String, String)>> {
        let mut files = Files::default();
        generator.generate(&mut self.resolve.clone(), self.id, &mut files)?;
        files.iter().map(|(name, bytes)| Ok((name.into(), str::from_utf8(bytes)?.into()))).collect()
    }

    /// Records in a core module that it implements this world.
    pub(super) fn label(&self, mut module: Vec<u8>) -> Result<Vec<u8>> {
        wit_component::embed_component_metadata(&mut module, &self.resolve, self.id, StringEncoding::UTF8, false)?;
        Ok(module)
    }
}

pub(crate) fn into_component(built: Vec<u8>) -> Result<Vec<u8>> {
    if !built.starts_with(CORE_MODULE_HEADER) {
        return Ok(built);
    }
    let adapter = adapter()?;
    let wrap = || {
        ComponentEncoder::default().validate(true).module(&built)?.adapter("wasi_snapshot_preview1", &adapter)?.encode()
    };
    wrap().context("the compiled code does not fit the plugin interface")
}

fn adapter() -> Result<Vec<u8>> {
    let mut resolve = Resolve::default();
    let package = resolve.push_str(Path::new("adapter.wit"), include_str!("../../support/adapter.wit"))?;
    let world = World { id: resolve.select_world(&[package], None)?, resolve };
    world.label(wat::parse_str(include_str!("../../support/adapter.wat"))?)
}
