//! One guest's files, and the command line that runs it.

use std::ffi::OsString;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tenon_ec2::Shape;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;

use super::{GuestOptions, images};
use crate::credentials::KUBERNETES_SERVICE;
use crate::kubelet::Host;
use crate::process::STATE;

pub const PROGRAM: &str = "qemu-system-x86_64";
/// Each guest is alone on its link, so all have this address. The guest's image names it too.
pub const ADDRESS: &str = "10.100.0.15";
const NETWORK: &str = "10.100.0.0/24";
/// Where a guest finds the ports that were opened to it.
const FORWARDED: &str = "10.100.0.4";
/// The journal goes to the console, and so to the instance's log.
const KERNEL_ARGUMENTS: &str = "root=/dev/vda rw console=ttyS0 quiet mitigations=off net.ifnames=0 no_timer_check \
                                systemd.journald.forward_to_console=1";

/// The device can exist where the processor cannot virtualize, and is then left alone.
fn has_kvm() -> bool {
    let processor = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    cfg!(target_arch = "x86_64")
        && processor.split_whitespace().any(|flag| matches!(flag, "vmx" | "svm"))
        && std::fs::File::options().read(true).write(true).open("/dev/kvm").is_ok()
}

/// Its files are removed when it is dropped.
pub struct Guest {
    dir: PathBuf,
}

impl Guest {
    /// `seed` holds the files that cloud-init's NoCloud source reads.
    pub async fn create(sandbox: &Path, host: &Host, image: &Path, seed: &[(&str, &str)]) -> Result<Self> {
        let guest = Self { dir: sandbox.join(STATE).join(&host.id) };
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(guest.dir.join("seed"))?;
        for (name, text) in seed {
            std::fs::write(guest.dir.join("seed").join(name), text)?;
        }
        let least = std::fs::metadata(image).with_context(|| format!("reading {}", image.display()))?.len();
        let size = least.max(host.disk_bytes.unsigned_abs());
        let mut create = tokio::process::Command::new("qemu-img");
        create.args(["create", "-f", "qcow2", "-F", "raw", "-b"]).arg(image).arg(guest.dir.join("disk"));
        let output = create.arg(size.to_string()).output().await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(guest)
    }

    pub fn arguments(&self, shape: &Shape, options: &GuestOptions, api_port: u16, kubelet_port: u16) -> Vec<OsString> {
        let ports = options.ports.iter().map(|port| (FORWARDED, *port, *port));
        let forwards: String = (ports.chain([(KUBERNETES_SERVICE, 443, api_port)]))
            .map(|(address, port, to)| format!(",guestfwd=tcp:{address}:{port}-cmd:socat - TCP:127.0.0.1:{to}"))
            .collect();
        // `restrict` drops everything but these forwards.
        let network = format!(
            "user,id=net,restrict=on,ipv6=off,net={NETWORK},hostfwd=tcp:127.0.0.1:{kubelet_port}-{ADDRESS}:{kubelet_port}{forwards}"
        );
        let path = |name: &str| self.dir.join(name).to_string_lossy().into_owned();
        let disk =
            json!({"node-name": "disk", "driver": "qcow2", "file": {"driver": "file", "filename": path("disk")}});
        let seed =
            json!({"node-name": "seed", "driver": "vvfat", "dir": path("seed"), "label": "CIDATA", "read-only": true});
        let pairs: [(&str, OsString); 18] = [
            ("-machine", "q35,sata=off".into()),
            ("-accel", if has_kvm() { "kvm" } else { "tcg" }.into()),
            // Five levels of page tables are slow to emulate.
            ("-cpu", "max,la57=off".into()),
            ("-smp", shape.vcpu.to_string().into()),
            ("-m", shape.memory_mib.to_string().into()),
            ("-kernel", options.images.join(images::KERNEL).into()),
            ("-initrd", options.images.join(images::INITRD).into()),
            ("-append", KERNEL_ARGUMENTS.into()),
            ("-blockdev", disk.to_string().into()),
            ("-device", "virtio-blk-pci,drive=disk".into()),
            ("-blockdev", seed.to_string().into()),
            ("-device", "virtio-blk-pci,drive=seed".into()),
            ("-netdev", network.into()),
            ("-device", "virtio-net-pci,netdev=net,romfile=".into()),
            ("-device", "virtio-rng-pci".into()),
            ("-display", "none".into()),
            ("-serial", "stdio".into()),
            ("-monitor", format!("unix:{},server=on,wait=off", path("monitor").replace(',', ",,")).into()),
        ];
        pairs.into_iter().flat_map(|(flag, value)| [flag.into(), value]).chain(["-nodefaults".into()]).collect()
    }

    /// QEMU may drop the command if the connection closes first.
    pub async fn press_power_button(&self) -> Result<UnixStream> {
        let mut monitor = UnixStream::connect(self.dir.join("monitor")).await?;
        monitor.write_all(b"system_powerdown\n").await?;
        Ok(monitor)
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        std::fs::remove_dir_all(&self.dir).ok();
    }
}
