//! Where devices are: on nodes, on the machines that pools could launch, and beside any node.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use tenon_api::keys;
use tenon_model::{Node, NodeLabels, NodeSelector, Pool, PoolDevices};
use tenon_provider::{InstanceType, Resources, labels};

use super::expected::Expected;
use super::measures::Measures;
use super::stock::{InUse, Stock, suits};
use crate::store::Cluster;
use crate::store::device_claims::Wish;
use crate::store::devices::Slice;
use crate::store::memo::Same;

pub(super) struct Places<'a> {
    expected: &'a Expected,
    /// Those of the expected machines, and then those of `nodes`.
    pub stocks: Vec<Stock<'a>>,
    nodes: Vec<usize>,
    pub remote: Vec<(&'a NodeSelector, Stock<'a>)>,
    unpublished: BTreeMap<String, String>,
}

/// Those that a node has to publish before it counts as started.
pub(super) fn requested_drivers(node: &Node) -> impl Iterator<Item = &str> {
    let starting = node.claim.iter().filter(|claim| !claim.is(keys::INITIALIZED));
    starting
        .filter_map(|claim| claim.annotation(keys::REQUESTED_DRIVERS))
        .flat_map(|list| list.split(','))
        .filter(|it| !it.is_empty())
}

/// The slices of the newest generation of each pool of devices, once all are there.
fn whole_pools(cluster: &Cluster) -> impl Iterator<Item = &Slice> {
    let mut pools: BTreeMap<(&str, &str), Vec<&Slice>> = BTreeMap::new();
    cluster
        .device_slices
        .values()
        .for_each(|slice| pools.entry((&slice.driver, &slice.pool.name)).or_default().push(slice));
    pools.into_values().flat_map(|mut slices| {
        let newest = slices.iter().map(|slice| slice.pool.generation).max();
        slices.retain(|slice| Some(slice.pool.generation) == newest);
        let count = slices.len();
        slices.into_iter().filter(move |slice| slice.pool.resource_slice_count <= count)
    })
}

impl<'a> Places<'a> {
    pub fn new(cluster: &'a Cluster, expected: &'a Expected, pools: &[Pool], nodes: &[Node], now: Timestamp) -> Self {
        let mut in_use = InUse::new();
        for taken in cluster.device_claims.values().flat_map(|claim| &claim.taken) {
            in_use.entry(taken.id()).or_default().push(taken);
        }
        let (mut local, mut remote) = (HashMap::<&str, Vec<&Slice>>::new(), BTreeMap::<_, Vec<&Slice>>::new());
        for slice in whole_pools(cluster) {
            match &slice.node {
                Some(node) => local.entry(node).or_default().push(slice),
                None => remote.entry(&slice.reach).or_default().push(slice),
            }
        }
        let mut places = Self {
            expected,
            stocks: expected.machines.iter().map(|slices| Stock::new(slices, &InUse::new())).collect(),
            nodes: Vec::new(),
            remote: remote.into_iter().map(|(reach, slices)| (reach, Stock::new(slices, &in_use))).collect(),
            unpublished: BTreeMap::new(),
        };
        for (index, node) in nodes.iter().enumerate() {
            let published = local.remove(node.name.as_str()).unwrap_or_default();
            let lacks = |driver: &str| published.iter().all(|slice| slice.driver != driver);
            let missing = requested_drivers(node).find(|driver| lacks(driver));
            places.unpublished.extend(missing.map(|driver| (node.name.clone(), driver.to_owned())));
            // A driver that is never going to publish must not cause launch after launch.
            let pool =
                pools.iter().position(|pool| Some(pool.name.as_str()) == node.pool_name()).filter(|_| node.is_new(now));
            let machine = pool.and_then(|pool| expected.of_pools[pool].get(node.label(labels::INSTANCE_TYPE)?));
            let coming =
                machine.into_iter().flat_map(|at| &expected.machines[*at]).filter(|slice| lacks(&slice.driver));
            let stock = Stock::new(published.iter().copied().chain(coming), &in_use);
            if !stock.devices.is_empty() {
                places.stocks.push(stock);
                places.nodes.push(index);
            }
        }
        places
    }

    pub fn grant(&self, cluster: &Cluster, measures: &Measures, pools: &mut [Pool], nodes: &mut [Node]) {
        let (of_machines, of_nodes) = measures.rooms.split_at(self.expected.machines.len());
        self.nodes.iter().zip(of_nodes).for_each(|(index, room)| nodes[*index].allocatable.add(room));
        let rooms_by_type = |of_types: &HashMap<String, usize>| -> HashMap<String, Resources> {
            let rooms = of_types.iter().map(|(name, at)| (name.clone(), of_machines[*at].clone()));
            rooms.filter(|(_, room)| *room != Resources::default()).collect()
        };
        let inputs = pools
            .iter()
            .zip(&self.expected.of_pools)
            .map(|(pool, it)| (Same(pool.instance_types.clone()), rooms_by_type(it)));
        let types: Vec<Arc<[InstanceType]>> = cluster.memos.get(inputs.collect::<Vec<_>>(), |inputs| {
            let equipped = |(types, rooms): &(Same<[InstanceType]>, HashMap<String, Resources>)| {
                let equip = |mut known: InstanceType| {
                    rooms.get(&known.name).into_iter().for_each(|room| known.allocatable.add(room));
                    known
                };
                if rooms.is_empty() { types.0.clone() } else { types.iter().cloned().map(equip).collect() }
            };
            inputs.iter().map(equipped).collect()
        });
        for ((pool, types), of_types) in pools.iter_mut().zip(types).zip(&self.expected.of_pools) {
            let drivers = of_types.iter().flat_map(|(name, at)| {
                let served = measures.drivers.range((*at, 0)..(at + 1, 0));
                served.map(|((_, kind), drivers)| ((name.clone(), measures.claims[*kind].0.clone()), drivers.clone()))
            });
            pool.devices = Arc::new(PoolDevices { drivers: drivers.collect(), unpublished: self.unpublished.clone() });
            pool.instance_types = types;
        }
    }

    /// Why no node has, or could have, the devices for a claim. It starts with the field at fault.
    pub fn why_none(&self, cluster: &Cluster, wish: &Wish) -> String {
        let stocks = || self.stocks.iter().chain(self.remote.iter().map(|(_, stock)| stock));
        for (at, request) in wish.requests.iter().enumerate() {
            let (field, name) = (format!("devices.requests[{at}].exactly"), &request.class);
            let Some(class) = cluster.device_classes.named(name) else {
                return format!("{field}.deviceClassName: there is no DeviceClass {name}");
            };
            let of_class = class
                .selectors
                .iter()
                .map(|it| (format!("{field}.deviceClassName: a selector of DeviceClass {name}"), it));
            let own = request.selectors.iter().enumerate().map(|(at, it)| (format!("{field}.selectors[{at}]"), it));
            let mut devices: Vec<_> = stocks().flat_map(|stock| &stock.devices).collect();
            for (field, selector) in of_class.chain(own) {
                let failure = devices.iter().find_map(|device| device.passes(selector).err());
                devices.retain(|device| device.passes(selector) == Ok(true));
                match failure {
                    _ if !devices.is_empty() => {}
                    Some(failure) => return format!("{field} cannot be evaluated: {failure}"),
                    None => return format!("{field} matches no device of a node, the catalog or a NodeProfile"),
                }
            }
            let suitable =
                |stock: &Stock| stock.devices.iter().filter(|device| suits(cluster, request, device)).count();
            match stocks().map(suitable).max().unwrap_or(0) {
                0 => return format!("{field}.capacity: no device has as much"),
                most if Some(most) < request.count => {
                    return format!("{field}.count: no node has more than {most} such devices");
                }
                _ => {}
            }
        }
        let field = if wish.matching.is_empty() { "devices.requests" } else { "devices.constraints" };
        format!("{field}: no node has such devices free, and no instance type is known to have them")
    }
}
