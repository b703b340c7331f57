//! A simulated cloud and simulated or real machines around a real Kubernetes control plane, on loopback.

pub mod cloud;
mod credentials;
mod guest;
mod kubelet;
mod process;
mod provider;
pub mod sandbox;

pub use kubelet::HEARTBEAT;
pub use provider::SimProvider;
