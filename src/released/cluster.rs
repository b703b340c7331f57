//! Watches or files in, one compact snapshot out.

pub use tenon_cluster::Cluster;
pub use tenon_model::{
    ATTACHMENTS, AffinityTerm, AttachLimits, Boot, Budget, Daemon, DaemonRoom as Room, FieldError, HostPort,
    LabelSelector, LaunchBackoff as Brake, LeaseState as Contact, NODES, Network, Node, NodeLabels, NodeRecord,
    NodeSelector, Owner, Pdb, Peer, Phase, Placement, Pod, PodShape, Pool, Preference, Profile, Rejection, Role,
    Runtime, SETTLING, Snapshot, Spread, Stage, Storm, Toleration, VolumeUse, Workload,
};

pub mod digests {
    pub use tenon_model::digests::{karpenters_differ, of_class, of_pool, stamp, stored};
}

pub mod files {
    pub use tenon_manifests::{InputError, Loaded, Source, load, load_over, read_catalog, read_sources};
}

pub mod sysctls {
    pub use tenon_model::sysctls::{
        ALLOWED, AllowedSysctls as Allowance, KEY_PREFIX, LABEL_PREFIX, MISCONFIGURED, REFUSED, label, unsafe_in,
    };

    /// The sysctls that a pod of this shape needs its node to allow.
    pub fn needed_by(shape: &super::PodShape) -> impl Iterator<Item = &str> {
        shape.needed_sysctls()
    }
}
