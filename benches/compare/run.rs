//! One run of one controller: the burst, its settling, and whatever follows.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tenon_sim::HEARTBEAT;

use super::controller::{Controller, Rig};
use super::observer::{Observer, Seen};
use super::workload::{self, Workload};
use super::{Args, Figures, Sequel};

struct Run<'a> {
    args: &'a Args,
    observer: Observer,
    rig: Rig,
    prices: BTreeMap<String, f64>,
    figures: Figures,
}

pub async fn run(args: &Args, workload: &Workload, controller: Controller) -> Result<Figures> {
    let first_plan = workload.first_plan_seconds()?;
    let rig = Rig::start(args).await?;
    rig.prepare(args, workload, controller)?;
    let observer = Observer::start(&rig.dir.path().join("kubeconfig")).await?;
    let mut run = Run { args, observer, rig, prices: workload.prices()?, figures: Figures::new() };
    match &args.start_from {
        Some(plan) => {
            run.create_nodes(workload, plan).await?;
            run.rig.start_controller(args, workload, controller)?;
        }
        None => {
            run.rig.start_controller(args, workload, controller)?;
            for step in (1..args.steps).map(|step| workload.scaled(step, args.steps)) {
                run.rig.apply(&step.deployments())?;
                run.until("a step's pods run", |seen| all_run(seen, step.pods())).await?;
            }
            run.rig.apply(&workload.deployments())?;
        }
    }
    run.burst(workload.pods(), controller, first_plan).await?;
    run.settle("Settled", workload, controller).await?;
    let mut workload = workload.clone();
    for sequel in &args.then {
        match sequel {
            Sequel::ScaleDown => {
                workload = workload.scaled(1, 3);
                run.rig.apply(&workload.deployments())?;
                run.settle("After the scale-down", &workload, controller).await?;
            }
            Sequel::AddDaemon => {
                workload.daemons.push(workload::controller("DaemonSet", "late", 500, 512));
                run.rig.apply(&workload.daemons)?;
                run.settle("After the new DaemonSet", &workload, controller).await?;
            }
            Sequel::Idle => run.idle().await?,
        }
    }
    Ok(run.figures)
}

fn all_run(seen: &Seen, pods: usize) -> bool {
    seen.live_pods(false).count() == pods && seen.live_pods(false).all(|pod| pod.is_running)
}

impl Run<'_> {
    fn note(&mut self, name: &str, value: f64) {
        eprintln!("  {name}: {value:.3}");
        self.figures.push((name.to_owned(), value));
    }

    fn note_usage(&mut self, stage: &str) -> Result<()> {
        self.note(&format!("{stage}: peak memory so far, MB"), self.rig.peak_mb()?);
        self.note(&format!("{stage}: CPU seconds so far"), self.rig.cpu_seconds()?);
        Ok(())
    }

    async fn until(&self, what: &str, holds: impl Fn(&Seen) -> bool) -> Result<()> {
        let started = Instant::now();
        while !holds(&self.observer.seen()) {
            ensure!(started.elapsed() < self.args.timeout, "gave up waiting until {what}");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    fn bill(&self) -> f64 {
        self.observer.seen().bill(&self.prices)
    }

    async fn create_nodes(&self, workload: &Workload, plan: &Path) -> Result<()> {
        self.rig.apply(&workload.deployments())?;
        self.until("every pod exists", |seen| seen.live_pods(false).count() == workload.pods()).await?;
        let names = self.rig.kubectl(&["get", "replicasets", "-o", "jsonpath={.items[*].metadata.name}"], "")?;
        let replica_sets =
            names.split(' ').filter_map(|name| Some((name.rsplit_once('-')?.0.to_owned(), name.to_owned()))).collect();
        let plan: Value = serde_json::from_str(&std::fs::read_to_string(plan)?)?;
        let nodes = plan["nodes"].as_array().context("the plan has no nodes")?.iter().enumerate();
        self.rig.apply(&nodes.map(|(index, node)| workload.claim(index, node, &replica_sets)).collect::<Vec<_>>())
    }

    async fn burst(&mut self, pods: usize, controller: Controller, first_plan: f64) -> Result<()> {
        self.until("every pod runs", |seen| all_run(seen, pods)).await?;
        let (claimed, bound) = {
            let seen = self.observer.seen();
            let mut created: Vec<Instant> =
                seen.pods.values().filter(|pod| !pod.is_daemon).map(|pod| pod.created).collect();
            created.sort();
            let pending = *created.get(pods.saturating_sub(1)).context("the table has no pods")?;
            let since =
                |time: Option<Instant>| time.map_or(0.0, |time| time.saturating_duration_since(pending).as_secs_f64());
            let bound = seen.live_pods(false).filter_map(|pod| pod.bound).max();
            // A later claim is a consolidation's.
            let claimed = seen.claims.values().map(|claim| claim.created).filter(|time| Some(*time) <= bound).max();
            (since(claimed), since(bound))
        };
        self.note("Once all pods run: $/h", self.bill());
        self.note("Last pod created to last claim written, s", claimed);
        self.note("Last pod created to last pod bound, s", bound);
        let planning = match controller {
            Controller::Tenon => self.rig.metric("tenon_plan_duration_seconds_sum", "")?,
            Controller::Karpenter => {
                self.rig.metric("karpenter_scheduler_scheduling_duration_seconds_sum", "provisioner")?
            }
        };
        // Karpenter's first plan is also its last.
        self.note(
            "Planning to a first valid plan, s",
            if controller == Controller::Tenon { first_plan } else { planning },
        );
        self.note("Planning in all, s", planning);
        self.note_usage("Once all pods run")
    }

    /// Each pod that is created from now on stands for an eviction.
    async fn settle(&mut self, stage: &str, workload: &Workload, controller: Controller) -> Result<()> {
        let began = Instant::now();
        let is_still = |seen: &Seen| seen.last_change.max(began).elapsed() >= self.args.quiet;
        self.until("the fleet has settled", |seen| {
            (is_still(seen) || began.elapsed() >= self.args.settle_limit) && all_run(seen, workload.pods())
        })
        .await?;
        let counts = {
            let seen = self.observer.seen();
            [
                ("nodes", seen.claims.values().filter(|claim| !claim.is_gone).count() as f64),
                ("seconds", seen.last_change.saturating_duration_since(began).as_secs_f64()),
                ("runs cut short", f64::from(!is_still(&seen))),
                ("evictions", seen.pods.values().filter(|pod| !pod.is_daemon && pod.created > began).count() as f64),
                ("launches", seen.claims.values().filter(|claim| claim.created > began).count() as f64),
                ("daemon pods Pending", seen.live_pods(true).filter(|pod| !pod.is_running).count() as f64),
            ]
        };
        self.note(&format!("{stage}: $/h"), self.bill());
        counts.into_iter().for_each(|(name, count)| self.note(&format!("{stage}: {name}"), count));
        if controller == Controller::Tenon {
            let extra =
                self.rig.kubectl(&["get", "events", "--field-selector=reason=ExtraLaunch", "-o", "name"], "")?;
            self.note(&format!("{stage}: extra launches so far"), extra.lines().count() as f64);
            self.note(&format!("{stage}: a fresh plan, $/h"), workload.fresh_price()?);
        }
        self.note_usage(stage)
    }

    /// Attrition may go on writing for minutes after the last pod runs, so this first waits for a spell with no write.
    async fn idle(&mut self) -> Result<()> {
        let began = Instant::now();
        let (cpu, writes) = loop {
            let before = (self.rig.cpu_seconds()?, self.rig.writes()?);
            tokio::time::sleep(self.args.quiet).await;
            if self.rig.writes()? == before.1 || began.elapsed() >= self.args.settle_limit {
                break before;
            }
        };
        let (rested, heartbeats) = (self.rig.cpu_seconds()?, self.rig.heartbeats()?);
        self.note(
            "Idle: % of a core, in the first quiet spell",
            100.0 * (rested - cpu) / self.args.quiet.as_secs_f64(),
        );
        // Each kubelet reports once in this time.
        tokio::time::sleep(HEARTBEAT).await;
        self.note("Idle: % of a core", 100.0 * (self.rig.cpu_seconds()? - rested) / HEARTBEAT.as_secs_f64());
        self.note("Idle: heartbeats", self.rig.heartbeats()? - heartbeats);
        let mut total = 0.0;
        for (resource, count) in self.rig.writes()? {
            let new = count - writes.get(&resource).unwrap_or(&0.0);
            total += new;
            self.figures.extend((new > 0.0).then(|| (format!("Idle: writes to {resource}"), new)));
        }
        self.note("Idle: writes by anyone, other than leases and heartbeats", total);
        self.note_usage("Idle")
    }
}
