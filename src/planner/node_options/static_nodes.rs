//! The nodes that a static pool lacks, and what each should be.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tenon_model::snapshot::displaced;
use tenon_model::{NODES, Node, NodeLabels, Pod, Pool, Snapshot, Stage};
use tenon_provider::{Resources, labels};

use super::daemons::Daemons;
use super::{NodeOption, allowances, allowed, is_available, label_sets};
use crate::plan::PlannedNode;

/// Stands for a workload in the backoff of a static pool's launches.
pub const REPLICAS: &str = "(replicas)";

pub struct StaticNode<'a> {
    pub planned: PlannedNode,
    pub replaces: Option<&'a Node>,
}

/// A node that is marked as leaving does not stay, so its replacement is one of these.
pub fn lacking(snapshot: &Snapshot, pool: &Pool) -> usize {
    pool.replicas.unwrap_or(0).saturating_sub(snapshot.staying_in(pool).count())
}

/// How many more claims `limits.nodes` allows. It counts those that are being deleted too.
pub fn room(snapshot: &Snapshot, pool: &Pool) -> usize {
    let limit = pool.limits.get(NODES).map_or(usize::MAX, |limit| (*limit).try_into().unwrap_or(0));
    limit.saturating_sub(snapshot.nodes_of(pool).count())
}

pub fn replacement_of<'a>(snapshot: &'a Snapshot, node: &Node) -> Option<&'a Node> {
    let id = node.move_id()?;
    snapshot.nodes.iter().find(|new| new.stage != Stage::Leaving && new.replaces().any(|known| known == id))
}

/// What a pool could launch, cheapest first, each with its daemons and what those take.
pub struct Choices<'a> {
    snapshot: &'a Snapshot,
    options: Vec<(NodeOption<'a>, Arc<[usize]>, Resources)>,
    /// How many of the pool's nodes stay in each zone.
    zones: HashMap<&'a str, usize>,
    free_places: BTreeMap<&'a str, i64>,
}

impl<'a> Choices<'a> {
    /// `Err` says why it can launch nothing.
    pub fn new(snapshot: &'a Snapshot, daemons: &Daemons, pool: &'a Pool) -> Result<Self, String> {
        let setback = pool.history.setbacks.get(REPLICAS).map(|it| &it.backoff).filter(|it| snapshot.now < it.until);
        let wait = setback
            .map(|it| format!("it waits until {:.0} because its new nodes keep failing: {}", it.until, it.cause));
        pool.fault().or(wait).map_or(Ok(()), Err)?;
        let label_sets = label_sets(pool, std::iter::empty(), &[]);
        let with_daemons = |option: NodeOption<'a>| {
            let landing: Arc<[usize]> = daemons.on_new(&option).collect();
            let overhead = daemons.overhead(pool, &landing);
            overhead.fits_in(&option.instance_type.allocatable).then_some((option, landing, overhead))
        };
        let mut options: Vec<_> = allowed(pool, &label_sets).filter_map(with_daemons).collect();
        if options.is_empty() {
            return Err("no instance type meets its requirements and has room for the daemons".to_owned());
        }
        let free = allowances::free_places(snapshot);
        options.retain(|(option, ..)| is_available(snapshot, option) && !allowances::is_full(&free, option));
        if options.is_empty() {
            return Err("EC2 recently had no capacity for any of its types".to_owned());
        }
        options.sort_by_key(|(NodeOption { instance_type, offering, .. }, ..)| {
            let size = (instance_type.allocatable.cpu, instance_type.allocatable.memory);
            (offering.price, instance_type.specialised, offering.capacity_type, Reverse(size))
        });
        let mut zones = HashMap::new();
        snapshot
            .staying_in(pool)
            .filter_map(|node| node.label(labels::ZONE))
            .for_each(|zone| *zones.entry(zone).or_default() += 1);
        Ok(Self { snapshot, options, zones, free_places: free })
    }

    /// The cheapest that holds these pods beside its daemons. Of equal ones, that in the zone with the fewest nodes.
    pub fn take(&mut self, pods: &[&Arc<Pod>]) -> Option<PlannedNode> {
        let wanted: Resources = pods.iter().map(|pod| &pod.shape.requests).sum();
        let open = self.options.iter().filter(|(option, ..)| !allowances::is_full(&self.free_places, option));
        let mut holding = open.filter_map(|(option, landing, overhead)| {
            let requests: Resources = [overhead, &wanted].into_iter().sum();
            let fits = requests.fits_in(&self.snapshot.allocatable_for(option.instance_type, &requests));
            (fits && pods.iter().all(|pod| pod.shape.is_admitted(option, option.pool.taints())))
                .then_some((option, landing, requests))
        });
        let first = holding.next()?;
        let (price, name) = (first.0.offering.price, &first.0.instance_type.name);
        let alike = holding.take_while(|(it, ..)| it.offering.price == price && it.instance_type.name == *name);
        let (option, landing, requests) =
            [first].into_iter().chain(alike).min_by_key(|(it, ..)| self.zones.get(it.offering.zone.as_str()))?;
        *self.zones.entry(&option.offering.zone).or_default() += 1;
        let place = option.instance_type.variant().reservation.and_then(|id| self.free_places.get_mut(id));
        place.into_iter().for_each(|left| *left -= 1);
        Some(PlannedNode {
            pool: self.snapshot.pool_index(option.pool),
            offering: option.instance_type.offering_id(option.offering),
            price,
            labels: option.labels.clone(),
            instance_types: [name.clone()].into(),
            zones: [option.offering.zone.clone()].into(),
            meets_min_values: true,
            daemons: landing.clone(),
            pods: Vec::new(),
            requests,
        })
    }
}

/// Replacements come first, as their nodes were marked for the room that the limit had.
pub fn due(snapshot: &Snapshot) -> Vec<StaticNode<'_>> {
    let (daemons, mut due) = (Daemons::new(snapshot), Vec::<StaticNode>::new());
    for pool in snapshot.pools.iter().filter(|pool| pool.replicas.is_some()) {
        let count = lacking(snapshot, pool).min(room(snapshot, pool));
        let Some(mut choices) = (count > 0).then(|| Choices::new(snapshot, &daemons, pool).ok()).flatten() else {
            continue;
        };
        for id in due.iter().filter_map(|new| new.planned.offering.variant().reservation) {
            choices.free_places.get_mut(id).into_iter().for_each(|left| *left -= 1);
        }
        let marked = snapshot.nodes_of(pool).filter(|node| node.stage == Stage::Leaving && node.move_id().is_some());
        let origins = marked
            .filter(|node| replacement_of(snapshot, node).is_none())
            .map(Some)
            .chain(std::iter::repeat(None))
            .take(count);
        due.extend(origins.filter_map(|replaces| {
            let pods: Vec<&Arc<Pod>> = replaces.into_iter().flat_map(displaced).collect();
            Some(StaticNode { planned: choices.take(&pods).or_else(|| choices.take(&[]))?, replaces })
        }));
    }
    due
}

/// Why a static pool cannot reach its size, if it cannot.
pub fn shortfall(snapshot: &Snapshot, pool: &Pool) -> Option<String> {
    let replicas = pool.replicas.filter(|_| lacking(snapshot, pool) > 0 && !pool.is_resolving())?;
    let limit = pool.limits.get(NODES).filter(|limit| **limit < replicas as i64);
    let cause = Choices::new(snapshot, &Daemons::new(snapshot), pool).err();
    let cause = cause.or_else(|| Some(format!("its limits.nodes is {}", limit?)))?;
    Some(format!("it cannot have its {replicas} replicas: {cause}"))
}
