//! Real machines: each instance is a QEMU guest that boots its user data.

mod cloud_controller;
pub(crate) mod images;
mod qemu;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::Client;
use serde_json::json;
use tenon_ec2::Shape;
use tokio::sync::{Mutex, mpsc};

use crate::credentials::Authority;
use crate::kubelet::{Disturbance, Host, node_name};
use crate::process::{Process, free_ports, locate};
use qemu::Guest;

/// How long a guest has to shut down before its power is cut.
const SHUTDOWN: Duration = Duration::from_secs(240);

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GuestOptions {
    /// Holds the kernel and the disks.
    pub images: PathBuf,
    /// Ports on this machine's loopback that guests may reach.
    pub ports: Vec<u16>,
    /// The most that the guests have together.
    pub memory_mib: i64,
}

impl GuestOptions {
    pub fn new(images: PathBuf, ports: Vec<u16>, memory_mib: i64) -> Self {
        Self { images, ports, memory_mib }
    }

    pub(crate) fn check(&self) -> Result<()> {
        for file in images::REQUIRED.map(|name| self.images.join(name)) {
            ensure!(file.is_file(), "{} is missing: Tenon's `make guest-image` builds it", file.display());
        }
        for program in [qemu::PROGRAM, "qemu-img", "socat"] {
            locate(program, None).ok().with_context(|| format!("real machines need {program} on PATH"))?;
        }
        Ok(())
    }
}

pub(crate) struct Guests {
    options: GuestOptions,
    dir: PathBuf,
    admin: Client,
    authority: Authority,
    api_port: u16,
    switches: Mutex<HashMap<String, mpsc::UnboundedSender<(Duration, bool)>>>,
}

impl Guests {
    pub fn new(options: GuestOptions, dir: &Path, admin: Client, authority: Authority, api_port: u16) -> Result<Self> {
        images::offer(dir, &options.images)?;
        Ok(Self { options, dir: dir.to_owned(), admin, authority, api_port, switches: Mutex::default() })
    }

    /// Any other launch fails for lack of capacity.
    pub fn has_room(&self, shape: &Shape, used_mib: i64) -> bool {
        shape.arch == "amd64" && used_mib.saturating_add(shape.memory_mib) <= self.options.memory_mib
    }

    /// Runs one machine until the future is dropped. An error means that it has stopped by itself.
    pub async fn run(&self, host: Host, image_id: &str, user_data: &str) -> Result<()> {
        let (node, [kubelet_port]) = (node_name(&host.id), free_ports()?);
        let meta_data = json!({
            "instance-id": host.id, "local-hostname": node, "address": qemu::ADDRESS, "kubelet-port": kubelet_port,
            "provider-id": tenon_ec2::provider_id(&host.zone, &host.id),
        });
        let identity = self.authority.identity(&format!("system:node:{node}"), "system:nodes")?;
        let seed = [("meta-data", &*meta_data.to_string()), ("user-data", user_data), ("node.pem", &identity)];
        let disk = images::disk(&self.options.images, image_id);
        let guest = Guest::create(&self.dir, &host, &disk, &seed).await?;
        let arguments = guest.arguments(&host.shape, &self.options, self.api_port, kubelet_port);
        let (switch, mut reboots) = mpsc::unbounded_channel();
        self.switches.lock().await.insert(node.clone(), switch);
        loop {
            let mut process = Process::spawn(&self.dir, &host.id, Path::new(qemu::PROGRAM), &arguments)?;
            let (down, is_graceful) = tokio::select! {
                error = process.exited() => return Err(error),
                never = cloud_controller::serve(&self.admin, &node, &host) => match never {},
                Some(reboot) = reboots.recv() => reboot,
            };
            if is_graceful {
                let _monitor = guest.press_power_button().await?;
                tokio::time::timeout(SHUTDOWN, process.exited()).await.ok();
            }
            process.stop().await;
            tokio::time::sleep(down).await;
        }
    }

    /// Returns whether such a node is running, and this can be done to it.
    pub async fn disturb(&self, node: &str, disturbance: Disturbance) -> bool {
        let Disturbance::Reboot { down, announced } = disturbance else { return false };
        self.switches.lock().await.get(node).is_some_and(|switch| switch.send((down, announced)).is_ok())
    }
}
