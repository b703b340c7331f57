//! Which daemons a node must make room for.

use std::cell::OnceCell;
use std::cmp::Reverse;

use tenon_model::{Daemon, Node, NodeLabels, Pool, Snapshot, Stage};
use tenon_provider::{Resources, Taint};

use super::NodeOption;
use crate::node_options;

/// Whether a pool's new nodes can run a daemon.
#[derive(Clone, Debug, PartialEq)]
pub enum Fit {
    Fits,
    /// It selects none of them.
    NeverLands,
    /// No allowed type has room. Counting it would stop every launch, so it is left out.
    TooBig(String),
}

pub struct Daemons<'a> {
    snapshot: &'a Snapshot,
    /// For each pool, each daemon's fit. Most passes never need these.
    fits: Vec<OnceCell<Vec<Fit>>>,
}

impl<'a> Daemons<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, fits: vec![OnceCell::new(); snapshot.pools.len()] }
    }

    pub fn fits_in(&self, pool: &Pool) -> &[Fit] {
        self.fits[self.snapshot.pool_index(pool)].get_or_init(|| fits(pool, &self.snapshot.daemons))
    }

    /// The daemons that a new node would run.
    pub fn on_new(&self, node: &NodeOption) -> impl Iterator<Item = usize> {
        let fits = self.fits_in(node.pool);
        self.landing(node, node.pool.taints()).filter(move |index| !matches!(fits.get(*index), Some(Fit::TooBig(_))))
    }

    /// The daemons that belong on a node and have no pod bound there.
    pub fn absent_from(&self, node: &'a Node) -> impl Iterator<Item = usize> {
        self.landing(node, &node.taints).filter(|index| match &self.snapshot.daemons[*index] {
            // A kubelet reports its static pods together, as it joins.
            daemon if daemon.is_static() => node.stage == Stage::Starting && node.static_pods().next().is_none(),
            daemon => !node.pods.iter().any(|pod| daemon.owns(pod)),
        })
    }

    /// Those of them that should be given room.
    pub fn expected_on(&self, node: &'a Node) -> Vec<usize> {
        let is_expected = |index: &usize| match self.snapshot.pool_of(node) {
            Some(pool) => !matches!(self.fits_in(pool).get(*index), Some(Fit::TooBig(_))),
            None => self.snapshot.daemons[*index].shape.requests.fits_in(&node.room_for_daemons()),
        };
        self.absent_from(node).filter(is_expected).collect()
    }

    pub fn requests(&self, daemons: &[usize]) -> Resources {
        daemons.iter().map(|index| &self.snapshot.daemons[*index].shape.requests).sum()
    }

    /// What these daemons take of one of the pool's new nodes, with the room that is kept for more.
    pub fn overhead(&self, pool: &Pool, daemons: &[usize]) -> Resources {
        let mut overhead = pool.headroom();
        overhead.add(&self.requests(daemons));
        overhead
    }

    fn landing(&self, node: &impl NodeLabels, taints: &[Taint]) -> impl Iterator<Item = usize> {
        (0..self.snapshot.daemons.len()).filter(move |index| self.snapshot.daemons[*index].lands_on(node, taints))
    }
}

/// Daemons that each fit alone may not fit together. Then the more important and the smaller stay in.
fn fits(pool: &Pool, daemons: &[Daemon]) -> Vec<Fit> {
    let label_sets = node_options::label_sets(
        pool,
        daemons.iter().map(|daemon| (&daemon.shape.selector, &daemon.shape.selector)),
        &[],
    );
    let mut order: Vec<usize> = (0..daemons.len()).collect();
    order.sort_by_key(|index| (Reverse(daemons[*index].shape.priority), &daemons[*index].shape.requests));
    let mut fits = vec![Fit::NeverLands; daemons.len()];
    for index in order.into_iter().filter(|index| daemons[*index].shape.repelled_by(pool.taints()).is_none()) {
        let requests = &daemons[index].shape.requests;
        let (mut most, mut verdict) = (None::<Resources>, None);
        for node in node_options::allowed(pool, &label_sets).filter(|node| daemons[index].shape.selector.matches(node))
        {
            let mut room = node.instance_type.allocatable.clone();
            let others = daemons
                .iter()
                .zip(&fits)
                .filter(|(other, fit)| **fit == Fit::Fits && other.lands_on(&node, pool.taints()));
            others.for_each(|(other, _)| room.subtract(&other.shape.requests));
            if requests.fits_in(&room) {
                verdict = Some(Fit::Fits);
                break;
            }
            most.get_or_insert_default().raise_to(&room);
        }
        let misfit = |most: Resources| {
            Fit::TooBig(format!("no instance type in NodePool {} can fit it: {}", pool.name, too_big(requests, &most)))
        };
        fits[index] = verdict.or(most.map(misfit)).unwrap_or(Fit::NeverLands);
    }
    fits
}

/// `most` has, for each resource, the most that any node has left.
pub(crate) fn too_big(requests: &Resources, most: &Resources) -> String {
    match requests.shortfall(most) {
        Some(name) => format!(
            "it requests {name} {}, and the most that any has left after daemons is {}",
            Resources::format_amount(name, requests.get(name)),
            Resources::format_amount(name, most.get(name)),
        ),
        None => format!("none has all of {requests} left after daemons"),
    }
}
