//! Starts a sandbox and its controller, and waits on conditions in it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::time::{Duration, Instant};

use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::config::Kubeconfig;
use kube::{Api, Client, Config};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fixtures::{CATALOG, list};
use crate::objects::Object;

const PATIENCE: Duration = Duration::from_secs(150);
const POLL: Duration = Duration::from_millis(200);
const FREE_PORTS: [(&str, &str); 3] =
    [("TENON_BIND_ADDRESS", "127.0.0.1"), ("METRICS_PORT", "0"), ("HEALTH_PROBE_PORT", "0")];

pub fn tools() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(".tools")
}

/// A command with nothing of the caller's environment but PATH, so that no real cluster or
/// cloud account can be picked up.
pub fn command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let dirs = std::env::var_os("TENON_BIN_DIR").map(PathBuf::from).into_iter().chain([tools().join("bin")]);
    let mut command = Command::new(program);
    command.env_clear().env("PATH", std::env::join_paths(dirs.chain(std::env::split_paths(&inherited))).unwrap());
    // Several control planes share the cores, and would spend a third of their time on spinning and collecting.
    command.envs([("GOMAXPROCS", "1"), ("GOGC", "400")]);
    command
}

/// A child process that is killed when dropped.
pub struct Running(pub Child);

impl Running {
    pub fn signal(&mut self, name: &str) -> ExitStatus {
        command("sh").args(["-c", &format!("kill -{name} {}", self.0.id())]).status().unwrap();
        self.0.wait().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

type ProviderFlags = Box<dyn Fn(&mut Command) -> &mut Command + Send + Sync>;

pub struct Sandbox {
    pub controller: Option<Running>,
    pub process: Running,
    pub client: Client,
    pub dir: TempDir,
    /// Gives the controller its provider.
    pub provider: ProviderFlags,
    /// How long each wait lasts.
    pub patience: Duration,
}

impl Sandbox {
    /// The fixture's catalog, with the controller running.
    pub async fn start() -> Self {
        Self::without_controller(&["--catalog", CATALOG]).await.with_controller(&[])
    }

    pub async fn without_controller(arguments: &[&str]) -> Self {
        Self::up(&[arguments, &["--no-controller"]].concat()).await
    }

    pub async fn up(arguments: &[&str]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let log = std::fs::File::create(dir.path().join("sandbox.log")).unwrap();
        let mut up = command(env!("CARGO_BIN_EXE_tenon"));
        up.args(["sandbox", "up", "--dir"]).arg(dir.path()).args(arguments).stderr(log);
        if !arguments.contains(&"--boot-time") {
            up.arg("--boot-time=500ms");
        }
        let mut process = Running(up.envs(FREE_PORTS).spawn().unwrap());
        let kubeconfig = dir.path().join("kubeconfig");
        // The sandbox gives up by itself if a component is missing or never gets ready.
        while !kubeconfig.exists() {
            assert!(
                process.0.try_wait().unwrap().is_none(),
                "{}",
                std::fs::read_to_string(dir.path().join("sandbox.log")).unwrap()
            );
            tokio::time::sleep(POLL).await;
        }
        let mut config =
            Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig).unwrap(), &Default::default())
                .await
                .unwrap();
        config.proxy_url = None;
        let (client, path) = (Client::try_from(config).unwrap(), dir.path().to_owned());
        let provider: ProviderFlags = Box::new(move |run| run.args(["--provider=sim", "--sandbox-dir"]).arg(&path));
        Self { controller: None, process, client, dir, provider, patience: PATIENCE }
    }

    pub fn with_controller(mut self, arguments: &[&str]) -> Self {
        self.start_controller(arguments);
        self
    }

    pub fn start_controller(&mut self, arguments: &[&str]) {
        let mut run = self.controller_command();
        (self.provider)(&mut run).args(arguments);
        self.controller = Some(Running(run.spawn().unwrap()));
    }

    /// `tenon run` under its own service account, with its waits scaled down.
    pub fn controller_command(&self) -> Command {
        let log = std::fs::File::options().create(true).append(true).open(self.dir.path().join("tenon.log")).unwrap();
        let mut run = command(env!("CARGO_BIN_EXE_tenon"));
        run.args(["run", "--kubeconfig"]).arg(self.dir.path().join("control-plane/tenon.kubeconfig"));
        // A restart would otherwise wait out the Lease.
        run.env("DISABLE_LEADER_ELECTION", "true").envs(FREE_PORTS);
        // A plan that the deadline cut short would depend on how busy the machine is.
        run.env("TENON_TIME_LIMIT", "20s");
        run.env("TENON_SETTLE_TIME", "4s")
            .env("TENON_SWEEP_INTERVAL", "1s")
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        run
    }

    /// Runs a `tenon sandbox` verb.
    pub fn cloud(&self, arguments: &[&str]) -> String {
        let mut verb = command(env!("CARGO_BIN_EXE_tenon"));
        succeeded(verb.arg("sandbox").args(arguments).arg("--dir").arg(self.dir.path()).output().unwrap())
    }

    pub fn hand_back(&self) {
        let mut hand_back = command(env!("CARGO_BIN_EXE_tenon"));
        succeeded(
            hand_back.args(["hand-back", "--kubeconfig"]).arg(self.dir.path().join("kubeconfig")).output().unwrap(),
        );
    }

    /// Every instance ever launched.
    pub fn instances(&self) -> Vec<Value> {
        serde_json::from_str(&self.cloud(&["instances", "-o", "json"])).unwrap()
    }

    pub fn launched_types(&self) -> Vec<String> {
        self.instances().iter().map(|instance| instance.text("/instanceType").to_owned()).collect()
    }

    pub fn live_instances(&self) -> usize {
        self.instances().iter().filter(|instance| instance["state"] != "terminated").count()
    }

    pub fn try_kubectl(&self, arguments: &[&str], input: &str) -> Output {
        let mut kubectl = command("kubectl");
        kubectl.args(arguments).env("KUBECONFIG", self.dir.path().join("kubeconfig")).env("HOME", self.dir.path());
        let mut child = kubectl
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .expect("kubectl: run `make tools`");
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        child.wait_with_output().unwrap()
    }

    pub fn kubectl(&self, arguments: &str) -> String {
        succeeded(self.try_kubectl(&arguments.split(' ').collect::<Vec<_>>(), ""))
    }

    pub fn apply(&self, objects: &[Value]) {
        // The server refuses an unknown field by itself, and kubectl's own check has it build its OpenAPI documents.
        let arguments = ["apply", "--server-side", "--force-conflicts", "--validate=false", "-f", "-"];
        succeeded(self.try_kubectl(&arguments, &list(objects)));
    }

    /// Gives the controller one of the optional permissions.
    pub fn grant(&self, name: &str) {
        let path = format!("{}/deploy/optional/{name}.yaml", env!("CARGO_MANIFEST_DIR"));
        succeeded(self.try_kubectl(&["apply", "-f", &path], ""));
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.dir.path().join("tenon.log")).unwrap_or_default()
    }

    pub fn api(&self, kind: &str) -> Api<DynamicObject> {
        let group = match kind {
            "NodeClaim" | "NodePool" => "karpenter.sh",
            "DaemonSet" => "apps",
            _ => "",
        };
        Api::all_with(self.client.clone(), &ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind)))
    }

    pub async fn list(&self, kind: &str) -> Vec<Value> {
        self.api(kind).list(&Default::default()).await.unwrap().iter().map(|object| json!(object)).collect()
    }

    pub async fn pods(&self, app: &str) -> Vec<Value> {
        self.list("Pod").await.into_iter().filter(|pod| pod.label("app") == app).collect()
    }

    pub async fn until<T>(&self, what: &str, probe: impl AsyncFn() -> Option<T>) -> T {
        let started = Instant::now();
        loop {
            if let Some(found) = probe().await {
                return found;
            }
            assert!(
                started.elapsed() < self.patience,
                "gave up waiting until {what}\n{}",
                ["nodeclaims", "nodes", "pods"]
                    .map(|kind| self.try_kubectl(&["get", kind, "-A", "-o", "wide"], "").stdout)
                    .map(|table| String::from_utf8_lossy(&table).into_owned())
                    .concat()
            );
            tokio::time::sleep(POLL).await;
        }
    }

    pub async fn wait(&self, what: &str, holds: impl AsyncFn() -> bool) {
        self.until(what, async || holds().await.then_some(())).await;
    }

    /// Until `app` has exactly this many pods, all running.
    pub async fn running(&self, app: &str, count: usize) -> Vec<Value> {
        let probe = async || {
            Some(self.pods(app).await).filter(|pods| pods.len() == count && pods.iter().all(Object::is_running))
        };
        self.until(&format!("{count} pods of {app} run"), probe).await
    }

    /// Until every claim is Ready, none is leaving, every node has this many daemons, and every pod runs.
    pub async fn settled(&self, daemons: usize) {
        self.wait("the cluster has settled", async || {
            let (claims, nodes, pods) = (self.list("NodeClaim").await, self.list("Node").await, self.list("Pod").await);
            let daemons_on =
                |node: &Value| pods.iter().filter(|pod| pod.is_daemon() && pod.node() == node.name()).count();
            claims.len() == nodes.len()
                && claims
                    .iter()
                    .all(|claim| claim.has("Ready") && !claim.has("DisruptionReason") && !claim.is_deleting())
                && nodes.iter().all(|node| daemons_on(node) == daemons)
                && pods.iter().all(Object::is_running)
        })
        .await;
    }

    /// Until every claim that names a volume is bound to it.
    pub async fn volumes_bound(&self) {
        let is_settled = |claim: &Value| {
            claim.text("/spec/volumeName").is_empty() || claim["status"]["phase"] == "Bound" || claim.is_deleting()
        };
        self.wait("the claims are bound", async || self.list("PersistentVolumeClaim").await.iter().all(is_settled))
            .await;
    }

    pub async fn events(&self, reason: &str) -> Vec<Value> {
        self.list("Event").await.into_iter().filter(|event| event["reason"] == reason).collect()
    }

    /// Until there is an event with this reason whose message holds `text`.
    pub async fn event(&self, reason: &str, text: &str) -> Value {
        let probe = async || self.events(reason).await.into_iter().find(|event| event.text("/message").contains(text));
        self.until(&format!("a {reason} event says {text:?}"), probe).await
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.controller = None;
        if self.process.0.try_wait().is_ok_and(|status| status.is_none()) {
            self.process.signal("TERM");
        }
        for log in ["sandbox.log", "tenon.log"].iter().filter(|_| std::thread::panicking()) {
            eprintln!("--- {log}\n{}", std::fs::read_to_string(self.dir.path().join(log)).unwrap_or_default());
        }
    }
}

pub fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
