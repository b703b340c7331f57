//! Merges identical claims into batches, and launches those.
//!
//! A batch is written on its claims before the cloud hears of it, and its ID is the idempotency
//! token. After a crash or a lost reply the same batch is sent again, so it launches only once.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use kube::ResourceExt;
use serde_json::json;
use tenon_api::{NodeClaim, keys};
use tenon_model::ClassProblem;
use tenon_planner::lifecycle::launch::{Supply, attempt, is_due, without_class};
use tenon_provider::condition::{Condition, Truth};
use tenon_provider::{Batch, LaunchRequest};

use super::launch::{self, Launcher};
use crate::clock::now;
use crate::requests::all;
use crate::shared::context::Context;
use crate::shared::tasks::{Next, Tasks};

/// While a plan's claims are still being written, launches wait this long, up to so many times.
const LINGER: Duration = Duration::from_millis(200);
const MOST_LINGERS: usize = 10;
/// The most instances that EC2 launches in a burst.
const LARGEST_BATCH: usize = 1000;

type Claims = Vec<Arc<NodeClaim>>;

pub async fn run(context: Arc<Context>) {
    let mut tasks = Tasks::new(&context, Duration::from_millis(100));
    loop {
        tasks.next_pass().await;
        let mut groups: BTreeMap<String, Claims> = BTreeMap::new();
        for claim in gather(&context).await {
            groups.entry(group_of(&context, &claim)).or_default().push(claim);
        }
        for (group, claims) in groups {
            let context = context.clone();
            tasks.spawn(&group, async move { launch_group(&context, claims).await.map(|()| Next::Now) });
        }
    }
}

async fn gather(context: &Context) -> Claims {
    let (mut seen, mut claims) = (0, unlaunched(context));
    for _ in 0..MOST_LINGERS {
        if claims.len() <= seen || !context.provider.merges_launches() {
            break;
        }
        tokio::time::sleep(LINGER).await;
        (seen, claims) = (claims.len(), unlaunched(context));
    }
    claims
}

fn unlaunched(context: &Context) -> Claims {
    context.cache.read(|cluster| cluster.claims.values().filter(|claim| is_due(claim)).cloned().collect())
}

/// A group has one task at a time. It follows from what cannot change, so no claim is ever in two.
fn group_of(context: &Context, claim: &NodeClaim) -> String {
    if !context.provider.merges_launches() {
        return claim.name_any();
    }
    let mut hasher = DefaultHasher::new();
    json!([claim.spec.node, claim.pool_name()]).to_string().hash(&mut hasher);
    format!("launches from {} {:016x}", claim.spec.node.node_class_ref.name, hasher.finish())
}

async fn launch_group(context: &Context, mut claims: Claims) -> Result<()> {
    claims.sort_by_key(|claim| claim.name_any());
    let Some(class_name) = claims.first().map(|claim| claim.spec.node.node_class_ref.name.clone()) else {
        return Ok(());
    };
    let launcher: Result<Launcher, ClassProblem> = context.cache.read(|cluster| {
        let instance_types = cluster.launchable_types(&class_name, claims[0].pool_name(), now())?;
        let stored = cluster.classes.named(&class_name).zip(cluster.classes.index().of(&class_name));
        let (class, facts) = stored.ok_or(ClassProblem::Missing)?;
        let ready = class.status.as_ref().and_then(|status| status.conditions.get("Ready"));
        let is_current = |shown: &&Condition| shown.observed_generation == class.metadata.generation;
        if let Some(shown) = ready.filter(is_current).filter(|shown| shown.status == Truth::False) {
            return Err(ClassProblem::NotReady(shown.message.clone()));
        }
        let terms = cluster.terms(&class_name, now());
        Ok(Launcher { context, class: class.clone(), supply: Supply { class: facts.clone(), instance_types, terms } })
    });
    let launches: Vec<_> = match &launcher {
        Ok(launcher) => {
            batches(launcher, claims).into_iter().map(|(batch, claims)| launch_batch(launcher, batch, claims)).collect()
        }
        Err(problem) => {
            let message = &problem.describe(&class_name);
            let failures = claims.iter().map(|claim| async move {
                match without_class(claim, problem, now()) {
                    Some(deletion) => context.delete_claim(claim, deletion).await,
                    None => launch::fail(context, claim, "NodeClassNotReady", message).await,
                }
            });
            return all(failures.collect()).await;
        }
    };
    all(launches).await
}

/// The batches that are on record, and new ones for the other claims.
fn batches(launcher: &Launcher, claims: Claims) -> Vec<(Batch, Claims)> {
    let mut recorded: BTreeMap<String, Claims> = BTreeMap::new();
    let mut alike: BTreeMap<String, Claims> = BTreeMap::new();
    // Working out a request reads every offering, and most claims of a burst have the same.
    let mut requests: BTreeMap<String, String> = BTreeMap::new();
    for claim in claims {
        if let Some(id) = claim.annotation(keys::LAUNCH_BATCH) {
            recorded.entry(id.to_owned()).or_default().push(claim);
            continue;
        }
        let inputs = json!([claim.labels(), claim.spec.resources, claim.setup()]).to_string();
        let request = requests.entry(inputs).or_insert_with(|| {
            let LaunchRequest { node_pool, offerings, labels, taints, setup, devices, .. } = launcher.request(&claim);
            json!([node_pool, offerings, labels, taints, setup, devices]).to_string()
        });
        alike.entry(request.clone()).or_default().push(claim);
    }
    let repeats = recorded.into_iter().map(|(id, claims)| {
        let is_member = |claim: &&Arc<NodeClaim>| claim.annotation(keys::LAUNCH_BATCH) == Some(&id);
        let size = launcher.context.cache.read(|cluster| cluster.claims.values().filter(is_member).count());
        (Batch { id, size: size.max(claims.len()), is_repeat: true }, claims)
    });
    let fresh = alike.values().flat_map(|claims| claims.chunks(LARGEST_BATCH)).map(|claims| {
        let first = &claims[0];
        (Batch::new(&first.uid().unwrap_or_default(), attempt(first), claims.len()), claims.to_vec())
    });
    repeats.chain(fresh).collect()
}

async fn launch_batch(launcher: &Launcher<'_>, batch: Batch, mut claims: Claims) -> Result<()> {
    let context = launcher.context;
    if !batch.is_repeat && context.provider.merges_launches() {
        // The first claim goes first. Were it left out by a failure, it would give a second batch the same ID.
        let (first, rest) = claims.split_at_mut(1);
        for part in [first, rest] {
            all(part.iter_mut().map(|claim| enrol(context, claim, &batch.id)).collect()).await?;
        }
    }
    launcher.launch(&batch, &claims).await
}

async fn enrol(context: &Context, claim: &mut Arc<NodeClaim>, batch: &str) -> Result<()> {
    *claim = Arc::new(context.annotate_claim(claim, keys::LAUNCH_BATCH, Some(batch.to_owned())).await?);
    Ok(())
}
