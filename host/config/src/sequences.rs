//! The model's sequences: named sources of unique ids.

use crate::{Config, NodeId, Secret};

/// The name of the sequence that answers for every name that has none of its own.
pub const ANY_SEQUENCE: &str = "*";

#[derive(Clone, Debug, PartialEq)]
pub enum Sequence {
    /// Blocks from a counter in our own table.
    Blocks {
        node: NodeId,
        start: u64,
    },
    /// Blocks from the function `mycat_seq_nextval`.
    Mycat {
        node: NodeId,
    },
    Group(GroupSequence),
    Redis(RedisList),
    Snowflake {
        node: NodeId,
        datacenter: u8,
        worker: u8,
    },
}

/// TDDL's interleaved blocks.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupSequence {
    /// The node of each slot. None is a slot that is not in use.
    pub slots: Vec<Option<NodeId>>,
    pub block: u64,
    /// May create a missing row, and lift one that is not on its slot.
    pub adjust: bool,
    pub table: String,
    /// What the sequence's row has in `name_column`.
    pub row: String,
    pub name_column: String,
    pub value_column: String,
    pub modified_column: String,
}

/// A list of ids in Redis, which is filled from a counter on `node`.
#[derive(Clone, Debug, PartialEq)]
pub struct RedisList {
    pub node: NodeId,
    pub start: u64,
    pub host: String,
    pub port: u16,
    pub user: Option<String>,
    pub password: Option<Secret>,
    pub database: u16,
    pub list: String,
    pub capacity: u64,
}

/// The sequence that fills a table's column.
#[derive(Clone, Debug, PartialEq)]
pub struct TableSequence {
    pub name: String,
    /// None is the AUTO_INCREMENT column.
    pub column: Option<String>,
}

impl Config {
    /// The position in [`Config::sequences`] of the one that answers to this name, in any case.
    pub fn sequence(&self, name: &str) -> Option<usize> {
        self.sequences.get_index_of(&name.to_uppercase()).or_else(|| self.sequences.get_index_of(ANY_SEQUENCE))
    }
}
