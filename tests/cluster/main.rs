//! The real binary against real etcd, kube-apiserver, kube-scheduler and kube-controller-manager.
//! Each test has a sandbox of its own.

#![cfg(feature = "sandbox")]
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod attrition;
#[cfg(feature = "aws")]
mod aws;
mod cases;
mod consolidation;
mod crds;
mod differential;
mod draining;
mod features;
#[path = "../fixtures/mod.rs"]
mod fixtures;
mod gate;
mod harness;
mod headroom;
mod history;
mod kubelets;
mod lag;
mod launch;
mod learning;
mod machines;
mod objects;
mod operations;
mod placement;
mod provisioning;
mod reboots;
mod refusals;
mod repair;
mod replacement;
mod runtimes;
mod safety;
mod sandbox;
mod startup;
mod surge;
mod sysctls;
mod takeover;
mod termination;
mod useless;
mod versions;
mod watches;
mod webhook;
mod words;
