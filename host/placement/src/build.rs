//! Makes layouts from a configuration, and collects what is wrong with it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use shardcat_config::{Config, Function, Origin, Placement, PluginRef, Problem, Schema, Sharding, Table, TextKeys};
use shardcat_plugin::{Cause, Node, Plugin, PluginError, Setup, ZonePeriod, limits};

use crate::collation::Collation;
use crate::engine::RuleEngine;
use crate::layout::{Layout, Placer, Rule, Shard};
use crate::zone;

/// In a physical table's name, stands for the logical table's.
const LOGICAL_NAME: &str = "{table}";
const LONGEST_NAME: usize = 64;

type Tables = BTreeMap<String, Arc<Layout>>;

pub(crate) struct Builder<'a> {
    engine: &'a RuleEngine,
    config: &'a Config,
    zone: Result<Vec<ZonePeriod>, jiff::Error>,
    plugins: Vec<(&'a PluginRef, Result<Plugin, PluginError>)>,
    problems: Vec<Problem>,
}

impl<'a> Builder<'a> {
    pub(crate) fn new(engine: &'a RuleEngine, config: &'a Config) -> Self {
        let zone = zone::periods(config.server.time_zone.as_deref());
        Self { engine, config, zone, plugins: Vec::new(), problems: Vec::new() }
    }

    pub(crate) fn finish<T>(self, built: T) -> Result<T, Vec<Problem>> {
        if self.problems.is_empty() { Ok(built) } else { Err(self.problems) }
    }

    pub(crate) fn schema(&mut self, schema: &'a Schema) -> Tables {
        let mut built = Tables::new();
        for table in schema.tables.values() {
            let pattern = match &table.placement {
                Placement::Plain(node) => Ok(Layout::single(LOGICAL_NAME, vec![*node])),
                Placement::Global(nodes) => Ok(Layout::single(LOGICAL_NAME, nodes.clone())),
                Placement::Sharded(sharding) => self
                    .plugin(&sharding.function.plugin)
                    .map_err(|error| plugin_problem(table, &error))
                    .and_then(|plugin| self.sharded(table, sharding, &plugin, &sharding.function)),
                Placement::Child { .. } => {
                    self.problems.extend(check_ancestry(schema, table).err());
                    continue;
                }
            };
            self.add_family(schema, table, pattern, &mut built);
        }
        built
    }

    pub(crate) fn replacing(&mut self, schema: &str, name: &str, plugin: &Plugin, function: &Function) -> Tables {
        let mut built = Tables::new();
        let found = self.config.schemas.get(schema).and_then(|it| Some((it, it.tables.get(&name.to_lowercase())?)));
        if let Some((schema, table @ Table { placement: Placement::Sharded(sharding), .. })) = found {
            let pattern = self.sharded(table, sharding, plugin, function);
            self.add_family(schema, table, pattern, &mut built);
        } else {
            self.problems.push(Problem {
                origin: found.map_or_else(Origin::default, |(_, table)| table.origin.clone()),
                message: format!("`{schema}`.`{name}` is not a table with a partition function of its own"),
                fix: "name a sharded table; a child table follows its parent".into(),
            });
        }
        built
    }

    fn plugin(&mut self, reference: &'a PluginRef) -> Result<Plugin, PluginError> {
        if let Some((_, plugin)) = self.plugins.iter().find(|(known, _)| *known == reference) {
            return plugin.clone();
        }
        let plugin = self.engine.plugin(reference);
        self.plugins.push((reference, plugin.clone()));
        plugin
    }

    /// Adds a table and its descendants. In `pattern`, the logical name is not filled in yet.
    fn add_family(&mut self, schema: &Schema, table: &Table, pattern: Result<Layout, Problem>, built: &mut Tables) {
        let named = pattern.and_then(|pattern| Ok((self.named(table, pattern.clone())?, pattern)));
        let (layout, pattern) = match named {
            Ok(named) => named,
            Err(problem) => return self.problems.push(problem),
        };
        let name = table.name.to_lowercase();
        for child in schema.tables.values() {
            if let Placement::Child { parent, key, parent_key } = &child.placement
                && parent.to_lowercase() == name
            {
                self.add_family(schema, child, Ok(child_pattern(&pattern, parent, key, parent_key)), built);
            }
        }
        built.insert(name, Arc::new(layout));
    }

    fn sharded(
        &self,
        table: &Table,
        sharding: &Sharding,
        plugin: &Plugin,
        function: &Function,
    ) -> Result<Layout, Problem> {
        let collation = match &sharding.text_keys {
            TextKeys::Collated(name) => Some(Collation::named(name).ok_or_else(|| collation_problem(table, name))?),
            TextKeys::Raw | TextKeys::Exact => None,
        };
        let setup = self.setup(table, sharding, function)?;
        let partitioner = self.engine.partitioner(plugin, setup).map_err(|error| plugin_problem(table, &error))?;
        let shards = match &partitioner.description().shards {
            None => configured_shards(sharding),
            Some(described) => described
                .iter()
                .map(|shard| Shard {
                    table: shard.table.as_deref().unwrap_or(LOGICAL_NAME).to_owned(),
                    copies: shard.copies.iter().map(|&position| sharding.nodes[position as usize]).collect(),
                })
                .collect(),
        };
        let Sharding { key, text_keys, allow_full_scan, .. } = sharding;
        let rule =
            Rule::Keyed { columns: key.clone(), text_keys: text_keys.clone(), allow_full_scan: *allow_full_scan };
        Ok(Layout {
            shards,
            rule,
            placer: Some(Placer { partitioner, function: Arc::new(function.clone()), collation }),
        })
    }

    fn setup(&self, table: &Table, sharding: &Sharding, function: &Function) -> Result<Setup, Problem> {
        let zone = self.zone.as_ref().map_err(|error| {
            problem(table, format!("the time zone is unknown: {error}"), "set `time_zone` to a name like Asia/Shanghai")
        })?;
        if sharding.key.is_empty() {
            return Err(problem(table, "it has no key".into(), "name the column that places its rows"));
        }
        let shard_count = sharding.nodes.len() * sharding.subtables.len().max(1);
        if !(1..=limits::SHARDS).contains(&shard_count) {
            let fix = format!("give it 1 to {} shards", limits::SHARDS);
            return Err(problem(table, format!("it has {shard_count} shards"), &fix));
        }
        let nodes = sharding.nodes.iter().map(|&node| {
            let node = &self.config.nodes[node];
            let group = &self.config.groups[node.group];
            Node { name: node.name.clone(), datacenter: group.datacenter.clone(), rack: group.rack.clone() }
        });
        Ok(Setup {
            columns: sharding.key.clone(),
            nodes: nodes.collect(),
            shard_count: shard_count as u32,
            properties: function.properties.clone().into_iter().collect(),
            files: function.files.clone().into_iter().collect(),
            zone: zone.clone(),
        })
    }

    /// Fills in the logical name, and makes sure that each row will be stored, and read, exactly once per copy.
    fn named(&self, table: &Table, mut layout: Layout) -> Result<Layout, Problem> {
        let mut owners = HashMap::new();
        for (position, shard) in layout.shards.iter_mut().enumerate() {
            shard.table = shard.table.replace(LOGICAL_NAME, &table.name);
            let name = &shard.table;
            if !is_table_name(name) {
                let message = format!("shard {position} is named {name:.80?}, which is not a table name");
                return Err(problem(
                    table,
                    message,
                    "use 1 to 64 characters, with no control character or final space",
                ));
            }
            if shard.copies.is_empty() {
                return Err(problem(table, format!("shard {position} has no copy"), "give each shard a node"));
            }
            for &node in &shard.copies {
                let node = &self.config.nodes[node];
                if let Some(first) = owners.insert((node.group, &node.database, name.to_lowercase()), position) {
                    let place = format!("`{}`.`{name}` on node {}", node.database, node.name);
                    let message = if first == position {
                        format!("shard {position} has two copies in {place}")
                    } else {
                        format!("shards {first} and {position} are both {place}, so its rows would be read twice")
                    };
                    let fix = match table.placement {
                        Placement::Child { .. } => {
                            "put `{table}` in the parent's physical names, or shard it by its own key"
                        }
                        _ => "list each database once, or give the shards different table names",
                    };
                    return Err(problem(table, message, fix));
                }
            }
        }
        Ok(layout)
    }
}

fn is_table_name(name: &str) -> bool {
    (1..=LONGEST_NAME).contains(&name.chars().count()) && !name.ends_with(' ') && !name.contains(char::is_control)
}

fn configured_shards(sharding: &Sharding) -> Vec<Shard> {
    let logical = [LOGICAL_NAME.to_owned()];
    let tables = if sharding.subtables.is_empty() { &logical[..] } else { &sharding.subtables };
    let on_node = |&node| tables.iter().map(move |table| Shard { table: table.clone(), copies: vec![node] });
    sharding.nodes.iter().flat_map(on_node).collect()
}

/// A child has a shard beside each of its parent's.
fn child_pattern(pattern: &Layout, parent: &str, key: &str, parent_key: &str) -> Layout {
    let mut child = pattern.clone();
    for shard in child.shards.iter_mut().filter(|shard| !shard.table.contains(LOGICAL_NAME)) {
        shard.table = LOGICAL_NAME.to_owned();
    }
    match &mut child.rule {
        Rule::Single => {}
        // A function of the time would put a later child row apart from its parent.
        Rule::Keyed { columns, .. } if *columns == [parent_key.to_lowercase()] && !pattern.depends_on_time() => {
            *columns = vec![key.to_lowercase()];
        }
        rule => {
            *rule = Rule::WithParent { parent: parent.into(), key: key.into(), parent_key: parent_key.into() };
            child.placer = None;
        }
    }
    child
}

/// Children are built with the table at the top of their family, so one that has none would be left out.
fn check_ancestry(schema: &Schema, table: &Table) -> Result<(), Problem> {
    let (mut seen, mut ancestor) = (HashSet::new(), table);
    while let Placement::Child { parent, .. } = &ancestor.placement {
        ancestor = schema.tables.get(&parent.to_lowercase()).filter(|_| seen.insert(parent)).ok_or_else(|| {
            let message = format!("its ancestor `{parent}` is missing, or is its own ancestor");
            problem(table, message, "make the chain of parents end at a table that has nodes")
        })?;
    }
    Ok(())
}

fn problem(table: &Table, message: String, fix: &str) -> Problem {
    Problem { origin: table.origin.clone(), message: format!("table `{}`: {message}", table.name), fix: fix.into() }
}

fn plugin_problem(table: &Table, error: &PluginError) -> Problem {
    let fix = match error.cause {
        Cause::Configuration(_) => "change the table's properties, files or nodes as the plugin asks",
        Cause::Unfit(_) => "name a default plugin, or a component built from wit/partition.wit",
        _ => "mend the plugin's `configure`, or use another plugin",
    };
    problem(table, error.to_string(), fix)
}

fn collation_problem(table: &Table, name: &str) -> Problem {
    let fix = format!(
        "use one of {}; or remove `collation`, and set `exact_keys = true` if each key is always spelled the same way",
        Collation::all().iter().map(Collation::name).collect::<Vec<_>>().join(", ")
    );
    problem(table, format!("keys cannot be placed by the collation `{name}`"), &fix)
}
