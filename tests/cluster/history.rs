//! Replays every change to pods and nodes in the order that etcd stored them, so that a test can
//! check a rule at each step rather than at the moments when it happened to look.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt};
use kube::api::{Api, DynamicObject, WatchEvent, WatchParams};
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::harness::Sandbox;
use crate::objects::Object;

const MARKER: &str = "end-of-history";

/// Objects by name.
#[derive(Default)]
pub struct State {
    pub pods: BTreeMap<String, Value>,
    pub nodes: BTreeMap<String, Value>,
}

pub struct History(tokio::task::JoinHandle<Vec<(Value, bool)>>);

/// Each change up to the marker, with whether the object still exists. The API server ends a watch that
/// falls behind, so this resumes.
async fn follow(api: Api<DynamicObject>, mut version: String) -> Vec<(Value, bool)> {
    let mut changes = Vec::new();
    loop {
        let mut events = api.watch(&WatchParams::default(), &version).await.unwrap().boxed();
        while let Some(event) = events.try_next().await.unwrap() {
            let (object, exists) = match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => (json!(object), true),
                WatchEvent::Deleted(object) => (json!(object), false),
                WatchEvent::Bookmark(_) => continue,
                WatchEvent::Error(error) => panic!("{error}"),
            };
            if object.name() == MARKER {
                return changes;
            }
            version = object.text("/metadata/resourceVersion").to_owned();
            changes.push((object, exists));
        }
    }
}

impl History {
    /// Call before the first pod or node exists.
    pub async fn record(sandbox: &Sandbox) -> Self {
        let mut followers = Vec::new();
        for api in [sandbox.api("Pod"), sandbox.api("Node")] {
            let version = api.list(&Default::default()).await.unwrap().metadata.resource_version.unwrap();
            followers.push(follow(api, version));
        }
        Self(tokio::spawn(async { futures::future::join_all(followers).await.concat() }))
    }

    /// Calls `visit` with the state before each change, and the object as that change left it.
    pub async fn replay(self, sandbox: &Sandbox, mut visit: impl FnMut(&State, &Value)) {
        let marker_node = object("v1", "Node", MARKER).set("spec.unschedulable", true);
        sandbox.apply(&[pod(MARKER, "0").pod("schedulerName", "none"), marker_node]);
        let mut changes = self.0.await.unwrap();
        changes.sort_by_key(|(object, _)| object.text("/metadata/resourceVersion").parse::<u64>().unwrap());
        let mut state = State::default();
        for (object, exists) in changes {
            visit(&state, &object);
            let objects = if object["kind"] == "Pod" { &mut state.pods } else { &mut state.nodes };
            match exists {
                true => objects.insert(object.name().to_owned(), object),
                false => objects.remove(object.name()),
            };
        }
    }
}

impl State {
    pub fn pods_on<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a Value> {
        self.pods.values().filter(move |pod| pod.node() == node)
    }

    /// Whether this change is the one that bound a pod.
    pub fn binds(&self, pod: &Value) -> bool {
        !pod.node().is_empty() && self.pods.get(pod.name()).is_none_or(|before| before.node().is_empty())
    }

    /// Whether this change is the one that began a pod's deletion.
    pub fn evicts(&self, pod: &Value) -> bool {
        pod.is_deleting()
            && self
                .pods
                .get(pod.name())
                .is_some_and(|before| before["metadata"]["uid"] == pod["metadata"]["uid"] && !before.is_deleting())
    }
}

pub fn is_probe(pod: &Value) -> bool {
    pod.label("tenon.sh/role") == "probe"
}

/// Checks that each pod of `app` bound after a probe had succeeded on that boot of its node, and
/// that none failed or was deleted. Returns how many bound.
pub async fn bound_after_probes(
    sandbox: &Sandbox,
    history: History,
    app: &str,
    mut also: impl FnMut(&State, &Value),
) -> usize {
    let (mut proven, mut bound) = (Vec::new(), 0);
    history
        .replay(sandbox, |state, object| {
            let boot = || state.nodes[object.node()].boot_id().to_owned();
            if is_probe(object) && object["status"]["phase"] == "Succeeded" && !object.is_deleting() {
                proven.push(boot());
            } else if object.label("app") == app {
                assert!(object["status"]["phase"] != "Failed" && !object.is_deleting(), "{object}");
                assert!(!state.binds(object) || proven.contains(&boot()), "{} bound too early", object.name());
                bound += usize::from(state.binds(object));
            }
            also(state, object);
        })
        .await;
    bound
}
