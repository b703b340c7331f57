//! Kubernetes events. Publishing never blocks or fails a controller, and repeats are dropped.
//!
//! kube's recorder merges events by reason and keeps the first message, which would hide a
//! changed cause.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::clock::now;
use crate::metrics::Metrics;
use crate::requests::timed;

/// Well inside the hour for which the API server keeps an event.
const REPEAT_AFTER: Duration = Duration::from_secs(10 * 60);
const QUEUE_LENGTH: usize = 2048;
const LONGEST_MESSAGE: usize = 1024;

/// Tenon's reasons, each with the type and reason under which Karpenter says the same. Alerts read either.
const KARPENTERS: [(&str, &str, &str); 3] = [
    ("NoNodeFits", "Warning", "FailedScheduling"),
    ("InsufficientCapacity", "Warning", "InsufficientCapacityError"),
    ("Deleted", "Normal", "Disrupted"),
];

pub struct Events {
    queue: mpsc::Sender<Event>,
    /// When each object last got each reason with each message.
    sent: Mutex<HashMap<(Option<String>, String), Instant>>,
    metrics: Arc<Metrics>,
}

impl Events {
    /// The future sends the queued events.
    pub fn new(client: Client, metrics: Arc<Metrics>) -> (Self, impl Future<Output = ()>) {
        let (queue, mut queued) = mpsc::channel::<Event>(QUEUE_LENGTH);
        let publish = async move {
            while let Some(event) = queued.recv().await {
                let events =
                    Api::namespaced(client.clone(), event.involved_object.namespace.as_deref().unwrap_or("default"));
                if let Err(error) = timed(events.create(&PostParams::default(), &event)).await {
                    tracing::warn!("could not publish an event: {error:#}");
                }
            }
        };
        (Self { queue, sent: Mutex::default(), metrics }, publish)
    }

    pub fn normal(&self, about: ObjectReference, reason: &str, message: &str) {
        self.publish("Normal", about, reason, message, message);
    }

    /// For a message that keeps changing: the object gets no other with this reason for a while.
    pub fn seldom(&self, about: ObjectReference, reason: &str, message: &str) {
        self.publish("Normal", about, reason, message, "");
    }

    pub fn warning(&self, about: ObjectReference, reason: &str, message: &str) {
        self.publish("Warning", about.clone(), reason, message, message);
        if let Some((_, kind, reason)) = KARPENTERS.iter().find(|(ours, ..)| *ours == reason) {
            self.publish(kind, about, reason, message, message);
        }
    }

    fn publish(&self, kind: &str, about: ObjectReference, reason: &str, message: &str, gist: &str) {
        let mut sent = self.sent.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (about.uid.clone(), format!("{reason} {gist}"));
        if sent.get(&key).is_some_and(|at| at.elapsed() < REPEAT_AFTER) {
            return;
        }
        // When the queue is full the event is not recorded as sent, so a later pass brings it again.
        let Ok(slot) = self.queue.try_reserve() else { return };
        if sent.len() == sent.capacity() {
            sent.retain(|_, at| at.elapsed() < REPEAT_AFTER);
        }
        sent.insert(key, Instant::now());
        self.metrics.count_event(kind, reason);
        let name = about.name.clone().unwrap_or_default();
        tracing::info!(kind = about.kind, namespace = about.namespace, name, reason, "{message}");
        slot.send(Event {
            metadata: ObjectMeta { name: Some(format!("tenon.{:032x}", fastrand::u128(..))), ..Default::default() },
            involved_object: about,
            type_: Some(kind.to_owned()),
            reason: Some(reason.to_owned()),
            message: Some(message[..message.floor_char_boundary(LONGEST_MESSAGE)].to_owned()),
            count: Some(1),
            first_timestamp: Some(Time(now())),
            last_timestamp: Some(Time(now())),
            source: Some(EventSource { component: Some("tenon".to_owned()), host: None }),
            ..Default::default()
        });
    }
}
