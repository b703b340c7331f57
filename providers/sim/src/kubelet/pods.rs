//! Starts, finishes and deletes the pods bound to one simulated kubelet.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::{Event, Pod, PodSpec};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};
use tenon_provider::Resources;
use tokio::sync::mpsc;

use super::admission;
use super::node::Machine;

/// A simulated pod runs until it is deleted, or until someone gives it this annotation.
const FINISH: &str = "sandbox.tenon.sh/finish";

pub enum PodEvent {
    Changed(Box<Pod>),
    Gone(String),
}

enum Stage {
    /// Admitted, and holding these resources whether or not its containers could start.
    Admitted(Resources),
    Ended,
}

pub struct PodRunner<'a> {
    machine: &'a Machine,
    client: Client,
    stages: HashMap<String, Stage>,
}

impl<'a> PodRunner<'a> {
    pub fn new(machine: &'a Machine, client: Client) -> Self {
        Self { machine, client, stages: HashMap::new() }
    }

    pub async fn run(mut self, mut events: mpsc::UnboundedReceiver<PodEvent>) {
        while let Some(event) = events.recv().await {
            match event {
                PodEvent::Gone(uid) => drop(self.stages.remove(&uid)),
                PodEvent::Changed(pod) => {
                    while let Err(error) = self.sync(&pod).await {
                        // The pod is gone or has been replaced, so there is nothing left to do.
                        if matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if (400..429).contains(&status.code))
                        {
                            tracing::debug!("{} left pod {} alone: {error}", self.machine.name, pod.name_any());
                            break;
                        }
                        tokio::time::sleep(Duration::from_secs(1)).await;
                    }
                }
            }
        }
    }

    async fn sync(&mut self, pod: &Pod) -> Result<()> {
        let uid = pod.uid().unwrap_or_default();
        let Some(spec) = &pod.spec else { return Ok(()) };
        let stage = match self.stages.get(&uid) {
            _ if pod.metadata.deletion_timestamp.is_some() => {
                self.stages.insert(uid, Stage::Ended);
                return self.delete(pod).await;
            }
            None => self.start(pod, spec).await?,
            Some(Stage::Admitted(_)) if pod.annotations().contains_key(FINISH) => {
                let finished =
                    json!({"terminated": {"exitCode": 0, "reason": "Completed", "finishedAt": Timestamp::now()}});
                self.set_status(pod, status(spec, "Succeeded", &finished)).await?;
                Stage::Ended
            }
            Some(_) => return Ok(()),
        };
        self.stages.insert(uid, stage);
        Ok(())
    }

    async fn start(&self, pod: &Pod, spec: &PodSpec) -> Result<Stage> {
        let Machine { settings, allocatable, .. } = self.machine;
        let held = self.stages.values().filter_map(|stage| match stage {
            Stage::Admitted(requests) => Some(requests),
            Stage::Ended => None,
        });
        if let Some(refusal) = admission::refusal(spec, &settings.allowed_unsafe_sysctls, allocatable, &held.sum()) {
            self.set_status(pod, json!({"phase": "Failed", "reason": refusal.reason, "message": refusal.message}))
                .await?;
            self.warn(pod, &refusal.reason, &refusal.message).await?;
            return Ok(Stage::Ended);
        }
        match self.missing_handler(spec).await? {
            Some(handler) => {
                self.set_status(pod, status(spec, "Pending", &json!({"waiting": {"reason": "ContainerCreating"}})))
                    .await?;
                let message = format!("Failed to create pod sandbox: no runtime for {handler:?} is configured");
                self.warn(pod, "FailedCreatePodSandBox", &message).await?;
            }
            None => {
                self.set_status(pod, status(spec, "Running", &json!({"running": {"startedAt": Timestamp::now()}})))
                    .await?
            }
        }
        Ok(Stage::Admitted(admission::requests(spec)))
    }

    async fn missing_handler(&self, spec: &PodSpec) -> Result<Option<String>> {
        let Some(name) = &spec.runtime_class_name else { return Ok(None) };
        let handler = Api::<RuntimeClass>::all(self.client.clone()).get(name).await?.handler;
        Ok(Some(handler)
            .filter(|handler| handler != "runc" && !self.machine.settings.runtime_handlers.contains(handler)))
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

fn status(spec: &PodSpec, phase: &str, container_state: &Value) -> Value {
    let now = Timestamp::now();
    let ready = phase == "Running";
    let condition = |kind: &str, holds: bool| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now});
    let containers = spec.containers.iter().map(|container| {
        json!({
            "name": container.name, "image": container.image, "imageID": "", "restartCount": 0,
            "ready": ready, "started": ready, "state": container_state,
        })
    });
    json!({
        "phase": phase,
        "startTime": now,
        "conditions": [condition("Initialized", true), condition("ContainersReady", ready), condition("Ready", ready)],
        "containerStatuses": containers.collect::<Value>(),
    })
}
