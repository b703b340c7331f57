//! Keeps the status of NodePools and NodeProfiles.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use tenon_provider::Resources;
use tenon_provider::condition::Conditions;

use super::context::{Context, now};
use super::tasks::{Next, Tasks};
use crate::api::node_pool::NodePoolStatus;
use crate::api::node_profile::NodeProfileStatus;
use crate::api::{NodeProfile, keys};
use crate::cluster::{NODES, Pool, Snapshot};

pub async fn run(context: Arc<Context>) {
    let mut tasks = Tasks::new(&context, Duration::from_millis(500));
    loop {
        tasks.next_pass().await;
        let snapshot = context.cache.snapshot();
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
    set_fields_honoured(conditions, &pool.source.spec.ignored_fields(), now);
    conditions.observe(pool.source.metadata.generation);
    status
}

fn profile_status(context: &Context, snapshot: &Snapshot, profile: &NodeProfile) -> NodeProfileStatus {
    let (mut status, now) = (profile.status.clone().unwrap_or_default(), now());
    let problems = context.cache.read(|cluster| Pool::profile_problems(profile, &snapshot.pools, cluster));
    status.conditions.set_unless("Ready", "NotApplied", joined(&problems).as_deref(), now);
    set_fields_honoured(&mut status.conditions, &profile.spec.ignored_fields(), now);
    status.conditions.observe(profile.metadata.generation);
    status
}
