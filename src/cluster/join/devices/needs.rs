//! What a pod's resource claims ask of its next node.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tenon_model::pod::claims::ClaimUse;
use tenon_model::{Node, NodeSelector, Pod, PodShape};

use crate::store::Cluster;
use crate::store::device_claims::{Claim, Wish};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need<'a> {
    /// With the claim or template that asks for them, for messages.
    Devices(&'a Wish, String),
    Reach(&'a NodeSelector),
    Blocked(String),
}

pub(super) struct Needs<'a> {
    cluster: &'a Cluster,
    /// By the UID of their pod, the claims that were made from templates.
    generated: HashMap<&'a str, Vec<&'a Claim>>,
    /// The UIDs of the pods that are being deleted.
    ending: HashSet<String>,
    /// The named claims that have no devices, each with the workload whose pod is to get them.
    spoken_for: HashMap<*const Claim, String>,
}

fn devices<'a>(wish: &'a Result<Wish, String>, source: String) -> Need<'a> {
    match wish {
        Ok(wish) => Need::Devices(wish, source),
        Err(cause) => Need::Blocked(format!("{source}: {cause}")),
    }
}

impl<'a> Needs<'a> {
    pub fn new(cluster: &'a Cluster, nodes: &[Node]) -> Self {
        let mut generated: HashMap<&str, Vec<&Claim>> = HashMap::new();
        for claim in cluster.device_claims.values().filter(|claim| !claim.is_for_extended_resources) {
            claim.owner.iter().for_each(|owner| generated.entry(owner).or_default().push(claim));
        }
        let pods = nodes.iter().flat_map(|node| &node.pods);
        let ending = pods.filter(|pod| pod.deleted_at.is_some()).map(|pod| pod.uid.clone()).collect();
        Self { cluster, generated, ending, spoken_for: HashMap::new() }
    }

    /// `pod` is `None` for pods that do not exist yet. For a bound pod, these are the needs of its successor.
    pub fn of(&mut self, namespace: &str, workload: &str, shape: &PodShape, pod: Option<&Pod>) -> Vec<Need<'a>> {
        let is_bound = pod.is_some_and(|pod| pod.node.is_some());
        let (mut needs, mut templates) = (Vec::new(), Vec::new());
        for claim in shape.claims() {
            match claim {
                ClaimUse::Named(name) => needs.push(self.of_named(namespace, name, workload, pod)),
                ClaimUse::FromTemplate(name) => templates.push(name),
            }
        }
        let source = |name: &str| format!("ResourceClaimTemplate {namespace}/{name}");
        let own = pod.and_then(|pod| self.generated.get(pod.uid.as_str())).filter(|own| own.len() == templates.len());
        match own {
            Some(own) => needs.extend(own.iter().map(|claim| match claim.reach.as_ref().filter(|_| !is_bound) {
                Some(reach) => Need::Reach(reach),
                None => devices(&claim.wish, source(&templates.join(" or "))),
            })),
            None if pod.is_some() && !is_bound && !templates.is_empty() => {
                needs.push(Need::Blocked(format!("its claim has yet to be made from {}", source(templates[0]))));
            }
            None => {
                needs.extend(templates.into_iter().map(
                    |name| match self.cluster.claim_templates.get(namespace, name) {
                        Some(wish) => devices(wish, source(name)),
                        None => Need::Blocked(format!("there is no {}", source(name))),
                    },
                ))
            }
        }
        needs
    }

    fn of_named(&mut self, namespace: &str, name: &str, workload: &str, pod: Option<&Pod>) -> Need<'a> {
        let source = format!("ResourceClaim {namespace}/{name}");
        let Some(claim) = self.cluster.device_claims.get(namespace, name) else {
            return Need::Blocked(format!("there is no {source}"));
        };
        // It gives its devices up when its last user has gone.
        let bound = pod.filter(|pod| pod.node.is_some());
        let goes = |user: &String| self.ending.contains(user) || bound.is_some_and(|pod| pod.uid == *user);
        if let Some(reach) = claim.reach.as_ref().filter(|_| claim.users.is_empty() || !claim.users.iter().all(goes)) {
            return Need::Reach(reach);
        }
        match self.spoken_for.get(&Arc::as_ptr(claim)).filter(|_| bound.is_none()) {
            Some(first) => {
                Need::Blocked(format!("it shares {source}, and follows a pod of {first} once that has its devices"))
            }
            None => {
                self.spoken_for.extend(bound.is_none().then(|| (Arc::as_ptr(claim), workload.to_owned())));
                devices(&claim.wish, source)
            }
        }
    }
}
