//! A PodDisruptionBudget, as the Eviction API reads it.

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;

use super::Pod;
use super::selector::LabelSelector;
use crate::error::FieldError;

#[derive(Clone, Debug, PartialEq)]
pub struct Pdb {
    pub namespace: String,
    pub name: String,
    selector: Option<LabelSelector>,
    pub disruptions_allowed: i32,
    /// Whether a pod that is not Ready may be evicted regardless.
    pub always_allows_unready: bool,
    /// Whether it wants some pods Ready, and has as many.
    is_met: bool,
    /// Whether it would allow no disruption even if all its pods were Ready.
    is_closed: bool,
}

impl Pdb {
    pub fn parse(pdb: &PodDisruptionBudget) -> Result<Self, FieldError> {
        let (spec, status) = (pdb.spec.clone().unwrap_or_default(), pdb.status.clone().unwrap_or_default());
        let selector = spec.selector.as_ref().map(LabelSelector::parse).transpose();
        let share = |text: &str| Some(IntOrString::String(text.to_owned()));
        Ok(Self {
            namespace: pdb.namespace().unwrap_or_default(),
            name: pdb.name_any(),
            selector: selector.map_err(|error| error.under(&["spec", "selector"]))?,
            disruptions_allowed: status.disruptions_allowed,
            always_allows_unready: spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow"),
            is_met: (1..=status.current_healthy).contains(&status.desired_healthy),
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

    pub fn is_closed(&self) -> bool {
        self.is_closed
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
