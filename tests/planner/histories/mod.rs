//! Seeded histories of a changing cluster. The real planner decides, and a model carries it out.

mod driver;
mod kubernetes;

use kube::ResourceExt;
use serde_json::{Value, json};
use tenon_api::keys;
use tenon_provider::Resources;

use crate::fixtures::*;
use crate::world::*;
use driver::{Driver, Tally};
use kubernetes::App;

fn requests(millicores: i64, mib: i64) -> Resources {
    Resources::new(millicores, mib << 20, 1, 0)
}

fn edit_workloads(driver: &mut Driver) {
    let rng = &mut driver.rng;
    let name = format!("app-{}", rng.usize(..5));
    let fresh = App {
        requests: requests([250, 500, 700, 1000, 1500, 3000][rng.usize(..6)], [256, 1024, 5000][rng.usize(..3)]),
        max_unavailable: rng.bool().then(|| rng.usize(..3)),
        ..App::default()
    };
    let app = driver.world.apps.get(&name).cloned().unwrap_or(fresh);
    let app = App { replicas: Some(rng.usize(..12)), is_protected: rng.usize(..6) == 0, ..app };
    driver.world.set_app(&name, Some(app));
}

fn edit_pool(driver: &mut Driver) {
    let rng = &mut driver.rng;
    let (path, value) = match rng.usize(..6) {
        0 => ("spec.template.metadata.labels.version", json!(rng.u8(..3).to_string())),
        1 => {
            let types = [&[S, M, L, XL][..], &[M, L], &[L, XL], &[S, M, L]][rng.usize(..4)];
            ("spec.template.spec.requirements", pool_of(types)["spec"]["template"]["spec"]["requirements"].clone())
        }
        2 => ("spec.limits", json!({"cpu": rng.u32(8..80)})),
        3 => (
            "spec.disruption.consolidationPolicy",
            json!(["WhenEmpty", "WhenEmptyOrUnderutilized", "Balanced"][rng.usize(..3)]),
        ),
        4 => ("spec.disruption.consolidateAfter", json!(["0s", "1m"][rng.usize(..2)])),
        _ => {
            let reason = ["Empty", "Drifted", "Underutilized"][rng.usize(..3)];
            let overall = ["1", "2", "50%", "100%"][rng.usize(..4)];
            (
                "spec.disruption.budgets",
                json!([{"nodes": overall}, {"nodes": rng.u8(..2).to_string(), "reasons": [reason]}]),
            )
        }
    };
    driver.edit_pool(path, value);
}

fn disturb(driver: &mut Driver) {
    let victim = driver.rng.choice(driver.instances.iter().cloned().collect::<Vec<_>>());
    match driver.rng.usize(..14) {
        0..5 => edit_workloads(driver),
        5..8 => edit_pool(driver),
        8 | 9 => {
            let app = App { requests: requests(driver.rng.i64(1..8) * 100, 128), ..App::default() };
            let (name, app) = (format!("agent-{}", driver.rng.usize(..3)), (driver.rng.usize(..4) > 0).then_some(app));
            driver.world.set_app(&name, app);
        }
        10 => victim.into_iter().for_each(|name| driver.delete(&name)),
        11 => victim.into_iter().for_each(|name| driver.terminate(&name)),
        12 => driver.sold_out = [[S, M, L, XL][driver.rng.usize(..4)].to_owned()].into(),
        _ => driver.writes_left = Some(driver.rng.usize(..6)),
    }
}

/// Takes away what may rightly keep a pod or a daemon waiting for ever.
fn lift_restrictions(driver: &mut Driver) {
    driver.sold_out.clear();
    driver.edit_pool("spec.limits", json!({}));
    driver.edit_pool("spec.disruption.budgets", json!([{"nodes": "30%"}]));
    for app in driver.world.apps.values_mut() {
        (app.is_protected, app.max_unavailable) = (false, app.max_unavailable.map(|most| most.max(1)));
    }
}

fn check_rest(driver: &mut Driver) {
    let world = &driver.world;
    for (name, app) in &world.apps {
        let running = world.pods.values().filter(|pod| pod.app == *name && pod.is_ready).count();
        assert_eq!(running, app.replicas.unwrap_or(world.nodes.len()), "{name} is short of pods");
    }
    assert!(driver.instances.iter().eq(world.claims.keys()) && world.nodes.keys().eq(world.claims.keys()));
    for (name, node) in &world.nodes {
        let claim = &world.claims[name];
        assert!(node.hold.is_none() && !node.is_tainted, "{name} is still closed");
        assert!(!claim.is(keys::DRIFTED) && !claim.is(keys::DISRUPTION_REASON), "{:?}", claim.status);
        assert_eq!(
            claim.labels().get("version").map(String::as_str),
            driver.pool["spec"]["template"]["metadata"]["labels"]["version"].as_str()
        );
        assert!(world.pods.values().any(|pod| pod.is_on(name) && pod.pin.is_none()), "{name} is empty");
    }
    let before = driver.tally;
    (0..30).for_each(|_| driver.tick());
    assert_eq!(driver.tally, before, "a settled cluster moved");
}

fn consolidating(pool: Value) -> Value {
    pool.set("spec.disruption.consolidationPolicy", "WhenEmptyOrUnderutilized")
}

fn history(seed: u64) -> Tally {
    let planner = if seed.is_multiple_of(8) { UNHURRIED } else { UNHURRIED.greedy() };
    let mut driver = Driver::new(seed, &fixture_catalog(), class(), consolidating(pool("default")), planner);
    (0..3).for_each(|_| edit_workloads(&mut driver));
    for _ in 0..16 {
        (0..driver.rng.usize(..10)).for_each(|_| driver.tick());
        disturb(&mut driver);
    }
    lift_restrictions(&mut driver);
    driver.settle();
    check_rest(&mut driver);
    driver.tally
}

fn histories(seeds: impl Iterator<Item = u64>) -> Vec<Tally> {
    seeds
        .map(|seed| std::panic::catch_unwind(|| history(seed)).unwrap_or_else(|_| panic!("with the seed {seed}")))
        .collect()
}

#[test]
fn limits_hold_at_every_step_and_everything_is_placed_at_rest() {
    // TENON_SEED=N replays a history of the long run.
    let replayed = std::env::var("TENON_SEED").ok().map(|seed| seed.parse().unwrap());
    let tallies = histories(replayed.into_iter().chain(0..16));
    assert!(tallies.iter().any(|tally| tally.moves > 0 && tally.evictions > 0), "{tallies:?}");
}

#[test]
fn nodes_that_expire_together_are_replaced_in_time_within_the_budget() {
    let pool = pool_of(&[S]).pod("expireAfter", "10h").set("spec.disruption.budgets", json!([{"nodes": "1"}]));
    let mut driver = Driver::new(0, &fixture_catalog(), class(), pool, UNHURRIED.greedy());
    driver.world.set_app("web", Some(App { replicas: Some(6), requests: requests(1500, 0), ..App::default() }));
    driver.settle();
    let old = driver.world.claims.clone();
    let expires = old.values().filter_map(|claim| claim.expires()).min().unwrap();
    while old.keys().any(|name| driver.world.claims.contains_key(name)) {
        if driver.world.claims.values().all(|claim| claim.is(keys::INITIALIZED) && !claim.is(keys::DISRUPTION_REASON)) {
            driver.world.now += std::time::Duration::from_secs(120);
        }
        driver.tick();
        assert!(driver.world.now < expires, "a node outlived its lifetime");
        assert!(
            driver.tally.launches == 6 || expires.duration_since(driver.world.now).as_hours() < 2,
            "a node lost too much of it"
        );
    }
    assert_eq!((driver.tally.launches, driver.tally.evictions), (12, 6));
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "slow: make test-slow"]
    fn a_thousand_histories() {
        let halves = std::thread::scope(|scope| {
            [0, 1]
                .map(|first| scope.spawn(move || histories((first..1000).step_by(2))))
                .map(|half| half.join().unwrap())
        });
        let sum = |count: fn(&Tally) -> usize| halves.iter().flatten().map(count).sum::<usize>();
        let (launches, extra) = (sum(|tally| tally.launches), sum(|tally| tally.extra_launches));
        let (moves, evictions) = (sum(|tally| tally.moves), sum(|tally| tally.evictions));
        println!(
            "1000 histories: {launches} launches, {moves} consolidations, {extra} extra launches, {evictions} evictions"
        );
        assert!(moves > 100);
    }
}
