//! Keeps the status of NodePools and NodeProfiles.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};
use tenon_api::node_pool::NodePoolStatus;
use tenon_api::node_profile::NodeProfileStatus;
use tenon_api::{NodeProfile, keys};
use tenon_model::{NODES, Pool, Snapshot, Stage};
use tenon_planner::lifecycle::backoff;
use tenon_planner::node_options::static_nodes;
use tenon_provider::Resources;
use tenon_provider::condition::{Conditions, Truth};

use crate::clock::now;
use crate::shared::context::Context;
use crate::shared::tasks::{Next, Tasks};

pub async fn run(context: Arc<Context>) {
    let mut tasks = Tasks::new(&context, Duration::from_secs(1));
    loop {
        tasks.next_pass().await;
        let snapshot = context.cache.snapshot();
        context.edit_launches(|history| backoff::review(history, &snapshot));
        for pool in snapshot.pools.iter().filter(|pool| pool.source.spec.template.spec.node_class_ref.is_ec2()) {
            let (context, source, status) =
                (context.clone(), pool.source.clone(), pool_status(&context, &snapshot, pool));
            if source.status.as_ref() != Some(&status) {
                let write = async move {
                    context.set_status(&*source, source.status.as_ref(), &status).await.map(|_| Next::Now)
                };
                tasks.spawn(&format!("NodePool {}", pool.name), write);
            }
        }
        let profiles: Vec<Arc<NodeProfile>> =
            context.cache.read(|cluster| cluster.profiles.values().cloned().collect());
        for profile in profiles {
            let (context, status) = (context.clone(), profile_status(&context, &snapshot, &profile));
            if profile.status.as_ref() != Some(&status) {
                let key = format!("NodeProfile {}", profile.name_any());
                tasks.spawn(&key, async move {
                    context.set_status(&*profile, profile.status.as_ref(), &status).await.map(|_| Next::Now)
                });
            }
        }
    }
}

pub fn set_fields_honoured(conditions: &mut Conditions, ignored: &[String], now: Timestamp) {
    conditions.set_unless(keys::FIELDS_HONOURED, "Unsupported", joined(ignored).as_deref(), now);
}

fn joined(messages: &[String]) -> Option<String> {
    (!messages.is_empty()).then(|| messages.join("; "))
}

fn pool_status(context: &Context, snapshot: &Snapshot, pool: &Pool) -> NodePoolStatus {
    let (mut status, now) = (pool.source.status.clone().unwrap_or_default(), now());
    status.nodes = snapshot.nodes_of(pool).count() as i64;
    status.resources = snapshot.nodes_of(pool).map(|node| &node.capacity).sum::<Resources>().to_quantities();
    status.resources.insert(NODES.to_owned(), Quantity(status.nodes.to_string()));
    let class = &pool.source.spec.template.spec.node_class_ref.name;
    status.node_class_observed_generation =
        context.cache.read(|cluster| cluster.classes.named(class)?.metadata.generation);
    let conditions = &mut status.conditions;
    conditions.set_unless(
        keys::VALIDATION_SUCCEEDED,
        "Invalid",
        pool.invalid.as_ref().map(ToString::to_string).as_deref(),
        now,
    );
    conditions.set_unless(keys::NODE_CLASS_READY, "NodeClassNotReady", pool.class_problem.as_deref(), now);
    conditions.derive_ready(&[keys::VALIDATION_SUCCEEDED, keys::NODE_CLASS_READY], now);
    let failure =
        context.cache.read(|cluster| cluster.observations.launches().pools.get(&pool.name)?.failed_start.clone());
    if failure.is_some() || snapshot.nodes_of(pool).any(|node| node.stage == Stage::Serving) {
        conditions.set_unless(
            keys::REGISTRATION_HEALTHY,
            "NodesFailing",
            failure.as_ref().map(|(_, cause)| cause.as_str()),
            now,
        );
    } else if !conditions.is_true(keys::REGISTRATION_HEALTHY) {
        conditions.remove(keys::REGISTRATION_HEALTHY);
    }
    match pool.unguarded_reboots() {
        Some(warning) => {
            conditions.set(keys::REBOOTS_GUARDED, Truth::False, "NoGate", &warning, now);
            context.events.warning(pool.source.object_ref(&()), "RebootsUnguarded", &warning);
        }
        None => conditions.remove(keys::REBOOTS_GUARDED),
    }
    let shortfall = static_nodes::shortfall(snapshot, pool);
    shortfall.iter().for_each(|why| context.events.warning(pool.source.object_ref(&()), "ReplicasShort", why));
    set_fields_honoured(conditions, &pool.ignored_fields(), now);
    conditions.observe(pool.source.metadata.generation);
    status
}

fn profile_status(context: &Context, snapshot: &Snapshot, profile: &NodeProfile) -> NodeProfileStatus {
    let (mut status, now) = (profile.status.clone().unwrap_or_default(), now());
    let problems = context.cache.read(|cluster| cluster.profile_problems(profile, &snapshot.pools));
    status.conditions.set_unless("Ready", "NotApplied", joined(&problems).as_deref(), now);
    let duties = context.cache.read(|cluster| cluster.profile_duties(profile, &snapshot.pools));
    status.conditions.set_unless(keys::SELF_CONTAINED, "UserMustSupply", joined(&duties).as_deref(), now);
    let its_nodes = snapshot
        .nodes
        .iter()
        .filter(|node| node.profile.as_ref().is_some_and(|merged| merged.names.contains(&profile.name_any())));
    let refusal = its_nodes.filter_map(|node| Some(format!("Node {}: {}", node.name, node.refusal.as_ref()?))).next();
    status.conditions.set_unless(keys::WRITES_ACCEPTED, "Refused", refusal.as_deref(), now);
    let ignored = (context.is_without_pools && !profile.spec.node_pools.is_empty())
        .then(|| "spec.nodePools is ignored under --provider none".to_owned());
    set_fields_honoured(&mut status.conditions, ignored.as_slice(), now);
    status.conditions.observe(profile.metadata.generation);
    status
}
