//! Builds a [`Cluster`] from manifests, with no API server.

mod destination;
mod edits;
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

use tenon_api::{EC2NodeClass, NodePool, keys};
use tenon_cluster::{ClassResolution, Cluster};
use tenon_ec2::node_class::{EC2NodeClassSpec, ReservationState, kubelet_settings};
use tenon_ec2::{Catalog, Estimates, Shape, Zone, allocatable};
use tenon_model::{FieldError, ObservedAllocatable};
use tenon_provider::terms::{Group, Places};
use tenon_provider::{Terms, labels};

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
        // A real cluster has all its classes.
        if !cluster.is_from_files && cluster.classes.named(&name).is_none() {
            continue;
        }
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
        let (terms, assumptions) = assumed_terms(&class);
        notes.extend(assumptions.into_iter().map(|assumption| format!("EC2NodeClass {name}: {assumption}")));
        cluster.observations.set_terms(name.clone(), terms);
        cluster
            .observations
            .set_resolution(name, ClassResolution::new(&class, types.map_err(|error| error.to_string())));
    }
    notes
}

/// What a controller has noted on the class, or else the least that its spec and status show.
fn assumed_terms(class: &EC2NodeClass) -> (Terms, Vec<String>) {
    let (mut terms, mut assumptions) = (Terms::default(), Vec::new());
    let noted = class.metadata.annotations.as_ref().and_then(|all| all.get(keys::PLACEMENT));
    terms.placement = noted.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let listed = class.status.as_ref().map(|status| status.capacity_reservations.as_slice()).unwrap_or_default();
    for reservation in listed.iter().filter(|_| noted.is_none()) {
        let count = u32::from(reservation.state == ReservationState::Active);
        terms.placement.reservations.insert(reservation.id.clone(), Places { count, dedicated: false });
        assumptions.push(format!("the size of {} is not known, so this assumes {count}", reservation.id));
    }
    if listed.is_empty() && class.status.is_none() && !class.spec.capacity_reservation_selector_terms.is_empty() {
        assumptions.push("it has no status that lists its reservations, so this assumes none".to_owned());
    }
    let by_id = || Some(Group { id: class.spec.placement_group_selector.as_ref()?.id.clone()?, partitions: 0 });
    terms.placement.group =
        terms.placement.group.filter(|_| class.spec.placement_group_selector.is_some()).or_else(by_id);
    (terms, assumptions)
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
    let shape = Shape {
        name: "a typical type".to_owned(),
        vcpu: 4,
        memory_mib: 16_384,
        max_enis: 4,
        ipv4_per_eni: 15,
        ..Shape::default()
    };
    let sized = kubelet_settings::validate(&class.spec)
        .and_then(|()| allocatable::size(&shape, &class.spec, Estimates::default()));
    sized.map_err(|error| FieldError { path: error.path, cause: error.cause })?;
    tenon_ec2::user_data::validate(&class.spec).map_err(|error| FieldError::new(&["spec", "userData"], error))
}
