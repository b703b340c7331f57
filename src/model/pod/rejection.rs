//! Why a kubelet would not admit a pod.

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

#[derive(Clone, Debug, PartialEq)]
pub struct Rejection {
    pub reason: String,
    pub message: String,
    pub owner: Option<OwnerReference>,
}

/// A kubelet names the sysctl only in its words.
#[derive(Clone, Debug, PartialEq)]
pub enum RejectionCause {
    ForbiddenSysctl(String),
    Unknown,
}

impl Rejection {
    /// A pod that ran and then failed has the statuses of its containers.
    pub(crate) fn of(pod: &core::Pod) -> Option<Self> {
        let status = pod.status.as_ref().filter(|status| status.phase.as_deref() == Some("Failed"))?;
        let (reason, message) = (status.reason.clone()?, status.message.clone().unwrap_or_default());
        let never_ran = status.container_statuses.as_ref().is_none_or(Vec::is_empty) && reason != "DeadlineExceeded";
        let owner = pod.metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
        (never_ran || message.starts_with("Pod was rejected")).then(|| Self { reason, message, owner: owner.cloned() })
    }

    pub fn cause(&self) -> RejectionCause {
        match (self.reason.as_str(), self.message.split('"').nth(1)) {
            ("SysctlForbidden", Some(name)) => RejectionCause::ForbiddenSysctl(tenon_provider::sysctl::normalise(name)),
            _ => RejectionCause::Unknown,
        }
    }

    pub fn forbidden_sysctl(&self) -> Option<String> {
        match self.cause() {
            RejectionCause::ForbiddenSysctl(name) => Some(name),
            RejectionCause::Unknown => None,
        }
    }
}
