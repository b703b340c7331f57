//! The user data that joins an instance to the cluster.

mod bootstrap;
mod bottlerocket;
mod containerd;
mod host;
mod mime;
mod node_config;
mod own_reserves;
mod settings;
mod shell;
mod sysctls;
mod windows;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenon_provider::setup::NodeSetup;
use tenon_provider::{Effect, Labels, LaunchRequest, Taint, labels, reasons};

use crate::Shape;
use crate::node_class::setting_error::SettingError;
use crate::node_class::{AmiFamily, EC2NodeClassSpec, Kubelet};
use crate::sizing::{self, Estimates};
pub use host::{check_handler, release};
pub use own_reserves::with_own_reserves;
pub use sysctls::allowed_sysctls;

pub use settings::NodeSettings;

/// EC2's limit, before base64.
const MAX_BYTES: usize = 16 * 1024;

/// What a node needs to know to find its cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterInfo {
    pub name: String,
    pub api_server_endpoint: String,
    /// Base64 of the PEM bundle.
    pub certificate_authority: String,
    /// The range of Service addresses.
    pub cidr: String,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum UserDataError {
    #[error("{0}")]
    Unsupported(String),
    #[error("user data is malformed: {0}")]
    Malformed(String),
    #[error("user data comes to {0} bytes, and EC2 takes {MAX_BYTES} [{reason}]", reason = reasons::USER_DATA_TOO_LARGE)]
    TooLarge(usize),
    #[error(transparent)]
    Setting(#[from] SettingError),
}

impl UserDataError {
    fn malformed(cause: impl ToString) -> Self {
        Self::Malformed(cause.to_string())
    }
}

/// User data for one instance type: the class's own, merged with what is generated.
pub fn render(
    cluster: &ClusterInfo,
    class: &EC2NodeClassSpec,
    shape: &Shape,
    estimates: Estimates,
    request: &LaunchRequest,
) -> Result<String, UserDataError> {
    if let Some(reason) = class.launch_blocker() {
        return Err(UserDataError::Unsupported(reason));
    }
    let own = class.user_data.clone().unwrap_or_default();
    let text = if class.family() == AmiFamily::Custom {
        own
    } else if class.family().is_windows() {
        windows::document(cluster, &own, &Joining::new(class, shape, estimates, request)?)?
    } else if class.family() == AmiFamily::Bottlerocket {
        bottlerocket::document(cluster, class, &Joining::new(class, shape, estimates, request)?)?
    } else {
        let mut parts = mime::split(&own)?;
        let joining = Joining::new(class, shape, estimates, request)?;
        parts.extend(host::parts(&request.setup, &shape.arch)?);
        parts.push(match class.family() {
            AmiFamily::AL2 => bootstrap::part(cluster, class, &joining, &parts)?,
            _ => node_config::part(cluster, class, &joining, &parts),
        });
        // Text that only fits as it was written is better than no node.
        let encoded = mime::join(&parts.iter().map(mime::Part::in_ascii).collect::<Vec<_>>());
        if encoded.len() > MAX_BYTES { mime::join(&parts) } else { encoded }
    };
    if text.len() > MAX_BYTES { Err(UserDataError::TooLarge(text.len())) } else { Ok(text) }
}

/// Checks the class's own user data, so that a mistake shows on its status before any launch.
pub fn validate(class: &EC2NodeClassSpec) -> Result<(), UserDataError> {
    let own = class.user_data.as_deref().unwrap_or_default();
    if own.len() > MAX_BYTES {
        return Err(UserDataError::TooLarge(own.len()));
    }
    match class.family() {
        AmiFamily::AL2023 => NodeSettings::read(own).map(drop),
        AmiFamily::AL2 => mime::split(own).map(drop),
        AmiFamily::Bottlerocket => bottlerocket::read(own).map(drop),
        AmiFamily::Custom => Ok(()),
        AmiFamily::Windows2019 | AmiFamily::Windows2022 | AmiFamily::Windows2025 => windows::validate(own),
    }
}

/// What a kubelet is told, in whichever form its family takes.
struct Joining<'a> {
    kubelet: Kubelet,
    labels: Labels,
    taints: Vec<Taint>,
    sysctls: Vec<String>,
    setup: &'a NodeSetup,
}

impl<'a> Joining<'a> {
    fn new(
        class: &EC2NodeClassSpec,
        shape: &Shape,
        estimates: Estimates,
        request: &'a LaunchRequest,
    ) -> Result<Self, UserDataError> {
        let merged = with_own_reserves(class);
        let sizing = sizing::of_settings(shape, &merged, estimates)?;
        let mut kubelet = sizing::kubelet(shape, &merged, estimates)?;
        kubelet.max_pods = Some(i32::try_from(sizing.capacity.pods).unwrap_or(i32::MAX));
        // The image's own default follows its own pod count, which would not match the plan.
        for (name, amount) in sizing.kube_reserved.to_quantities() {
            kubelet.kube_reserved.entry(name).or_insert(amount.0);
        }
        let mut taints = request.taints.clone();
        // The API server refuses a Node that has a taint twice.
        let unregistered = Taint::new(Taint::UNREGISTERED, Effect::NoExecute);
        if !taints.iter().any(|taint| taint.same_slot(&unregistered)) {
            taints.push(unregistered);
        }
        // Our list replaces the class's own, so it has to include it.
        let mut sysctls = request.setup.unsafe_sysctls.clone();
        if !sysctls.is_empty() {
            sysctls.extend(allowed_sysctls(class));
            sysctls.sort();
            sysctls.dedup();
        }
        Ok(Self { kubelet, labels: settable_labels(request), taints, sysctls, setup: &request.setup })
    }

    /// `key=value` pairs, separated by commas.
    fn label_list(&self) -> String {
        self.labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
    }

    /// In the form of the kubelet's configuration file.
    fn kubelet_file(&self) -> Value {
        let mut file = self.kubelet.written();
        file["registerWithTaints"] = json!(self.taints);
        if !self.sysctls.is_empty() {
            file["allowedUnsafeSysctls"] = json!(self.sysctls);
        }
        file
    }
}

/// Labels that a kubelet may not set are left to the controller, which adds them at registration.
fn settable_labels(request: &LaunchRequest) -> Labels {
    let mut settable = request.labels.clone();
    settable.retain(|key, value| {
        labels::kubelet_may_set(key) && labels::is_valid_key(key) && labels::is_valid_value(value)
    });
    settable.insert(labels::DO_NOT_SYNC_TAINTS.to_owned(), "true".to_owned());
    settable
}
