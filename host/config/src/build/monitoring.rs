//! `[monitor]` and `[limits]`.

use std::time::Duration;

use super::server::address;
use super::setting::{Defined, Section, Setting};
use crate::document::Value;
use crate::{ConsoleAccess, Group, HttpListen, Limit, Limits, Monitoring, Timeouts, User};

const MONITOR: &[&str] = &["listen", "console", "host_names", "slow_ms", "slow_literals"];
const CONSOLE: &[(&str, ConsoleAccess)] =
    &[("local", ConsoleAccess::Local), ("remote", ConsoleAccess::Remote), ("off", ConsoleAccess::Off)];
const TIMEOUTS: &[&str] = &["statement_timeout_ms", "idle_timeout_ms", "idle_transaction_timeout_ms"];
const LIMIT: &[&str] = &["per_second", "concurrent"];
/// The servers' default `wait_timeout`.
const IDLE: Duration = Duration::from_secs(8 * 3600);
const YEAR_MS: i64 = 365 * 24 * 3_600_000;

pub fn monitoring(root: Section) -> Monitoring {
    let section = root.get("monitor").and_then(|monitor| monitor.section(MONITOR));
    let get = |name| section?.get(name);
    Monitoring {
        listen: get("listen").and_then(listen).unwrap_or(HttpListen::Usual),
        console: get("console").and_then(|it| it.choice("console setting", CONSOLE)).unwrap_or(ConsoleAccess::Local),
        host_names: get("host_names").and_then(|names| names.each(host_name)).unwrap_or_default(),
        slow: Duration::from_millis(get("slow_ms").and_then(|it| it.number(0..=YEAR_MS)).unwrap_or(1000)),
        slow_literals: get("slow_literals").and_then(Setting::flag).unwrap_or(false),
    }
}

fn listen(setting: Setting) -> Option<HttpListen> {
    match &setting.item.value {
        Value::Text(text) if text == "off" => Some(HttpListen::Off),
        _ => address(setting).map(HttpListen::At),
    }
}

fn host_name(setting: Setting) -> Option<String> {
    let name = setting.string()?.to_ascii_lowercase();
    let is_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
    is_name.then_some(name).or_else(|| setting.must_be("host names without a port", "\"proxy1.example.com\""))
}

pub fn limits(root: Section, users: &Defined<User>, groups: &Defined<Group>) -> Limits {
    let usual = Timeouts { idle: Some(IDLE), ..Timeouts::default() };
    let Some(section) = root.get("limits").and_then(|it| it.section(&[TIMEOUTS, &["users", "groups"]].concat())) else {
        return Limits { timeouts: usual, ..Limits::default() };
    };
    let common = timeouts(section, usual);
    let user = |entry: Setting| {
        users.position(entry.name, entry)?;
        let own = entry.section(&[LIMIT, TIMEOUTS].concat())?;
        Some((entry.name.to_owned(), (limit(own), timeouts(own, common))))
    };
    let group = |entry: Setting| {
        groups.position(entry.name, entry)?;
        Some((entry.name.to_owned(), limit(entry.section(LIMIT)?)))
    };
    Limits {
        timeouts: common,
        users: section.entries("users").into_iter().filter_map(user).collect(),
        groups: section.entries("groups").into_iter().filter_map(group).collect(),
    }
}

fn limit(section: Section) -> Limit {
    let get = |name| section.positive(name, Limit::MOST.into());
    Limit { per_second: get("per_second"), concurrent: get("concurrent") }
}

/// Zero turns one off.
fn timeouts(section: Section, inherited: Timeouts) -> Timeouts {
    let get = |name, inherited| match section.get(name).and_then(|it| it.number(0..=YEAR_MS)) {
        Some(0) => None,
        given => given.map(Duration::from_millis).or(inherited),
    };
    Timeouts {
        statement: get("statement_timeout_ms", inherited.statement),
        idle: get("idle_timeout_ms", inherited.idle),
        idle_transaction: get("idle_transaction_timeout_ms", inherited.idle_transaction),
    }
}
