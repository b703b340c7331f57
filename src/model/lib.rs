//! What the planner reads: plain data, with no client and nothing async.
mod error;
pub mod node;
pub mod pod;
pub mod pool;
pub mod snapshot;

pub use error::FieldError;
pub use node::attach_limits::{ATTACHMENTS, AttachLimits};
pub use node::boot::{Boot, Phase};
pub use node::health::{LeaseState, Network};
pub use node::record::NodeRecord;
pub use node::room::DaemonRoom;
pub use node::{Node, SETTLING, Stage};
pub use pod::daemon::{Daemon, LearnedSize};
pub use pod::placement::{AffinityTerm, Peer, Placement, Preference, Spread};
pub use pod::rejection::Rejection;
pub use pod::selector::{LabelSelector, NodeLabels, NodeSelector};
pub use pod::shape::{HostPort, PodShape, Toleration};
pub use pod::storms::Storm;
pub use pod::volume_use::VolumeUse;
pub use pod::{Owner, Pod, Role, sysctls};
pub use pool::backoff::LaunchBackoff;
pub use pool::budget::{Budget, Pdb};
pub use pool::observed::ObservedAllocatable;
pub use pool::profile::Profile;
pub use pool::runtime::Runtime;
pub use pool::{NODES, Pool, digests};
pub use snapshot::{Snapshot, Workload};
