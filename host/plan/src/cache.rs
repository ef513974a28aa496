//! Plans by the shape of their statement.

use std::num::NonZeroUsize;
use std::rc::Rc;

use lru::LruCache;
use shardcat_sql::Statement;

use crate::planner::plan_reusable;
use crate::{Context, Plan, PlanError};

const CAPACITY: NonZeroUsize = NonZeroUsize::new(2048).unwrap();
const MAX_KEY_BYTES: usize = 8 << 10;

/// Belongs to one thread.
pub struct PlanCache {
    plans: LruCache<Box<[u8]>, Rc<Plan>, foldhash::fast::RandomState>,
    generation: u64,
    key: Vec<u8>,
}

impl Default for PlanCache {
    fn default() -> Self {
        Self { plans: LruCache::with_hasher(CAPACITY, Default::default()), generation: 0, key: Vec::new() }
    }
}

impl PlanCache {
    /// `settings` must differ between sessions whose dialects or connection collations do.
    pub fn plan(
        &mut self,
        statement: &Statement<'_>,
        context: Context<'_>,
        settings: &str,
    ) -> Result<Rc<Plan>, PlanError> {
        if self.generation < context.catalog.generation {
            self.plans.clear();
            self.generation = context.catalog.generation;
        }
        let is_peculiar = context.is_pinned || !context.temporaries.is_empty();
        if statement.all().end as usize > shardcat_thresholds::get().plan_cache_max_tokens
            || is_peculiar
            || self.generation != context.catalog.generation
        {
            return plan_reusable(statement, context).map(|(plan, _)| Rc::new(plan));
        }
        self.key.clear();
        for part in [context.user, context.schema.unwrap_or_default(), settings] {
            self.key.extend_from_slice(part.as_bytes());
            // No UTF-8 text has this byte.
            self.key.push(0xFF);
        }
        statement.write_shape(&mut self.key);
        if let Some(plan) = self.plans.get(&self.key[..]) {
            return Ok(plan.clone());
        }
        let (plan, reusable) = plan_reusable(statement, context)?;
        let plan = Rc::new(plan);
        if reusable && self.key.len() <= MAX_KEY_BYTES {
            self.plans.put(self.key[..].into(), plan.clone());
        }
        Ok(plan)
    }
}
