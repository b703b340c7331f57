//! Kubernetes objects in, one compact snapshot out. Nothing here decides anything.
pub mod join;
pub mod store;
pub mod watch;

pub use store::{ClassResolution, Cluster, Stored};
pub use watch::cache::Cache;
