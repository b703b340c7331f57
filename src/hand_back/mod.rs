//! Takes back all that Tenon has put on a cluster, so that Karpenter, or nothing, can follow it.
//!
//! Objects are read as plain JSON, so one that Tenon cannot parse is cleaned like any other.

pub mod lease;
mod undo;

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use futures::StreamExt;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tenon_api::keys;

use undo::{Change, Write};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const PAGE_SIZE: u32 = 500;
const CONCURRENT_WRITES: usize = 16;
/// For one object: its changes, and the conflicts with its kubelet's writes.
const MOST_ATTEMPTS: usize = 12;

/// Group and kind. All are at version v1.
type Kind = (&'static str, &'static str);

const POD: Kind = ("", "Pod");
const NODE: Kind = ("", "Node");
const CLAIM: Kind = ("karpenter.sh", "NodeClaim");
const POOL: Kind = ("karpenter.sh", "NodePool");
const CLASS: Kind = ("karpenter.k8s.aws", "EC2NodeClass");
const OWN_OBJECTS: [(Kind, &str); 4] = [
    (("admissionregistration.k8s.io", "MutatingWebhookConfiguration"), keys::WEBHOOK_CONFIGURATION),
    (("", "Secret"), keys::WEBHOOK_SECRET),
    (("", "ConfigMap"), keys::DAEMON_SIZES),
    (("scheduling.k8s.io", "PriorityClass"), keys::HEADROOM_PRIORITY),
];

#[derive(Default)]
pub struct Report {
    /// The names of the objects, by their kind and what was done to them.
    pub changes: BTreeMap<(&'static str, &'static str), Vec<String>>,
    /// Pending pods that select a label which only Tenon gives to new nodes.
    pub stranded: Vec<String>,
    pub failures: Vec<String>,
}

/// A failure is recorded, and stops nothing else. Safe to repeat.
pub async fn run(client: Client, dry_run: bool) -> Report {
    let mut sweep = Sweep { client, dry_run, report: Report::default() };
    for (kind, name) in OWN_OBJECTS {
        let named = ListParams::default().fields(&format!("metadata.name={name}"));
        sweep.visit(kind, named, |_| {}, undo::own_object).await;
    }
    let (all, mut stranded, mut staying) = (ListParams::default, Vec::new(), HashSet::new());
    let note_stranded = |pod: &Value| stranded.extend(undo::is_stranded(pod).then(|| name_of(pod)));
    sweep.visit(POD, all(), note_stranded, undo::pod).await;
    let note_staying = |claim: &Value| staying.extend(undo::staying_machine(claim).map(str::to_owned));
    sweep.visit(CLAIM, all(), note_staying, undo::claim).await;
    sweep.visit(NODE, all(), |_| {}, |node| undo::node(node, &staying)).await;
    // Claims come before their pools and classes, as in Karpenter's own change of hash version.
    for kind in [POOL, CLASS] {
        sweep.visit(kind, all(), |_| {}, undo::parent).await;
    }
    Report { stranded, ..sweep.report }
}

struct Sweep {
    client: Client,
    dry_run: bool,
    report: Report,
}

impl Sweep {
    /// Shows every listed object to `note`, and makes the changes that `undo` asks for.
    async fn visit(
        &mut self,
        (group, kind): Kind,
        mut filter: ListParams,
        mut note: impl FnMut(&Value),
        undo: impl Fn(&Value) -> Vec<Change>,
    ) {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
        let api = Api::<DynamicObject>::all_with(self.client.clone(), &resource);
        filter.limit = Some(PAGE_SIZE);
        loop {
            let page = match timed(api.list(&filter)).await {
                Ok(page) => page,
                // A cluster that only had its nodes gated lacks Karpenter's kinds.
                Err(error) if has_code(&error, 404) => return,
                Err(error) => return self.report.failures.push(format!("listing {}: {error:#}", resource.plural)),
            };
            page.items.iter().for_each(|object| note(&json!(object)));
            let cleanings = page.items.into_iter().map(async |object| {
                let (name, mut done) = (name_of(&json!({"metadata": object.metadata})), Vec::new());
                let outcome = self.clean(&resource, object, &undo, &mut done).await;
                (name, done, outcome)
            });
            let outcomes: Vec<_> = futures::stream::iter(cleanings).buffered(CONCURRENT_WRITES).collect().await;
            for (name, done, outcome) in outcomes {
                done.into_iter()
                    .for_each(|what| self.report.changes.entry((kind, what)).or_default().push(name.clone()));
                self.report.failures.extend(outcome.err().map(|error| format!("{kind} {name}: {error:#}")));
            }
            filter.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if filter.continue_token.is_none() {
                return;
            }
        }
    }

    /// Each change is worked out from the version of the object that it is applied to.
    async fn clean(
        &self,
        resource: &ApiResource,
        mut object: DynamicObject,
        undo: impl Fn(&Value) -> Vec<Change>,
        done: &mut Vec<&'static str>,
    ) -> Result<()> {
        if self.dry_run {
            done.extend(undo(&json!(object)).iter().map(|change| change.what));
            return Ok(());
        }
        let api = match object.namespace() {
            Some(namespace) => Api::namespaced_with(self.client.clone(), &namespace, resource),
            None => Api::all_with(self.client.clone(), resource),
        };
        for _ in 0..MOST_ATTEMPTS {
            let Some(change) = undo(&json!(object)).into_iter().next() else { return Ok(()) };
            let latest = match write(&api, &object, change.write).await {
                Ok(written) => {
                    done.push(change.what);
                    written
                }
                Err(error) if has_code(&error, 409) || has_code(&error, 404) => {
                    timed(api.get_opt(&object.name_any())).await?
                }
                Err(error) => return Err(error.context(format!("could not {}", change.what))),
            };
            let Some(latest) = latest else { return Ok(()) };
            object = latest;
        }
        bail!("something keeps changing it")
    }
}

/// `None` once the object is deleted.
async fn write(api: &Api<DynamicObject>, object: &DynamicObject, write: Write) -> Result<Option<DynamicObject>> {
    let (name, options) = (object.name_any(), PatchParams::default());
    let versioned = |mut patch: Value| {
        patch["metadata"]["resourceVersion"] = json!(object.resource_version());
        Patch::Merge(patch)
    };
    match write {
        Write::Delete => timed(api.delete(&name, &DeleteParams::default())).await.map(|_| None),
        Write::Patch(patch) => timed(api.patch(&name, &options, &versioned(patch))).await.map(Some),
        Write::Status(patch) => timed(api.patch_status(&name, &options, &versioned(patch))).await.map(Some),
    }
}

fn name_of(object: &Value) -> String {
    let steps = ["namespace", "name"].into_iter().filter_map(|field| object["metadata"][field].as_str());
    steps.collect::<Vec<_>>().join("/")
}

async fn timed<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    Ok(tokio::time::timeout(REQUEST_TIMEOUT, request).await.context("the API server did not answer in time")??)
}

fn has_code(error: &anyhow::Error, code: u16) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == code)
}
