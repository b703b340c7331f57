//! `tenon plan --moves`: what a rehearsal did, with names in place of objects.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;
use tenon_api::{NodeClaim, keys};
use tenon_model::{Node, Snapshot, Stage};
use tenon_planner::commitments;
use tenon_planner::disruption::{ObstacleKind, marks};
use tenon_planner::lifecycle::occasion::Occasion;
use tenon_planner::{self as planner, Options};
use tenon_provider::{Price, labels};
use tenon_replay::Rehearsal;

use super::fleet::Drifted;
use super::named::Unplaced;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Moves {
    pub price_per_hour: Price,
    pub final_price_per_hour: Price,
    /// Of each play, lowest first. The rest of the report is that of the median.
    pub final_prices_per_hour: Vec<Price>,
    pub drift: Vec<Drifted>,
    pub removed: Vec<Machine>,
    pub launched: Vec<Machine>,
    pub evictions: usize,
    pub evicted: Vec<Evicted>,
    pub blocked: Vec<Blocked>,
    pub unplaced: Vec<Unplaced>,
    pub now: Timestamp,
    /// When the first node is launched or chosen to go, and when the last has come or gone.
    pub starts: Option<Timestamp>,
    pub ends: Option<Timestamp>,
    pub settled: bool,
    pub warnings: Vec<String>,
    pub errors: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Machine {
    /// That of a node which does not exist yet is made up.
    pub name: String,
    pub node_pool: String,
    pub instance_type: String,
    pub capacity_type: String,
    pub price_per_hour: Price,
    pub time: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Evicted {
    /// `namespace/name`.
    pub workload: String,
    pub pods: Vec<String>,
    pub is_only_replica: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Blocked {
    pub node: String,
    /// Whether it should be replaced, and is not only kept from consolidation.
    pub is_due: bool,
    pub cause: String,
}

impl Moves {
    pub fn new(rehearsal: &Rehearsal, options: Options, warnings: Vec<String>, errors: Vec<String>) -> Self {
        let Rehearsal { before, after, launched, ended, .. } = rehearsal;
        let bill = |snapshot: &Snapshot| commitments::bill(snapshot, snapshot.nodes.iter());
        let removed = ended.iter().filter(|(_, claim)| claim.provider_id().is_some()).map(|(time, claim)| {
            let Occasion { reason, why, .. } = Occasion::of(&Node::new(None, Some(claim.clone().into()), None));
            Machine { reason: Some(reason), why: Some(why), ..Machine::new(before, claim, *time) }
        });
        let marked = ended.iter().filter_map(|(_, claim)| claim.true_since(keys::DISRUPTION_REASON));
        let times = || launched.iter().chain(ended).map(|(time, _)| *time);
        let mut waiting = Snapshot::clone(after);
        waiting.pending.retain(|workload| workload.is_waiting());
        Self {
            price_per_hour: bill(before),
            final_price_per_hour: bill(after),
            final_prices_per_hour: rehearsal.bills.clone(),
            drift: Drifted::all(before),
            removed: removed.collect(),
            launched: launched.iter().map(|(time, claim)| Machine::new(before, claim, *time)).collect(),
            evictions: rehearsal.moved.len(),
            evicted: Evicted::all(rehearsal),
            blocked: after.nodes.iter().filter_map(Blocked::of).collect(),
            unplaced: Unplaced::all(&waiting, &planner::plan(&waiting, options.greedy()), options),
            now: before.now,
            starts: times().chain(marked).min().map(|time| time.max(before.now)),
            ends: times().max(),
            settled: rehearsal.has_settled,
            warnings,
            errors,
        }
    }
}

impl Machine {
    fn new(snapshot: &Snapshot, claim: &NodeClaim, time: Timestamp) -> Self {
        let label = |key: &str| claim.labels().get(key).cloned().unwrap_or_default();
        let is_its = |node: &&Node| node.claim.as_ref().is_some_and(|known| known.metadata.name == claim.metadata.name);
        let known = snapshot.nodes.iter().find(is_its).map(|node| node.name.clone());
        Self {
            name: known.or(claim.provider_id().map(str::to_owned)).unwrap_or_default(),
            node_pool: label(labels::NODE_POOL),
            instance_type: label(labels::INSTANCE_TYPE),
            capacity_type: label(labels::CAPACITY_TYPE),
            price_per_hour: snapshot.price_of(&Node::new(None, Some(claim.clone().into()), None)).unwrap_or_default(),
            time,
            reason: None,
            why: None,
        }
    }
}

impl Evicted {
    fn all(rehearsal: &Rehearsal) -> Vec<Self> {
        let (mut replicas, mut pods) = (HashMap::<String, usize>::new(), BTreeMap::<String, Vec<String>>::new());
        let running =
            rehearsal.before.nodes.iter().flat_map(Node::workload_pods).filter(|pod| pod.deleted_at.is_none());
        running.for_each(|pod| *replicas.entry(pod.owner_id()).or_default() += 1);
        let waiting = rehearsal.before.pending.iter().filter(|workload| workload.is_waiting());
        for workload in waiting {
            let id = workload.pods.first().map_or_else(|| workload.id(), |pod| pod.owner_id());
            *replicas.entry(id).or_default() += workload.count as usize;
        }
        rehearsal.moved.iter().for_each(|pod| pods.entry(pod.owner_id()).or_default().push(pod.name.clone()));
        let each = pods.into_iter();
        each.map(|(workload, pods)| Self { is_only_replica: replicas.get(&workload) == Some(&1), workload, pods })
            .collect()
    }
}

impl Blocked {
    /// A node that is only not worth moving is not blocked.
    fn of(node: &Node) -> Option<Self> {
        let claim = node.claim.as_ref()?;
        if node.stage == Stage::Leaving {
            return Some(Self { node: node.name.clone(), is_due: true, cause: "its drain does not end".to_owned() });
        }
        let shown = claim.condition(keys::DISRUPTION_BLOCKED)?;
        let is_due = shown.reason != marks::KEPT;
        let cause = shown.message.rsplit("stays for now: ").next()?.to_owned();
        (is_due || ObstacleKind::stored(claim).is_some()).then(|| Self { node: node.name.clone(), is_due, cause })
    }
}
