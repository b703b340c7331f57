//! Joins a NodePool with its class and its profiles.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_api::NodePool;
use tenon_model::{ClassProblem, Pool};

use super::variants::{self, Offer};
use super::{devices, profiles, runtimes};
use crate::store::Cluster;

/// Before any overlay.
pub(super) fn bare(cluster: &Cluster) -> Vec<Pool> {
    let offers = variants::by_class(cluster);
    cluster.pools.values().map(|source| pool(source, &offers, cluster)).collect()
}

fn pool(source: &Arc<NodePool>, offers: &BTreeMap<String, Offer>, cluster: &Cluster) -> Pool {
    let reference = &source.spec.template.spec.node_class_ref;
    let instance_types = match reference.is_ec2() {
        true => cluster.instance_types(&reference.name),
        false => Err(ClassProblem::ForeignKind(reference.kind.clone())),
    };
    let stored_class = cluster.classes.named(&reference.name);
    let class = stored_class.map(|class| &class.spec);

    let guesses =
        cluster.observations.resolution(&reference.name).map(|known| known.guesses.clone()).unwrap_or_default();
    let (instance_types, guesses) = match offers.get(&reference.name).filter(|_| instance_types.is_ok()) {
        Some((types, guesses)) => (Ok(types.clone()), guesses.clone()),
        None => (instance_types, guesses),
    };
    let mut pool = Pool::new(source, cluster.classes.index().for_pool(stored_class), instance_types, guesses);
    pool.terms = cluster.observations.terms(&reference.name);
    let history = cluster.observations.launches().pools.get(&pool.name);
    pool.history = history.filter(|history| history.version == pool.version()).cloned().unwrap_or_default();
    pool.evictions = cluster.observations.evictions();
    pool.dynamic_resources = devices::extended::supplied(cluster);
    let is_current =
        |(uid, generation, _): &&(_, _, _)| (uid, generation) == (&source.metadata.uid, &source.metadata.generation);
    pool.hash = cluster.pool_hashes.get(&pool.name).filter(is_current).map(|(.., hash)| hash.clone());
    if cluster.features.static_capacity {
        pool.keep_replicas();
    }
    let name = pool.name.clone();
    let sources = cluster.profiles.values().filter(|profile| profile.spec.node_pools.contains(&name));
    let mut profile = profiles::merge(sources.map(|profile| &**profile), cluster, |runtime| {
        runtimes::admit(runtime, &pool, class, cluster).map(|written| pool.labels.extend(written))
    });
    if let Some(profile) = profile.as_mut().filter(|_| class.is_some_and(|class| class.family().is_windows())) {
        profiles::refuse_sysctls(profile, &name, cluster);
    }
    pool.with_profile(profile, cluster.minor_version)
}
