//! Runs a control plane, the simulated cloud and the controller together, until told to stop.

mod control_plane;

use std::ffi::OsString;
use std::fs::File;
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, PostParams};
use kube::{Api, Client, ResourceExt};
use tenon_ec2::Catalog;
use tokio::net::TcpListener;
use tokio::time::Instant;

use crate::cloud::{self, Account, Cloud};
use crate::credentials;
pub use crate::guest::GuestOptions;
use crate::guest::Guests;
use crate::kubelet::Kubelets;
use crate::process::Process;
use control_plane::ControlPlane;

pub struct Options {
    pub dir: PathBuf,
    pub bin_dir: Option<PathBuf>,
    pub catalog: Catalog,
    /// Each machine takes a random time from this range to join.
    pub boot_time: RangeInclusive<Duration>,
    /// CRDs and RBAC to create before the sandbox counts as ready.
    pub objects: Vec<DynamicObject>,
    /// The `tenon` binary, unless the user runs the controller themselves.
    pub controller: Option<PathBuf>,
    /// Whether the Nodes that a kwok provider creates get kubelets too.
    pub serves_kwok: bool,
}

/// Returns once `stop` has completed, or a component has failed, and every child has ended.
pub async fn run(options: Options, stop: impl Future<Output = ()>) -> Result<()> {
    run_with(options, None, stop).await
}

/// As [`run`]. With `guests`, the machines that are launched are real ones.
pub async fn run_with(options: Options, guests: Option<GuestOptions>, stop: impl Future<Output = ()>) -> Result<()> {
    guests.iter().try_for_each(GuestOptions::check)?;
    let dir = options.dir.clone();
    std::fs::create_dir_all(&dir).with_context(|| format!("creating {}", dir.display()))?;
    let lock = File::create(dir.join("sandbox.lock"))?;
    lock.try_lock().map_err(|_| anyhow!("a sandbox is already running in {}", dir.display()))?;
    remove_contact_files(&dir)?;

    let mut sandbox = Sandbox { plane: ControlPlane::new(&dir, options.bin_dir.clone()), controller: None };
    let result = tokio::select! {
        result = sandbox.serve(options, guests) => result,
        () = stop => Ok(()),
    };
    if let Some(controller) = sandbox.controller {
        controller.stop().await;
    }
    sandbox.plane.stop().await;
    result.and(remove_contact_files(&dir))
}

struct Sandbox {
    plane: ControlPlane,
    controller: Option<Process>,
}

impl Sandbox {
    async fn serve(&mut self, options: Options, guests: Option<GuestOptions>) -> Result<()> {
        let Options { dir, catalog, boot_time, objects, controller, serves_kwok, .. } = options;
        let (client, mut cluster, authority) = self.plane.start().await?;
        let guests =
            guests.map(|it| Guests::new(it, &dir, client.clone(), authority, self.plane.api_port())).transpose()?;
        if guests.is_some() {
            cluster.api_server_endpoint = format!("https://{}", credentials::KUBERNETES_SERVICE);
        }
        self.install(&client, objects).await?;

        let kubelets = Kubelets::new(client.clone(), client.apiserver_version().await?.git_version);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        std::fs::write(cloud::address_file(&dir), listener.local_addr()?.to_string())?;
        let (restart, restarts) = tokio::sync::mpsc::channel(1);
        let kwok = kubelets.clone().serve_kwok_nodes(catalog.clone());
        let cloud = Cloud::new(Account { cluster, catalog }, kubelets.clone(), guests, boot_time, restart);

        // Others wait for this file, so it appears whole and last.
        let staged = self.plane.kubeconfig("staged");
        std::fs::copy(self.plane.kubeconfig("admin"), &staged)?;
        std::fs::rename(staged, dir.join("kubeconfig"))?;
        tracing::info!("the sandbox is ready: export KUBECONFIG={}", dir.join("kubeconfig").display());

        let kubeconfig = self.plane.kubeconfig("tenon");
        tokio::select! {
            result = self.plane.supervise(&client, restarts) => result,
            result = cloud.serve(listener) => result,
            () = kwok, if serves_kwok => Err(anyhow!("the watch on kwok's nodes ended")),
            () = kubelets.watch_pods() => Err(anyhow!("the kubelets' pod watch ended")),
            result = keep_controller_running(&mut self.controller, controller, &dir, kubeconfig) => result,
        }
    }

    async fn install(&mut self, client: &Client, objects: Vec<DynamicObject>) -> Result<()> {
        for object in objects {
            let name = object.name_any();
            let kind =
                GroupVersionKind::try_from(object.types.as_ref().with_context(|| format!("{name} has no kind"))?)?;
            let resource = ApiResource::from_gvk(&kind);
            let api: Api<DynamicObject> = match object.namespace() {
                Some(namespace) => Api::namespaced_with(client.clone(), &namespace, &resource),
                None => Api::all_with(client.clone(), &resource),
            };
            api.create(&PostParams::default(), &object)
                .await
                .with_context(|| format!("creating {} {name}", kind.kind))?;
            if kind.kind == "CustomResourceDefinition" {
                let spec = &object.data["spec"];
                let text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
                let group_version = format!("{}/{}", text(&spec["group"]), text(&spec["versions"][0]["name"]));
                let is_served = async || {
                    let listed = client.list_api_group_resources(&group_version).await;
                    listed.is_ok_and(|list| {
                        list.resources.iter().any(|resource| resource.name == spec["names"]["plural"])
                    })
                };
                self.plane.wait_for(&name, is_served).await?;
            }
        }
        Ok(())
    }
}

/// Restarts the controller when it ends, as its Deployment would, unless it fails as it starts.
async fn keep_controller_running(
    slot: &mut Option<Process>,
    program: Option<PathBuf>,
    dir: &Path,
    kubeconfig: PathBuf,
) -> Result<()> {
    let Some(program) = program else { return std::future::pending().await };
    let arguments: [OsString; 6] = [
        "run".into(),
        "--provider=sim".into(),
        "--sandbox-dir".into(),
        dir.into(),
        "--kubeconfig".into(),
        kubeconfig.into(),
    ];
    let mut quick_exits = 0;
    loop {
        let started = Instant::now();
        let error = slot.insert(Process::spawn(dir, "tenon", &program, &arguments)?).exited().await;
        quick_exits = if started.elapsed() < Duration::from_secs(1) { quick_exits + 1 } else { 0 };
        if quick_exits == 3 {
            return Err(error);
        }
        tracing::warn!("restarting the controller: {error}");
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

/// The files by which others find a running sandbox. A kubeconfig that is not a sandbox's is kept.
fn remove_contact_files(dir: &Path) -> Result<()> {
    let kubeconfig = dir.join("kubeconfig");
    if std::fs::read_to_string(&kubeconfig)
        .is_ok_and(|text| !text.contains("https://127.0.0.1:") || !text.contains("sandbox"))
    {
        return Err(anyhow!(
            "{} is not a sandbox's, and would be overwritten: choose another --dir",
            kubeconfig.display()
        ));
    }
    for path in [kubeconfig, cloud::address_file(dir)].iter().filter(|path| path.exists()) {
        std::fs::remove_file(path).with_context(|| format!("removing {}", path.display()))?;
    }
    Ok(())
}
