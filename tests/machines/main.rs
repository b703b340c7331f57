//! QEMU guests boot the user data, and the makers' own programs judge it: `make test-machines`.
#![cfg(feature = "sandbox")]
#![allow(clippy::unwrap_used, clippy::expect_used)]

#[path = "../fixtures/mod.rs"]
mod fixtures;
mod guests;
#[allow(dead_code)]
#[path = "../cluster/harness.rs"]
mod harness;
#[allow(dead_code)]
#[path = "../cluster/history.rs"]
mod history;
#[allow(dead_code)]
#[path = "../cluster/machines.rs"]
mod machines;
#[allow(dead_code)]
#[path = "../cluster/objects.rs"]
mod objects;
mod outside;
mod packer;
mod runtimes;
