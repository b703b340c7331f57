//! One of a profile's runtimes, joined with its RuntimeClass.

use tenon_api::node_profile::Probe;
use tenon_provider::setup::{RuntimeSetup, RuntimeSource};
use tenon_provider::{InstanceType, Labels, labels};

#[derive(Clone, Debug, PartialEq)]
pub struct Runtime {
    pub class: String,
    pub setup: RuntimeSetup,
    /// The labels that its pods select, other than those that the machine decides.
    pub selected: Labels,
    /// All that they select.
    pub selector: Labels,
    pub installer: Option<String>,
    pub probe: Probe,
}

impl Runtime {
    pub fn has_installer(&self) -> bool {
        self.setup.source == RuntimeSource::DaemonSet
    }

    pub fn runs_on(&self, instance_type: &InstanceType) -> bool {
        let label = |key: &str| instance_type.labels.get(labels::normalise(key));
        (instance_type.virtualises || !self.setup.needs_virtualization)
            && self
                .setup
                .install
                .as_ref()
                .is_none_or(|install| label(labels::ARCH).is_some_and(|arch| install.checksums.contains_key(arch)))
            && self.selector.iter().all(|(key, wanted)| label(key).is_none_or(|value| value == wanted))
    }
}
