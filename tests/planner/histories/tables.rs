//! What Tenon has seen of the model, through watches that may lag.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use serde_json::Value;
use tenon_api::NodeClaim;
use tenon_cluster::store::devices::{ResourceClaim, ResourceSlice};
use tenon_cluster::{Cluster, Stored};
use tenon_provider::Resources;

use super::kubernetes::{Kubernetes, Node, Pdb, Pod, in_default, typed, with_requests};
use crate::fixtures::*;
use crate::world::pdb_with;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Watch {
    Pods,
    Nodes,
    Claims,
    Pdbs,
}

#[derive(Default)]
pub struct Tables {
    pub cluster: Cluster,
    /// These deliver nothing for now.
    pub frozen: Vec<Watch>,
    pods: BTreeMap<String, Pod>,
    nodes: BTreeMap<String, Node>,
    claims: BTreeMap<String, NodeClaim>,
    pdbs: BTreeMap<String, Pdb>,
    daemons: BTreeMap<String, Resources>,
    slices: BTreeMap<String, Value>,
    resource_claims: BTreeMap<String, Value>,
}

/// Delivers how `real` differs from what was `seen`. A deletion has the latest version.
fn deliver<Row: Clone + PartialEq, K: Stored>(
    cluster: &mut Cluster,
    seen: &mut BTreeMap<String, Row>,
    real: &BTreeMap<String, Row>,
    version: u64,
    object: impl Fn(&Row, &str) -> K,
) {
    for (name, row) in seen.extract_if(.., |name, _| !real.contains_key(name)) {
        let mut gone = object(&row, &name);
        gone.meta_mut().resource_version = Some(version.to_string());
        cluster.observe_deletion(&gone);
    }
    for (name, row) in real {
        if seen.get(name) != Some(row) {
            cluster.observe(object(row, name)).unwrap();
            seen.insert(name.clone(), row.clone());
        }
    }
}

impl Tables {
    pub fn of(cluster: Cluster) -> Self {
        Self { cluster, ..Self::default() }
    }

    pub fn watch(&mut self, world: &Kubernetes) {
        let (cluster, version, is_live) = (&mut self.cluster, world.version, |watch| !self.frozen.contains(&watch));
        if is_live(Watch::Pods) {
            deliver(cluster, &mut self.pods, &world.pods, version, Pod::object);
        }
        if is_live(Watch::Nodes) {
            deliver(cluster, &mut self.nodes, &world.nodes, version, |node, _| {
                typed::<core::Node>(node.object.clone())
            });
        }
        if is_live(Watch::Claims) {
            deliver(cluster, &mut self.claims, &world.claims, version, |claim, _| claim.clone());
        }
        if is_live(Watch::Pdbs) {
            let pdbs = world.apps.keys().filter_map(|name| Some((name.clone(), world.pdb(name)?)));
            deliver(cluster, &mut self.pdbs, &pdbs.collect(), version, |pdb, name| {
                typed::<PodDisruptionBudget>(in_default(pdb_with(name, pdb.healthy, pdb.desired, pdb.expected)))
            });
        }
        if cluster.features.resource_claims {
            deliver(cluster, &mut self.slices, &world.slices(), version, |it, _| typed::<ResourceSlice>(it.clone()));
            let claims = world.resource_claims();
            deliver(cluster, &mut self.resource_claims, &claims, version, |it, _| typed::<ResourceClaim>(it.clone()));
        }
        let daemons = world.apps.iter().filter(|(_, app)| app.replicas.is_none());
        let daemons = daemons.map(|(name, app)| (name.clone(), app.requests.clone())).collect();
        deliver(cluster, &mut self.daemons, &daemons, version, |requests, name| {
            typed::<DaemonSet>(in_default(with_requests(daemon_set(name, "0"), requests)))
        });
    }

    /// The reply to a write or a fresh read. The watch will still report the object's end.
    pub fn keep_claim(&mut self, claim: NodeClaim) {
        self.claims.entry(claim.name_any()).or_insert_with(|| claim.clone());
        match claim.is_deleting() && claim.finalizers().is_empty() {
            true => self.cluster.claims.forget("", &claim.name_any()),
            false => self.cluster.written(claim),
        };
    }

    /// `None` is a Node that the API server has said is gone.
    pub fn keep_node(&mut self, name: &str, node: Option<&Node>) {
        let Some(node) = node else {
            self.cluster.nodes.forget("", name);
            return;
        };
        self.nodes.entry(name.to_owned()).or_insert_with(|| node.clone());
        self.cluster.written(typed::<core::Node>(node.object.clone()));
    }
}
