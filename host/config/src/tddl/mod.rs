//! Turns TDDL's Spring files and its group and atom records into a document.

mod cluster;
mod expressions;
mod numbered;
mod password;
mod records;
mod sequences;
mod spring;
mod tables;

use std::path::{Path, PathBuf};

use encoding_rs::UTF_8;
use rand::distr::{Alphanumeric, SampleString};

use self::cluster::Cluster;
use self::records::Records;
use self::spring::Beans;
use crate::document::{Draft, Item};
use crate::problems::Report;
use crate::text::{Source, read_bytes, whole_file};
use crate::xml;

pub fn read(paths: &[PathBuf], report: &Report) -> Option<Item> {
    let origin = whole_file(paths.first().map_or(Path::new("."), PathBuf::as_path));
    let (mut roots, mut records) = (Vec::new(), Records::default());
    for path in paths.iter().flat_map(|path| files(path)) {
        let Some(bytes) = read_bytes(&path, &whole_file(&path), report) else { continue };
        let source = Source::decode(&path, &bytes, UTF_8);
        if source.text.trim_start().starts_with('<') {
            roots.extend(xml::parse(&path, &bytes, report));
        } else if !records.add(&source, report) && paths.contains(&path) {
            let fix = "give a Mycat folder, or TDDL's Spring files and records named com.taobao.tddl...";
            report.problem(&whole_file(&path), "there is nothing to import in this file", fix);
        }
    }
    report.is_clean().then_some(())?;
    let beans = Beans::new(&roots, report);
    let cluster = Cluster::read(&beans, &records, report);
    report.is_clean().then_some(())?;
    if cluster.names.is_empty() {
        let fix = "also give the group and atom records, or the Spring file with `rwDataSourcePool`";
        return report.fail(&origin, "no file says where the databases are", fix);
    }
    let app_name = beans.of_class("TDataSource").find_map(|bean| bean.text("appName"));
    let schema_name = app_name.or(records.app_name()).unwrap_or("app");
    let mut schemas = Draft::new(&origin);
    schemas.define(schema_name, tables::schema(&beans, &cluster.names, &origin, report)?, report);

    let mut users = Draft::new(&origin);
    for name in ["app", "admin"] {
        let mut user = Draft::new(&origin);
        user.set("password", Alphanumeric.sample_string(&mut rand::rng(), 24));
        user.set_some("admin", (name == "admin").then_some(true));
        users.nest(name, user);
    }
    report
        .note(format!("TDDL has no logins. Clients use schema `{schema_name}` as user `app`, whose password is new."));

    let mut document = Draft::new(&origin);
    document.nest("users", users);
    document.nest("groups", cluster.groups);
    document.nest("nodes", cluster.nodes);
    document.nest("schemas", schemas);
    document.nest("sequences", sequences::sequences(&beans, &origin));
    report.is_clean().then(|| document.finish())
}

/// A folder stands for the files directly in it.
fn files(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = path.read_dir() else { return vec![path.to_owned()] };
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).filter(|path| path.is_file()).collect();
    files.sort();
    files
}
