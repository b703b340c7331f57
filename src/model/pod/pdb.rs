//! A PodDisruptionBudget, as the Eviction API reads it.

use std::sync::Arc;

use ahash::HashSet;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use tenon_api::{Operator, Requirement};

use super::Pod;
use super::selector::LabelSelector;
use crate::error::FieldError;

#[derive(Clone, Debug, PartialEq)]
pub struct Pdb {
    pub namespace: String,
    pub name: String,
    selector: Option<LabelSelector>,
    /// The digest of a label that all its pods have, if its selector names one.
    telltale: Option<u64>,
    pub disruptions_allowed: i32,
    /// Whether a pod that is not Ready may be evicted regardless.
    pub always_allows_unready: bool,
    /// Whether it wants some pods Ready, and has as many.
    is_met: bool,
    /// Whether it would allow no disruption even if all its pods were Ready.
    is_closed: bool,
    /// Whether it is for one pod, and would spare that if a second were Ready.
    is_for_one: bool,
}

fn digest(namespace: &str, key: &str, value: &str) -> u64 {
    ahash::RandomState::with_seeds(0, 0, 0, 0).hash_one((namespace, key, value))
}

fn digests(pod: &Pod) -> Vec<u64> {
    pod.labels.iter().map(|(key, value)| digest(&pod.namespace, key, value)).collect()
}

impl Pdb {
    pub fn parse(pdb: &PodDisruptionBudget) -> Result<Self, FieldError> {
        let (spec, status) = (pdb.spec.clone().unwrap_or_default(), pdb.status.clone().unwrap_or_default());
        let selector = spec.selector.as_ref().map(LabelSelector::parse).transpose();
        let share = |text: &str| Some(IntOrString::String(text.to_owned()));
        let selector = selector.map_err(|error| error.under(&["spec", "selector"]))?;
        let is_fixed = |it: &&Requirement| it.operator == Operator::In && it.values.len() == 1;
        let fixed = selector.iter().flat_map(|selector| &selector.0).find(is_fixed);
        Ok(Self {
            telltale: fixed.map(|label| digest(&pdb.namespace().unwrap_or_default(), &label.key, &label.values[0])),
            namespace: pdb.namespace().unwrap_or_default(),
            name: pdb.name_any(),
            selector,
            disruptions_allowed: status.disruptions_allowed,
            always_allows_unready: spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow"),
            is_met: (1..=status.current_healthy).contains(&status.desired_healthy),
            is_for_one: status.expected_pods == 1 && status.desired_healthy == 1,
            is_closed: [Some(IntOrString::Int(0)), share("0%")].contains(&spec.max_unavailable)
                || spec.min_available == share("100%")
                || (1..=status.desired_healthy).contains(&status.expected_pods),
        })
    }

    /// `namespace/name`.
    pub fn id(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn covers(&self, pod: &Pod) -> bool {
        pod.namespace == self.namespace && self.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
    }

    /// The positions of those that cover a pod. Digests rule out most, as there may be thousands.
    pub fn covering(all: &[Arc<Self>], pod: &Pod) -> impl Iterator<Item = usize> {
        let digests = if all.is_empty() { Vec::new() } else { digests(pod) };
        all.iter().enumerate().filter(move |(_, pdb)| pdb.covers_given(pod, &digests)).map(|(position, _)| position)
    }

    /// The pods that some cover, each with those. It goes through `all` once, however many pods there are.
    pub fn covering_each<'a>(
        all: &'a [Arc<Self>],
        pods: impl Iterator<Item = &'a Pod>,
    ) -> impl Iterator<Item = (&'a Pod, Vec<&'a Self>)> {
        let pods: Vec<(&Pod, Vec<u64>)> = pods.take_while(|_| !all.is_empty()).map(|pod| (pod, digests(pod))).collect();
        let present: HashSet<u64> = pods.iter().flat_map(|(_, digests)| digests).copied().collect();
        let near = all.iter().take_while(|_| !pods.is_empty());
        let near: Vec<&Self> =
            near.filter(|pdb| pdb.telltale.is_none_or(|it| present.contains(&it))).map(|it| &**it).collect();
        pods.into_iter().filter_map(move |(pod, digests)| {
            let covering: Vec<&Self> = near.iter().copied().filter(|pdb| pdb.covers_given(pod, &digests)).collect();
            (!covering.is_empty()).then_some((pod, covering))
        })
    }

    fn covers_given(&self, pod: &Pod, digests: &[u64]) -> bool {
        self.telltale.is_none_or(|it| digests.contains(&it)) && self.covers(pod)
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Whether these stand in the way of a pod only until its successor, which it asks to have first, is Ready.
    pub fn yield_to_surge(covering: &[&Self], pod: &Pod) -> bool {
        matches!(covering, [pdb] if pdb.is_for_one) && pod.ready && pod.wants_surge()
    }

    /// Whether the API server would refuse to evict a pod that these cover.
    pub fn refuse(covering: &[&Self], pod: &Pod) -> bool {
        match covering {
            _ if pod.phase == "Pending" && !pod.ready => false,
            [] => false,
            [pdb] => pdb.disruptions_allowed < 1 && (pod.ready || !(pdb.always_allows_unready || pdb.is_met)),
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn pods_that_are_looked_up_together_each_get_their_own() {
        let either = json!({"matchExpressions": [{"key": "app", "operator": "In", "values": ["web", "api"]}]});
        let pdbs = [
            ("shop", "web", json!({"matchLabels": {"app": "web"}})),
            ("shop", "either", either),
            ("shop", "front", json!({"matchLabels": {"app": "web", "tier": "front"}})),
            ("shop", "none", json!(null)),
            ("lab", "all", json!({})),
        ]
        .map(|(namespace, name, selector)| {
            let pdb = json!({"metadata": {"namespace": namespace, "name": name}, "spec": {"selector": selector}});
            Arc::new(Pdb::parse(&from_value(pdb).unwrap()).unwrap())
        });
        let pods = [("shop", "web"), ("shop", "db"), ("shop", "api"), ("lab", "web")].map(|(namespace, app)| {
            let metadata = json!({"namespace": namespace, "name": app, "labels": {"app": app}});
            Pod::read(&from_value(json!({"metadata": metadata, "spec": {"containers": []}})).unwrap()).unwrap()
        });
        let found = Pdb::covering_each(&pdbs, pods.iter())
            .map(|(pod, pdbs)| format!("{}: {}", pod.id(), Vec::from_iter(pdbs.iter().map(|it| &*it.name)).join(" ")));
        assert_eq!(Vec::from_iter(found), ["shop/web: web either", "shop/api: either", "lab/web: all"]);
    }
}
