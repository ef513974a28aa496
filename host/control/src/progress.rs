//! How far the long operations have come.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use crate::TableId;

const LOG_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Activities(Mutex<Vec<Weak<Activity>>>);

/// Listed until it is dropped.
pub struct Activity {
    pub table: TableId,
    pub doing: &'static str,
    /// The servers' estimate.
    pub expected_rows: u64,
    rows: AtomicU64,
    logged: Mutex<Instant>,
}

impl Activities {
    pub fn begin(&self, table: &TableId, doing: &'static str, expected_rows: u64) -> Arc<Activity> {
        let (table, logged) = (table.clone(), Mutex::new(Instant::now()));
        let activity = Arc::new(Activity { table, doing, expected_rows, rows: AtomicU64::new(0), logged });
        let mut listed = self.0.lock().expect("never poisoned");
        listed.retain(|activity| activity.strong_count() > 0);
        listed.push(Arc::downgrade(&activity));
        activity
    }

    pub fn running(&self) -> Vec<Arc<Activity>> {
        self.0.lock().expect("never poisoned").iter().filter_map(Weak::upgrade).collect()
    }
}

impl Activity {
    pub fn rows(&self) -> u64 {
        self.rows.load(Ordering::Relaxed)
    }

    pub fn advance(&self, rows: usize) {
        self.rows.fetch_add(rows as u64, Ordering::Relaxed);
        let mut logged = self.logged.lock().expect("never poisoned");
        if logged.elapsed() >= LOG_INTERVAL {
            *logged = Instant::now();
            tracing::info!("{}: {}, {} of about {} rows", self.table, self.doing, self.rows(), self.expected_rows);
        }
    }
}
