//! Finds the nodes that are no longer what their pool, class and profile would launch.

use std::collections::BTreeSet;
use std::time::Duration;

use kube::ResourceExt;
use tenon_api::{NodeClaim, duration, keys};
use tenon_model::pool::orders::describe_avoidance;
use tenon_model::{ClassFacts, Node, NodeLabels, Pool, Snapshot, digests};
use tenon_provider::labels;

use super::is_supported;
use crate::node_options::eventual_label;

/// A catalog may lag behind what EC2 has only just begun to sell.
const CATALOG_LAG: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, PartialEq)]
pub struct Drift {
    /// As Karpenter spells it, where it has one.
    pub reason: &'static str,
    pub message: String,
}

#[derive(Clone, Copy)]
pub(super) enum DriftCause {
    Pool,
    Requirements,
    InstanceType,
    Class,
    Image,
    SecurityGroups,
    Subnet,
    Reservation,
    PlacementGroup,
    Authority,
    Profile,
    Stalled,
    Zone,
}

impl DriftCause {
    /// Those that only a user's edit brings about.
    pub const EDITS: [Self; 4] = [Self::Pool, Self::Class, Self::Profile, Self::Zone];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pool => "NodePoolDrifted",
            Self::Requirements => "RequirementsDrifted",
            Self::InstanceType => "InstanceTypeNotFound",
            Self::Class => "NodeClassDrift",
            Self::Image => "AMIDrift",
            Self::SecurityGroups => "SecurityGroupDrift",
            Self::Subnet => "SubnetDrift",
            Self::Reservation => "CapacityReservationDrift",
            Self::PlacementGroup => "PlacementGroupDrift",
            Self::Authority => "CertificateAuthorityDrift",
            Self::Profile => "NodeProfileDrifted",
            Self::Stalled => keys::STARTUP_STALLED,
            Self::Zone => "ZoneAvoided",
        }
    }
}

fn drift(cause: DriftCause, message: impl Into<String>) -> Option<Drift> {
    Some(Drift { reason: cause.as_str(), message: message.into() })
}

/// Nothing is judged against a pool that is invalid, or a class that is not ready.
pub(super) fn survey(snapshot: &Snapshot) -> Vec<(usize, Option<Drift>)> {
    let mut verdicts = Vec::new();
    for pool in snapshot.pools.iter().filter(|pool| pool.invalid.is_none() && pool.class_problem.is_none()) {
        let Some(class) = pool.class_facts() else { continue };
        let pool_digest = digests::of_pool(&pool.source);
        for (index, node) in snapshot.nodes.iter().enumerate().filter(|(_, node)| node.pool_name() == Some(&pool.name))
        {
            let Some(claim) = node.claim.as_ref().filter(|claim| claim.provider_id().is_some() && !claim.is_deleting())
            else {
                continue;
            };
            let differs = |key: &str, digest: &str| digests::stored(claim, key).is_some_and(|stored| stored != digest);
            let verdict = if !is_supported(node, pool) {
                None
            } else if differs(keys::POOL_DIGEST, &pool_digest)
                || claim.spec.node.node_class_ref.name != class.name
                || digests::is_behind(claim, pool)
            {
                drift(
                    DriftCause::Pool,
                    format!("the template of NodePool {} has changed{}", pool.name, edit(claim, pool)),
                )
            } else if let Some(drift) = of_requirements(claim, pool).or_else(|| of_type(snapshot, claim, pool)) {
                Some(drift)
            } else if differs(keys::CLASS_DIGEST, &class.digest)
                || digests::hashes_differ(claim, &class.karpenter_hashes, digests::KARPENTERS_OF_CLASS)
            {
                drift(DriftCause::Class, format!("EC2NodeClass {} has changed", class.name))
            } else {
                of_selections(node, claim, &class)
                    .or_else(|| of_terms(claim, pool, &class))
                    .or_else(|| of_profile(claim, pool))
                    .or_else(|| of_start(node, claim))
                    .or_else(|| {
                        drift(DriftCause::Zone, describe_avoidance(pool.orders.drain_of(node.label(labels::ZONE))?))
                    })
            };
            verdicts.push((index, verdict));
        }
    }
    verdicts
}

/// The nodes that have drifted, whether or not their claims say so yet.
pub fn drifted(snapshot: &Snapshot) -> Vec<(usize, Drift)> {
    survey(snapshot).into_iter().filter_map(|(index, drift)| Some((index, drift?))).collect()
}

/// The first change that the claim's own copy of the template shows, in brackets.
fn edit(claim: &NodeClaim, pool: &Pool) -> String {
    let (template, old) = (&pool.source.spec.template, &claim.spec.node);
    let mut labels = template.metadata.iter().flat_map(|metadata| &metadata.labels);
    let label = labels.find(|(key, value)| claim.labels().get(*key) != Some(value));
    let taint = template.spec.taints.iter().find(|taint| !old.taints.contains(taint));
    let fields = [
        ("taints", old.taints.len() != template.spec.taints.len()),
        ("startupTaints", old.startup_taints.len() != template.spec.startup_taints.len()),
        ("nodeClassRef", old.node_class_ref.name != template.spec.node_class_ref.name),
        ("expireAfter", duration::parse(&old.expire_after).ok() != duration::parse(&template.spec.expire_after).ok()),
    ];
    (label.map(|(key, value)| format!("the label {key}={value}")))
        .or_else(|| taint.map(|taint| format!("the taint {taint}")))
        .or_else(|| fields.into_iter().find(|(_, differs)| *differs).map(|(field, _)| field.to_owned()))
        .map_or_else(String::new, |edit| format!(" ({edit})"))
}

fn of_requirements(claim: &NodeClaim, pool: &Pool) -> Option<Drift> {
    let expected = pool.profile.as_ref().map(|profile| &profile.expected_labels);
    let label = |key: &str| eventual_label(key, expected, |key| claim.labels().get(key).map(String::as_str));
    let unmet = pool.requirements.iter().find(|requirement| !requirement.allows(label(&requirement.key)))?;
    drift(DriftCause::Requirements, format!("NodePool {} requires {unmet}", pool.name))
}

/// A spot offering comes and goes with its price, so any offering in the zone will do.
fn of_type(snapshot: &Snapshot, claim: &NodeClaim, pool: &Pool) -> Option<Drift> {
    let id = claim.offering().filter(|_| !pool.instance_types.is_empty() && !pool.guesses().may_lack_types)?;
    let is_old = duration::has_passed(CATALOG_LAG, claim.creation_timestamp()?.0, snapshot.now);
    let is_offered = || {
        pool.nearest_type(id.hardware())
            .is_some_and(|known| known.offerings.iter().any(|offering| offering.zone == id.zone))
    };
    if !is_old || is_offered() {
        return None;
    }
    drift(DriftCause::InstanceType, format!("its class no longer offers {} in {}", id.hardware(), id.zone))
}

/// Compares the instance with what the class's selectors find now.
fn of_selections(node: &Node, claim: &NodeClaim, class: &ClassFacts) -> Option<Drift> {
    let is_dropped = |id: &String, selected: &BTreeSet<String>| !selected.is_empty() && !selected.contains(id);
    let image = claim.status.as_ref().and_then(|status| status.image_id.as_ref()).filter(|id| !id.is_empty());
    if let Some(image) = image.filter(|id| is_dropped(id, &class.images)) {
        return drift(DriftCause::Image, format!("its class no longer selects the image {image}"));
    }
    let network = node.network.as_ref()?;
    let attached: BTreeSet<String> = network.security_groups.iter().cloned().collect();
    if !class.security_groups.is_empty() && !attached.is_empty() && attached != class.security_groups {
        return drift(DriftCause::SecurityGroups, "its class selects other security groups");
    }
    let subnet = network.subnet.as_ref().filter(|id| is_dropped(id, &class.subnets))?;
    drift(DriftCause::Subnet, format!("its class no longer selects the subnet {subnet}"))
}

fn of_terms(claim: &NodeClaim, pool: &Pool, class: &ClassFacts) -> Option<Drift> {
    let (terms, label) = (&pool.terms, |key: &str| claim.labels().get(key));
    if let Some(id) = label(labels::RESERVATION_ID).filter(|id| terms.unselected_reservations.contains(*id)) {
        return drift(DriftCause::Reservation, format!("its class no longer selects the reservation {id}"));
    }
    let group = terms.placement.group.as_ref().map(|group| &group.id);
    if group.is_some() == class.has_placement_group && group != label(labels::PLACEMENT_GROUP) {
        return drift(DriftCause::PlacementGroup, "it is not in the placement group that its class selects");
    }
    let trusted = claim.annotation(keys::AUTHORITIES)?;
    terms.authorities.iter().find(|digest| !trusted.split(',').any(|known| known == *digest))?;
    drift(DriftCause::Authority, "the cluster has a certificate authority that it does not trust")
}

/// Attaching a first profile or removing the last drifts nothing, and neither does one with a mistake.
fn of_profile(claim: &NodeClaim, pool: &Pool) -> Option<Drift> {
    let wanted = pool.profile.as_ref().filter(|profile| profile.problems.is_empty())?.setup();
    let launched = claim.setup()?;
    let has_same_runtimes = match claim.annotation(keys::SETUP) {
        Some(_) => launched.runtimes == wanted.runtimes,
        // Such a claim records nothing of a runtime but its handler.
        None => {
            launched.runtimes.iter().map(|runtime| &runtime.handler).collect::<BTreeSet<_>>()
                == wanted.runtimes.iter().map(|runtime| &runtime.handler).collect()
        }
    };
    let has_same_sysctls = claim.annotation(keys::SETUP).is_none() || launched.unsafe_sysctls == wanted.unsafe_sysctls;
    if has_same_runtimes && has_same_sysctls {
        return None;
    }
    drift(DriftCause::Profile, "the runtimes or sysctls of its NodeProfile have changed")
}

/// A node that serves pods is left to do so, whatever its start lacked.
fn of_start(node: &Node, claim: &NodeClaim) -> Option<Drift> {
    if !claim.is_stalled() || node.workload_pods().next().is_some() {
        return None;
    }
    drift(DriftCause::Stalled, "it never became Initialized, and has no workload")
}
