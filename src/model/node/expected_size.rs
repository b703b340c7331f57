//! The capacity and allocatable of a node that has yet to report them all.

use kube::ResourceExt;
use tenon_api::{NodeClaim, Operator};
use tenon_provider::{Resources, labels};

use super::record::NodeRecord;
use crate::pool::Pool;

/// A starting node keeps the estimate for devices whose plugins have yet to report.
pub(crate) fn expected_size(
    record: Option<&NodeRecord>,
    claim: Option<&NodeClaim>,
    pool: Option<&Pool>,
) -> (Resources, Resources) {
    let (mut capacity, mut allocatable) = claim.map(|claim| estimates(claim, pool)).unwrap_or_default();
    if let Some(record) = record {
        record.capacity.iter().for_each(|(name, amount)| capacity.set(name, amount));
        record.allocatable.iter().for_each(|(name, amount)| allocatable.set(name, amount));
    }
    (capacity, allocatable)
}

/// Capacity and allocatable as recorded at launch, or before that as the planned type has them.
/// Until then any of its types may be launched, so limits are charged for the largest.
fn estimates(claim: &NodeClaim, pool: Option<&Pool>) -> (Resources, Resources) {
    let recorded = claim.status.as_ref().filter(|status| !status.allocatable.is_empty());
    let recorded = recorded.and_then(|status| {
        Some((Resources::parse(&status.capacity).ok()?, Resources::parse(&status.allocatable).ok()?))
    });
    let planned =
        || {
            let instance_type = pool?.nearest_type(claim.labels().get(labels::INSTANCE_TYPE)?)?;
            let mut capacity = instance_type.capacity.clone();
            let listed =
                claim.spec.node.requirements.iter().filter(|requirement| {
                    requirement.key == labels::INSTANCE_TYPE && requirement.operator == Operator::In
                });
            for alternative in
                listed.flat_map(|requirement| &requirement.values).filter_map(|name| pool?.nearest_type(name))
            {
                capacity.raise_to(&alternative.capacity);
            }
            Some((capacity, instance_type.allocatable.clone()))
        };
    let requested = || {
        let requests = Resources::parse(&claim.spec.resources.as_ref()?.requests).ok()?;
        Some((requests.clone(), requests))
    };
    recorded.or_else(planned).or_else(requested).unwrap_or_default()
}
