//! Kubernetes objects in, one compact snapshot out. Nothing here decides anything.
pub mod join;
pub mod store;
pub mod watch;

pub use store::observations::{ClassResolution, NodeChange};
pub use store::{Cluster, Stored};
pub use watch::cache::Cache;
