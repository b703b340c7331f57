//! A real kubelet and containerd on this machine, configured by an instance's user data.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::{Value, json};
use tenon_ec2::user_data::NodeSettings;

use crate::harness::{Running, Sandbox, command};
use crate::objects::Object;

/// The sandbox has an identity for a node of this name.
pub const NODE: &str = "local";
pub const IMAGE: &str = "localhost/pause:1";
const HERE: &str = env!("CARGO_MANIFEST_DIR");

pub struct Machine {
    pub dir: PathBuf,
    pub kubeconfig: PathBuf,
    flags: Vec<String>,
    is_isolated: bool,
    services: Option<Running>,
}

impl Machine {
    /// Stands in for the sandbox's first instance, whose own kubelet must never start.
    pub async fn start(sandbox: &Sandbox) -> Self {
        let instance = sandbox.until("an instance is launched", async || sandbox.instances().pop()).await;
        let settings = NodeSettings::read(&sandbox.cloud(&["user-data", instance.text("/id")])).unwrap();
        assert!(settings.has_boot_gate);
        let mut machine = Self::configured(sandbox, settings.kubelet_file, &settings.containerd_fragments);
        machine.flags.extend(settings.kubelet_flags);
        machine
            .flags
            .push(format!("--provider-id={}", tenon_ec2::provider_id(instance.text("/zone"), instance.text("/id"))));
        machine.power_cycle();
        machine.start_services();
        machine
    }

    /// A node that Tenon does not manage, whose pods reach the API server and these loopback ports alone.
    /// It has each image archive under its name in `localhost/`.
    pub fn isolated(sandbox: &Sandbox, ports: &[u16], images: &[(&str, &Path)]) -> Self {
        let mut machine = Self::configured(sandbox, json!({"evictionHard": {"nodefs.available": "1%"}}), &[]);
        let server = sandbox.kubectl("config view -o jsonpath={.clusters[0].cluster.server}");
        let api: u16 = server.rsplit(':').next().unwrap().parse().unwrap();
        let on_loopback: String =
            [&[api], ports].concat().iter().map(|port| format!("127.0.0.1:{port} {port}\n")).collect();
        std::fs::write(machine.dir.join("forwards"), format!("10.100.0.1:443 {api}\n{on_loopback}")).unwrap();
        std::fs::create_dir(machine.dir.join("images")).unwrap();
        for (name, archive) in images {
            std::os::unix::fs::symlink(archive, machine.dir.join("images").join(name)).unwrap();
        }
        machine.flags.push("--node-ip=192.0.2.1".to_owned());
        machine.is_isolated = true;
        machine.power_cycle();
        machine.start_services();
        machine
    }

    fn configured(sandbox: &Sandbox, kubelet_file: Value, containerd_fragments: &[String]) -> Self {
        let dir = sandbox.dir.path().join("machine");
        std::fs::create_dir(&dir).unwrap();
        let mut file = image_defaults();
        file.as_object_mut().unwrap().extend(kubelet_file.as_object().cloned().unwrap_or_default());
        std::fs::write(dir.join("kubelet.json"), file.to_string()).unwrap();
        let containerd = [include_str!("containerd.toml"), &containerd_fragments.join("\n")].join("\n");
        std::fs::write(dir.join("containerd.toml"), containerd).unwrap();

        let kubeconfig = sandbox.dir.path().join("control-plane/node.kubeconfig");
        let flags = vec![format!("--kubeconfig={}", kubeconfig.display()), format!("--hostname-override={NODE}")];
        Self { dir, kubeconfig, flags, is_isolated: false, services: None }
    }

    /// What a pod's containers have written.
    pub fn output_of(&self, pod: &Value) -> String {
        let name = format!("{}_{}_{}", pod.text("/metadata/namespace"), pod.name(), pod.text("/metadata/uid"));
        let within = |dir: PathBuf| dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let logs = within(self.dir.join("log/pods").join(name)).flat_map(within);
        logs.filter_map(|file| std::fs::read_to_string(file).ok()).collect()
    }

    /// Ends every process of the machine, and gives it a new boot ID.
    pub fn power_cycle(&mut self) {
        self.power_off();
        std::fs::copy("/proc/sys/kernel/random/uuid", self.dir.join("uuid")).unwrap();
        std::fs::rename(self.dir.join("uuid"), self.dir.join("boot-id")).unwrap();
    }

    /// The containers' cgroups would outlast the namespaces.
    fn power_off(&mut self) {
        self.services = None;
        let records = self.dir.join("containerd/io.containerd.grpc.v1.cri");
        let ids = ["sandboxes", "containers"].into_iter().filter_map(|kind| records.join(kind).read_dir().ok());
        for id in ids.flatten().flatten().map(|entry| entry.file_name()) {
            command("find").args(["/sys/fs/cgroup", "-type", "d", "-name"]).arg(id).arg("-delete").output().unwrap();
        }
    }

    pub fn start_services(&mut self) {
        let log = File::options().create(true).append(true).open(self.dir.join("services.log")).unwrap();
        let mut services = self.inside();
        services.args(self.is_isolated.then(|| format!("{HERE}/tests/node/isolated.sh")));
        services.arg(format!("{HERE}/tests/node/services.sh")).args(&self.flags);
        self.services = Some(Running(services.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap()));
    }

    /// Runs what the boot unit runs.
    pub fn boot_gate(&self, seconds: u32) -> Output {
        let mut script = self.inside();
        script.args(["python3", "-B", &format!("{HERE}/providers/ec2/host/boot_gate.py")]);
        script.arg(&self.kubeconfig).arg(seconds.to_string()).output().unwrap()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.dir.join("services.log")).unwrap_or_default()
    }

    /// `timeout` is the namespace's first process: it bounds the machine's life, and takes the rest with it.
    fn inside(&self) -> Command {
        let mut unshare = command("unshare");
        unshare.args(["--mount", "--uts", "--pid", "--mount-proc", "--kill-child", "timeout", "600"]);
        unshare.arg(format!("{HERE}/tests/node/boot.sh")).arg(&self.dir);
        unshare
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.power_off();
        if std::thread::panicking() {
            eprintln!("--- the machine's log\n{}", self.log());
            let pods = command("grep").args(["-rh", ""]).arg(self.dir.join("log/pods")).output().unwrap();
            eprintln!("--- its pods' logs\n{}", String::from_utf8_lossy(&pods.stdout));
        }
    }
}

/// It listens on nothing, and leaves the host's cgroups and firewall alone.
fn image_defaults() -> Value {
    json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "enableServer": false,
        "healthzPort": 0,
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "failSwapOn": false,
        "makeIPTablesUtilChains": false,
        "imageGCHighThresholdPercent": 100,
        "nodeStatusUpdateFrequency": "2s",
    })
}
