//! Loops that carry plans out. Each pass starts from a snapshot, and each step is safe to repeat,
//! so a restart loses nothing but timers.

mod attrition;
mod clock;
mod disruption;
mod endpoints;
mod leader;
mod lifecycle;
mod loops;
mod metrics;
mod pools;
mod provisioning;
mod readiness;
mod replica;
mod requests;
mod server;
mod shared;
mod sysctls;
mod versions;

pub use endpoints::Ports;
pub use leader::{Election, is_tenons};
pub use replica::Replica;
pub use shared::settings::{Settings, Steering};
pub use sysctls::webhook;
