//! The flags that give a sandbox real machines.

use std::path::PathBuf;

use anyhow::{Context, Result};
use tenon_provider::quantity::parse_units;
use tenon_sim::sandbox::GuestOptions;

#[derive(clap::Args)]
pub struct Flags {
    /// What an instance is
    #[arg(long, default_value = "simulated", ignore_case = true)]
    machines: Machines,
    /// For qemu: the directory that `make guest-image` fills
    #[arg(long, env = "TENON_GUEST_IMAGES", default_value = ".tools/guest", value_name = "DIR")]
    guest_images: PathBuf,
    /// For qemu: a port on this machine's loopback that guests may reach, at 10.100.0.4
    #[arg(long = "guest-port", value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    guest_ports: Vec<u16>,
    /// For qemu: the most that guests have together. A launch beyond it fails for lack of capacity
    #[arg(long, default_value = "16Gi", value_parser = parse_units, value_name = "QUANTITY")]
    guest_memory: i64,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Machines {
    /// A kubelet that reads its user data and runs no container
    Simulated,
    /// A QEMU guest that boots its user data
    Qemu,
}

impl Flags {
    pub fn options(mut self) -> Result<Option<GuestOptions>> {
        if self.machines == Machines::Simulated {
            return Ok(None);
        }
        // QEMU refuses a forward that is given twice.
        self.guest_ports.sort_unstable();
        self.guest_ports.dedup();
        let images = std::path::absolute(&self.guest_images).context("reading --guest-images")?;
        Ok(Some(GuestOptions::new(images, self.guest_ports, self.guest_memory >> 20)))
    }
}
