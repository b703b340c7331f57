//! Says why no pool can hold a pod: which requirement ruled out the last instance types.

use std::collections::BTreeSet;

use tenon_provider::{Resources, labels};

use super::blueprint::{self, Blueprint};
use super::daemons::Daemons;
use super::{limits, model};
use crate::api::Requirement;
use crate::cluster::{NODES, NodeLabels, PodShape, Pool, Snapshot};

pub fn unplaced(snapshot: &Snapshot, daemons: &Daemons, shape: &PodShape) -> String {
    if snapshot.pools.is_empty() {
        return "there is no NodePool".to_owned();
    }
    let reasons = snapshot.pools.iter().map(|pool| match obstacle(snapshot, daemons, pool, shape) {
        Err(reason) => format!("NodePool {}: {reason}", pool.name),
        Ok(()) => format!("NodePool {}: {}", pool.name, spent_limits(snapshot, pool)),
    });
    reasons.collect::<Vec<_>>().join("; ")
}

/// Applies each condition in turn, and describes the one that leaves nothing.
fn obstacle(snapshot: &Snapshot, daemons: &Daemons, pool: &Pool, shape: &PodShape) -> Result<(), String> {
    if let Some(blocker) = pool.blocker() {
        return Err(blocker);
    }
    if let Some(taint) = shape.repelled_by(pool.taints()) {
        return Err(format!("the pod does not tolerate its taint {taint}"));
    }
    if let Some(class) = shape.runtime_class.as_ref().filter(|_| !model::has_runtime(snapshot, pool, shape)) {
        return Err(format!("no NodeProfile gives it the RuntimeClass {class}"));
    }
    let label_sets = blueprint::label_sets(pool, [&shape.selector].into_iter());
    let mut nodes: Vec<Blueprint> = blueprint::unfiltered(pool, &label_sets).collect();
    for requirement in &pool.requirements {
        nodes = narrow(nodes, requirement, "its own requirement")?;
    }
    for terms in &shape.selector.clauses {
        let narrowed = |term: &Vec<Requirement>| {
            term.iter()
                .try_fold(nodes.clone(), |nodes, requirement| narrow(nodes, requirement, "the pod's requirement"))
        };
        if let Some(reasons) = terms.iter().map(|term| narrowed(term).err()).collect::<Option<Vec<String>>>() {
            return Err(if reasons.is_empty() {
                "the pod's node affinity has no term".to_owned()
            } else {
                reasons.join(", or ")
            });
        }
        nodes.retain(|node| terms.iter().any(|term| term.iter().all(|requirement| node.satisfies(requirement))));
    }

    let allowed = types(&nodes);
    let (mut most, mut clash) = (Resources::default(), None);
    nodes.retain(|node| {
        let landing = daemons.on_new(node);
        let mut room = node.instance_type.allocatable.clone();
        room.subtract(&daemons.requests(&landing));
        most.raise_to(&room);
        let rival = landing
            .iter()
            .map(|daemon| &snapshot.daemons[*daemon])
            .find(|daemon| shape.shares_a_port_with(&daemon.shape));
        let fits = shape.requests.fits_in(&room) && room.iter().all(|(_, amount)| amount > 0);
        clash = clash.or(rival.filter(|_| fits));
        fits && rival.is_none()
    });
    match clash {
        _ if nodes.iter().any(|node| model::is_available(snapshot, node)) => Ok(()),
        _ if !nodes.is_empty() => {
            Err(format!("EC2 recently had no capacity for the {} that can hold the pod", types(&nodes)))
        }
        Some(daemon) => Err(format!("DaemonSet {} takes a host port that the pod needs", daemon.id())),
        None => Err(format!("the pod is too big for the {allowed} allowed: {}", too_big(&shape.requests, &most))),
    }
}

fn narrow<'a>(nodes: Vec<Blueprint<'a>>, requirement: &Requirement, whose: &str) -> Result<Vec<Blueprint<'a>>, String> {
    let (kept, dropped): (Vec<_>, Vec<_>) = nodes.into_iter().partition(|node| node.satisfies(requirement));
    if !kept.is_empty() {
        return Ok(kept);
    }
    let values: BTreeSet<&str> = dropped.iter().filter_map(|node| node.label(&requirement.key)).collect();
    let found = match values.len() {
        0 if labels::is_well_known(&requirement.key) => "none has that label".to_owned(),
        0 => "the pool does not set that label".to_owned(),
        1..=6 => format!("on offer: {}", Vec::from_iter(values).join(", ")),
        count => format!("{count} other values are on offer"),
    };
    Err(format!("{whose} {requirement} rules out the {} left ({found})", types(&dropped)))
}

fn types(nodes: &[Blueprint]) -> String {
    match nodes.iter().map(|node| &node.instance_type.name).collect::<BTreeSet<_>>().len() {
        1 => "1 instance type".to_owned(),
        count => format!("{count} instance types"),
    }
}

/// `most` has, for each resource, the most that any node has left.
pub fn too_big(requests: &Resources, most: &Resources) -> String {
    match requests.shortfall(most) {
        Some(name) => format!(
            "it requests {name} {}, and the most that any has left after daemons is {}",
            Resources::format_amount(name, requests.get(name)),
            Resources::format_amount(name, most.get(name)),
        ),
        None => format!("none has all of {requests} left after daemons"),
    }
}

fn spent_limits(snapshot: &Snapshot, pool: &Pool) -> String {
    let describe = |(name, left): (&str, i64)| {
        let amount =
            |amount: i64| if name == NODES { amount.to_string() } else { Resources::format_amount(name, amount) };
        format!("{name} {}, of which {} was free before this plan", amount(pool.limits[name]), amount(left))
    };
    format!(
        "another node would exceed its limits ({})",
        limits::remaining(snapshot, pool).map(describe).collect::<Vec<_>>().join("; ")
    )
}
