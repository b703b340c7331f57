//! Histories with buffers, overlays and resource claims, and those of a static pool.

use std::collections::BTreeMap;

use fastrand::Rng;
use k8s_openapi::api::core::v1::PodTemplate;
use serde_json::{Value, json};
use tenon_api::{CapacityBuffer, NodeOverlay, keys};
use tenon_cluster::Stored;
use tenon_planner::Config;
use tenon_planner::provision::buffers;

use super::driver::{Driver, Tally};
use super::kubernetes::{App, DEVICE, DEVICES_PER_NODE, Kubernetes, in_default, typed};
use super::{
    disturb, disturb_cloud, disturb_controller, disturb_machine, edit_daemons, edit_workloads, lift_restrictions,
    requests,
};
use crate::fixtures::*;
use crate::world::*;

/// Every node has devices, and a profile says so.
pub fn device_objects() -> [Value; 3] {
    let devices = json!([{"driver": FPGA, "count": DEVICES_PER_NODE}]);
    let profile = profile_with(json!({"nodePools": ["default"], "devices": devices})).set("metadata.name", "devices");
    [device_class(FPGA), claim_template("one", FPGA, json!({})), profile]
}

impl Kubernetes {
    pub fn slices(&self) -> BTreeMap<String, Value> {
        let devices: Value = (0..DEVICES_PER_NODE).map(|at| json!({"name": format!("d{at}")})).collect();
        self.nodes.keys().map(|name| (name.clone(), resource_slice(name, FPGA, devices.clone()))).collect()
    }

    pub fn resource_claims(&self) -> BTreeMap<String, Value> {
        let mut taken = BTreeMap::<&String, usize>::new();
        let users = self.pods.iter().filter(|(_, pod)| pod.requests.get(DEVICE) > 0);
        let claims = users.map(|(name, pod)| {
            let claim = object("resource.k8s.io/v1", "ResourceClaim", name)
                .set("spec", device_objects()[1]["spec"]["spec"].take());
            let allocation = pod.node.as_ref().map(|(node, _)| {
                let at = *taken.entry(node).and_modify(|at| *at += 1).or_default();
                json!({"devices": {"results": [{"driver": FPGA, "pool": node, "device": format!("d{at}")}]}})
            });
            (name.clone(), in_default(owned_by(claim, "Pod", name)).set("status.allocation", allocation))
        });
        claims.collect()
    }
}

impl Driver {
    pub fn turn_features_on(&mut self) {
        self.tables.cluster.features = featured_cluster(&[], &[]).features;
    }

    fn store<K: Stored>(&mut self, object: Value) {
        self.tables.cluster.observe(typed::<K>(object)).unwrap();
    }

    /// Judges by the model's own free room.
    pub fn check_buffer(&mut self) -> Vec<String> {
        let snapshot = self.snapshot();
        // A roll at the limit keeps room for real pods alone.
        let has_limit = !snapshot.pools[0].limits.is_empty();
        for pods in snapshot.pending.iter().filter(|pods| pods.is_buffer()) {
            let room: i64 =
                self.world.nodes.keys().map(|node| pods.shape.requests.copies_in(&self.world.free(node))).sum();
            assert!(
                room >= pods.count.into() || has_limit,
                "the buffer has room for {room} of {}\n{}",
                pods.count,
                self.world
            );
            self.tally.buffers_at_rest = 1;
        }
        buffers::homes(&snapshot).into_iter().map(|home| snapshot.nodes[home].name.clone()).collect()
    }
}

pub fn disturb_with_features(driver: &mut Driver) {
    let rng = &mut driver.rng;
    match rng.usize(..8) {
        0 => {
            let [template, buffer] =
                buffer_of(pod("spare", ["300m", "1", "1700m"][rng.usize(..3)]), rng.u32(..7)).map(in_default);
            driver.store::<PodTemplate>(template);
            driver.store::<CapacityBuffer>(buffer);
        }
        1 => {
            let (name, by) = ([S, M, L, XL][rng.usize(..4)], ["-60%", "+0", "+50%"][rng.usize(..3)]);
            driver.store::<NodeOverlay>(overlay(name, name, json!({"priceAdjustment": by})));
            driver.tally.overlays += 1;
        }
        2 => {
            let mut app = App { replicas: Some(rng.usize(..6)), requests: requests(250, 256), ..App::default() };
            app.requests.set(DEVICE, 1);
            driver.tally.claiming_pods += app.replicas.unwrap();
            driver.world.apps.insert("claiming".into(), app);
        }
        _ => disturb(driver),
    }
}

/// The pool never passes its limit, and comes to rest at its size with no old node.
pub fn static_history(seed: u64) -> Tally {
    let pool = static_pool(&[L, XL], 2).set("spec.limits.nodes", 4);
    let mut driver = Driver::new(Rng::with_seed(seed), pool, &[], Config::new(UNHURRIED.greedy()));
    driver.turn_features_on();
    driver.config.policy.node_repair = driver.rng.bool();
    for _ in 0..25 {
        (0..driver.rng.usize(..8)).for_each(|_| driver.tick());
        let (choice, number) = (driver.rng.usize(..14), driver.rng.u32(..6));
        match choice {
            0..3 => driver.edit_pool("spec.replicas", number),
            3 => driver.edit_pool("spec.limits.nodes", number + 1),
            4 | 5 => driver.edit_pool("spec.template.metadata.labels.version", number.to_string()),
            6 => driver.edit_pool("spec.disruption.budgets.0.nodes", (number % 3).to_string()),
            7 | 8 => edit_workloads(&mut driver),
            9 => edit_daemons(&mut driver),
            10 => disturb_machine(&mut driver),
            11 => disturb_cloud(&mut driver),
            12 => disturb_controller(&mut driver),
            _ => driver.tables.frozen.clear(),
        }
    }
    lift_restrictions(&mut driver);
    // The pool may be too small for the pods, and then no PDB can be met.
    driver.world.apps.values_mut().for_each(|app| app.max_unavailable = None);
    driver.edit_pool("spec.replicas", 3);
    driver.edit_pool("spec.limits.nodes", 4);
    driver.settle();
    let (world, version) = (&driver.world, driver.pool["spec"]["template"]["metadata"]["labels"]["version"].as_str());
    assert_eq!([world.claims.len(), world.nodes.len(), driver.cloud.live().count()], [3; 3], "{world}");
    for claim in world.claims.values() {
        let is_current = claim.metadata.labels.as_ref().unwrap().get("version").map(String::as_str) == version;
        assert!(is_current && claim.is(keys::INITIALIZED) && !claim.is(keys::DISRUPTION_REASON), "{world}");
    }
    assert!(world.nodes.values().all(|node| !node.record.cordoned && node.hard_taints().next().is_none()), "{world}");
    driver.tally
}
