//! Starts etcd, kube-apiserver, kube-controller-manager and kube-scheduler on loopback.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use tenon_ec2::user_data::ClusterInfo;

use tokio::sync::mpsc;

use crate::cloud::Restart;
use crate::credentials::{self, Authority};
use crate::process::{Process, STATE, free_ports, locate};

const SERVICE_CIDR: &str = "10.100.0.0/16";
const START_TIMEOUT: Duration = Duration::from_secs(180);
const STARTS: usize = 3;

pub struct ControlPlane {
    /// Where the logs go.
    dir: PathBuf,
    /// Where etcd's data and the credentials go.
    state: PathBuf,
    bin_dir: Option<PathBuf>,
    processes: Vec<Process>,
    /// etcd's and the API server's.
    ports: (u16, u16),
}

impl ControlPlane {
    pub fn new(dir: &Path, bin_dir: Option<PathBuf>) -> Self {
        Self { dir: dir.to_owned(), state: dir.join(STATE), bin_dir, processes: Vec::new(), ports: (0, 0) }
    }

    pub fn kubeconfig(&self, user: &str) -> PathBuf {
        self.state.join(format!("{user}.kubeconfig"))
    }

    /// Starts an empty cluster, and returns once it accepts pods.
    pub async fn start(&mut self) -> Result<(Client, ClusterInfo, Authority)> {
        // Another program, such as a second sandbox, may take a port before its component has bound it.
        for _ in 1..STARTS {
            match self.start_on_new_ports().await {
                Err(error) if error.to_string().contains("address already in use") => self.stop().await,
                outcome => return outcome,
            }
        }
        self.start_on_new_ports().await
    }

    async fn start_on_new_ports(&mut self) -> Result<(Client, ClusterInfo, Authority)> {
        if self.state.join("tokens.csv").exists() {
            std::fs::remove_dir_all(&self.state).with_context(|| format!("clearing {}", self.state.display()))?;
        }
        std::fs::create_dir_all(&self.state)?;
        let [etcd_port, peer_port, api_port] = free_ports()?;
        let server = format!("https://127.0.0.1:{api_port}");
        let authority = credentials::generate(&self.state, &server)?;
        self.spawn_etcd(etcd_port, peer_port)?;
        self.ports = (etcd_port, api_port);
        self.spawn_api_server(etcd_port, api_port)?;

        let kubeconfig = Kubeconfig::read_from(self.kubeconfig("admin"))?;
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;
        let client = Client::try_from(config)?;
        self.wait_for_api_server(&client).await?;
        self.spawn_controllers()?;
        let accounts = Api::<ServiceAccount>::namespaced(client.clone(), "default");
        self.wait_for("kube-controller-manager", async || accounts.get("default").await.is_ok()).await?;
        let cluster = ClusterInfo {
            name: "sandbox".to_owned(),
            api_server_endpoint: server,
            certificate_authority: authority.in_base64(),
            cidr: SERVICE_CIDR.to_owned(),
        };
        Ok((client, cluster, authority))
    }

    pub fn api_port(&self) -> u16 {
        self.ports.1
    }

    async fn wait_for_api_server(&mut self, client: &Client) -> Result<()> {
        self.wait_for("kube-apiserver", async || {
            let Ok(request) = http::Request::get("/readyz").body(Vec::new()) else { return false };
            client.request_text(request).await.is_ok()
        })
        .await
    }

    /// Restarts the API server when asked, until a component ends by itself.
    pub async fn supervise(&mut self, client: &Client, mut restarts: mpsc::Receiver<Restart>) -> Result<()> {
        loop {
            let (down, done) = tokio::select! {
            error = self.failure() => return Err(error),
            Some(restart) = restarts.recv() => restart,
            };
            if let Some(position) = self.processes.iter().position(|process| process.name == "kube-apiserver") {
                self.processes.remove(position).stop().await;
            }
            tokio::time::sleep(down).await;
            self.spawn_api_server(self.ports.0, self.ports.1)?;
            self.wait_for_api_server(client).await?;
            done.send(()).ok();
        }
    }

    /// Polls until `is_ready`, unless a component ends first.
    pub async fn wait_for(&mut self, what: &str, is_ready: impl AsyncFn() -> bool) -> Result<()> {
        let poll = async {
            while !is_ready().await {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        let dir = self.dir.clone();
        tokio::select! {
            () = poll => Ok(()),
            error = self.failure() => Err(error),
            () = tokio::time::sleep(START_TIMEOUT) => bail!("{what} was not ready in {START_TIMEOUT:?}; the logs are in {}", dir.display()),
        }
    }

    /// Waits for any component to end.
    async fn failure(&mut self) -> anyhow::Error {
        if self.processes.is_empty() {
            return std::future::pending().await;
        }
        futures::future::select_all(self.processes.iter_mut().map(|process| Box::pin(process.exited()))).await.0
    }

    pub async fn stop(&mut self) {
        while let Some(process) = self.processes.pop() {
            process.stop().await;
        }
    }

    fn spawn_etcd(&mut self, port: u16, peer_port: u16) -> Result<()> {
        let (url, peer) = (format!("http://127.0.0.1:{port}"), format!("http://127.0.0.1:{peer_port}"));
        let flags = [
            format!("--listen-client-urls={url}"),
            format!("--advertise-client-urls={url}"),
            format!("--listen-peer-urls={peer}"),
            format!("--initial-advertise-peer-urls={peer}"),
            format!("--initial-cluster=default={peer}"),
            // The data is thrown away at the next start.
            "--unsafe-no-fsync".to_owned(),
        ];
        self.spawn("etcd", &flags, &[("--data-dir", "etcd")])
    }

    fn spawn_api_server(&mut self, etcd_port: u16, port: u16) -> Result<()> {
        let flags = [
            &format!("--etcd-servers=http://127.0.0.1:{etcd_port}"),
            &format!("--secure-port={port}"),
            &format!("--service-cluster-ip-range={SERVICE_CIDR}"),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            // A loopback address cannot be an endpoint.
            "--endpoint-reconciler-type=none",
            "--authorization-mode=Node,RBAC",
            // EKS has both on.
            "--enable-admission-plugins=NodeRestriction,ExtendedResourceToleration",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--allow-privileged=true",
            // A guest's kubelet is forwarded to loopback.
            "--kubelet-preferred-address-types=ExternalIP",
        ];
        let files = [
            ("--tls-cert-file", "serving.crt"),
            ("--tls-private-key-file", "serving.key"),
            ("--client-ca-file", "ca.crt"),
            ("--kubelet-client-certificate", "kubelet-client.pem"),
            ("--kubelet-client-key", "kubelet-client.pem"),
            ("--token-auth-file", "tokens.csv"),
            ("--service-account-key-file", "service-accounts.pub"),
            ("--service-account-signing-key-file", "service-accounts.key"),
        ];
        self.spawn("kube-apiserver", &flags, &files)
    }

    fn spawn_controllers(&mut self) -> Result<()> {
        let shared = ["--secure-port=0", "--leader-elect=false", "--kube-api-qps=200", "--kube-api-burst=400"];
        self.spawn("kube-scheduler", &shared, &[("--kubeconfig", "kube-scheduler.kubeconfig")])?;
        let flags = [shared.as_slice(), &["--use-service-account-credentials"]].concat();
        let files = [
            ("--kubeconfig", "kube-controller-manager.kubeconfig"),
            ("--root-ca-file", "ca.crt"),
            ("--service-account-private-key-file", "service-accounts.key"),
            // It would otherwise create a directory under /usr.
            ("--flex-volume-plugin-dir", "volume-plugins"),
        ];
        self.spawn("kube-controller-manager", &flags, &files)
    }

    /// `files` pairs flags with names in the state directory.
    fn spawn(&mut self, name: &str, flags: &[impl AsRef<str>], files: &[(&str, &str)]) -> Result<()> {
        let mut arguments: Vec<OsString> = flags.iter().map(|flag| flag.as_ref().into()).collect();
        arguments.extend(files.iter().flat_map(|(flag, file)| [flag.into(), self.state.join(file).into()]));
        let program = locate(name, self.bin_dir.as_deref())?;
        self.processes.push(Process::spawn(&self.dir, name, &program, &arguments)?);
        Ok(())
    }
}
