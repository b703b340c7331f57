//! The object that a command is asked about, named as kubectl would take it.

use std::fmt;

use anyhow::{Result, bail};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Pod,
    Deployment,
    StatefulSet,
    Job,
    DaemonSet,
    Node,
    NodePool,
}

impl Kind {
    pub fn is_namespaced(self) -> bool {
        !matches!(self, Self::Node | Self::NodePool)
    }
}

pub struct Subject {
    pub kind: Kind,
    pub name: String,
}

impl Subject {
    pub fn parse(words: &[String]) -> Result<Self> {
        let (kind, name) = match words {
            [both] if let Some(parts) = both.split_once('/') => parts,
            [kind, name] if !kind.contains('/') => (kind.as_str(), name.as_str()),
            _ => bail!("give a kind and a name, as in `pod web-0` or `deploy/web`"),
        };
        let kind = match kind.to_lowercase().split('.').next().unwrap_or_default() {
            "pod" | "pods" | "po" => Kind::Pod,
            "deployment" | "deployments" | "deploy" => Kind::Deployment,
            "statefulset" | "statefulsets" | "sts" => Kind::StatefulSet,
            "job" | "jobs" => Kind::Job,
            "daemonset" | "daemonsets" | "ds" => Kind::DaemonSet,
            "node" | "nodes" | "no" | "nodeclaim" | "nodeclaims" => Kind::Node,
            "nodepool" | "nodepools" | "pool" => Kind::NodePool,
            _ => bail!(
                "Tenon knows nothing of {kind:?}: ask about a pod, deployment, statefulset, job, daemonset, node or nodepool"
            ),
        };
        Ok(Self { kind, name: name.to_owned() })
    }
}

/// As a pod's `owner_name` has it.
impl fmt::Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}/{}", self.kind, self.name)
    }
}
