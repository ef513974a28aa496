//! What a schedule consists of, and the SQL of its statements.

use std::fmt;

/// A key's hundreds digit is its shard, so one server and the proxy scan and lock rows in the same order.
pub const KEYS: [u32; 8] = [0, 4, 101, 105, 202, 206, 303, 307];
/// The keys that every table has when a schedule starts.
pub const INITIAL_KEYS: [u32; 5] = [0, 101, 202, 206, 303];

/// Each has the columns `id INT PRIMARY KEY`, `link INT` (one of [`KEYS`]) and `n INT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    /// Sharded by `id`, with the view `account_view`.
    Account,
    /// Sharded by `id`.
    Payment,
    /// Global.
    Stock,
    /// Unsharded.
    Note,
    /// Sharded by `link`, so a row can change shard and keep its primary key.
    Ticket,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    ReadUncommitted,
    ReadCommitted,
    RepeatableRead,
    Serializable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    Key(u32),
    /// Matches the rows whose `n` is even.
    EvenValue,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    None,
    Shared,
    Exclusive,
    NoWait,
    SkipLocked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Begin {
    Plain,
    WithSnapshot,
    /// Overrides the session's level for this transaction.
    WithIsolation(Isolation),
    DisableAutocommit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statement {
    Begin(Begin),
    Commit,
    Rollback,
    EnableAutocommit,
    Savepoint,
    RollbackToSavepoint,
    Select(Table, Filter, Lock),
    Sum(Table),
    /// Joins the first table's `link` to the second table's `id`.
    Join(Table, Table, Filter, Lock),
    SelectView(Filter, Lock),
    /// Locks the first row that no other transaction has locked.
    Dequeue(Table),
    Insert(Table, u32),
    InsertPair(Table, u32, u32),
    Upsert(Table, u32),
    /// Adds the number to `n`.
    Update(Table, Filter, u32),
    /// Sets the shard key of the row with the first key to the second key.
    ChangeKey(Table, u32, u32),
    Delete(Table, Filter),
    /// Writes one row of the first table, with a subquery on the last table.
    WriteWithSubquery(SubqueryForm, Table, u32, Table),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SubqueryForm {
    UpdateToSum,
    InsertNextNumber,
    InsertUnlessExists,
    DeleteUnlessReferenced,
    /// `INSERT ... SELECT` of one row.
    InsertCopy,
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub session: usize,
    pub statement: Statement,
}

/// The statement, between the proxy and a server, at which a connection is stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultPoint {
    Decision,
    Prepare,
    CommitPoint,
    BranchCommit,
    /// One of the reader's snapshots. The commit runs while that is held.
    Snapshot,
}

/// Session 0 commits its open transaction, and session 1 runs `reads` while one connection is stopped.
#[derive(Clone, Debug)]
pub struct CommitFault {
    pub point: FaultPoint,
    /// The server has run the statement, and its reply is held.
    pub is_after_execution: bool,
    /// The connection is then closed instead of resumed.
    pub cuts_connection: bool,
    pub reads: Vec<Statement>,
}

#[derive(Clone, Debug)]
pub struct Schedule {
    /// Each session's level.
    pub isolation_levels: Vec<Isolation>,
    /// A step of a blocked session is deferred until the session resumes.
    pub steps: Vec<Step>,
    pub commit_fault: Option<CommitFault>,
}

impl Schedule {
    pub fn list_tables(&self) -> Vec<Table> {
        let reads = self.commit_fault.iter().flat_map(|fault| &fault.reads);
        let statements = self.steps.iter().map(|step| &step.statement).chain(reads);
        let mut tables: Vec<_> = statements.flat_map(|statement| statement.list_tables()).collect();
        tables.sort();
        tables.dedup();
        tables
    }
}

impl Table {
    pub const ALL: [Self; 5] = [Self::Account, Self::Payment, Self::Stock, Self::Note, Self::Ticket];

    pub fn is_sharded(self) -> bool {
        !matches!(self, Self::Stock | Self::Note)
    }
}

impl Isolation {
    pub const ALL: [Self; 4] = [Self::ReadUncommitted, Self::ReadCommitted, Self::RepeatableRead, Self::Serializable];
}

/// The `link` that a row is inserted with: a key on another server.
pub fn get_link(key: u32) -> u32 {
    (key + 202) % 404
}

impl Statement {
    /// The written table is first.
    pub fn list_tables(self) -> Vec<Table> {
        use Statement::*;
        match self {
            Begin(_) | Commit | Rollback | EnableAutocommit | Savepoint | RollbackToSavepoint => Vec::new(),
            SelectView(..) => vec![Table::Account],
            Join(first, second, ..) | WriteWithSubquery(_, first, _, second) => vec![first, second],
            Select(table, ..) | Sum(table) | Dequeue(table) => vec![table],
            Insert(table, _) | InsertPair(table, ..) | Upsert(table, _) => vec![table],
            Update(table, ..) | ChangeKey(table, ..) | Delete(table, _) => vec![table],
        }
    }

    /// None unless the statement is a SELECT.
    pub fn get_read_lock(self) -> Option<Lock> {
        match self {
            Self::Select(.., lock) | Self::Join(.., lock) | Self::SelectView(_, lock) => Some(lock),
            Self::Sum(_) => Some(Lock::None),
            Self::Dequeue(_) => Some(Lock::SkipLocked),
            _ => None,
        }
    }

    pub fn get_written_table(self) -> Option<Table> {
        self.list_tables().first().copied().filter(|_| self.get_read_lock().is_none())
    }

    pub fn ends_transaction(self) -> bool {
        matches!(self, Self::Commit | Self::Rollback)
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Isolation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::ReadUncommitted => "READ UNCOMMITTED",
            Self::ReadCommitted => "READ COMMITTED",
            Self::RepeatableRead => "REPEATABLE READ",
            Self::Serializable => "SERIALIZABLE",
        })
    }
}

impl fmt::Display for Lock {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::None => "",
            Self::Shared => " LOCK IN SHARE MODE",
            Self::Exclusive => " FOR UPDATE",
            Self::NoWait => " FOR UPDATE NOWAIT",
            Self::SkipLocked => " FOR UPDATE SKIP LOCKED",
        })
    }
}

impl Filter {
    fn to_sql(self, qualifier: &str) -> String {
        match self {
            Self::Key(key) => format!(" WHERE {qualifier}id = {key}"),
            Self::EvenValue => format!(" WHERE {qualifier}n % 2 = 0"),
            Self::All => String::new(),
        }
    }
}

impl fmt::Display for Statement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let format_row = |key: u32| format!("({key}, {}, 50)", get_link(key));
        match *self {
            Self::Begin(Begin::Plain) => write!(f, "BEGIN"),
            Self::Begin(Begin::WithSnapshot) => write!(f, "START TRANSACTION WITH CONSISTENT SNAPSHOT"),
            Self::Begin(Begin::WithIsolation(level)) => write!(f, "SET TRANSACTION ISOLATION LEVEL {level}; BEGIN"),
            Self::Begin(Begin::DisableAutocommit) => write!(f, "SET autocommit = 0"),
            Self::Commit => write!(f, "COMMIT"),
            Self::Rollback => write!(f, "ROLLBACK"),
            Self::EnableAutocommit => write!(f, "SET autocommit = 1"),
            Self::Savepoint => write!(f, "SAVEPOINT s"),
            Self::RollbackToSavepoint => write!(f, "ROLLBACK TO s"),
            Self::Select(table, filter, lock) => write!(f, "SELECT * FROM {table}{}{lock}", filter.to_sql("")),
            Self::Sum(table) => write!(f, "SELECT COUNT(*), SUM(n) FROM {table}"),
            Self::Join(left, right, filter, lock) => write!(
                f,
                "SELECT a.id, a.n, b.n FROM {left} a LEFT JOIN {right} b ON b.id = a.link{}{lock}",
                filter.to_sql("a.")
            ),
            Self::SelectView(filter, lock) => write!(f, "SELECT * FROM account_view{}{lock}", filter.to_sql("")),
            Self::Dequeue(table) => write!(f, "SELECT * FROM {table} ORDER BY id LIMIT 1{}", Lock::SkipLocked),
            Self::Insert(table, key) => write!(f, "INSERT INTO {table} VALUES {}", format_row(key)),
            Self::InsertPair(table, first, second) => {
                write!(f, "INSERT INTO {table} VALUES {}, {}", format_row(first), format_row(second))
            }
            Self::Upsert(table, key) => {
                write!(f, "INSERT INTO {table} VALUES {} ON DUPLICATE KEY UPDATE n = n + 7", format_row(key))
            }
            Self::Update(table, filter, amount) => {
                write!(f, "UPDATE {table} SET n = n + {amount}{}", filter.to_sql(""))
            }
            Self::ChangeKey(Table::Ticket, key, new) => write!(f, "UPDATE ticket SET link = {new} WHERE id = {key}"),
            Self::ChangeKey(table, key, new) => write!(f, "UPDATE {table} SET id = {new} WHERE id = {key}"),
            Self::Delete(table, filter) => write!(f, "DELETE FROM {table}{}", filter.to_sql("")),
            Self::WriteWithSubquery(form, table, key, source) => {
                let link = get_link(key);
                match form {
                    SubqueryForm::UpdateToSum => {
                        write!(f, "UPDATE {table} SET n = (SELECT SUM(n) FROM {source}) WHERE id = {key}")
                    }
                    SubqueryForm::InsertNextNumber => {
                        write!(f, "INSERT INTO {table} VALUES ({key}, {link}, (SELECT MAX(n) + 1 FROM {source} s))")
                    }
                    SubqueryForm::InsertUnlessExists => write!(
                        f,
                        "INSERT INTO {table} SELECT {key}, {link}, 50 FROM DUAL \
                         WHERE NOT EXISTS (SELECT 1 FROM {source} WHERE n = 50)"
                    ),
                    SubqueryForm::DeleteUnlessReferenced => write!(
                        f,
                        "DELETE FROM {table} WHERE id = {key} \
                         AND NOT EXISTS (SELECT 1 FROM {source} WHERE {source}.link = {table}.id)"
                    ),
                    SubqueryForm::InsertCopy => {
                        write!(f, "INSERT INTO {table} SELECT {key}, {link}, n FROM {source} WHERE id = {link}")
                    }
                }
            }
        }
    }
}
