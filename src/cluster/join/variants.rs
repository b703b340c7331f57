//! Gives each class's types their reserved, dedicated and partitioned variants.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use kube::ResourceExt;
use tenon_api::{EC2NodeClass, Requirement};
use tenon_ec2::node_class::CapacityReservation;
use tenon_ec2::variants::{self, Ways};
use tenon_provider::terms::Placement;
use tenon_provider::{Guesses, InstanceType, Price, labels};

use crate::store::Cluster;
use crate::store::memo::Same;

pub(super) type Offer = (Arc<[InstanceType]>, Arc<Guesses>);

#[derive(PartialEq)]
struct Inputs {
    types: Same<[InstanceType]>,
    guesses: Same<Guesses>,
    placement: Placement,
    reservations: Vec<CapacityReservation>,
    dedicated_prices: Option<Arc<HashMap<String, Price>>>,
}

/// For the classes that have any, by name.
pub(super) fn by_class(cluster: &Cluster) -> Arc<BTreeMap<String, Offer>> {
    let wants_dedicated = wants_dedicated(cluster);
    let inputs = |class: &Arc<EC2NodeClass>| {
        let (name, terms) = (class.name_any(), cluster.observations.terms(&class.name_any()));
        if !wants_dedicated && terms.placement == Placement::default() {
            return None;
        }
        let inputs = Inputs {
            types: Same(cluster.instance_types(&name).ok()?),
            guesses: Same(cluster.observations.resolution(&name)?.guesses.clone()),
            placement: terms.placement.clone(),
            reservations: class
                .status
                .iter()
                .filter(|_| !cluster.features.without_reservations)
                .flat_map(|status| status.capacity_reservations.clone())
                .collect(),
            dedicated_prices: wants_dedicated.then(|| terms.dedicated_prices.clone()),
        };
        Some((name, inputs))
    };
    let all: Vec<(String, Inputs)> = cluster.classes.values().filter_map(inputs).collect();
    cluster.memos.get(all, |all| Arc::new(all.iter().map(|(name, inputs)| (name.clone(), offer(inputs))).collect()))
}

fn offer(inputs: &Inputs) -> Offer {
    let Inputs { types, guesses, placement, reservations, dedicated_prices } = inputs;
    let ways = Ways { placement, reservations, dedicated_prices: dedicated_prices.as_deref() };
    let (types, guesses) = variants::all(types, guesses, &ways);
    (types.into(), Arc::new(guesses))
}

/// They double the types, and cost more, so they exist only where something would not take a shared instance.
fn wants_dedicated(cluster: &Cluster) -> bool {
    let insists = |it: &Requirement| it.key == labels::TENANCY && !it.allows(Some("default"));
    let is_dedicated = |tenancy: Option<&String>| tenancy.is_some_and(|value| value == labels::DEDICATED);
    let mut templates = cluster.pools.values().map(|pool| &pool.spec.template);
    let shapes = || cluster.shared.shapes().chain(cluster.declared.iter().map(|workload| &workload.shape));
    templates.any(|template| {
        template.spec.requirements.iter().any(insists)
            || is_dedicated(template.metadata.as_ref().and_then(|metadata| metadata.labels.get(labels::TENANCY)))
    }) || cluster.claims.values().any(|claim| {
        is_dedicated(claim.labels().get(labels::TENANCY)) || claim.spec.node.requirements.iter().any(insists)
    }) || shapes().any(|shape| shape.selector.requirements().any(insists))
}
