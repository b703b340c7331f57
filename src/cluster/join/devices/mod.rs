//! Gives the pods that have resource claims, the nodes and the pools' types the resources that stand for devices.

pub(super) mod expected;
pub(super) mod extended;
mod measures;
mod needs;
mod places;
mod stock;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use tenon_model::pod::claims::ClaimUse;
use tenon_model::{Node, NodeSelector, Pod, PodShape, Pool, Workload};

use crate::store::Cluster;
use crate::store::device_claims::Wish;
use expected::Expected;
use measures::Measures;
use needs::{Need, Needs};
use places::Places;
use stock::Stock;

fn has_claims(shape: &PodShape) -> bool {
    shape.claims().next().is_some()
}

pub(super) fn resolve(
    cluster: &Cluster,
    pools: &mut [Pool],
    nodes: &mut [Node],
    unbound: &mut [Arc<Pod>],
    declared: &mut Vec<Workload>,
    now: Timestamp,
) {
    let awaits_driver = |node: &Node| places::requested_drivers(node).next().is_some();
    let is_used = cluster.shared.shapes().chain(declared.iter().map(|it| &it.shape)).any(|shape| has_claims(shape));
    if !is_used && !nodes.iter().any(awaits_driver) {
        return;
    }
    split_off_followers(declared);
    let mut needs = Needs::new(cluster, nodes);
    let mut of_pod = |pod: &Pod| needs.of(&pod.namespace, pod.workload(), &pod.shape, Some(pod));
    let is_planned = |pod: &Pod| has_claims(&pod.shape) && !pod.is_node_bound();
    let of_bound: Vec<_> =
        nodes.iter().flat_map(|node| &node.pods).filter(|pod| is_planned(pod)).map(|pod| of_pod(pod)).collect();
    let of_unbound: Vec<_> = unbound.iter().filter(|pod| is_planned(pod)).map(|pod| of_pod(pod)).collect();
    let with_claims = declared.iter().filter(|workload| has_claims(&workload.shape));
    let of_declared: Vec<_> = with_claims.map(|it| needs.of(&it.namespace, &it.name, &it.shape, None)).collect();
    let all = [&of_bound, &of_unbound, &of_declared].into_iter().flatten().flatten();
    let kinds: BTreeSet<&Wish> =
        all.filter_map(|need| if let Need::Devices(wish, _) = need { Some(*wish) } else { None }).collect();
    let kinds = Vec::from_iter(kinds);

    let expected = Expected::of(cluster, pools);
    let places = Places::new(cluster, &expected, pools, nodes, now);
    let measures = Measures::new(cluster, &kinds, &places.stocks);
    places.grant(cluster, &measures, pools, nodes);
    let mut shapes = Shapes {
        cluster,
        kinds: &kinds,
        measures: &measures,
        places: &places,
        known: BTreeMap::new(),
        remote: BTreeMap::new(),
    };
    let mut of_bound = of_bound.into_iter();
    for node in nodes {
        for (pod, needs) in node.pods.iter_mut().filter(|pod| is_planned(pod)).zip(&mut of_bound) {
            let shape = shapes.with(&pod.shape, needs, 0);
            // The node's room is what its claims have left, so a pod that is there takes no more.
            node.allocatable.add(&shape.requests);
            node.allocatable.subtract(&pod.shape.requests);
            *pod = Arc::new(Pod { shape, ..(**pod).clone() });
        }
    }
    for (pod, needs) in unbound.iter_mut().filter(|pod| is_planned(pod)).zip(of_unbound) {
        *pod = Arc::new(Pod { shape: shapes.with(&pod.shape, needs, 1), ..(**pod).clone() });
    }
    for (workload, needs) in declared.iter_mut().filter(|workload| has_claims(&workload.shape)).zip(of_declared) {
        workload.shape = shapes.with(&workload.shape, needs, workload.count);
    }
}

/// Of the pods that share a named claim, only the first can be given its devices.
fn split_off_followers(declared: &mut Vec<Workload>) {
    let shares =
        |pods: &&mut Workload| pods.count > 1 && pods.shape.claims().any(|it| matches!(it, ClaimUse::Named(_)));
    let split = |pods: &mut Workload| Workload { count: std::mem::replace(&mut pods.count, 1) - 1, ..pods.clone() };
    let followers: Vec<Workload> = declared.iter_mut().filter(shares).map(split).collect();
    declared.extend(followers);
}

struct Shapes<'a> {
    cluster: &'a Cluster,
    kinds: &'a [&'a Wish],
    measures: &'a Measures,
    places: &'a Places<'a>,
    /// Pods of one shape whose claims are alike still share a shape.
    known: BTreeMap<(*const PodShape, Vec<Need<'a>>), Arc<PodShape>>,
    /// For each kind, the stocks that no node owns and that suit it, each with how many claims it has left.
    remote: BTreeMap<&'a Wish, Vec<(&'a NodeSelector, i64)>>,
}

impl<'a> Shapes<'a> {
    /// `count` is how many claims of each kind have yet to be allocated.
    fn with(&mut self, shape: &Arc<PodShape>, needs: Vec<Need<'a>>, count: u32) -> Arc<PodShape> {
        let needs = needs.into_iter().map(|need| self.off_node(&need, count).unwrap_or(need)).collect();
        let key = (Arc::as_ptr(shape), needs);
        if let Some(known) = self.known.get(&key) {
            return known.clone();
        }
        let mut resolved = shape.without_claims();
        for need in &key.1 {
            let blocker = match need {
                Need::Blocked(cause) => Some(cause.clone()),
                Need::Reach(reach) => {
                    resolved.volume_selector.clauses.extend(reach.clauses.iter().cloned());
                    None
                }
                Need::Devices(wish, _) if wish.requests.is_empty() => None,
                Need::Devices(wish, source) => {
                    let kind = self.kinds.partition_point(|known| known < wish);
                    resolved.requests.add(&self.measures.claims[kind].1);
                    let has_room = self.measures.drivers.keys().any(|(_, served)| *served == kind);
                    (!has_room).then(|| format!("{source}: {}", self.places.why_none(self.cluster, wish)))
                }
            };
            resolved.blocker = resolved.blocker.or(blocker);
        }
        self.known.entry(key).or_insert(Arc::new(resolved)).clone()
    }

    /// Devices that no node owns ask only that a pod go where they reach.
    fn off_node(&mut self, need: &Need<'a>, count: u32) -> Option<Need<'a>> {
        let Need::Devices(wish, _) = need else { return None };
        let (cluster, stocks) = (self.cluster, &self.places.remote);
        let supply = |(reach, stock): &'a (&NodeSelector, Stock)| {
            let candidates = stock.candidates(cluster, wish);
            candidates.iter().all(|found| !found.is_empty()).then(|| (*reach, stock.copies(wish, &candidates).0))
        };
        let supplies = self.remote.entry(wish).or_insert_with(|| stocks.iter().filter_map(supply).collect());
        let (reach, left) = supplies.iter_mut().find(|(_, left)| *left >= count.into())?;
        *left -= i64::from(count);
        Some(Need::Reach(reach))
    }
}
