//! How each language's source becomes a component.

mod c;
mod component;
mod go;
mod javascript;
mod python;
mod rust;
mod tool;

pub(crate) use component::into_component;

use crate::project::{Language, Project};

pub(crate) struct Toolchain {
    pub(crate) main_source: &'static str,
    pub(crate) preparation: Option<&'static str>,
    /// Gives a component, or a core module that names its world.
    pub(crate) build: fn(&Project) -> anyhow::Result<Vec<u8>>,
}

pub(crate) fn of(language: Language) -> Toolchain {
    match language {
        Language::Rust => rust::TOOLCHAIN,
        Language::Python => python::TOOLCHAIN,
        Language::Javascript => javascript::TOOLCHAIN,
        Language::C => c::TOOLCHAIN,
        Language::Go => go::TOOLCHAIN,
    }
}

/// Where tools write what they build, within the project.
const OUTPUT: &str = "target/plugin.wasm";
