//! The provider's settings that [`Options`](crate::Options) has no field for.

use std::time::Duration;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Features {
    /// Karpenter's feature gate `ReservedCapacity`.
    pub reserved_capacity: bool,
    /// Its AWS feature gate `NodeClassCEL`.
    pub kubelet_expressions: bool,
    pub dry_run: bool,
    pub zonal_shift: bool,
    /// Whether EKS is asked for the Kubernetes version, rather than the API server.
    pub eks_control_plane: bool,
    /// How long a class keeps its images before they are looked up again.
    pub image_refresh: Duration,
}

impl Default for Features {
    fn default() -> Self {
        Self {
            reserved_capacity: true,
            kubelet_expressions: false,
            dry_run: true,
            zonal_shift: false,
            eks_control_plane: false,
            image_refresh: Duration::ZERO,
        }
    }
}
