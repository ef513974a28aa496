//! The console's files, which are part of the program.

use super::http::{Response, respond};

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../console/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "index.html",
    "icon.svg",
    "theme.css",
    "parts.css",
    "main.js",
    "lib/api.js",
    "lib/chart.js",
    "lib/diff.js",
    "lib/dom.js",
    "lib/editor.js",
    "lib/format.js",
    "lib/live.js",
    "lib/parts.js",
    "lib/plan.js",
    "lib/skew.js",
    "lib/topology.js",
    "pages/configuration.js",
    "pages/login.js",
    "pages/overview.js",
    "pages/plugins.js",
    "pages/resharding.js",
    "pages/servers.js",
    "pages/shards.js",
    "pages/sql.js",
    "pages/statements.js",
];

pub fn find(path: &str) -> Option<Response> {
    let wanted = if path == "/" { "index.html" } else { path.strip_prefix('/')? };
    let &(name, text) = FILES.iter().find(|(name, _)| *name == wanted)?;
    let content_type = match name.rsplit('.').next()? {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Some(respond(content_type, text))
}
