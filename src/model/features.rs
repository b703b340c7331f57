//! Karpenter's feature gates that change what a snapshot holds.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Features {
    pub static_capacity: bool,
    pub capacity_buffer: bool,
    pub node_overlay: bool,
    /// Whether pods with resource claims are planned for.
    pub resource_claims: bool,
    /// The gate `ReservedCapacity` is on unless it is turned off.
    pub without_reservations: bool,
}

impl Features {
    pub const STATIC_CAPACITY: &str = "StaticCapacity";
    pub const CAPACITY_BUFFER: &str = "CapacityBuffer";
    pub const NODE_OVERLAY: &str = "NodeOverlay";

    pub fn gate(&mut self, name: &str) -> Option<&mut bool> {
        match name {
            Self::STATIC_CAPACITY => Some(&mut self.static_capacity),
            Self::CAPACITY_BUFFER => Some(&mut self.capacity_buffer),
            Self::NODE_OVERLAY => Some(&mut self.node_overlay),
            _ => None,
        }
    }

    pub fn is_off(gate: &str) -> String {
        format!("it has no effect, as the feature gate {gate} is off")
    }
}
