//! Starts a sandbox and one of the two controllers, and reads what that controller has used.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::Args;
use super::workload::{self, Workload};

/// The kernel reports CPU time in these.
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Controller {
    Tenon,
    Karpenter,
}

/// A child that is asked to stop when this is dropped.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        Command::new("kill").arg(self.0.id().to_string()).status().ok();
        self.0.wait().ok();
    }
}

pub struct Rig {
    controller: Option<Running>,
    _sandbox: Running,
    metrics_port: u16,
    pub dir: TempDir,
}

/// With nothing of the caller's environment but PATH, so that no real cluster can be picked up.
fn command(program: impl AsRef<Path>, dir: &Path) -> Command {
    let tools = Path::new(env!("CARGO_MANIFEST_DIR")).join(".tools/bin");
    let mut command = Command::new(program.as_ref());
    command.env_clear().env("PATH", format!("{}:{}", tools.display(), std::env::var("PATH").unwrap_or_default()));
    command.env("HOME", dir).env("KUBECONFIG", dir.join("kubeconfig"));
    command
}

fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

impl Rig {
    pub async fn start(args: &Args) -> Result<Self> {
        let dir = tempfile::tempdir()?;
        let mut up = command(&args.tenon, dir.path());
        up.args(["sandbox", "up", "--no-controller", "--kwok", "--boot-time", &args.boot_time, "--catalog"])
            .arg(&args.catalog);
        // Collecting garbage less often leaves the control plane more of the cores. The peer does not get this.
        up.env("GOGC", "400");
        let log = dir.path().join("sandbox.log");
        let mut sandbox = Running(up.arg("--dir").arg(dir.path()).stderr(std::fs::File::create(&log)?).spawn()?);
        while !dir.path().join("kubeconfig").exists() {
            ensure!(sandbox.0.try_wait()?.is_none(), "{}", std::fs::read_to_string(&log)?);
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        Ok(Self { controller: None, _sandbox: sandbox, metrics_port: free_port()?, dir })
    }

    pub fn kubectl(&self, arguments: &[&str], input: &str) -> Result<String> {
        let mut kubectl = command("kubectl", self.dir.path());
        let mut child =
            kubectl.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        child.stdin.take().context("kubectl has no input")?.write_all(input.as_bytes())?;
        let output = child.wait_with_output()?;
        ensure!(output.status.success(), "kubectl {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    pub fn apply(&self, objects: &[Value]) -> Result<()> {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
        tokio::task::block_in_place(|| self.kubectl(&["apply", "--server-side", "--force-conflicts", "-f", "-"], &list))
            .map(drop)
    }

    /// Applies the pool, its class and the DaemonSets.
    pub fn prepare(&self, args: &Args, workload: &Workload, controller: Controller) -> Result<()> {
        self.apply(&workload.daemons)?;
        if controller == Controller::Tenon {
            if args.bind {
                self.kubectl(&["apply", "-f", "-"], include_str!("../../deploy/optional/bind.yaml"))?;
            }
            return self.apply(&[workload::class(), workload.pool.clone()]);
        }
        self.kubectl(&["delete", "crd", "nodepools.karpenter.sh", "nodeclaims.karpenter.sh"], "")?;
        // The sandbox has its own versions of the peer's other kinds too.
        for path in &args.peer_crds {
            self.kubectl(&["apply", "--server-side", "--force-conflicts", "-f", &path.to_string_lossy()], "")?;
        }
        self.kubectl(&["wait", "--for=condition=Established", "crd", "--all"], "")?;
        // The peer is given only the types that the pool allows, as it does not know EC2's labels.
        let mut pool = workload.pool.clone();
        let template = &mut pool["spec"]["template"]["spec"];
        template["requirements"].as_array_mut().context("the pool has no requirements")?.truncate(2);
        template["nodeClassRef"] = json!({"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"});
        let class = json!({
            "apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass",
            "metadata": {"name": "default"}, "spec": {"nodeRegistrationDelay": args.boot_time},
        });
        self.apply(&[class, pool])
    }

    pub fn start_controller(&mut self, args: &Args, workload: &Workload, controller: Controller) -> Result<()> {
        let dir = self.dir.path();
        let mut run =
            command(args.peer.as_ref().filter(|_| controller == Controller::Karpenter).unwrap_or(&args.tenon), dir);
        if controller == Controller::Tenon {
            run.args(["run", "--provider=sim", "--sandbox-dir"])
                .arg(dir)
                .arg("--kubeconfig")
                .arg(dir.join("control-plane/tenon.kubeconfig"))
                .args(args.bind.then_some("--steering=bind"));
        } else {
            std::fs::write(dir.join("types.json"), workload.kwok_types()?.to_string())?;
            let cores = std::thread::available_parallelism()?.get();
            // Tenon has no limit of its own on requests, so the peer's is put out of reach.
            run.env("INSTANCE_TYPES_FILE_PATH", dir.join("types.json")).env("CPU_REQUESTS", (1000 * cores).to_string());
            run.env("KUBE_CLIENT_QPS", "5000").env("KUBE_CLIENT_BURST", "10000").env("SYSTEM_NAMESPACE", "kube-system");
        }
        run.env("DISABLE_LEADER_ELECTION", "true").env("METRICS_PORT", self.metrics_port.to_string());
        let log = match &args.logs {
            Some(logs) => logs.join(format!("{controller:?}-{}.log", k8s_openapi::jiff::Timestamp::now().as_second())),
            None => dir.join("controller.log"),
        };
        let log = std::fs::File::create(log)?;
        run.env("HEALTH_PROBE_PORT", free_port()?.to_string()).stdout(log.try_clone()?).stderr(log);
        self.controller = Some(Running(run.spawn()?));
        self.kubectl(&["wait", "--for=condition=Ready", "--timeout=2m", "nodepool/default"], "").map(drop)
    }

    fn process(&self) -> Result<String> {
        Ok(self.controller.as_ref().context("no controller is running")?.0.id().to_string())
    }

    pub fn cpu_seconds(&self) -> Result<f64> {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.process()?))?;
        let times = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(2);
        Ok(times.map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
    }

    pub fn peak_mb(&self) -> Result<f64> {
        super::memory::peak_mb(&self.process()?)
    }

    /// The sum of the controller's series whose lines start with `name` and hold `label`.
    pub fn metric(&self, name: &str, label: &str) -> Result<f64> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.metrics_port))?;
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
        let mut text = String::new();
        stream.read_to_string(&mut text)?;
        Ok(sum_of(&text, |line| line.starts_with(name) && line.contains(label)))
    }

    pub fn heartbeats(&self) -> Result<f64> {
        Ok(sum_of(&self.kubectl(&["get", "--raw", "/metrics"], "")?, is_heartbeat))
    }

    /// How often anyone has written to each resource, leases and heartbeats aside.
    pub fn writes(&self) -> Result<BTreeMap<String, f64>> {
        let is_write = |line: &str| {
            ["POST", "PUT", "PATCH", "APPLY", "DELETE"].iter().any(|verb| line.contains(&format!("verb=\"{verb}\"")))
        };
        let is_routine = |line: &str| {
            line.contains("resource=\"leases\"")
                || is_heartbeat(line)
                || line.contains("dry_run=\"All\"")
                || line.contains("subresource=\"token\"")
        };
        let text = self.kubectl(&["get", "--raw", "/metrics"], "")?;
        let mut writes = BTreeMap::new();
        for line in text
            .lines()
            .filter(|line| line.starts_with("apiserver_request_total") && is_write(line) && !is_routine(line))
        {
            let resource = line.split(",resource=\"").nth(1).and_then(|rest| rest.split('"').next());
            *writes.entry(resource.unwrap_or_default().to_owned()).or_default() += sum_of(line, |_| true);
        }
        Ok(writes)
    }
}

fn is_heartbeat(line: &str) -> bool {
    let marks = ["apiserver_request_total{", ",resource=\"nodes\"", "subresource=\"status\"", "verb=\"PATCH\""];
    marks.iter().all(|mark| line.contains(mark))
}

fn sum_of(metrics: &str, is_wanted: impl Fn(&str) -> bool) -> f64 {
    metrics.lines().filter(|line| is_wanted(line)).filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
}
