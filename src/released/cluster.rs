//! Watches or files in, one compact snapshot out.

pub use tenon_cluster::Cluster;
pub use tenon_model::{
    ATTACHMENTS, AffinityTerm, AttachLimits, Boot, Brake, Budget, Contact, Daemon, FieldError, HostPort, LabelSelector,
    NODES, Network, Node, NodeLabels, NodeRecord, NodeSelector, Owner, Pdb, Peer, Phase, Placement, Pod, PodShape,
    Pool, Preference, Profile, Rejection, Role, Room, Runtime, SETTLING, Snapshot, Spread, Stage, Storm, Toleration,
    VolumeUse, Workload, digests,
};

pub mod files {
    pub use tenon_manifests::{InputError, Loaded, Source, load, load_over, read_catalog, read_sources};
}

pub mod sysctls {
    pub use tenon_model::sysctls::{
        ALLOWED, Allowance, KEY_PREFIX, LABEL_PREFIX, MISCONFIGURED, REFUSED, label, needed_by, unsafe_in,
    };
}
