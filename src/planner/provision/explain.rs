//! Says why no pool can hold a pod: which requirement ruled out the last instance types.

use std::collections::BTreeSet;

use tenon_api::Requirement;
use tenon_model::{NODES, NodeLabels, PodShape, Pool, Snapshot, Workload};
use tenon_provider::{Resources, labels, variant};

use super::pack::variety::Shortfall;
use crate::node_options::daemons::{Daemons, too_big};
use crate::node_options::{self, NodeOption, allowances, limits};
use crate::options::Options;

/// What keeps a pool from holding a pod.
#[derive(Clone, Debug)]
pub struct Obstacle {
    pub cause: String,
    /// What a user could change.
    pub remedy: String,
}

impl Obstacle {
    fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into() }
    }
}

/// `topology` is the rule that kept the pod from the nodes that could otherwise hold it, if one did.
pub(crate) fn unplaced(
    snapshot: &Snapshot,
    daemons: &Daemons,
    workload: &Workload,
    topology: Option<&String>,
    options: Options,
) -> String {
    if let Some(reason) = workload.shape.blocker.as_ref().or(topology) {
        return reason.clone();
    }
    if snapshot.pools.is_empty() {
        return "there is no NodePool".to_owned();
    }
    let obstacle = |pool: &Pool| first_obstacle(snapshot, daemons, pool, workload, options);
    of_pools(snapshot, &snapshot.pools.iter().map(obstacle).collect::<Vec<_>>())
}

/// The reason of a pod that only these obstacles, one in each pool, leave without a place.
pub fn of_pools(snapshot: &Snapshot, obstacles: &[Obstacle]) -> String {
    let reasons = snapshot
        .pools
        .iter()
        .zip(obstacles)
        .map(|(pool, obstacle)| format!("NodePool {}: {}", pool.name, obstacle.cause));
    reasons.collect::<Vec<_>>().join("; ")
}

/// For a pod that a plan left without a place: the obstacle in each pool.
pub fn obstacles(snapshot: &Snapshot, shape: &PodShape, options: Options) -> Vec<Obstacle> {
    let (namespace, name, labels, pods) = Default::default();
    let shape = shape.clone().into();
    let nameless = Workload { namespace, name, labels, shape, count: 1, pods, nominated: None, leaving: None };
    obstacles_of(snapshot, &nameless, options)
}

/// The same, with what follows from its name and its labels.
pub fn obstacles_of(snapshot: &Snapshot, workload: &Workload, options: Options) -> Vec<Obstacle> {
    let daemons = Daemons::new(snapshot);
    snapshot.pools.iter().map(|pool| first_obstacle(snapshot, &daemons, pool, workload, options)).collect()
}

fn first_obstacle(
    snapshot: &Snapshot,
    daemons: &Daemons,
    pool: &Pool,
    workload: &Workload,
    options: Options,
) -> Obstacle {
    ranked_obstacle(snapshot, daemons, pool, workload, options).1
}

/// How near a pool comes to holding a pod.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Nearness {
    Repels,
    LacksSetup,
    LacksLabel,
    TooSmall,
    WouldFit,
    OnlyWaits,
}

/// The same obstacles, each with its pool's position. The pool that comes nearest to holding the pod is first.
pub fn nearest_first(snapshot: &Snapshot, workload: &Workload, options: Options) -> Vec<(usize, Obstacle)> {
    let daemons = Daemons::new(snapshot);
    let ranked = snapshot.pools.iter().map(|pool| ranked_obstacle(snapshot, &daemons, pool, workload, options));
    let mut ranked: Vec<_> = ranked.enumerate().collect();
    ranked.sort_by_key(|(_, (nearness, _))| std::cmp::Reverse(*nearness));
    ranked.into_iter().map(|(pool, (_, obstacle))| (pool, obstacle)).collect()
}

fn ranked_obstacle(
    snapshot: &Snapshot,
    daemons: &Daemons,
    pool: &Pool,
    workload: &Workload,
    options: Options,
) -> (Nearness, Obstacle) {
    let mut nearness = Nearness::Repels;
    match obstacle(snapshot, daemons, pool, workload, options, &mut nearness) {
        Err(obstacle) => (nearness, obstacle),
        Ok(()) => {
            (Nearness::OnlyWaits, setback(snapshot, pool, workload).unwrap_or_else(|| last_resort(snapshot, pool)))
        }
    }
}

fn setback(snapshot: &Snapshot, pool: &Pool, workload: &Workload) -> Option<Obstacle> {
    let setback = snapshot.setback(pool, workload)?;
    let what = if setback.was_useless { "did not help" } else { "keep failing" };
    Some(Obstacle::new(
        format!(
            "it waits until {:.0} because the nodes that it launches for this workload {what}: {}",
            setback.ends_for(&workload.shape),
            setback.backoff.cause
        ),
        "mend that. An edit of the pool or its class ends the wait",
    ))
}

/// Applies each condition in turn, and describes the one that leaves nothing.
fn obstacle(
    snapshot: &Snapshot,
    daemons: &Daemons,
    pool: &Pool,
    workload: &Workload,
    options: Options,
    nearness: &mut Nearness,
) -> Result<(), Obstacle> {
    let shape = &*workload.shape;
    if let Some(blocker) = pool.blocker() {
        // What a broken pool would offer is not known, so it may be the one that was meant.
        if pool.fault().is_some() && shape.repelled_by(pool.taints()).is_none() {
            *nearness = Nearness::WouldFit;
        }
        return Err(Obstacle::new(blocker, format!("see `kubectl describe nodepool {}`", pool.name)));
    }
    if let Some(taint) = shape.repelled_by(pool.taints()) {
        return Err(Obstacle::new(
            format!("the pod does not tolerate its taint {taint}"),
            format!("give the pod a toleration for {}", taint.key),
        ));
    }
    *nearness = Nearness::LacksSetup;
    if let Some(class) = shape.runtime_class.as_ref().filter(|_| !node_options::has_runtime(snapshot, pool, shape)) {
        return Err(Obstacle::new(
            format!("no NodeProfile gives it the RuntimeClass {class}"),
            format!("list {class} in the runtimes of a NodeProfile for this pool"),
        ));
    }
    if let Some(name) = shape.needed_sysctls().find(|name| !pool.sysctls.allows(name)) {
        return Err(Obstacle::new(
            format!("no NodeProfile allows it the unsafe sysctl {name}"),
            format!("list {name} in the unsafeSysctls of a NodeProfile for this pool"),
        ));
    }
    *nearness = Nearness::LacksLabel;
    let label_sets = node_options::label_sets(pool, [(&shape.selector, &shape.volume_selector)].into_iter(), &[]);
    let mut nodes: Vec<NodeOption> = node_options::unfiltered(pool, &label_sets).collect();
    for requirement in &pool.requirements {
        nodes = narrow(nodes, requirement, "its own requirement").map_err(|cause| {
            Obstacle::new(cause, "loosen the pool's requirements, which contradict each other or the catalog")
        })?;
    }
    let own = shape.selector.clauses.iter().map(|terms| (terms, "the pod's requirement"));
    for (terms, whose) in
        own.chain(shape.volume_selector.clauses.iter().map(|terms| (terms, "its volume's requirement")))
    {
        let narrowed = |term: &Vec<Requirement>| {
            term.iter().try_fold(nodes.clone(), |nodes, requirement| narrow(nodes, requirement, whose))
        };
        if let Some(reasons) = terms.iter().map(|term| narrowed(term).err()).collect::<Option<Vec<String>>>() {
            let remedy = "change that requirement, or have the pool's requirements or labels offer what it asks for";
            return Err(match reasons.is_empty() {
                true => Obstacle::new("the pod's node affinity has no term", "give it a term, or remove it"),
                false => Obstacle::new(reasons.join(", or "), remedy),
            });
        }
        nodes.retain(|node| terms.iter().any(|term| term.iter().all(|requirement| node.satisfies(requirement))));
    }

    let allowed = types(&nodes);
    let (mut most, mut clash) = (Resources::default(), None);
    nodes.retain(|node| {
        let landing: Vec<usize> = daemons.on_new(node).collect();
        let mut room = snapshot.allocatable_for(node.instance_type, &shape.requests);
        room.subtract(&daemons.overhead(pool, &landing));
        most.raise_to(&room);
        let rival = landing.iter().map(|daemon| &snapshot.daemons[*daemon]).find(|daemon| {
            shape.shares_a_port_with(&daemon.shape) || daemon.repels(workload.as_peer(), &snapshot.namespaces)
        });
        let fits = shape.requests.fits_in(&room) && room.iter().all(|(_, amount)| amount > 0);
        clash = clash.or(rival.filter(|_| fits));
        fits && rival.is_none()
    });
    *nearness = if nodes.is_empty() && clash.is_none() { Nearness::TooSmall } else { Nearness::WouldFit };
    if let Some(obstacle) = closure(snapshot, pool, &nodes) {
        return Err(obstacle);
    }
    let mut shortfall = Shortfall::of(pool);
    nodes
        .iter()
        .filter(|node| node_options::is_available(snapshot, node))
        .for_each(|node| _ = shortfall.add(node.instance_type));
    if let Some((key, least)) = shortfall.unmet().filter(|_| {
        options.strict_min_values && !nodes.is_empty() && !nodes.iter().any(|node| node.instance_type.is_reserved())
    }) {
        let cause = format!(
            "its minValues asks for {least} values of {key}, more than the {} that can hold the pod have",
            types(&nodes)
        );
        return Err(Obstacle::new(cause, "lower minValues, allow more types, or set MIN_VALUES_POLICY to BestEffort"));
    }
    match clash {
        _ if nodes.iter().any(|node| node_options::is_available(snapshot, node)) => Ok(()),
        _ if !nodes.is_empty() => Err(Obstacle::new(
            format!("EC2 recently had no capacity for the {} that can hold the pod", types(&nodes)),
            "wait a few minutes, or allow more types, zones or capacity types",
        )),
        Some(daemon) if let Some(port) = shape.port_shared_with(&daemon.shape) => Err(Obstacle::new(
            format!("{} takes the host port {port}, which the pod needs", daemon.describe()),
            "change one of the two ports, or keep the DaemonSet off this pool",
        )),
        Some(daemon) => Err(Obstacle::new(
            format!("the anti-affinity of {} keeps the pod away", daemon.describe()),
            "narrow that rule, or keep the DaemonSet off this pool",
        )),
        None => Err(match shape.requests.extended().find(|(name, amount)| *amount > 0 && most.get(name) == 0) {
            Some((name, _)) => Obstacle::new(
                format!("the pod requests {name}, which none of the {allowed} allowed has"),
                format!("allow instance types that have {name}"),
            ),
            None => Obstacle::new(
                format!("the pod is too big for the {allowed} allowed: {}", too_big(&shape.requests, &most)),
                "lower the pod's requests, or allow larger instance types",
            ),
        }),
    }
}

/// Why none of the nodes that would hold the pod can be launched for its class, if none can.
fn closure(snapshot: &Snapshot, pool: &Pool, nodes: &[NodeOption]) -> Option<Obstacle> {
    let free = allowances::free_places(snapshot);
    let cause = |node: &NodeOption| {
        let full = || allowances::is_full(&free, node).then_some("its capacity reservation is full");
        pool.terms.closure(node.instance_type, node.offering).or_else(full)
    };
    let causes: BTreeSet<&str> = nodes.iter().filter_map(cause).collect();
    let is_closed = |node: &NodeOption| cause(node).is_some() || !node_options::is_available(snapshot, node);
    let shown = Vec::from_iter(causes.into_iter().take(3)).join("; ");
    (!shown.is_empty() && nodes.iter().all(is_closed)).then(|| {
        let cause = format!("no capacity is open for the {} that can hold the pod: {shown}", types(nodes));
        Obstacle::new(cause, "mend that, or allow more types, zones or capacity types")
    })
}

fn narrow<'a>(
    nodes: Vec<NodeOption<'a>>,
    requirement: &Requirement,
    whose: &str,
) -> Result<Vec<NodeOption<'a>>, String> {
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

fn types(nodes: &[NodeOption]) -> String {
    match nodes.iter().map(|node| variant::hardware(&node.instance_type.name)).collect::<BTreeSet<_>>().len() {
        1 => "1 instance type".to_owned(),
        count => format!("{count} instance types"),
    }
}

/// The pool has nodes that would hold the pod by itself.
fn last_resort(snapshot: &Snapshot, pool: &Pool) -> Obstacle {
    let takes_reserved = pool.instance_types.iter().any(|known| known.is_reserved() && pool.allows_type(known));
    if pool.limits.is_empty() && takes_reserved {
        return Obstacle::new(
            "its capacity reservations are full, or none of its nodes suits the pod's rules about other pods",
            "reserve more, or allow on-demand or spot capacity",
        );
    }
    if pool.limits.is_empty() {
        return Obstacle::new(
            "none of its nodes suits the pod's rules about other pods, or its minValues",
            "loosen the pod's affinity or spread, or allow more zones and types",
        );
    }
    let describe = |(name, left): (&str, i64)| {
        let amount =
            |amount: i64| if name == NODES { amount.to_string() } else { Resources::format_amount(name, amount) };
        format!("{name} {}, of which {} was free before this plan", amount(pool.limits[name]), amount(left))
    };
    let limits: Vec<String> = limits::remaining(snapshot, pool).map(describe).collect();
    Obstacle::new(
        format!("another node would exceed its limits ({})", limits.join("; ")),
        "raise the pool's spec.limits",
    )
}
