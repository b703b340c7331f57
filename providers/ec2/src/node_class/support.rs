//! What a class asks of a machine, and which of its settings take no effect.

use tenon_provider::{Labels, labels};

use super::{AmiFamily, EC2NodeClassSpec, InterfaceType, NetworkInterface, Switch, kubelet_settings};
use crate::catalog::network_cards;
use crate::{Shape, shape_labels};

impl EC2NodeClassSpec {
    /// Why no node can be launched from this class, if none can.
    pub fn launch_blocker(&self) -> Option<String> {
        kubelet_settings::validate(self).err().map(|error| error.to_string())
    }

    /// Fields that are set, and that nodes are launched without.
    pub fn ignored_fields(&self) -> Vec<String> {
        let family = self.family();
        let per_core = self.kubelet.as_ref().and_then(|kubelet| kubelet.pods_per_core);
        let fields = [
            ("kubelet.podsPerCore", family == AmiFamily::Bottlerocket && per_core.is_some()),
            ("instanceStorePolicy", family.is_windows() && self.instance_store_policy.is_some()),
        ];
        let message = |name| format!("spec.{name} is ignored: the {family:?} family has no such setting");
        fields.into_iter().filter(|(_, set)| *set).map(|(name, _)| message(name)).collect()
    }

    /// For callers. Tenon can launch the like of any node, so it leaves none alone for its class.
    pub fn leaves_nodes_alone(&self) -> bool {
        false
    }

    pub fn nested_virtualization(&self) -> Option<Switch> {
        self.cpu_options.as_ref()?.nested_virtualization
    }

    pub fn efa_only_interfaces(&self) -> impl Iterator<Item = &NetworkInterface> {
        self.network_interfaces.iter().filter(|interface| interface.interface_type == InterfaceType::EfaOnly)
    }

    /// Whether the hardware can do what the class asks of it.
    pub fn can_run_on(&self, shape: &Shape) -> bool {
        let lacks_nesting =
            self.nested_virtualization() == Some(Switch::Enabled) && !shape.details.nested_virtualization;
        let lacks_nitro = self.connection_tracking.is_some() && shape.details.hypervisor == "xen";
        // AL2023 needs a newer Arm than the first Graviton.
        let is_too_old = self.family() == AmiFamily::AL2023 && shape.name.starts_with("a1.");
        let lacks_image = self.family().is_windows() && shape.arch != "amd64";
        !(lacks_nesting || lacks_nitro || is_too_old || lacks_image) && self.interfaces_fit(shape)
    }

    fn interfaces_fit(&self, shape: &Shape) -> bool {
        let fits = |interface: &NetworkInterface| {
            let card = usize::try_from(interface.network_card_index).ok().and_then(|at| network_cards(shape).get(at));
            card.is_some_and(|most| i64::from(interface.device_index) < *most)
        };
        self.network_interfaces.iter().all(fits)
            && self.efa_only_interfaces().count() as i64 <= shape.details.efa_interfaces
    }

    /// The labels that the hardware and the operating system decide.
    pub fn labels_on(&self, shape: &Shape) -> Labels {
        let mut all = shape_labels(shape);
        all.extend(self.family().labels().map(|(key, value)| (key.to_owned(), value.to_owned())));
        all
    }
}

impl AmiFamily {
    pub fn labels(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let build = match self {
            Self::Windows2019 => Some("10.0.17763"),
            Self::Windows2022 => Some("10.0.20348"),
            Self::Windows2025 => Some("10.0.26100"),
            Self::AL2 | Self::AL2023 | Self::Bottlerocket | Self::Custom => None,
        };
        let os = (labels::OS, if build.is_some() { "windows" } else { "linux" });
        [os].into_iter().chain(build.map(|build| (labels::WINDOWS_BUILD, build)))
    }
}
