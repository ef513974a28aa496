//! Gives each shard only its own values of a long IN list on the key.

use std::collections::{BTreeMap, HashMap};

use shardcat_placement::{Rule, ShardId};
use shardcat_sql::Span;
use shardcat_wire::SqlError;

use super::{Circumstances, Operands, Routing, Target, places_equal_keys_together, plugin_failed};

/// One statement's lists, dealt out, by their first token.
#[derive(Default)]
pub struct Lists(BTreeMap<u32, Dealt>);

struct Dealt {
    reference: usize,
    first: Span,
    by_shard: HashMap<ShardId, Vec<Span>>,
}

impl Routing {
    pub async fn lists(&self, circumstances: Circumstances<'_>) -> Result<Lists, SqlError> {
        let mut lists = Lists::default();
        for (position, reference) in self.references.iter().enumerate() {
            let (&[key], Rule::Keyed { .. }, None) =
                (&reference.key[..], &reference.table.layout.rule, circumstances.pin)
            else {
                continue;
            };
            let column = &reference.definition().columns[key];
            for literals in reference.lists.iter().filter(|_| places_equal_keys_together(&reference.table, column)) {
                let operands = Operands::new(circumstances.conversions, &column.kind);
                let written = literals.iter().map(|&span| circumstances.statement.literal(span));
                let Some(values) = operands.convert_list(written) else { continue };
                let places = reference.table.layout.locate(&values).await.map_err(plugin_failed)?;
                let mut by_shard = HashMap::<_, Vec<_>>::new();
                for (place, &literal) in places.into_iter().zip(literals.iter()) {
                    place
                        .into_iter()
                        .for_each(|place| by_shard.entry(place.shard as ShardId).or_default().push(literal));
                }
                lists.0.insert(literals[0].start, Dealt { reference: position, first: literals[0], by_shard });
            }
        }
        Ok(lists)
    }
}

impl Lists {
    /// What a target needs of the list that covers this span. None is all of it.
    pub(crate) fn share(&self, list: Span, target: &Target) -> Option<&[Span]> {
        let dealt = self.0.get(&list.start)?;
        // A list cannot be empty, and another shard's value matches nothing here.
        Some(
            dealt.by_shard.get(&target.places[dealt.reference].0).map_or(std::slice::from_ref(&dealt.first), |own| own),
        )
    }
}
