//! Starts, finishes and deletes the pods bound to one simulated kubelet.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::{Event, Pod, PodSpec};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};
use tenon_provider::Resources;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::admission;
use super::disturbance::RuntimeState;
use super::node::{Machine, has_user_namespaces};

/// A simulated pod runs until it is deleted, or until someone gives it this annotation.
const FINISH: &str = "sandbox.tenon.sh/finish";

/// While a pod has this, its containers do not start, and its status is left as it was.
const STALL: &str = "sandbox.tenon.sh/stall";
/// How many milliseconds its containers take to start, on each boot.
const START_DELAY: &str = "sandbox.tenon.sh/start-delay-ms";
/// A runtime handler that works once this pod has started.
const INSTALLS: &str = "sandbox.tenon.sh/installs";
/// While a pod has this, or kwok's label for the same, it runs and is not Ready.
const UNREADY: &str = "sandbox.tenon.sh/unready";
const KWOK_STAGE: &str = "kwok.x-k8s.io/stage";
/// How long its containers take to stop, within its grace period.
const STOP_DELAY: &str = "pod-delete.stage.kwok.x-k8s.io/delay";
const POLL: Duration = Duration::from_millis(100);

pub enum PodEvent {
    Changed(Box<Pod>),
    Gone(String),
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    New,
    /// Admitted at this time, and holding its resources. `is_stuck` once it has said why it cannot start.
    Starting {
        since: Instant,
        is_stuck: bool,
    },
    Running {
        is_ready: bool,
    },
    /// Deleted, and still holding its resources.
    Stopping,
    Ended,
}

struct Tracked {
    pod: Box<Pod>,
    stage: Stage,
    requests: Resources,
    /// Whether the kubelet has something to do for it.
    is_due: bool,
}

pub struct PodRunner<'a> {
    machine: &'a Machine,
    client: Client,
    /// In the order in which they arrived.
    pods: Vec<Tracked>,
}

impl<'a> PodRunner<'a> {
    pub fn new(machine: &'a Machine, client: Client) -> Self {
        Self { machine, client, pods: Vec::new() }
    }

    /// After a reboot every container has to start again. Their statuses do not say so yet.
    pub fn lose_containers(&mut self) {
        for tracked in self
            .pods
            .iter_mut()
            .filter(|tracked| matches!(tracked.stage, Stage::Running { .. } | Stage::Starting { .. } | Stage::Stopping))
        {
            (tracked.stage, tracked.is_due) = (Stage::Starting { since: Instant::now(), is_stuck: false }, true);
        }
    }

    /// May be dropped at any point, and run again.
    pub async fn run(&mut self, events: &mut mpsc::UnboundedReceiver<PodEvent>) {
        loop {
            while let Ok(event) = events.try_recv() {
                self.note(event);
            }
            for index in 0..self.pods.len() {
                if self.pods[index].is_due {
                    self.attend(index).await;
                }
            }
            let is_waiting = self.pods.iter().any(|tracked| tracked.is_due);
            tokio::select! {
            Some(event) = events.recv() => self.note(event),
            () = tokio::time::sleep(POLL), if is_waiting => {}
            else => return,
            }
        }
    }

    fn note(&mut self, event: PodEvent) {
        match event {
            PodEvent::Gone(uid) => self.pods.retain(|tracked| tracked.pod.metadata.uid.as_ref() != Some(&uid)),
            PodEvent::Changed(pod) => {
                match self.pods.iter_mut().find(|tracked| tracked.pod.metadata.uid == pod.metadata.uid) {
                    Some(tracked) => (tracked.pod, tracked.is_due) = (pod, true),
                    None => {
                        let requests = pod.spec.as_ref().map(admission::requests).unwrap_or_default();
                        self.pods.push(Tracked { pod, stage: Stage::New, requests, is_due: true });
                    }
                }
            }
        }
    }

    async fn attend(&mut self, index: usize) {
        let outcome = self.next_stage(&self.pods[index]).await;
        let tracked = &mut self.pods[index];
        match outcome {
            Ok(stage) => {
                (tracked.stage, tracked.is_due) = (stage, matches!(stage, Stage::Starting { .. } | Stage::Stopping))
            }
            // The pod is gone or has been replaced, so there is nothing left to do.
            Err(error) if matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if (400..429).contains(&status.code) && status.code != 403) =>
            {
                tracing::debug!("{} left pod {} alone: {error}", self.machine.name, tracked.pod.name_any());
                (tracked.stage, tracked.is_due) = (Stage::Ended, false);
            }
            Err(_) => {}
        }
    }

    async fn next_stage(&self, Tracked { pod, stage, .. }: &Tracked) -> Result<Stage> {
        let Some(spec) = &pod.spec else { return Ok(Stage::Ended) };
        match *stage {
            Stage::Running { .. } | Stage::Stopping if stops_at(pod).is_some_and(|end| Timestamp::now() < end) => {
                Ok(Stage::Stopping)
            }
            _ if pod.metadata.deletion_timestamp.is_some() => self.delete(pod).await.map(|()| Stage::Ended),
            Stage::New => self.admit(pod, spec).await,
            Stage::Starting { since, is_stuck } => self.start(pod, spec, since, is_stuck).await,
            Stage::Running { .. } if pod.annotations().contains_key(FINISH) => self.finish(pod, spec).await,
            Stage::Running { is_ready } if is_ready != passes_probes(pod) => {
                let started = last_start(pod).unwrap_or_else(Timestamp::now);
                let mut status = status(spec, "Running", !is_ready, &json!({"running": {"startedAt": started}}));
                status.as_object_mut().map(|fields| fields.remove("startTime"));
                self.set_status(pod, status).await.map(|()| Stage::Running { is_ready: !is_ready })
            }
            stage => Ok(stage),
        }
    }

    async fn admit(&self, pod: &Pod, spec: &PodSpec) -> Result<Stage> {
        let Machine { settings, allocatable, version, .. } = self.machine;
        let holding = self.pods.iter().filter(|other| {
            let is_stopped = other.pod.metadata.deletion_timestamp.is_some() && stops_at(&other.pod).is_none();
            !matches!(other.stage, Stage::New | Stage::Ended) && !is_stopped
        });
        let held = holding.map(|other| &other.requests).sum();
        let Some(refusal) = admission::refusal(spec, version, &settings.allowed_unsafe_sysctls, allocatable, &held)
        else {
            return self.start(pod, spec, Instant::now(), false).await;
        };
        self.set_status(pod, json!({"phase": "Failed", "reason": refusal.reason, "message": format!("Pod was rejected: {}", refusal.message)})).await?;
        self.warn(pod, &refusal.reason, &refusal.message).await?;
        Ok(Stage::Ended)
    }

    async fn start(&self, pod: &Pod, spec: &PodSpec, since: Instant, is_stuck: bool) -> Result<Stage> {
        let delay = pod.annotations().get(START_DELAY).and_then(|text| text.parse().ok()).map(Duration::from_millis);
        // Times are kept to the second, and no machine restarts a container within one.
        let now = Timestamp::now();

        if pod.annotations().contains_key(STALL)
            || since.elapsed() < delay.unwrap_or_default()
            || last_start(pod).is_some_and(|last| last.as_second() >= now.as_second())
        {
            return Ok(Stage::Starting { since, is_stuck });
        }
        if let Some(cause) = self.sandbox_failure(spec).await? {
            if !is_stuck {
                self.set_status(
                    pod,
                    status(spec, "Pending", false, &json!({"waiting": {"reason": "ContainerCreating"}})),
                )
                .await?;
                self.warn(pod, "FailedCreatePodSandBox", &format!("Failed to create pod sandbox: {cause}")).await?;
            }
            return Ok(Stage::Starting { since, is_stuck: true });
        }
        if pod.labels().get("tenon.sh/role").is_some_and(|role| role == "probe") {
            return self.finish(pod, spec).await;
        }
        let is_ready = passes_probes(pod);
        self.set_status(pod, status(spec, "Running", is_ready, &json!({"running": {"startedAt": now}}))).await?;
        if let Some(handler) = pod.annotations().get(INSTALLS) {
            self.machine.set_runtime(handler.clone(), RuntimeState::Working);
        }
        Ok(Stage::Running { is_ready })
    }

    async fn finish(&self, pod: &Pod, spec: &PodSpec) -> Result<Stage> {
        let finished = json!({"terminated": {"exitCode": 0, "reason": "Completed", "finishedAt": Timestamp::now()}});
        self.set_status(pod, status(spec, "Succeeded", false, &finished)).await.map(|()| Stage::Ended)
    }

    async fn sandbox_failure(&self, spec: &PodSpec) -> Result<Option<String>> {
        let Some(name) = &spec.runtime_class_name else { return Ok(None) };
        let handler = Api::<RuntimeClass>::all(self.client.clone()).get(name).await?.handler;
        Ok(match self.machine.runtime(&handler) {
            RuntimeState::Missing => Some(format!("no runtime for {handler:?} is configured")),
            RuntimeState::Broken => Some(format!("the runtime {handler:?} did not start")),
            _ if spec.host_users == Some(false) && !has_user_namespaces(&handler) => {
                Some(format!("RuntimeClass handler {handler:?} does not support user namespaces"))
            }
            RuntimeState::Working => None,
        })
    }

    async fn set_status(&self, pod: &Pod, status: Value) -> Result<()> {
        let patch = Patch::Strategic(json!({"metadata": {"uid": pod.uid()}, "status": status}));
        self.pods(pod).patch_status(&pod.name_any(), &PatchParams::default(), &patch).await?;
        Ok(())
    }

    async fn delete(&self, pod: &Pod) -> Result<()> {
        let options = DeleteParams::default()
            .grace_period(0)
            .preconditions(Preconditions { uid: pod.uid(), resource_version: None });
        self.pods(pod).delete(&pod.name_any(), &options).await?;
        Ok(())
    }

    async fn warn(&self, pod: &Pod, reason: &str, message: &str) -> Result<()> {
        let event = serde_json::from_value(json!({
            "metadata": {"generateName": format!("{}.", pod.name_any())},
            "involvedObject": pod.object_ref(&()),
            "type": "Warning", "reason": reason, "message": message, "count": 1, "lastTimestamp": Timestamp::now(),
            "source": {"component": "kubelet", "host": self.machine.name},
        }))?;
        let events = Api::<Event>::namespaced(self.client.clone(), &pod.namespace().unwrap_or_default());
        events.create(&PostParams::default(), &event).await?;
        Ok(())
    }

    fn pods(&self, pod: &Pod) -> Api<Pod> {
        Api::namespaced(self.client.clone(), &pod.namespace().unwrap_or_default())
    }
}

fn passes_probes(pod: &Pod) -> bool {
    !pod.annotations().contains_key(UNREADY) && pod.labels().get(KWOK_STAGE).is_none_or(|stage| stage != "unhealthy")
}

fn last_start(pod: &Pod) -> Option<Timestamp> {
    let container = pod.status.as_ref()?.container_statuses.as_ref()?.first()?;
    Some(container.state.as_ref()?.running.as_ref()?.started_at.as_ref()?.0)
}

/// For a deleted pod that asks for time. Its deletion timestamp is the end of its grace period.
fn stops_at(pod: &Pod) -> Option<Timestamp> {
    let killed = pod.metadata.deletion_timestamp.as_ref()?.0;
    let delay: SignedDuration = pod.annotations().get(STOP_DELAY)?.parse().ok()?;
    let grace = SignedDuration::from_secs(pod.metadata.deletion_grace_period_seconds?);
    killed.checked_sub(grace.checked_sub(delay.min(grace))?).ok()
}

fn status(spec: &PodSpec, phase: &str, ready: bool, container_state: &Value) -> Value {
    let now = Timestamp::now();
    let condition = |kind: &str, holds: bool| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now});
    let containers = spec.containers.iter().map(|container| {
        json!({
            "name": container.name, "image": container.image, "imageID": "", "restartCount": 0,
            "ready": ready, "started": phase == "Running", "state": container_state,
        })
    });
    json!({
        "phase": phase,
        "startTime": now,
        "conditions": [condition("Initialized", true), condition("ContainersReady", ready), condition("Ready", ready)],
        "containerStatuses": containers.collect::<Value>(),
    })
}
