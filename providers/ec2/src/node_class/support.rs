//! Which valid EC2NodeClass settings Tenon does not honour.

use super::{AmiFamily, EC2NodeClassSpec, Switch};
use crate::Shape;

impl EC2NodeClassSpec {
    /// Why no node can be launched from this class, if none can.
    pub fn launch_blocker(&self) -> Option<String> {
        let family = self.family();
        family.is_windows().then(|| format!("the {family:?} family is not supported: Tenon launches only Linux nodes"))
    }

    /// Fields that are set, and that nodes are launched without.
    pub fn ignored_fields(&self) -> Vec<String> {
        let fields = [
            ("capacityReservationSelectorTerms", !self.capacity_reservation_selector_terms.is_empty()),
            ("placementGroupSelector", self.placement_group_selector.is_some()),
            ("networkInterfaces", !self.network_interfaces.is_empty()),
        ];
        let message = |name| format!("spec.{name} is ignored: new nodes launch without it");
        fields.into_iter().filter(|(_, set)| *set).map(|(name, _)| message(name)).collect()
    }

    /// Whether a node that Karpenter launched from this class may have something that Tenon could
    /// not give its successor.
    pub fn leaves_nodes_alone(&self) -> bool {
        self.family().is_windows() || !self.ignored_fields().is_empty()
    }

    /// Whether all such nodes have. Those in a reservation say so in a label.
    pub fn sets_every_node_apart(&self) -> bool {
        self.family().is_windows() || self.placement_group_selector.is_some() || !self.network_interfaces.is_empty()
    }

    pub fn nested_virtualization(&self) -> Option<Switch> {
        self.cpu_options.as_ref()?.nested_virtualization
    }

    /// Whether the hardware can do what the class asks of it.
    pub fn can_run_on(&self, shape: &Shape) -> bool {
        let lacks_nesting =
            self.nested_virtualization() == Some(Switch::Enabled) && !shape.details.nested_virtualization;
        let lacks_nitro = self.connection_tracking.is_some() && shape.details.hypervisor == "xen";
        // AL2023 needs a newer Arm than the first Graviton.
        let is_too_old = self.family() == AmiFamily::AL2023 && shape.name.starts_with("a1.");
        !(lacks_nesting || lacks_nitro || is_too_old)
    }
}
