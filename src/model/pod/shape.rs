//! The part of a pod's spec that decides where it can go. Equal shapes share memory.

use k8s_openapi::api::core::v1::{self as core, PodSpec};
use tenon_api::Requirement;
use tenon_provider::{Effect, Labels, Resources, Taint};

use super::claims::{self, ClaimUse, claim_in};
use super::placement::Placement;
use super::requests::{is_sidecar, pod_requests};
use super::selector::{NodeLabels, NodeSelector};
use super::sysctls;
use crate::error::FieldError;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodShape {
    pub requests: Resources,
    pub selector: NodeSelector,
    pub tolerations: Vec<Toleration>,
    pub host_ports: Vec<HostPort>,
    pub runtime_class: Option<String>,
    pub priority: i32,
    pub placement: Placement,
    /// Where its volumes can be reached. Kept apart because topology spread does not look at it.
    pub volume_selector: NodeSelector,
    /// Why no node would help it, if so.
    pub blocker: Option<String>,
}

impl PodShape {
    pub fn claims(&self) -> impl Iterator<Item = ClaimUse<'_>> {
        self.volume_selector.requirements().filter_map(claim_in)
    }

    pub fn without_claims(&self) -> Self {
        let mut shape = self.clone();
        shape.volume_selector.clauses.retain(|terms| terms.iter().flatten().all(|it| claim_in(it).is_none()));
        shape.blocker.take_if(|blocker| blocker == claims::IGNORED);
        shape
    }

    /// Those that its node must allow.
    pub fn needed_sysctls(&self) -> impl Iterator<Item = &str> {
        self.selector.requirements().filter_map(|requirement| requirement.key.strip_prefix(sysctls::KEY_PREFIX))
    }

    /// `spec` must have been through admission, as a stored pod's has.
    pub fn parse(spec: &PodSpec, labels: &Labels) -> Result<Self, FieldError> {
        let mut selector = NodeSelector::default();
        // The webhook's labels only reach a node once a pod wants them, so the sysctls themselves stand in.
        selector.require_labels(
            spec.node_selector.iter().flatten().filter(|(key, _)| !key.starts_with(sysctls::LABEL_PREFIX)),
        );
        for name in sysctls::unsafe_in(spec, Some(0)) {
            selector.require(Requirement::equals(&format!("{}{name}", sysctls::KEY_PREFIX), sysctls::ALLOWED));
        }
        let affinity = spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
        if let Some(required) =
            affinity.and_then(|affinity| affinity.required_during_scheduling_ignored_during_execution.as_ref())
        {
            let path = ["affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution"];
            selector.require_any(required).map_err(|error| error.under(&path))?;
        }
        Ok(Self {
            requests: pod_requests(spec)?,
            selector,
            tolerations: spec.tolerations.iter().flatten().filter_map(Toleration::parse).collect(),
            host_ports: host_ports(spec),
            runtime_class: spec.runtime_class_name.clone(),
            priority: spec.priority.unwrap_or(0),
            placement: Placement::parse(spec, labels)?,
            volume_selector: claims::marks(spec),
            blocker: blocker(spec),
        })
    }

    /// Whether the scheduler would let it onto such a node, room and other pods aside.
    pub fn is_admitted(&self, node: &impl NodeLabels, taints: &[Taint]) -> bool {
        self.blocker.is_none()
            && self.repelled_by(taints).is_none()
            && self.selector.matches(node)
            && self.volume_selector.matches(node)
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }

    pub fn tolerates_disruption(&self) -> bool {
        !self.tolerations.is_empty() && self.tolerates(&Taint::new(Taint::DISRUPTED, Effect::NoSchedule))
    }

    /// Whether it would leave data behind on its node's own disk.
    pub fn has_local_data(&self) -> bool {
        self.volume_selector.requirements().any(|requirement| requirement.key == NodeSelector::LOCAL_DATA)
    }

    /// The first taint that keeps this pod away. `PreferNoSchedule` never does.
    pub fn repelled_by<'a>(&self, taints: &'a [Taint]) -> Option<&'a Taint> {
        taints.iter().find(|taint| taint.effect != Effect::PreferNoSchedule && !self.tolerates(taint))
    }

    pub fn shares_a_port_with(&self, other: &Self) -> bool {
        self.port_shared_with(other).is_some()
    }

    pub fn port_shared_with(&self, other: &Self) -> Option<&HostPort> {
        self.host_ports.iter().find(|ours| other.host_ports.iter().any(|theirs| ours.clashes_with(theirs)))
    }
}

fn blocker(spec: &PodSpec) -> Option<String> {
    let gate = spec
        .scheduling_gates
        .iter()
        .flatten()
        .next()
        .map(|gate| format!("it is held by the scheduling gate {}", gate.name));
    gate.or_else(|| spec.resource_claims.iter().flatten().next().map(|_| claims::IGNORED.to_owned()))
}

/// `None` in a field matches anything.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Toleration {
    key: Option<String>,
    value: Option<TaintValue>,
    effect: Option<Effect>,
}

/// What a toleration asks of a taint's value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum TaintValue {
    Equal(String),
    Above(i64),
    Below(i64),
}

impl TaintValue {
    fn matches(&self, value: &str) -> bool {
        match self {
            Self::Equal(wanted) => wanted == value,
            Self::Above(bound) => whole_number(value).is_some_and(|value| value > *bound),
            Self::Below(bound) => whole_number(value).is_some_and(|value| value < *bound),
        }
    }
}

/// Kubernetes takes no plus sign and no leading zero.
fn whole_number(text: &str) -> Option<i64> {
    text.parse().ok().filter(|number: &i64| number.to_string() == text)
}

impl Toleration {
    pub(super) const EVERYTHING: Self = Self { key: None, value: None, effect: None };

    /// `None` for a toleration that can match nothing.
    fn parse(toleration: &core::Toleration) -> Option<Self> {
        let value = match toleration.operator.as_deref() {
            Some("Exists") => None,
            None | Some("" | "Equal") => Some(TaintValue::Equal(toleration.value.clone().unwrap_or_default())),
            Some("Gt") => Some(TaintValue::Above(whole_number(toleration.value.as_ref()?)?)),
            Some("Lt") => Some(TaintValue::Below(whole_number(toleration.value.as_ref()?)?)),
            Some(_) => return None,
        };
        let effect = match toleration.effect.as_deref() {
            None | Some("") => None,
            Some(effect) => Some(Effect::parse(effect)?),
        };
        Some(Self { key: toleration.key.clone().filter(|key| !key.is_empty()), value, effect })
    }

    fn tolerates(&self, taint: &Taint) -> bool {
        self.key.as_ref().is_none_or(|key| *key == taint.key)
            && self.value.as_ref().is_none_or(|value| value.matches(&taint.value))
            && self.effect.is_none_or(|effect| effect == taint.effect)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostPort {
    pub port: i32,
    pub protocol: String,
    /// `None` binds every address.
    pub ip: Option<String>,
}

impl HostPort {
    pub fn clashes_with(&self, other: &Self) -> bool {
        self.port == other.port
            && self.protocol == other.protocol
            && (self.ip.is_none() || other.ip.is_none() || self.ip == other.ip)
    }
}

impl std::fmt::Display for HostPort {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.port, self.protocol)
    }
}

fn host_ports(spec: &PodSpec) -> Vec<HostPort> {
    let sidecars = spec.init_containers.iter().flatten().filter(|container| is_sidecar(container));
    let ports = spec.containers.iter().chain(sidecars).flat_map(|container| container.ports.iter().flatten());
    ports
        .filter_map(|port| {
            Some(HostPort {
                port: port.host_port.filter(|number| *number > 0)?,
                protocol: port.protocol.clone().filter(|name| !name.is_empty()).unwrap_or_else(|| "TCP".to_owned()),
                ip: port.host_ip.clone().filter(|ip| !ip.is_empty() && ip != "0.0.0.0"),
            })
        })
        .collect()
}
