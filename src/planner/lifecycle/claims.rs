//! Writes a planned node down as a NodeClaim.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube::ResourceExt;
use serde_json::json;
use tenon_api::node_claim::{ClaimResources, NodeClaimSpec};
use tenon_api::{NodeClaim, Operator, Requirement, as_owner, keys};
use tenon_model::{ATTACHMENTS, DEVICES, Node, Pod, Snapshot, digests};
use tenon_provider::{labels, variant};

use crate::disruption::Reason;
use crate::disruption::consolidation::Move;
use crate::node_options::static_nodes::{REPLICAS, StaticNode};
use crate::plan::{Growth, Plan, PlannedNode};

pub fn for_node(snapshot: &Snapshot, node: &PlannedNode) -> NodeClaim {
    let pool = &snapshot.pools[node.pool];
    let template = &pool.source.spec.template;
    let variant = node.offering.variant();
    let mut narrowed = vec![
        Requirement::new(
            labels::INSTANCE_TYPE,
            Operator::In,
            node.instance_types.iter().map(|it| variant::hardware(it)),
        ),
        Requirement::new(labels::ZONE, Operator::In, node.zones.iter()),
        Requirement::equals(labels::CAPACITY_TYPE, node.offering.capacity_label()),
    ];
    narrowed.extend(variant.reservation.map(|id| Requirement::equals(labels::RESERVATION_ID, id)));
    narrowed.extend(variant.is_dedicated.then(|| Requirement::equals(labels::TENANCY, labels::DEDICATED)));
    narrowed.extend(variant.partition.map(|number| Requirement::equals(labels::PARTITION, &number.to_string())));
    let mut spec = template.spec.clone();
    spec.requirements.retain(|requirement| narrowed.iter().all(|ours| ours.key != requirement.key));
    spec.requirements.extend(narrowed);
    let mut requests = node.requests.to_quantities();
    requests.retain(|name, _| !name.starts_with(ATTACHMENTS) && !name.starts_with(DEVICES));
    let resources = Some(ClaimResources { requests });

    // Named here, not by the server, so that a create which the client retries cannot make two.
    let suffix: String = std::iter::repeat_with(|| fastrand::digit(36)).take(8).collect();
    let mut claim = NodeClaim::new(&format!("{}-{suffix}", pool.name), NodeClaimSpec { node: spec, resources });
    *claim.labels_mut() = (*node.labels).clone();
    if let Some(instance_type) = pool.instance_type(&node.offering.instance_type) {
        claim.labels_mut().extend(
            instance_type.offering(&node.offering).into_iter().flat_map(|offering| instance_type.all_labels(offering)),
        );
    }
    *claim.annotations_mut() = template.metadata.clone().unwrap_or_default().annotations;
    claim.annotations_mut().extend(annotations(snapshot, node).into_iter().map(|(key, value)| (key.to_owned(), value)));
    claim.annotations_mut().extend(digests::karpenters(pool));
    digests::stamp(&mut claim, pool);
    claim.finalizers_mut().push(keys::FINALIZER.to_owned());
    claim.owner_references_mut().extend(as_owner(&*pool.source));
    claim
}

/// It lists no types, so its launch may fall back on any that the pool allows and that has the room.
pub fn for_static(snapshot: &Snapshot, new: &StaticNode) -> NodeClaim {
    let (pool, mut claim) = (&snapshot.pools[new.planned.pool], for_node(snapshot, &new.planned));
    // Only Tenon can tell which types run a runtime or have a device, and where a pod's volumes are.
    let is_choosy = !pool.runtimes().is_empty() || new.replaces.is_some_and(|old| old.workload_pods().any(is_pinned));
    if !is_choosy {
        claim.spec.node.requirements.clone_from(&pool.source.spec.template.spec.requirements);
    }
    claim.annotations_mut().insert(keys::PLANNED_PODS.to_owned(), json!({REPLICAS: 1}).to_string());
    claim
        .annotations_mut()
        .extend(new.replaces.and_then(Node::move_id).map(|id| (keys::REPLACES.to_owned(), id.to_owned())));
    claim
}

fn is_pinned(pod: &Arc<Pod>) -> bool {
    let shape = &pod.shape;
    shape
        .selector
        .requirements()
        .any(|it| it.key != labels::NODE_POOL && labels::is_well_known(labels::normalise(&it.key)))
        || !shape.volume_selector.clauses.is_empty()
        || shape.requests.extended().any(|(name, _)| name.starts_with(DEVICES))
}

/// The claims of a plan for pending pods, some of whose nodes have room for growth.
pub fn for_plan(snapshot: &Snapshot, plan: &Plan, growths: &[Growth]) -> Vec<NodeClaim> {
    let mut claims: Vec<NodeClaim> = plan.nodes.iter().map(|node| for_node(snapshot, node)).collect();
    for Growth { node, until, .. } in growths {
        claims[*node].annotations_mut().insert(keys::GROWTH_UNTIL.to_owned(), until.to_string());
    }
    claims
}

/// The claims of a consolidation, whose nodes were not yet marked when it was planned.
pub fn for_move(found: &Move, id: &str) -> Vec<NodeClaim> {
    let mut claims: Vec<NodeClaim> = found.plan.nodes.iter().map(|node| for_node(&found.snapshot, node)).collect();
    claims.iter_mut().for_each(|claim| _ = claim.annotations_mut().insert(keys::REPLACES.to_owned(), id.to_owned()));
    claims
}

/// The nodes that a planned node's pods are leaving.
pub fn origins<'a>(snapshot: &'a Snapshot, node: &PlannedNode) -> Vec<&'a Node> {
    let names: BTreeSet<&String> =
        node.pods.iter().filter_map(|(workload, _)| snapshot.pending[*workload].leaving.as_ref()).collect();
    names.into_iter().filter_map(|name| snapshot.nodes.iter().find(|old| old.name == *name)).collect()
}

fn annotations(snapshot: &Snapshot, node: &PlannedNode) -> Vec<(&'static str, String)> {
    let mut planned: BTreeMap<String, u32> = BTreeMap::new();
    for (workload, count) in &node.pods {
        *planned.entry(snapshot.pending[*workload].id()).or_default() += count;
    }
    let mut annotations = vec![(keys::PLANNED_PODS, json!(planned).to_string())];

    if !node.meets_min_values {
        annotations.push((keys::MIN_VALUES_RELAXED, "true".to_owned()));
    }
    let (pool, planned_type) = (&snapshot.pools[node.pool], &node.offering.instance_type);
    for (key, types) in
        [(keys::PRICE_OVERLAID, &pool.overlaid.prices), (keys::CAPACITY_OVERLAID, &pool.overlaid.capacities)]
    {
        annotations
            .extend(node.instance_types.iter().any(|name| types.contains(name)).then(|| (key, "true".to_owned())));
    }
    let needed = node
        .requests
        .extended()
        .filter_map(|(name, _)| pool.devices.drivers.get(&(planned_type.clone(), name.to_owned())));
    let drivers: BTreeSet<&str> = needed.flatten().map(String::as_str).collect();
    annotations.extend((!drivers.is_empty()).then(|| (keys::REQUESTED_DRIVERS, Vec::from_iter(drivers).join(","))));
    if let Some(profile) = &pool.profile {
        let setup = profile.setup();
        let handlers: Vec<&str> = setup.runtimes.iter().map(|runtime| runtime.handler.as_str()).collect();
        annotations.extend((!handlers.is_empty()).then(|| (keys::RUNTIME_HANDLERS, handlers.join(","))));
        annotations.push((keys::SETUP, json!(setup).to_string()));
        let expected = &profile.expected_labels;
        annotations.extend((!expected.is_empty()).then(|| (keys::EXPECTED_LABELS, json!(expected).to_string())));
    }
    let origins = origins(snapshot, node);
    let moves: BTreeSet<&str> = origins.iter().filter_map(|old| old.move_id()).collect();
    annotations.extend((!moves.is_empty()).then(|| (keys::REPLACES, Vec::from_iter(moves).join(","))));
    if origins.iter().any(|old| old.disruption_reason() == Some(Reason::DaemonRepair.as_str())) {
        let daemons = node.daemons.iter().map(|daemon| &snapshot.daemons[*daemon]);
        let sizes: BTreeMap<String, String> =
            daemons.map(|daemon| (daemon.id(), daemon.shape.requests.to_string())).collect();
        annotations.push((keys::REPAIRED_FOR, json!(sizes).to_string()));
    }
    annotations
}
