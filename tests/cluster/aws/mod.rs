//! The real SDK against moto, on loopback, behind the front in `front/`. Every call is judged by
//! deploy/iam-policy.json, and every instance boots a simulated kubelet from its own user data.

mod catalog;
mod classes;
mod commitments;
mod faults;
mod interruptions;
mod karpenter;
mod launches;
mod outages;
mod placement;
mod refusals;
mod reservations;
mod rig;
mod settings;
mod soak;
mod stories;
mod switching;
mod upstream;
