//! Explains misplaced rows, by looking for a setting under which they are in place.

use std::sync::Arc;

use shardcat_config::{Config, Function, PluginRef};
use shardcat_placement::Layout;

use super::audit::sample_reach;
use crate::Control;
use crate::backend::Place;
use crate::rows::scan::{Findings, Subject, one_copy_each};

/// The property by which a plugin imitates a release, and one release from each side of the change that moved rows.
const RELEASE: &str = "mycat_release";
const RELEASES: [&str; 2] = ["1.6.7.3", "1.6.7.6"];
/// The likeliest first. The rest give each remaining whole hour.
const ZONES: [&str; 22] = [
    "Asia/Shanghai",
    "UTC",
    "Asia/Tokyo",
    "Asia/Kolkata",
    "Asia/Bangkok",
    "Asia/Dhaka",
    "Asia/Karachi",
    "Asia/Dubai",
    "Europe/Moscow",
    "Europe/Athens",
    "Europe/Berlin",
    "Europe/London",
    "America/Sao_Paulo",
    "America/Halifax",
    "America/New_York",
    "America/Chicago",
    "America/Denver",
    "America/Los_Angeles",
    "America/Anchorage",
    "Pacific/Honolulu",
    "Australia/Sydney",
    "Pacific/Auckland",
];

/// `count` says how many rows of how many.
pub async fn report(control: &Control, subject: &Subject, findings: &Findings, count: &str) {
    let (id, examples) = (&subject.id, findings.describe_examples(control, &subject.layout));
    tracing::warn!(
        "{id} has misplaced rows ({count}), so it is read from every shard: {examples}. {}. Correct the configuration \
         and restart, or move the rows with `shardcat verify {id} --repair`",
        guess(control, subject, findings).await
    );
}

pub async fn guess(control: &Control, subject: &Subject, findings: &Findings) -> String {
    let Some(function) = subject.layout.function() else { return "They are not beside their parents' rows".to_owned() };
    let releases = RELEASES.iter().filter(|_| matches!(function.plugin, PluginRef::Builtin(_)));
    let candidates = releases.map(|release| (Some(*release), None)).chain(ZONES.map(|zone| (None, Some(zone))));
    for (release, zone) in candidates.collect::<Vec<_>>() {
        let (mut config, mut function) = (Config::clone(&control.config()), function.clone());
        config.server.time_zone = zone.map(str::to_owned).or(config.server.time_zone);
        function.properties.extend(release.map(|release| (RELEASE.to_owned(), release.to_owned())));
        if let Some(layout) = build(control, subject, config, function).await
            && explains(control, &Subject { layout, ..subject.clone() }, findings).await
        {
            let (cause, toml, mycat) = match release {
                Some(_) => ("by another Mycat release", RELEASE, "shardcat.mycatRelease"),
                None => ("in another time zone", "time_zone", "shardcat.timeZone"),
            };
            let value = release.or(zone).unwrap_or_default();
            let setting = match subject.id.is_from_mycat(&control.config()) {
                true => format!("<property name=\"{mycat}\">{value}</property> in server.xml"),
                false => format!("{toml} = \"{value}\""),
            };
            return format!("Likely cause: they were placed {cause}. They fit {setting}");
        }
    }
    "No other Mycat release or time zone explains them: the rule or the order of nodes may have changed, or they were \
     written directly"
        .to_owned()
}

async fn build(control: &Control, subject: &Subject, config: Config, function: Function) -> Option<Arc<Layout>> {
    let (id, plugin) = (subject.id.clone(), subject.layout.plugin()?.clone());
    let current = control.changes.current();
    let built = current.functions.blocking(move |functions| {
        Ok(functions.family_with(&config, &id.root(&config), &plugin, &function)?.remove(&id))
    });
    let layout = built.await.ok()??;
    Some(control.model().spell(&layout))
}

/// Tries the known strays first, which needs no server.
async fn explains(control: &Control, candidate: &Subject, findings: &Findings) -> bool {
    let shards = Place::all(&control.config(), &candidate.layout);
    for stray in &findings.examples {
        let homes = candidate.layout.locate(&stray.key).await;
        if !matches!(homes.as_deref(), Ok([Ok(home)]) if shards[home.shard as usize].contains(&stray.place)) {
            return false;
        }
    }
    let sample = candidate.scan(control, &one_copy_each(&shards, |_| true), sample_reach(control)).await;
    sample.is_ok_and(|sample| sample.misplaced == 0)
}
