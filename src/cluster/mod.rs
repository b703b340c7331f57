//! Watches or files in, one compact snapshot out. Nothing here decides anything.

mod admission;
mod attachments;
mod budget;
mod daemon;
mod error;
pub mod files;
mod node;
mod observed;
mod placement;
mod pod;
mod pool;
mod requests;
mod selector;
mod shape;
mod snapshot;
mod store;
mod table;
mod volumes;
pub(crate) mod watch;

pub use budget::{Budget, Pdb};
pub use daemon::Daemon;
pub(crate) use daemon::LearnedSize;
pub use error::FieldError;
pub use node::{Node, NodeRecord, Stage};
pub(crate) use observed::Observed;
pub use placement::{AffinityTerm, Peer, Placement, Preference, Spread};
pub use pod::{Owner, Pod};
pub use pool::{NODES, Pool, Runtime};
pub use selector::{LabelSelector, NodeLabels, NodeSelector};
pub use shape::{HostPort, PodShape, Toleration};
pub use snapshot::{Snapshot, Workload};
pub use store::Cluster;
pub(crate) use store::{ClassResolution, Stored};
pub use volumes::{ATTACHMENTS, AttachLimits, VolumeUse};
