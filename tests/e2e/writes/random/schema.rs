//! Random tables and layouts.
//!
//! Every table has the columns `id`, `owner`, `code`, `n` and `kind_id`, and then columns of the seed's types.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use shardcat_tests::NODES;

use super::expected_failures::covers_table;
use super::types::{Type, list_types};

/// Consecutive seeds take consecutive groups of this many types.
const TYPES_PER_SEED: usize = 8;
const TYPES_PER_TABLE: usize = 3;
const ALL_NODES: &str = "nodes = ['dn$0-3']";

#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    Plain,
    Global,
    Sharded,
    /// Sharded, with two copies of each shard.
    Ring,
    Child,
}

#[derive(Clone)]
pub struct ForeignKey {
    pub column: &'static str,
    /// The table whose `id` it refers to.
    pub parent: &'static str,
    pub on_delete: &'static str,
    pub on_update: &'static str,
}

#[derive(Clone)]
pub struct Table {
    pub name: &'static str,
    pub placement: Placement,
    pub shard_key: Option<&'static str>,
    /// The table's settings in the configuration.
    pub layout: String,
    pub types: Vec<&'static Type>,
    /// The primary key comes first.
    pub unique_keys: Vec<Vec<&'static str>>,
    pub foreign_keys: Vec<ForeignKey>,
    pub has_auto_increment: bool,
    /// `VIRTUAL` or `STORED`, for the column `total`, which is computed from `id` and `n`.
    generated: Option<&'static str>,
    extra_definitions: Vec<&'static str>,
}

impl Table {
    /// Whether a new value of the column can collide with another row.
    pub fn is_unique(&self, column: &str) -> bool {
        let depends_on_column = |part: &&str| *part == column || (*part == "total" && ["id", "n"].contains(&column));
        self.unique_keys.iter().flatten().any(depends_on_column)
    }

    pub fn find_foreign_key(&self, column: &str) -> Option<&ForeignKey> {
        self.foreign_keys.iter().find(|key| key.column == column)
    }

    pub fn refers_to_itself(&self) -> bool {
        self.foreign_keys.iter().any(|key| key.parent == self.name)
    }

    pub fn format_definition(&self) -> String {
        let auto_increment = if self.has_auto_increment { " AUTO_INCREMENT" } else { "" };
        let mut items = vec![format!(
            "id INT NOT NULL{auto_increment}, owner INT NOT NULL DEFAULT 3, code VARCHAR(6), \
             n TINYINT NOT NULL DEFAULT 0, kind_id INT"
        )];
        for (index, kind) in self.types.iter().enumerate() {
            let default = match index == 1 && kind.is_indexable {
                true => format!(" DEFAULT {}", kind.list_valid_values()[0]),
                false => String::new(),
            };
            items.push(format!("{} {} NULL{default}", kind.name, kind.sql));
        }
        items.extend(self.generated.map(|storage| format!("total BIGINT AS (id * 1000 + 200 + n) {storage}")));
        items.extend(self.extra_definitions.iter().map(|item| item.to_string()));
        for (index, key) in self.unique_keys.iter().enumerate() {
            items.push(format!("{} KEY ({})", if index == 0 { "PRIMARY" } else { "UNIQUE" }, key.join(", ")));
        }
        for ForeignKey { column, parent, on_delete, on_update } in &self.foreign_keys {
            items.push(format!(
                "FOREIGN KEY ({column}) REFERENCES {parent} (id) ON DELETE {on_delete} ON UPDATE {on_update}"
            ));
        }
        let first_id = if self.has_auto_increment { " AUTO_INCREMENT = 100000" } else { "" };
        format!("CREATE TABLE {} ({}) COLLATE utf8mb4_general_ci{first_id}", self.name, items.join(", "))
    }
}

/// The number of consecutive seeds that have every type among them.
pub fn count_seeds_for_all_types() -> usize {
    list_types().len().div_ceil(TYPES_PER_SEED)
}

/// The foreign keys that refer to `table`, each with its own table.
pub fn list_referrers<'a>(tables: &'a [Table], table: &Table) -> Vec<(&'a Table, &'a ForeignKey)> {
    let keys = tables.iter().flat_map(|child| child.foreign_keys.iter().map(move |key| (child, key)));
    keys.filter(|(_, key)| key.parent == table.name).collect()
}

/// `table`, and the tables that a write to it can change by cascades.
pub fn list_affected_tables(tables: &[Table], table: &Table) -> Vec<&'static str> {
    let mut names = vec![table.name];
    // A parent comes before its children.
    for child in tables.iter().filter(|child| child.name != table.name) {
        if child.foreign_keys.iter().any(|key| names.contains(&key.parent)) {
            names.push(child.name);
        }
    }
    names
}

pub fn generate_tables(random: &mut StdRng, seed: u64) -> Vec<Table> {
    let first_type = seed as usize % count_seeds_for_all_types() * TYPES_PER_SEED;
    let types: Vec<_> = list_types().into_iter().cycle().skip(first_type).take(TYPES_PER_SEED).collect();
    let mut tables = Vec::new();
    for (index, name) in ["kind", "purchase", "item", "counter", "typed", "copied", "keyless"].into_iter().enumerate() {
        // Neighbouring tables overlap, so a value can be copied to a column of its own type.
        let own_types: Vec<_> = types.iter().copied().cycle().skip(index * 2).take(TYPES_PER_TABLE).collect();
        let mut candidates = std::iter::repeat_with(|| generate_table(random, name, &own_types, &tables));
        let table = candidates.find(|table| !covers_table(table)).expect("an endless iterator");
        tables.push(table);
    }
    tables
}

fn generate_table(random: &mut StdRng, name: &'static str, types: &[&'static Type], earlier: &[Table]) -> Table {
    let mut table = Table {
        name,
        placement: Placement::Global,
        shard_key: None,
        layout: format!("{ALL_NODES}, global = true"),
        types: types.to_vec(),
        unique_keys: vec![vec!["id"]],
        foreign_keys: Vec::new(),
        has_auto_increment: name == "counter",
        generated: ["VIRTUAL", "STORED"].choose(random).copied().filter(|_| random.random_bool(0.4)),
        extra_definitions: Vec::new(),
    };
    // A generated column cannot read an AUTO_INCREMENT column.
    table.generated.take_if(|_| name == "counter");
    let indexable: Vec<_> = types.iter().filter(|kind| kind.is_indexable).map(|kind| kind.name).collect();
    let typed_key = indexable.choose(random).copied();
    let mut keys = vec!["id", "id", "owner", "code"];
    keys.extend(table.generated.map(|_| "total"));
    let key = *keys.choose(random).expect("a key");
    match name {
        "kind" => {}
        "item" if earlier[1].shard_key == Some("id") && random.random_bool(0.4) => {
            (table.placement, table.shard_key) = (Placement::Sharded, Some("owner"));
            table.layout = earlier[1].layout.replace("key = 'id'", "key = 'owner'");
        }
        "item" => {
            (table.placement, table.shard_key) = (Placement::Child, Some("owner"));
            table.layout = "parent = 'purchase', key = 'owner', parent_key = 'id'".into();
        }
        "typed" => set_sharded_layout(random, &mut table, typed_key.unwrap_or(key)),
        "copied" | "counter" | "keyless" if random.random_bool(if name == "copied" { 1.0 } else { 0.3 }) => {
            match random.random_range(0..5) {
                0 => (table.placement, table.layout) = (Placement::Plain, format!("node = 'dn{}'", key.len() % 4)),
                1 | 2 => table.layout = format!("nodes = {}, global = true", choose_nodes(random)),
                _ => {
                    let key = if key == "code" { "owner" } else { key };
                    (table.placement, table.shard_key) = (Placement::Ring, Some(key));
                    let properties = "properties = { replication = 2, vnodes = 2 }";
                    table.layout = format!("{ALL_NODES}, key = '{key}', plugin = 'ring', {properties}");
                }
            }
        }
        _ => set_sharded_layout(random, &mut table, key),
    }

    if name == "keyless" {
        table.unique_keys.clear();
    } else {
        if ["item", "typed", "copied"].contains(&name) && random.random_bool(0.3) {
            table.unique_keys[0] = vec!["owner", "id"];
        }
        let candidates = [
            (0.6, Some(vec!["code"])),
            (0.15, Some(vec!["kind_id", "n", "code"])),
            (0.4, indexable.choose(random).filter(|key| Some(**key) != table.shard_key).map(|key| vec![*key])),
            (0.4, table.generated.map(|_| vec!["total"])),
        ];
        table
            .unique_keys
            .extend(candidates.into_iter().filter_map(|(share, key)| key.filter(|_| random.random_bool(share))));
    }
    let extras = [
        "updated TIMESTAMP(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3) ON UPDATE CURRENT_TIMESTAMP(3)",
        "hidden INT DEFAULT 7 INVISIBLE",
        "CHECK (n <> 13)",
    ];
    table.extra_definitions.extend(extras.into_iter().filter(|_| random.random_bool(0.3)));
    add_foreign_keys(random, &mut table);
    table
}

fn choose_nodes(random: &mut StdRng) -> String {
    loop {
        let mut nodes = NODES.to_vec();
        nodes.shuffle(random);
        nodes.truncate(random.random_range(2..=4));
        // These two are on different servers in every setup.
        if nodes.contains(&"dn3") && nodes.iter().any(|node| ["dn0", "dn1"].contains(node)) {
            return format!("{nodes:?}");
        }
    }
}

fn set_sharded_layout(random: &mut StdRng, table: &mut Table, key: &'static str) {
    let (nodes, name) = (choose_nodes(random), table.name);
    let collation = match table.types.iter().find(|kind| kind.name == key) {
        Some(kind) => kind.sql.split_once("COLLATE ").map(|(_, collation)| collation),
        None => (key == "code").then_some("utf8mb4_general_ci"),
    };
    let settings = match random.random_range(0..6) {
        _ if collation == Some("utf8mb4_general_ci") => {
            format!("nodes = {nodes}, plugin = 'slots', collation = 'utf8mb4_general_ci'")
        }
        _ if key.starts_with("c_") => format!("nodes = {nodes}, plugin = 'slots'"),
        0 => "nodes = ['dn1', 'dn3'], plugin = 'range', properties.map = ['0-7=0', '8-999999999999=1']".into(),
        1 if name != "purchase" => format!("nodes = ['dn2'], subtables = ['{name}_$0-2'], plugin = 'mod'"),
        _ => format!("nodes = {nodes}, plugin = 'mod'"),
    };
    (table.placement, table.shard_key, table.layout) =
        (Placement::Sharded, Some(key), format!("key = '{key}', {settings}"));
}

fn add_foreign_keys(random: &mut StdRng, table: &mut Table) {
    const ACTIONS: [&str; 4] = ["CASCADE", "CASCADE", "RESTRICT", "SET NULL"];
    let choose_action = |random: &mut StdRng, count: usize| *ACTIONS[..count].choose(random).expect("an action");
    if table.name == "item" {
        let (on_delete, on_update) = (choose_action(random, 3), choose_action(random, 3));
        table.foreign_keys.push(ForeignKey { column: "owner", parent: "purchase", on_delete, on_update });
    }
    let share = match table.name {
        "purchase" => 0.7,
        "kind" | "item" | "copied" => 0.3,
        _ => 0.0,
    };
    if random.random_bool(share) {
        let (on_delete, on_update) = (choose_action(random, 4), choose_action(random, 4));
        table.foreign_keys.push(ForeignKey { column: "kind_id", parent: "kind", on_delete, on_update });
    }
}
