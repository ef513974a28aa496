//! A connection in use, and what becomes of it afterwards.

use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use shardcat_config::GroupId;

use crate::{Connection, Pool};

/// Dropping it closes the connection, unless that is idle and outside a transaction.
pub struct Lease {
    pub(crate) connection: Option<Box<Connection>>,
    pub(crate) pool: Rc<Pool>,
    pub(crate) is_side: bool,
    pub(crate) holds_beginning: bool,
}

impl Lease {
    pub fn group(&self) -> GroupId {
        self.pool.atom.terms.group
    }

    pub fn pool(&self) -> &Rc<Pool> {
        &self.pool
    }

    /// Makes the connection one session's own, as the only one of the pool that is returned. It ends with that pool.
    pub fn keep(&mut self) -> Rc<Pool> {
        if !self.pool.is_kept() {
            self.pool.beginnings.add_permits(std::mem::take(&mut self.holds_beginning).into());
            self.pool = self.pool.of_one();
        }
        self.pool.clone()
    }
}

impl Deref for Lease {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection.as_ref().expect("it is taken only on drop")
    }
}

impl DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut Connection {
        self.connection.as_mut().expect("it is taken only on drop")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(mut connection) = self.connection.take() else { return };
        self.pool.beginnings.add_permits(self.holds_beginning.into());
        let is_own = self.pool.is_kept() && !self.is_side;
        if !is_own || connection.is_lost() || connection.is_idle() {
            return self.pool.take_back(connection, self.is_side);
        }
        // Closing it would lose the session's temporary tables and locks, so the rest of its reply is read.
        let pool = Rc::downgrade(&self.pool);
        tokio::task::spawn_local(async move {
            let _ = connection.settle().await;
            let _ = connection.execute("ROLLBACK").await;
            pool.upgrade().into_iter().zip([connection]).for_each(|(pool, it)| pool.take_back(it, false));
        });
    }
}
