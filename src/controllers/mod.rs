//! Loops that carry plans out. Each pass starts from a snapshot, and each step is safe to repeat,
//! so a restart loses nothing but timers.

mod batch;
mod brake;
mod classes;
mod context;
mod daemon_sizes;
mod disruption;
mod drain;
mod endpoints;
mod events;
mod guard;
mod headroom;
mod hold;
mod interruptions;
mod launch;
mod launch_batches;
mod leader;
mod leases;
mod lifecycle;
mod loops;
mod metrics;
mod no_cloud;
mod node_edits;
mod nominations;
mod opening;
mod orphans;
mod own_pods;
mod probes;
mod provisioner;
mod registration;
mod replica;
mod settings;
mod status;
mod steering;
mod storms;
mod supervisor;
mod sysctl_labels;
mod tasks;
mod termination;
mod unsupported;
pub mod webhook;

pub use endpoints::Ports;
pub use leader::{Election, is_tenons};
pub use replica::Replica;
pub use settings::{GateSettings, Settings};
pub use steering::Steering;
