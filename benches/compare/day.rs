//! One controller through one squeezed day, and for Tenon the replay of the same day.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use tenon::api::duration;
use tenon::planner::{Config, Options};
use tenon_replay::Delays;
use tenon_replay::load::{Change, Load, NAMESPACE};

use super::controller::{Controller, Rig};
use super::observer::{self, Observer};
use super::workload::Workload;
use super::{Args, Figures};

const POD_START: Duration = Duration::from_secs(2);
const SAMPLE: Duration = Duration::from_secs(1);

async fn apply(observer: &Observer, load: &Load, change: &Change) -> Result<()> {
    let (app, client, options) = (&load.apps[change.app], observer.client.clone(), PatchParams::apply("day"));
    let mut template = app.pod_template(change.version);
    template["metadata"]["annotations"]["sandbox.tenon.sh/start-delay-ms"] = json!(POD_START.as_millis().to_string());
    let object = |api_version: &str, kind: &str, spec| {
        Patch::Apply(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": app.name}, "spec": spec}))
    };
    if app.runs_for.is_some() {
        let job = object("batch/v1", "Job", json!({"ttlSecondsAfterFinished": 0, "template": template}));
        Api::<Job>::namespaced(client, NAMESPACE).patch(&app.name, &options, &job).await?;
    } else {
        let spec =
            json!({"replicas": change.replicas, "selector": {"matchLabels": {"app": app.name}}, "template": template});
        let deployment = object("apps/v1", "Deployment", spec);
        Api::<Deployment>::namespaced(client, NAMESPACE).patch(&app.name, &options, &deployment).await?;
    }
    Ok(())
}

async fn finish_jobs(observer: &Observer, load: &Load, finished: &mut HashSet<String>) -> Result<()> {
    let has_run = |pod: &&observer::Pod| {
        let app = load.apps.iter().find(|app| pod.name.rsplit_once('-').is_some_and(|(job, _)| job == app.name));
        app.and_then(|app| app.runs_for).zip(pod.bound).is_some_and(|(time, bound)| bound.elapsed() >= time)
    };
    let due: Vec<String> = observer.seen().live_pods(false).filter(has_run).map(|pod| pod.name.clone()).collect();
    let finish = Patch::Merge(json!({"metadata": {"annotations": {"sandbox.tenon.sh/finish": "true"}}}));
    for name in due.into_iter().filter(|name| finished.insert(name.clone())) {
        Api::<Pod>::namespaced(observer.client.clone(), NAMESPACE).patch(&name, &Default::default(), &finish).await?;
    }
    Ok(())
}

pub async fn run(args: &Args, workload: &Workload, load: &Load, controller: Controller) -> Result<Figures> {
    let mut rig = Rig::start(args).await?;
    rig.prepare(args, workload, controller)?;
    rig.apply(&load.apps.iter().filter_map(|app| app.pdb()).collect::<Vec<_>>())?;
    let (observer, prices) = (Observer::start(&rig.dir.path().join("kubeconfig")).await?, workload.prices()?);
    rig.start_controller(args, workload, controller)?;
    let (mut changes, mut first_pods, began) = (load.changes.iter().peekable(), 0, Instant::now());
    while let Some(change) = changes.next_if(|change| change.at.is_zero()) {
        apply(&observer, load, change).await?;
        first_pods += change.replicas as usize;
    }
    while observer.seen().live_pods(false).filter(|pod| pod.is_running).count() < first_pods {
        ensure!(began.elapsed() < args.timeout, "gave up waiting until the first pods run");
        tokio::time::sleep(SAMPLE).await;
    }

    let (start, mut bills, mut finished) = (Instant::now(), Vec::new(), HashSet::new());
    for at in (0..).map(|index| SAMPLE * index).take_while(|at| *at < load.length) {
        tokio::time::sleep_until((start + at).into()).await;
        while let Some(change) = changes.next_if(|change| change.at <= at) {
            apply(&observer, load, change).await?;
        }
        finish_jobs(&observer, load, &mut finished).await?;
        bills.push(observer.seen().bill(&prices));
    }
    let mut figures = {
        let seen = observer.seen();
        let pods = || seen.pods.values().filter(|pod| !pod.is_daemon);
        let wait = |pod: &observer::Pod| pod.bound.map(|bound| (bound - pod.created).as_secs_f64());
        vec![
            ("Mean bill, $/h", bills.iter().sum::<f64>() / bills.len() as f64),
            ("Evictions", pods().filter(|pod| pod.was_evicted).count() as f64),
            ("Pod-seconds of waiting", pods().filter(|pod| pod.created > start).filter_map(wait).sum()),
            ("Launches", seen.claims.values().filter(|claim| claim.created > start).count() as f64),
            ("CPU seconds", rig.cpu_seconds()?),
        ]
    };
    drop((observer, rig));
    if controller == Controller::Tenon {
        let config = Config::new(Options { time_limit: Duration::from_millis(20), ..Options::DEFAULT });
        let delays =
            Delays { boot: duration::parse(&args.boot_time).map_err(anyhow::Error::msg)?, pod_start: POD_START };
        let replayed = tenon_replay::replay(workload.cluster()?, load, &config, delays)?;
        figures.extend([
            ("Replayed: mean bill, $/h", replayed.mean_price_per_hour),
            ("Replayed: evictions", replayed.evictions as f64),
            ("Replayed: mean price of a fresh plan, $/h", replayed.mean_fresh_price_per_hour),
        ]);
    }
    figures.iter().for_each(|(name, value)| eprintln!("  {name}: {value:.3}"));
    Ok(figures.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}
