//! Makes a Catlet's queries one statement: one view of the data while they only read, and undone as a whole.

use shardcat_catalog::Catalog;
use shardcat_config::GroupId;
use shardcat_plan::Plan;
use shardcat_wire::SqlError;

use super::queries::Order;
use crate::Session;
use crate::transaction::{StatementScope, View};

pub(super) enum Scope {
    /// No query has run. The view will cover these groups.
    Unopened(Vec<GroupId>),
    Reading(View),
    Writing(StatementScope),
}

impl Scope {
    pub fn on_nodes(orders: &[Order], catalog: &Catalog) -> Self {
        let nodes = catalog
            .config
            .nodes
            .iter()
            .filter(|node| orders.iter().any(|order| order.node.as_ref() == Some(&node.name)));
        Self::Unopened(nodes.map(|node| node.group).collect())
    }
}

impl Session {
    /// The client's statement tells which servers its Catlet is likely to read. Others join when they are needed.
    pub(super) fn scope_for(&self, plan: Option<&Plan>, catalog: &Catalog) -> Scope {
        let references = plan.and_then(Plan::routing).into_iter().flat_map(|routing| &routing.references);
        let mut shards: Vec<_> = references.flat_map(|reference| &reference.table.layout.shards).collect();
        // Shards that leave no choice go first, so that a copy on one of their servers is preferred.
        shards.sort_by_key(|shard| shard.copies.len());
        let mut groups = Vec::new();
        for shard in shards {
            let copies = || shard.copies.iter().map(|&node| catalog.config.nodes[node].group);
            if !copies().any(|group| groups.contains(&group)) {
                groups.extend(copies().min_by_key(|&group| self.cost(group)));
            }
        }
        Scope::Unopened(groups)
    }

    /// Readies the scope for the next query.
    pub(super) async fn widen(&mut self, scope: &mut Scope, writes: bool) -> Result<(), SqlError> {
        match (&mut *scope, writes) {
            (Scope::Writing(_), _) | (Scope::Reading(_), false) => {}
            (Scope::Unopened(groups), false) => {
                *scope = Scope::Reading(self.begin_gathering(std::mem::take(groups), false).await?)
            }
            (_, true) => {
                self.close(scope, Ok(())).await?;
                *scope = Scope::Writing(self.begin_statement());
            }
        }
        Ok(())
    }

    pub(super) async fn close<T>(&mut self, scope: &mut Scope, result: Result<T, SqlError>) -> Result<T, SqlError> {
        match std::mem::replace(scope, Scope::Unopened(Vec::new())) {
            Scope::Unopened(_) => result,
            Scope::Reading(view) => self.end_reads(view, result).await,
            Scope::Writing(statement) => {
                let result = self.end_statement(statement, result).await;
                if let Err(error) = &result {
                    self.check_transaction(error).await;
                }
                result
            }
        }
    }
}
