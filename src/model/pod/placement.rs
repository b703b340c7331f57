//! A pod's rules about other pods, and its preferences.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{self as core, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use tenon_api::{Operator, Requirement};
use tenon_provider::{Labels, labels};

use super::selector::{LabelSelector, node_term};
use crate::error::FieldError;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Placement {
    pub affinity: Vec<AffinityTerm>,
    pub anti_affinity: Vec<AffinityTerm>,
    pub spread: Vec<Spread>,
    /// In the order in which they are given up. Those about hostnames are left out: they only
    /// rank nodes that exist, and must never add one.
    pub preferences: Vec<Preference>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Preference {
    Affinity(AffinityTerm),
    AntiAffinity(AffinityTerm),
    Node(Vec<Requirement>),
    Spread(Spread),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AffinityTerm {
    pub key: String,
    /// `None` matches no pod.
    pods: Option<LabelSelector>,
    namespaces: Vec<String>,
    namespace_selector: Option<LabelSelector>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Spread {
    pub key: String,
    pods: Option<LabelSelector>,
    pub max_skew: u32,
    pub min_domains: usize,
    /// Whether only nodes that the pod selects count.
    pub honours_affinity: bool,
    /// Whether only nodes whose taints it tolerates count.
    pub honours_taints: bool,
}

/// A pod, as another pod's rules see it.
#[derive(Clone, Copy)]
pub struct Peer<'a> {
    pub namespace: &'a str,
    pub labels: &'a Labels,
}

impl AffinityTerm {
    pub fn selector(&self) -> Option<&LabelSelector> {
        self.pods.as_ref()
    }

    /// `own` is the namespace of the pod that has this term.
    pub fn matches(&self, own: &str, peer: Peer, namespaces: &BTreeMap<String, Labels>) -> bool {
        let is_selected = |selector: &LabelSelector| match namespaces.get(peer.namespace) {
            Some(labels) => selector.matches(labels),
            None => selector.matches(&[(NAMESPACE_NAME.to_owned(), peer.namespace.to_owned())].into()),
        };
        let in_scope = || match &self.namespace_selector {
            None if self.namespaces.is_empty() => peer.namespace == own,
            selector => {
                self.namespaces.iter().any(|name| name == peer.namespace) || selector.as_ref().is_some_and(is_selected)
            }
        };
        self.pods.as_ref().is_some_and(|pods| pods.matches(peer.labels)) && in_scope()
    }

    fn parse(term: &core::PodAffinityTerm, own: &Labels) -> Result<Self, FieldError> {
        let mut pods = selector(&term.label_selector, "labelSelector")?;
        narrow_by_keys(&mut pods, &term.match_label_keys, Operator::In, own);
        narrow_by_keys(&mut pods, &term.mismatch_label_keys, Operator::NotIn, own);
        Ok(Self {
            key: topology_key(&term.topology_key)?,
            pods,
            namespaces: term.namespaces.clone().unwrap_or_default(),
            namespace_selector: selector(&term.namespace_selector, "namespaceSelector")?,
        })
    }
}

/// The label that the API server puts on every namespace.
pub const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

impl Spread {
    pub fn selector(&self) -> Option<&LabelSelector> {
        self.pods.as_ref()
    }

    /// The scheduler counts no pod for an empty selector.
    pub fn counts(&self, own: &str, peer: Peer) -> bool {
        self.pods.as_ref().is_some_and(|pods| !pods.0.is_empty() && pods.matches(peer.labels)) && peer.namespace == own
    }

    fn parse(constraint: &core::TopologySpreadConstraint, own: &Labels) -> Result<Self, FieldError> {
        let mut pods = selector(&constraint.label_selector, "labelSelector")?;
        narrow_by_keys(&mut pods, &constraint.match_label_keys, Operator::In, own);
        let max_skew = u32::try_from(constraint.max_skew).ok().filter(|skew| *skew > 0);
        Ok(Self {
            key: topology_key(&constraint.topology_key)?,
            pods,
            max_skew: max_skew.ok_or_else(|| FieldError::new(&["maxSkew"], "must be 1 or more"))?,
            min_domains: constraint.min_domains.and_then(|least| least.try_into().ok()).unwrap_or(1),
            honours_affinity: constraint.node_affinity_policy.as_deref() != Some("Ignore"),
            honours_taints: constraint.node_taints_policy.as_deref() == Some("Honor"),
        })
    }
}

fn topology_key(key: &str) -> Result<String, FieldError> {
    if key.is_empty() { Err(FieldError::new(&["topologyKey"], "is missing")) } else { Ok(key.to_owned()) }
}

fn selector(selector: &Option<meta::LabelSelector>, field: &str) -> Result<Option<LabelSelector>, FieldError> {
    selector.as_ref().map(LabelSelector::parse).transpose().map_err(|error| error.under(&[field]))
}

/// The API server may have done this already. Doing it twice changes nothing.
fn narrow_by_keys(pods: &mut Option<LabelSelector>, keys: &Option<Vec<String>>, operator: Operator, own: &Labels) {
    if let Some(pods) = pods {
        pods.0.extend(keys.iter().flatten().filter_map(|key| Some(Requirement::new(key, operator, [own.get(key)?]))));
    }
}

/// Parses each entry of the list at `path`.
fn each<T, U>(
    list: Option<&Vec<T>>,
    path: &[&str],
    parse: impl Fn(&T) -> Result<U, FieldError>,
) -> Result<Vec<U>, FieldError> {
    let located =
        |(index, entry): (usize, &T)| parse(entry).map_err(|error| error.under(&[&index.to_string()]).under(path));
    list.into_iter().flatten().enumerate().map(located).collect()
}

fn heaviest_first<T>(mut weighted: Vec<(i32, T)>) -> impl Iterator<Item = T> {
    weighted.sort_by_key(|(weight, _)| Reverse(*weight));
    weighted.into_iter().map(|(_, entry)| entry)
}

impl Placement {
    /// Whether it has any required rule.
    pub fn has_rules(&self) -> bool {
        !(self.spread.is_empty() && self.affinity.is_empty() && self.anti_affinity.is_empty())
    }

    /// Whether its required anti-affinity selects the peer. `own` is its pod's namespace.
    pub fn repels(&self, own: &str, peer: Peer, namespaces: &BTreeMap<String, Labels>) -> bool {
        self.anti_affinity.iter().any(|term| term.matches(own, peer, namespaces))
    }

    /// `own` is the pod's labels.
    pub(crate) fn parse(spec: &PodSpec, own: &Labels) -> Result<Self, FieldError> {
        let affinity = spec.affinity.as_ref();
        let attracted = affinity.and_then(|affinity| affinity.pod_affinity.clone()).unwrap_or_default();
        let repelled = affinity.and_then(|affinity| affinity.pod_anti_affinity.clone()).unwrap_or_default();
        let required = |terms: &Option<Vec<_>>, kind| {
            each(terms.as_ref(), &["affinity", kind, REQUIRED], |term| AffinityTerm::parse(term, own))
        };
        let preferred = |terms: &Option<Vec<core::WeightedPodAffinityTerm>>, kind| {
            let parsed = each(terms.as_ref(), &["affinity", kind, PREFERRED], |term| {
                Ok((
                    term.weight,
                    AffinityTerm::parse(&term.pod_affinity_term, own)
                        .map_err(|error| error.under(&["podAffinityTerm"]))?,
                ))
            });
            parsed.map(|terms| heaviest_first(terms).filter(|term| term.key != labels::HOSTNAME))
        };
        let nodes = affinity.and_then(|affinity| {
            affinity.node_affinity.as_ref()?.preferred_during_scheduling_ignored_during_execution.as_ref()
        });
        let nodes = each(nodes, &["affinity", "nodeAffinity", PREFERRED], |term| {
            Ok((term.weight, node_term(&term.preference).map_err(|error| error.under(&["preference"]))?))
        })?;
        let spreads = each(spec.topology_spread_constraints.as_ref(), &["topologySpreadConstraints"], |constraint| {
            Ok((constraint.when_unsatisfiable == "ScheduleAnyway", Spread::parse(constraint, own)?))
        })?;
        let (soft, hard): (Vec<_>, Vec<_>) = spreads.into_iter().partition(|(is_soft, _)| *is_soft);

        let mut preferences = Vec::new();
        preferences.extend(
            preferred(&attracted.preferred_during_scheduling_ignored_during_execution, "podAffinity")?
                .map(Preference::Affinity),
        );
        preferences.extend(
            preferred(&repelled.preferred_during_scheduling_ignored_during_execution, "podAntiAffinity")?
                .map(Preference::AntiAffinity),
        );
        preferences.extend(heaviest_first(nodes).filter(|term| !term.is_empty()).map(Preference::Node));
        preferences.extend(
            soft.into_iter()
                .filter(|(_, spread)| spread.key != labels::HOSTNAME)
                .map(|(_, spread)| Preference::Spread(spread)),
        );
        Ok(Self {
            affinity: required(&attracted.required_during_scheduling_ignored_during_execution, "podAffinity")?,
            anti_affinity: required(&repelled.required_during_scheduling_ignored_during_execution, "podAntiAffinity")?,
            spread: hard.into_iter().map(|(_, spread)| spread).collect(),
            preferences,
        })
    }
}
