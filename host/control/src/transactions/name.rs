//! The name of a transaction that spans groups. It is the `gtrid` of its XA branches.

use std::fmt;
use std::time::{Duration, UNIX_EPOCH};

use sha2::{Digest, Sha256};

/// The digit is the version of this format and of the ledger's.
const PREFIX: &str = "shardcat1-";
const LEDGER_DIGITS: usize = 16;
const NODE_DIGITS: usize = 8;
const SERIAL_DIGITS: usize = 28;

/// `shardcat1-LEDGERNODE-SERIAL`, each part in hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(String);

/// One group's part of a transaction. It displays as SQL for its xid.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Xid {
    pub(super) name: Name,
    /// The id of the connection that began it.
    pub(super) connection: u32,
}

/// A copy of a ledger in another database is another ledger.
pub(super) fn ledger_id(seed: &str, database: &str) -> String {
    digest(&format!("{seed} {database}"), LEDGER_DIGITS)
}

pub(super) fn node_id(node: &str) -> String {
    digest(node, NODE_DIGITS)
}

fn digest(text: &str, digits: usize) -> String {
    hex::encode(&Sha256::digest(text)[..digits / 2])
}

/// Sorts after the serials of transactions that are older than `age`, and before the others.
pub(super) fn serial_start(age: Duration) -> String {
    format!("{:012x}", UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(age).as_millis())
}

impl Name {
    pub(super) fn new(ledger: &str, node: &str) -> Self {
        Self(format!("{PREFIX}{ledger}{node}-{}{:016x}", serial_start(Duration::ZERO), rand::random::<u64>()))
    }

    fn parse(text: &str) -> Option<Self> {
        let (decider, serial) = text.strip_prefix(PREFIX)?.split_once('-')?;
        let is_hex = |part: &str, digits| part.len() == digits && part.bytes().all(|byte| byte.is_ascii_hexdigit());
        (is_hex(decider, LEDGER_DIGITS + NODE_DIGITS) && is_hex(serial, SERIAL_DIGITS)).then(|| Self(text.to_owned()))
    }

    pub(super) fn ledger(&self) -> &str {
        &self.0[PREFIX.len()..][..LEDGER_DIGITS]
    }

    pub(super) fn node(&self) -> &str {
        &self.0[PREFIX.len() + LEDGER_DIGITS..][..NODE_DIGITS]
    }

    /// The key of its row in the ledger.
    pub(super) fn serial(&self) -> &str {
        &self.0[self.0.len() - SERIAL_DIGITS..]
    }

    /// For the branch on the connection with this id.
    pub fn xid(&self, connection: u32) -> Xid {
        Xid { name: self.clone(), connection }
    }
}

impl Xid {
    /// From a row of `XA RECOVER`. None if another program, or another version of the format, made it.
    pub(super) fn listed(format: i64, gtrid_length: usize, data: &[u8]) -> Option<Self> {
        let (name, number) = str::from_utf8(data).ok().filter(|_| format == 1)?.split_at_checked(gtrid_length)?;
        let connection = number.parse().ok().filter(|id: &u32| id.to_string() == number)?;
        Some(Self { name: Name::parse(name)?, connection })
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl fmt::Display for Xid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "'{}', '{}'", self.name, self.connection)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_format_is_recognised() {
        let name = Name::new(&ledger_id("seed", "shop_0"), &node_id("dn0"));
        let listed =
            |format, gtrid: &str, bqual: &str| Xid::listed(format, gtrid.len(), [gtrid, bqual].concat().as_bytes());
        assert!(name.0.len() <= 64, "a server takes no longer gtrid");
        assert_eq!(listed(1, &name.0, "12"), Some(name.xid(12)));
        assert_eq!((name.ledger(), name.node()), (&*ledger_id("seed", "shop_0"), &*node_id("dn0")));
        assert_eq!(listed(2, &name.0, "12"), None);
        assert_eq!(listed(1, &name.0, "012"), None);
        assert_eq!(listed(1, &name.0.replace("shardcat1", "shardcat2"), "1"), None);
        assert_eq!(listed(1, &format!("{}'", &name.0[..name.0.len() - 1]), "1"), None);
    }
}
