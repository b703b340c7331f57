//! A simulated cloud and simulated kubelets around a real Kubernetes control plane, on loopback.

pub mod cloud;
mod kubelet;
mod provider;
pub mod sandbox;

pub use provider::SimProvider;
