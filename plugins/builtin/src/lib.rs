//! The default plugins as built components. `plugins/build` writes them, so this crate needs no WASM target.

macro_rules! components {
    ($($name:literal)*) => {
        [$(($name, include_bytes!(concat!("../components/", $name, ".wasm")))),*]
    };
}

static COMPONENTS: &[(&str, &[u8])] = &components! {
    "slots" "mod" "range" "range-mod" "enum" "fixed-long" "fixed-string" "pattern" "prefix-pattern" "substring"
    "murmur" "hash-mod" "jump" "crc32-slots" "date" "month" "month-history" "range-date-hash" "hot-date"
    "latest-month" "expression" "ring"
};

pub struct DefaultCatlet {
    pub name: &'static str,
    pub component: &'static [u8],
    /// Its other names in a hint, which are Mycat's classes.
    pub aliases: &'static [&'static str],
    /// It is offered each SELECT whose tables no shard can join alone.
    pub takes_joins: bool,
}

pub static CATLETS: &[DefaultCatlet] = &[
    DefaultCatlet {
        name: "share-join",
        component: include_bytes!("../components/share-join.wasm"),
        aliases: &["ShareJoin", "io.mycat.catlets.ShareJoin", "demo.catlets.ShareJoin"],
        takes_joins: true,
    },
    DefaultCatlet {
        name: "hello-join",
        component: include_bytes!("../components/hello-join.wasm"),
        aliases: &["MyHelloJoin", "MyHellowJoin", "demo.catlets.MyHelloJoin", "demo.catlets.MyHellowJoin"],
        takes_joins: false,
    },
    DefaultCatlet {
        name: "batch-insert",
        component: include_bytes!("../components/batch-insert.wasm"),
        aliases: &[
            "BatchInsertSequence",
            "io.mycat.route.sequence.BatchInsertSequence",
            "demo.catlets.BatchInsertSequence",
        ],
        takes_joins: false,
    },
    DefaultCatlet {
        name: "tenant-route",
        component: include_bytes!("../components/tenant-route.wasm"),
        aliases: &[],
        takes_joins: false,
    },
];

/// The example in `plugins/examples/grow`. It is not a default plugin: the demo loads it from a file.
pub static EXAMPLE_GROW: &[u8] = include_bytes!("../components/example-grow.wasm");

/// The default partition function of this name.
pub fn component(name: &str) -> Option<&'static [u8]> {
    COMPONENTS.iter().find(|(known, _)| *known == name).map(|(_, bytes)| *bytes)
}

/// The names of all default partition functions.
pub fn names() -> impl Iterator<Item = &'static str> {
    COMPONENTS.iter().map(|(name, _)| *name)
}
