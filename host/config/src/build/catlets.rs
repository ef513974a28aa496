//! The Catlets that the configuration names. Whether their properties suit them is for each to say.

use super::function::{pairs, plugin, property};
use super::setting::Setting;
use crate::{Catlet, PluginRef};

pub fn catlet(entry: Setting) -> Option<Catlet> {
    let section = entry.section(&["plugin", "properties"])?;
    let properties = pairs(section, "properties", property);
    let plugin = section.get("plugin").map_or(Some(PluginRef::Builtin(entry.name.to_owned())), plugin)?;
    Some(Catlet { plugin, properties: properties?, origin: entry.origin().clone() })
}
