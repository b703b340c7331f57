//! Lowers each pool's prices by the Discounts, and tells it of those that have a commitment.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use tenon_model::{Discount, Pool};
use tenon_provider::InstanceType;

use super::overlays::Refusal;
use crate::store::memo::Same;
use crate::store::{Cluster, DiscountRow};

pub(super) fn apply(pools: &mut [Pool], cluster: &Cluster, now: Timestamp) {
    let sound = cluster.discounts.values().filter_map(|row| row.discount.clone().ok());
    let (mut commitments, plain): (Vec<_>, Vec<_>) =
        sound.filter(|discount| !discount.has_ended(now)).partition(|discount| discount.commitment.is_some());
    commitments.sort_by(|a, b| a.rank().cmp(&b.rank()));
    let commitments: Arc<[Arc<Discount>]> = commitments.into();
    pools.iter_mut().for_each(|pool| pool.commitments = commitments.clone());
    if plain.is_empty() {
        return;
    }
    // Pools of one class share their types, before and after.
    let (mut bases, mut positions) = (Vec::new(), Vec::new());
    for base in pools.iter().map(|pool| Same(pool.instance_types.clone())) {
        let position = bases.iter().position(|known| *known == base);
        positions.push(position.unwrap_or(bases.len()));
        bases.extend(position.is_none().then_some(base));
    }
    let lowered: Vec<Arc<[InstanceType]>> = cluster.memos.get((bases, plain), |(bases, plain)| {
        bases.iter().map(|types| types.iter().map(|known| lowered(known, plain)).collect()).collect()
    });
    pools.iter_mut().zip(positions).for_each(|(pool, position)| pool.instance_types = lowered[position].clone());
}

/// Discounts do not add up: the lowest rate counts.
fn lowered(known: &InstanceType, discounts: &[Arc<Discount>]) -> InstanceType {
    let mut lowered = known.clone();
    for (offering, listed) in lowered.offerings.iter_mut().zip(&known.offerings) {
        offering.price = discounts.iter().filter_map(|it| it.rate(known, listed)).min().unwrap_or(listed.price);
    }
    lowered
}

impl Cluster {
    /// The Discounts that have no effect, by name.
    pub fn refused_discounts(&self, pools: &[Pool], now: Timestamp) -> BTreeMap<String, Refusal> {
        let types = || pools.iter().flat_map(|pool| pool.instance_types.iter());
        let refusal = |row: &DiscountRow| match &row.discount {
            Err(error) => Some(("Invalid", error.to_string())),
            Ok(discount) if discount.has_ended(now) => Some(("Ended", format!("it ended at {}", discount.ends?))),
            Ok(discount) => {
                let applies =
                    |known: &InstanceType| known.offerings.iter().any(|it| discount.rate(known, it).is_some());
                (types().next().is_some() && !types().any(applies))
                    .then(|| ("NoMatch", "it is for no machine that a NodePool's class offers".to_owned()))
            }
        };
        self.discounts.values().filter_map(|row| Some((row.source.name_any(), refusal(row)?))).collect()
    }
}
