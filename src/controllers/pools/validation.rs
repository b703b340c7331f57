//! Asks the provider for a class's types, and whether it would take a launch.

use kube::ResourceExt;
use tenon_api::{EC2NodeClass, EC2NodeClassStatus as Status};
use tenon_model::{Pool, Snapshot};
use tenon_provider::{CapacityType, Guesses, LaunchRequest, ProviderError, ResolvedClass, labels};

use crate::shared::context::Context;

pub fn pools_of<'a>(snapshot: &'a Snapshot, class: &'a str) -> impl Iterator<Item = &'a Pool> {
    snapshot.pools.iter().filter(move |pool| pool.source.spec.template.spec.node_class_ref.name == class)
}

/// The provider's answer, if it would also take a launch of the plainest type that one of the class's pools allows.
pub async fn ask(
    context: &Context,
    snapshot: &Snapshot,
    class: &EC2NodeClass,
) -> Result<(ResolvedClass<Status>, Guesses), ProviderError> {
    let name = class.name_any();
    if !labels::is_valid_value(&name) {
        return Err(ProviderError::Refused("its name labels its nodes, so may have at most 63 characters".to_owned()));
    }
    let (resolved, guesses) = context.provider.resolve_with_guesses(class).await?;
    let pools: Vec<&Pool> = pools_of(snapshot, &name).collect();
    let trials = resolved.instance_types.iter().filter_map(|known| {
        let offering = known.offerings.iter().find(|offering| offering.capacity_type == CapacityType::OnDemand)?;
        let pool = pools.iter().find(|pool| pool.allows_type(known));
        Some(((pool.is_none(), known.specialised, offering.price), known.offering_id(offering), pool))
    });
    if let Some((_, offering, pool)) = trials.min_by_key(|(rank, ..)| *rank) {
        let node_pool = pool.map_or(&name, |pool| &pool.name).clone();
        let request = LaunchRequest { node_pool, offerings: vec![offering], ..LaunchRequest::default() };
        let class = EC2NodeClass { status: Some(resolved.status.clone()), ..class.clone() };
        context.provider.try_out(&class, &request).await?;
    }
    Ok((resolved, guesses))
}
