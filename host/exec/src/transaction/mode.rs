//! A transaction's isolation level and access mode, which every branch must begin with.

use std::rc::Rc;

use shardcat_cluster::{Connection, Isolation, Settings};

#[derive(Clone)]
pub(super) struct Mode {
    /// The session's when the transaction began. A later change holds only for the next one.
    session: Rc<Settings>,
    /// From `SET TRANSACTION`.
    isolation: Option<Isolation>,
    /// From `SET TRANSACTION` or `START TRANSACTION`.
    pub read_only: Option<bool>,
    pub with_snapshot: bool,
}

impl Mode {
    /// `statements` are the `SET TRANSACTION`s since the last transaction, which a server has found valid.
    pub fn new(session: Rc<Settings>, statements: &[Vec<u8>]) -> Self {
        let access = |word: &[u8]| match &word.to_ascii_uppercase()[..] {
            b"ONLY" => Some(true),
            b"WRITE" => Some(false),
            _ => None,
        };
        let mut words = statements.iter().flat_map(|sql| sql.split(|byte| !byte.is_ascii_alphabetic())).rev();
        let isolation = statements.iter().rev().find_map(|sql| Isolation::named_in(sql));
        Self { session, isolation, read_only: words.find_map(access), with_snapshot: false }
    }

    /// For `AND CHAIN`.
    pub fn chained(&self) -> Self {
        Self { with_snapshot: false, ..self.clone() }
    }

    pub fn is_read_only(&self) -> bool {
        self.read_only.unwrap_or_else(|| self.session.is_read_only())
    }

    /// The settings to begin a branch under: `current`, unless they would give it another mode.
    pub fn opening<'a>(&'a self, current: &'a Rc<Settings>) -> &'a Rc<Settings> {
        let mode = |settings: &Settings| (settings.isolation(), settings.is_read_only());
        if Rc::ptr_eq(current, &self.session) || mode(current) == mode(&self.session) { current } else { &self.session }
    }

    pub fn isolation_on(&self, connection: &Connection) -> Isolation {
        self.isolation.unwrap_or_else(|| connection.isolation())
    }

    /// Queues what begins a branch at this level.
    pub fn begin(&self, connection: &mut Connection, isolation: Isolation, xid: Option<&str>) {
        if isolation != connection.isolation() {
            connection.send_ahead(match isolation {
                Isolation::Uncommitted => "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED",
                Isolation::Committed => "SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
                Isolation::Repeatable => "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
                Isolation::Serializable => "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE",
            });
        }
        let access = self.read_only.map(|read_only| if read_only { " READ ONLY" } else { " READ WRITE" });
        if let Some(xid) = xid {
            connection.mark_xa_branch();
            access.into_iter().for_each(|access| connection.send_ahead(format!("SET TRANSACTION{access}")));
            return connection.send_ahead(format!("XA START {xid}"));
        }
        let clauses: Vec<_> =
            self.with_snapshot.then_some(" WITH CONSISTENT SNAPSHOT").into_iter().chain(access).collect();
        connection.send_ahead(format!("START TRANSACTION{}", clauses.join(",")));
    }
}
