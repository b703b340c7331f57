//! The NodeProfiles of one pool or node, merged.

use tenon_api::node_profile::{Gate, OnReboot};
use tenon_provider::setup::NodeSetup;
use tenon_provider::{Labels, Resources, Taint};

use super::runtime::Runtime;

#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub names: Vec<String>,
    pub runtimes: Vec<Runtime>,
    /// The profiles' own, and those that installers set.
    pub expected_labels: Labels,
    pub sysctls: Vec<String>,
    pub gates: Vec<Gate>,
    pub on_reboot: OnReboot,
    pub headroom: Resources,
    pub repairs_daemons: bool,
    /// What was left out, each with the name of its NodeProfile.
    pub problems: Vec<(String, String)>,
}

impl Profile {
    pub fn has_checks(&self) -> bool {
        !self.gates.is_empty() || !self.runtimes.is_empty()
    }

    /// Whether a reboot closes the gate. With nothing to check, only `Replace` has work to do.
    pub fn guards_reboots(&self) -> bool {
        self.on_reboot == OnReboot::Replace || (self.on_reboot != OnReboot::Ignore && self.has_checks())
    }

    /// Whether a gate or an installer is known to put this taint on a node for a while.
    pub fn is_temporary(&self, taint: &Taint) -> bool {
        self.gates.iter().filter_map(|gate| gate.startup_taint.as_ref()).any(|known| known.same_slot(taint))
            || self.runtimes.iter().any(|runtime| runtime.has_installer() && runtime.selected.contains_key(&taint.key))
    }

    pub fn setup(&self) -> NodeSetup {
        let mut runtimes: Vec<_> = self.runtimes.iter().map(|runtime| runtime.setup.clone()).collect();
        runtimes.dedup();
        NodeSetup { runtimes, unsafe_sysctls: self.sysctls.clone(), boot_gate: self.on_reboot != OnReboot::Ignore }
    }

    /// As it applies to a node that was launched with `setup`, perhaps before the profile existed.
    pub(crate) fn credited(&self, setup: &NodeSetup) -> Self {
        let mut profile = self.clone();
        profile.runtimes.retain(|runtime| setup.has_handler(&runtime.setup.handler));
        profile.sysctls.clone_from(&setup.unsafe_sysctls);
        profile
    }
}
