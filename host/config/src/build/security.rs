//! Passwords and TLS.

use super::setting::{Section, Setting};
use crate::text::Source;
use crate::{BackendTls, ListenerTls, Password, Secret, TlsIdentity};

const SOURCES: &str = "\"...\", { env = \"NAME\" } or { file = \"path\" }";

/// Text, or a table that says where the text is.
pub fn secret(setting: Setting) -> Option<Secret> {
    if !setting.is_table() {
        return setting.text().map(Secret::new);
    }
    let section = setting.section(&["env", "file"])?;
    let text = match (section.get("env"), section.get("file")) {
        (Some(name), None) => from_environment(name)?,
        (None, Some(path)) => from_file(path)?,
        _ => return setting.must_be("text, or say where the text is", SOURCES),
    };
    if text.is_empty() {
        return setting.fail(format!("`{}` is read as empty", setting.name), "put it there, or write \"\" for none");
    }
    Some(Secret::new(text))
}

fn from_environment(name: Setting) -> Option<String> {
    let text = std::env::var(name.text()?).ok();
    text.or_else(|| name.fail("this environment variable is not set", "set it in shardcat's environment"))
}

fn from_file(path: Setting) -> Option<String> {
    let source = Source::read(&path.path()?, path.origin(), path.report)?;
    Some(source.text.trim_matches('\n').to_owned())
}

pub fn password(user: Section) -> Option<Password> {
    let Some(hash) = user.get("password_hash") else {
        return secret(user.require("password", "\"...\"")?).map(|clear| Password::new(clear.expose()));
    };
    if user.get("password").is_some() {
        return hash.fail("there is both a `password` and a `password_hash`", "remove one");
    }
    Password::from_hash(secret(hash)?.expose()).or_else(|| {
        hash.must_be("a hash from SHOW CREATE USER", "\"*6BB4837E...\", or \"0x24412430...\" for caching_sha2_password")
    })
}

pub fn listener_tls(setting: Setting) -> Option<ListenerTls> {
    let section = setting.section(&["certificate", "key", "required"])?;
    let tls = ListenerTls { identity: identity(section)?, required: section.flag("required", true) };
    usable(tls.load(), setting).map(|_| tls)
}

/// None also if it is turned off.
pub fn backend_tls(setting: Setting) -> Option<BackendTls> {
    if !setting.is_table() {
        return setting.flag()?.then_some(BackendTls { ca: None, name: None, identity: None });
    }
    let section = setting.section(&["ca", "name", "certificate", "key"])?;
    let identity = section.get("certificate").or(section.get("key")).and_then(|_| identity(section));
    let tls = BackendTls { ca: section.get("ca").and_then(Setting::path), name: section.string("name"), identity };
    usable(tls.load(), setting).map(|_| tls)
}

fn identity(section: Section) -> Option<TlsIdentity> {
    let certificate = section.require("certificate", "\"cert.pem\"").and_then(Setting::path);
    let key = section.require("key", "\"key.pem\"").and_then(Setting::path);
    Some(TlsIdentity { certificate: certificate?, key: key? })
}

fn usable<T>(loaded: std::io::Result<T>, setting: Setting) -> Option<T> {
    loaded.map_or_else(|error| setting.fail(error.to_string(), "name PEM files that belong together"), Some)
}
