use std::net::{Ipv4Addr, SocketAddr};

use indexmap::IndexSet;

use super::security::listener_tls;
use super::setting::{Section, Setting, beside};
use crate::{AuthPlugin, Config, Server};

const SETTINGS: &[&str] = &[
    "listen",
    "admin_listen",
    "state_dir",
    "workers",
    "time_zone",
    "auth_plugin",
    "tls",
    "datacenter",
    "query_memory_mb",
    "total_memory_mb",
    "drain_ms",
    "log_format",
];
const AUTH_PLUGINS: &[(&str, AuthPlugin)] = &[
    ("mysql_native_password", AuthPlugin::MysqlNativePassword),
    ("caching_sha2_password", AuthPlugin::CachingSha2Password),
];

pub fn server(root: Section) -> Server {
    let section = root.get("server").and_then(|server| server.section(SETTINGS));
    let get = |name| section?.get(name);
    let listener = |name, port| get(name).and_then(address).unwrap_or((Ipv4Addr::LOCALHOST, port).into());
    let (listen, admin_listen) = (listener("listen", 8066), listener("admin_listen", 9066));
    let same_interface =
        listen.ip() == admin_listen.ip() || listen.ip().is_unspecified() || admin_listen.ip().is_unspecified();
    if same_interface && listen.port() == admin_listen.port() && listen.port() != 0 {
        let message = format!("clients and administrators both have port {}", listen.port());
        get("admin_listen").or(get("listen")).unwrap_or(root.setting).fail::<()>(message, "give each its own port");
    }
    let megabytes = |name, default| get(name).and_then(|size| size.number(1..=1 << 24)).unwrap_or(default);
    Server {
        listen,
        admin_listen,
        state_dir: get("state_dir")
            .and_then(Setting::path)
            .unwrap_or_else(|| beside(root.setting.origin(), "shardcat-state")),
        workers: get("workers").and_then(|workers| workers.number(1..=1024)),
        time_zone: get("time_zone").and_then(time_zone),
        auth_plugin: get("auth_plugin")
            .and_then(|plugin| plugin.choice("login method", AUTH_PLUGINS))
            .unwrap_or(AuthPlugin::MysqlNativePassword),
        tls: get("tls").and_then(listener_tls),
        datacenter: get("datacenter").and_then(Setting::string),
        query_memory_mb: megabytes("query_memory_mb", 512),
        total_memory_mb: megabytes("total_memory_mb", 2048),
        drain: std::time::Duration::from_millis(
            get("drain_ms").and_then(|it| it.number(0..=3_600_000)).unwrap_or(30_000),
        ),
        json_log: get("log_format")
            .and_then(|it| it.choice("log format", &[("text", false), ("json", true)]))
            .unwrap_or(false),
    }
}

pub fn check_datacenter(root: Section, config: &Config) -> Option<()> {
    let own = config.server.datacenter.as_deref()?;
    let known: IndexSet<_> = config.groups.iter().map(|group| group.datacenter.as_str()).collect();
    let setting = root.entries("server").into_iter().find(|setting| setting.name == "datacenter")?;
    known.contains(own).then_some(()).or_else(|| setting.report.unknown(setting.origin(), "data centre", own, known))
}

pub fn address(setting: Setting) -> Option<SocketAddr> {
    let address = setting.text()?.replace("localhost:", "127.0.0.1:").parse().ok();
    address.or_else(|| setting.must_be("an IP address and a port", "\"127.0.0.1:8066\""))
}

fn time_zone(setting: Setting) -> Option<String> {
    let (name, zones) = (setting.text()?, jiff::tz::db());
    match zones.get(name) {
        Ok(zone) => Some(zone.iana_name().unwrap_or(name).to_owned()),
        Err(_) if zones.is_definitively_empty() => {
            setting.fail("this system has no time zone database", "install the tzdata package")
        }
        Err(_) if !name.contains('/') => setting.must_be("the IANA name of a zone", "\"Asia/Shanghai\" or \"UTC\""),
        Err(_) => {
            setting.report.unknown(setting.origin(), "time zone", name, zones.available().map(|zone| zone.to_string()))
        }
    }
}
