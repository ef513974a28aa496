//! The `<system>` part of server.xml, with our own `shardcat.*` properties, which Mycat ignores.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;

use indexmap::IndexMap;

use super::{properties, properties_file};
use crate::document::Draft;
use crate::problems::Report;
use crate::text::{Source, read_bytes, whole_file};
use crate::xml::Element;
use crate::{Origin, names};

pub const NEWEST_RELEASE: &str = "1.6.7.6";
const OUR_PROPERTIES: &[&str] =
    &["shardcat.mycatRelease", "shardcat.timeZone", "shardcat.exactKeys", "shardcat.stateDir"];

pub struct System {
    pub server: Draft,
    pub limits: Draft,
    pub release: Option<String>,
    pub has_time_zone: bool,
    /// Each `table` or `schema.table`, and where it is listed.
    pub exact_keys: Vec<(String, Origin)>,
    pub sequence_handler: Option<(String, Origin)>,
}

impl System {
    pub fn read(root: &Element, folder: &Path, report: &Report) -> Self {
        let mut settings = IndexMap::new();
        for system in root.all("system") {
            system.allow_only(&[], &["property"], report);
            settings.extend(properties(system, report));
        }
        let mut server = Draft::new(&root.origin);
        listeners(&mut settings, &mut server, report);
        let [release, zone, exact_keys, state_dir] =
            [0, 1, 2, 3].map(|ours| settings.shift_remove(OUR_PROPERTIES[ours]));
        let zone = zone.map(|zone| (zone.text().to_owned(), zone.origin.clone())).or_else(|| jvm_zone(folder, report));
        if let Some((zone, origin)) = &zone {
            server.set_at("time_zone", iana_name(zone), origin);
        }
        let state_dir = state_dir.and_then(|property| std::path::absolute(folder.join(property.text())).ok());
        server.set_some("state_dir", state_dir.map(|path| path.display().to_string()));
        let sequence_handler = sequence_handler(&mut settings, report);
        let limits = timeouts(&mut settings, &root.origin, report);
        for (name, property) in settings {
            unused(name, property, report);
        }
        if properties_file(&folder.join("myid.properties"), report).get("loadZk").is_some_and(|(on, _)| on == "true") {
            report.note("myid.properties sets loadZk, but ZooKeeper is not read. Check that this folder is current.");
        }
        let exact_keys = exact_keys
            .iter()
            .flat_map(|list| names::split(list.text()).map(|table| (table.to_lowercase(), list.origin.clone())));
        Self {
            server,
            limits,
            release: release.and_then(|release| checked_release(release, report)),
            has_time_zone: zone.is_some(),
            exact_keys: exact_keys.collect(),
            sequence_handler,
        }
    }
}

fn listeners(settings: &mut IndexMap<&str, &Element>, server: &mut Draft, report: &Report) {
    let address = settings.shift_remove("bindIp").and_then(|property| {
        let address = property.text().replace("localhost", "127.0.0.1").parse::<IpAddr>().ok();
        address
            .or_else(|| report.fail(&property.origin, "`bindIp` must be an IP address", "write one, such as 0.0.0.0"))
    });
    if address.is_none() {
        report.note("server.xml sets no bindIp, so only this machine can connect. Mycat's default was 0.0.0.0.");
    }
    for (ours, theirs, default) in [("listen", "serverPort", 8066), ("admin_listen", "managerPort", 9066)] {
        let port = settings.shift_remove(theirs).and_then(|property| {
            let port = property.text().parse().ok();
            port.or_else(|| report.fail(&property.origin, format!("`{theirs}` is not a port"), "write 1 to 65535"))
        });
        let address = SocketAddr::new(address.unwrap_or(Ipv4Addr::LOCALHOST.into()), port.unwrap_or(default));
        server.set(ours, address.to_string());
    }
}

fn timeouts(settings: &mut IndexMap<&str, &Element>, origin: &Origin, report: &Report) -> Draft {
    let mut limits = Draft::new(origin);
    for (ours, theirs, unit) in
        [("statement_timeout_ms", "sqlExecuteTimeout", 1000), ("idle_timeout_ms", "idleTimeout", 1)]
    {
        let Some(property) = settings.shift_remove(theirs) else { continue };
        match property.text().parse::<i64>() {
            Ok(count) => limits.set_at(ours, count.saturating_mul(unit), &property.origin),
            Err(_) => report.problem(&property.origin, format!("`{theirs}` is not a number"), "write a whole number"),
        }
    }
    limits
}

/// Each release reads one of the two spellings.
fn sequence_handler(settings: &mut IndexMap<&str, &Element>, report: &Report) -> Option<(String, Origin)> {
    let [older, newer] = ["sequnceHandlerType", "sequenceHandlerType"].map(|name| settings.shift_remove(name));
    if let Some((older, _)) = older.zip(newer).filter(|(older, newer)| older.text() != newer.text()) {
        let fix = "keep the one that your Mycat read: `sequenceHandlerType` from 1.6.7.5 on";
        report.problem(&older.origin, "`sequnceHandlerType` and `sequenceHandlerType` differ", fix);
    }
    newer.or(older).map(|property| (property.text().to_owned(), property.origin.clone()))
}

/// Accepts a version as Mycat's own files spell it, such as `1.6.7.1-release`.
fn checked_release(property: &Element, report: &Report) -> Option<String> {
    let version = property.text().split('-').next().unwrap_or_default();
    if version.starts_with("1.") && version.split('.').all(|part| part.parse::<u8>().is_ok()) {
        return Some(version.to_owned());
    }
    report.fail(&property.origin, "this is not a release of Mycat 1", format!("write it like {NEWEST_RELEASE}"))
}

/// The zone that Mycat's start-up script gives the JVM.
fn jvm_zone(folder: &Path, report: &Report) -> Option<(String, Origin)> {
    let path = Some(folder.join("wrapper.conf")).filter(|path| path.exists())?;
    let source = Source::decode(&path, &read_bytes(&path, &whole_file(&path), report)?, encoding_rs::UTF_8);
    let zones = source.lines().filter(|(_, line)| !line.starts_with('#')).filter_map(|(origin, line)| {
        let zone = line.split_once("-Duser.timezone=")?.1.split_whitespace().next()?;
        Some((zone.trim_matches('"').to_owned(), origin))
    });
    zones.last()
}

/// Java's `GMT+8` is the IANA zone `Etc/GMT-8`.
fn iana_name(zone: &str) -> String {
    let hours = zone.strip_prefix("GMT").and_then(|offset| offset.trim_end_matches(":00").parse::<i8>().ok());
    hours.map_or_else(|| zone.to_owned(), |hours| format!("Etc/GMT{:+}", -i16::from(hours)))
}

fn unused(name: &str, property: &Element, report: &Report) {
    let (value, origin) = (property.text(), &property.origin);
    let is_mycats_own = ["io.mycat.", "org.opencloudb."].iter().any(|package| value.starts_with(package));
    match name {
        _ if name.to_lowercase().starts_with("shardcat") => {
            report.unknown::<()>(origin, "property", name, OUR_PROPERTIES);
        }
        "nonePasswordLogin" if value != "0" => report.problem(
            origin,
            "`nonePasswordLogin` lets anyone in under any name, which is not supported",
            "set it to 0, and give clients a user's name and password",
        ),
        "sqlInterceptor" if !is_mycats_own => report.problem(
            origin,
            format!("the Java class {value} may rewrite or refuse statements, and cannot be run"),
            "remove `sqlInterceptor` once nothing depends on it",
        ),
        "txIsolation" => report.note("txIsolation is not applied: sessions start at the servers' own isolation level."),
        _ => report.ignored(name),
    }
}
