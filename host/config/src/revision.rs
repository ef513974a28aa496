//! Relates a new configuration to the one in use: the same ids for the same servers, and a list of what differs.

use indexmap::IndexMap;

use crate::{Config, Group, GroupId, Node, NodeId, Placement, Presence, Sequence, Table};

impl Config {
    /// This configuration under the ids of `current`, whose other groups and nodes it keeps as retired.
    pub fn rebased_on(mut self, current: &Self) -> Self {
        let (mut groups, mut nodes) = (current.groups.clone(), current.nodes.clone());
        let is_renamed = |old: &Group, new: &Group| {
            old.members[0].endpoint.address() == new.members[0].endpoint.address()
                && self.groups.iter().all(|other| other.name != old.name)
        };
        let group_ids = merge(&mut groups, self.groups.clone(), [&|old, new| old.name == new.name, &is_renamed]);
        self.nodes.iter_mut().for_each(|node| node.group = group_ids[node.group]);
        nodes.iter_mut().for_each(|node| node.presence = Presence::Retired);
        let same_place = |old: &Node, new: &Node| (old.group, &old.database) == (new.group, &new.database);
        let same_node = |old: &Node, new: &Node| same_place(old, new) && old.name == new.name;
        let ids = merge(&mut nodes, std::mem::take(&mut self.nodes), [&same_node, &same_place]);

        for schema in self.schemas.values_mut() {
            schema.default_node = schema.default_node.map(|node| ids[node]);
            schema
                .tables
                .values_mut()
                .flat_map(|table| table.placement.nodes_mut())
                .for_each(|node| *node = ids[*node]);
        }
        for sequence in self.sequences.values_mut() {
            match sequence {
                Sequence::Blocks { node, .. } | Sequence::Mycat { node } | Sequence::Snowflake { node, .. } => {
                    *node = ids[*node];
                }
                Sequence::Redis(list) => list.node = ids[list.node],
                Sequence::Group(group) => group.slots.iter_mut().flatten().for_each(|node| *node = ids[*node]),
            }
        }
        Self { groups, nodes, ..self }
    }

    /// This configuration, with the nodes that only `next` lists as staged. `next` is rebased on it.
    pub fn staging(&self, next: &Self) -> Self {
        let mut staging = self.clone();
        for (id, group) in next.groups.iter().enumerate() {
            match staging.groups.get_mut(id) {
                Some(unused) if !self.listed_nodes().any(|(_, node)| node.group == id) => *unused = group.clone(),
                Some(_) => {}
                None => staging.groups.push(group.clone()),
            }
        }
        staging.nodes.extend(
            next.nodes[self.nodes.len()..].iter().map(|node| Node { presence: Presence::Retired, ..node.clone() }),
        );
        for (id, node) in
            next.listed_nodes().filter(|(id, _)| self.nodes.get(*id).is_none_or(|it| it.presence != Presence::Listed))
        {
            staging.nodes[id] = Node { presence: Presence::Staged, ..node.clone() };
        }
        staging
    }

    /// Takes a table's placement from `other`, with the groups and nodes that it needs.
    pub fn adopt_table(&mut self, other: &Self, schema: &str, name: &str) -> Result<(), String> {
        let theirs = other.schemas.get(schema).and_then(|schema| schema.tables.get(name));
        let mut table = theirs.ok_or_else(|| format!("the new configuration does not list {schema}.{name}"))?.clone();
        for node in table.placement.nodes_mut() {
            *node = self.adopt_node(other, *node)?;
        }
        let tables = &mut self.schemas.get_mut(schema).ok_or_else(|| format!("there is no schema {schema}"))?.tables;
        match tables.get_mut(name) {
            Some(own) => own.placement = table.placement,
            None => drop(tables.insert(name.to_owned(), Table { sequence: None, catlet: None, ..table })),
        }
        Ok(())
    }

    fn adopt_node(&mut self, other: &Self, id: NodeId) -> Result<NodeId, String> {
        let (Node { name, database, .. }, theirs) = (&other.nodes[id], &other.groups[other.nodes[id].group]);
        let shares_server =
            |own: &Group| theirs.members.iter().any(|it| own.position(&it.endpoint.address()).is_some());
        let named = self.groups.iter().position(|own| own.name == theirs.name);
        let group: GroupId = match (named, self.groups.iter().position(shares_server)) {
            (Some(named), _) if shares_server(&self.groups[named]) => named,
            (_, Some(same)) => same,
            (Some(_), None) => {
                return Err(format!(
                    "group {} has other servers in the new configuration. Give it a new name",
                    theirs.name
                ));
            }
            (None, None) => {
                self.groups.push(theirs.clone());
                self.groups.len() - 1
            }
        };
        let is_there = |own: &Node| (own.group, &own.database) == (group, database);
        match (self.nodes.iter().position(|own| own.name == *name), self.nodes.iter().find(|own| is_there(own))) {
            (Some(own), _) if is_there(&self.nodes[own]) => Ok(own),
            (Some(_), _) => {
                Err(format!("node {name} is another database in the new configuration. Give it a new name"))
            }
            (None, Some(own)) => Err(format!("node {name} is called {} here. Use that name", own.name)),
            (None, None) => {
                self.nodes.push(Node { group, ..other.nodes[id].clone() });
                Ok(self.nodes.len() - 1)
            }
        }
    }

    /// What `next`, which is rebased on this, adds, changes and removes. No value is shown, since any may be a secret.
    pub fn differences(&self, next: &Self) -> Vec<[String; 2]> {
        let mut found = Vec::new();
        let (old, new) = (self.parts(), next.parts());
        for (name, part) in &new {
            match old.get(name) {
                None => found.push([name.clone(), "added".into()]),
                Some(before) if before != part => found.push([name.clone(), "changed".into()]),
                Some(_) => {}
            }
        }
        found.extend(old.keys().filter(|name| !new.contains_key(*name)).map(|name| [name.clone(), "removed".into()]));
        found
    }

    fn parts(&self) -> IndexMap<String, Part<'_>> {
        let mut parts = IndexMap::from([
            ("server".to_owned(), Part::Server(&self.server)),
            ("monitor".to_owned(), Part::Monitoring(&self.monitoring)),
            ("limits".to_owned(), Part::Limits(&self.limits)),
        ]);
        parts.extend(self.users.iter().map(|(name, user)| (format!("user {name}"), Part::User(user))));
        for (_, node) in self.listed_nodes() {
            parts.insert(format!("group {}", self.groups[node.group].name), Part::Group(&self.groups[node.group]));
            parts.insert(format!("node {}", node.name), Part::Node(node));
        }
        for (schema, definition) in &self.schemas {
            parts.insert(format!("schema {schema}"), Part::Schema(definition.default_node));
            for (name, table) in &definition.tables {
                parts.insert(
                    format!("table {schema}.{name}"),
                    Part::Table(Table { origin: Default::default(), ..table.clone() }.into()),
                );
            }
        }
        for (name, catlet) in &self.catlets {
            parts.insert(format!("catlet {name}"), Part::Catlet(&catlet.plugin, &catlet.properties));
        }
        parts.extend(self.sequences.iter().map(|(name, it)| (format!("sequence {name}"), Part::Sequence(it))));
        parts
    }
}

#[derive(PartialEq)]
enum Part<'a> {
    Server(&'a crate::Server),
    Monitoring(&'a crate::Monitoring),
    Limits(&'a crate::Limits),
    User(&'a crate::User),
    Group(&'a Group),
    Node(&'a Node),
    Schema(Option<NodeId>),
    Table(Box<Table>),
    Catlet(&'a crate::PluginRef, &'a std::collections::BTreeMap<String, String>),
    Sequence(&'a Sequence),
}

type Likeness<'a, T> = &'a dyn Fn(&T, &T) -> bool;

/// Puts each of `new` in place of the first of `known` that it is like, or else at the end, and says where.
fn merge<T>(known: &mut Vec<T>, new: Vec<T>, likenesses: [Likeness<'_, T>; 2]) -> Vec<usize> {
    let (mut ids, mut is_taken) = (vec![None; new.len()], vec![false; known.len()]);
    for is_like in likenesses {
        for (position, (id, item)) in ids.iter_mut().zip(&new).enumerate().filter(|(_, (id, _))| id.is_none()) {
            // Most are where they were.
            let mut candidates = (position..known.len()).chain(0..position.min(known.len()));
            *id = candidates.find(|&old| !is_taken[old] && is_like(&known[old], item));
            id.iter().for_each(|&old| is_taken[old] = true);
        }
    }
    let place = |(id, item): (Option<usize>, T)| {
        match id {
            Some(id) => known[id] = item,
            None => known.push(item),
        }
        id.unwrap_or(known.len() - 1)
    };
    ids.into_iter().zip(new).map(place).collect()
}

impl Placement {
    fn nodes_mut(&mut self) -> &mut [NodeId] {
        match self {
            Self::Plain(node) => std::slice::from_mut(node),
            Self::Global(nodes) => nodes,
            Self::Sharded(sharding) => &mut sharding.nodes,
            Self::Child { .. } => &mut [],
        }
    }
}
