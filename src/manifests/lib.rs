//! Builds a [`Cluster`] from manifests, with no API server.

mod destination;
mod kinds;
mod objects;
mod outline;
mod spelling;
mod text;
mod typed;
mod workloads;
mod yaml;

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_api::{EC2NodeClass, NodePool};
use tenon_cluster::{ClassResolution, Cluster};
use tenon_ec2::node_class::EC2NodeClassSpec;
use tenon_ec2::{Catalog, Estimates, Zone};
use tenon_model::{FieldError, ObservedAllocatable};
use tenon_provider::labels;

use objects::Loader;
pub use text::{Source, read_catalog, read_source, read_sources};

/// A mistake in a user's file.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{file}{}: {cause}", line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct InputError {
    pub file: String,
    pub line: Option<u64>,
    pub cause: String,
}

pub struct Loaded {
    pub cluster: Cluster,
    /// Assumptions made in place of missing objects.
    pub notes: Vec<String>,
    /// Objects and files that were left out.
    pub errors: Vec<InputError>,
}

const GETTING_STARTED_POOL: &str = include_str!("getting_started_pool.yaml");

pub fn load(sources: &[Source], catalog: &Catalog, estimates: Estimates) -> Loaded {
    let mut loader = Loader::over(Cluster { is_from_files: true, ..Cluster::default() });
    for source in sources {
        loader.read(source);
    }
    if sources.iter().all(|source| source.text.trim().is_empty()) {
        loader.notes.push("the input is empty".to_owned());
    }
    if !loader.saw_kind("NodePool") {
        loader.read(&Source { name: "the getting-started pool".to_owned(), text: GETTING_STARTED_POOL.to_owned() });
        loader.notes.push(
            "the input has no NodePool, so this assumes Karpenter's getting-started pool without its CPU limit: \
             on-demand amd64 c, m and r types after generation 2"
                .to_owned(),
        );
    }
    let mut loaded = loader.finish();
    loaded.notes.extend(resolve_offline(&mut loaded.cluster, catalog, estimates));
    loaded
}

/// A real cluster as it would be with these files applied.
pub fn load_over(cluster: Cluster, sources: &[Source], catalog: &Catalog, estimates: Estimates) -> Loaded {
    let mut loader = Loader::over(cluster);
    sources.iter().for_each(|source| loader.read(source));
    let mut loaded = loader.finish();
    loaded.notes.extend(resolve_offline(&mut loaded.cluster, catalog, estimates));
    loaded
}

/// Gives each pool's class the catalog's types, in place of asking a cloud. Returns notes.
fn resolve_offline(cluster: &mut Cluster, catalog: &Catalog, estimates: Estimates) -> Vec<String> {
    let mut notes = Vec::new();
    let class_name = |pool: &Arc<NodePool>| pool.spec.template.spec.node_class_ref.name.clone();
    for name in cluster.pools.values().map(class_name).collect::<BTreeSet<String>>() {
        let class = cluster.classes.named(&name).cloned().unwrap_or_else(|| {
            notes.push(format!("the input has no EC2NodeClass {name}, so this assumes AL2023 with default settings"));
            let class = EC2NodeClass::new(&name, EC2NodeClassSpec::default());
            cluster.classes.observe(&class.metadata, class.clone());
            Arc::new(class)
        });
        let subnets = class.status.iter().flat_map(|status| &status.subnets);
        let mut zones: BTreeSet<_> = subnets.map(|subnet| (subnet.zone.clone(), subnet.zone_id.clone())).collect();
        if zones.is_empty() {
            zones.extend(assumed_zones(cluster, catalog).into_iter().map(|zone| (zone, None)));
        }
        let zones: Vec<Zone> = zones.into_iter().map(|(name, id)| Zone { name, id }).collect();
        let observed = ObservedAllocatable::of(&class);
        let types = tenon_ec2::instance_types(&catalog.shapes, &class.spec, &zones, estimates).map(|mut types| {
            types.iter_mut().for_each(|known| known.allocatable = observed.corrected(&known.name, &known.allocatable));
            types.into()
        });
        cluster
            .observations
            .set_resolution(name, ClassResolution::new(&class, types.map_err(|error| error.to_string())));
    }
    notes
}

/// The catalog's zones, unless it names none and the Nodes show that the cluster is somewhere else.
fn assumed_zones(cluster: &Cluster, catalog: &Catalog) -> Vec<String> {
    let of_nodes: BTreeSet<&String> = cluster.nodes.values().filter_map(|node| node.labels.get(labels::ZONE)).collect();
    let zones = catalog.zones();
    let is_elsewhere = of_nodes.iter().any(|zone| !zones.contains(zone));
    match is_elsewhere && catalog.shapes.iter().all(|shape| shape.zones.is_empty()) {
        true => of_nodes.into_iter().cloned().collect(),
        false => zones,
    }
}

/// Sizes one made-up machine, to find any setting that would fail for all of them.
fn validate_class(class: &EC2NodeClass) -> Result<(), FieldError> {
    let sized = tenon_ec2::allocatable::size(&tenon_ec2::Shape::default(), &class.spec, Estimates::default());
    sized.map_err(|error| FieldError { path: error.path, cause: error.cause })?;
    tenon_ec2::user_data::validate(&class.spec).map_err(|error| FieldError::new(&["spec", "userData"], error))
}
