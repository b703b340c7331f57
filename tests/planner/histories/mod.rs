//! Seeded histories of a changing cluster. The real planner makes every decision, and a model carries it out.

mod checks;
mod cloud;
mod disruption;
mod driver;
mod features;
mod karpenter;
mod kubernetes;
mod lifecycle;
mod tables;

use std::time::Duration;

use fastrand::Rng;
use kube::ResourceExt;
use serde_json::json;
use tenon_api::keys;
use tenon_planner::Config;
use tenon_planner::disruption::Reason;
use tenon_planner::lifecycle::waits;
use tenon_planner::readiness::gate::missing_device;
use tenon_provider::{NoticeKind, Resources};

use crate::fixtures::*;
use crate::world::*;
use cloud::{Fate, STARTUP_TAINT};
use driver::{Driver, Tally};
use kubernetes::{App, Kind};
use tables::Watch;

fn requests(millicores: i64, mib: i64) -> Resources {
    Resources::new(millicores, mib << 20, 1, 0)
}

fn edit_workloads(driver: &mut Driver) {
    let rng = &mut driver.rng;
    let number = rng.usize(..5);
    let name = format!("app-{number}");
    let fresh = App {
        surges: number.is_multiple_of(2),
        requests: requests([250, 500, 700, 1000, 1500, 3000][rng.usize(..6)], [256, 1024, 5000][rng.usize(..3)]),
        max_unavailable: rng.bool().then(|| rng.usize(..3)),
        kind: [Kind::NeverReady, Kind::Stuck, Kind::ToleratesAll].get(rng.usize(..12)).copied().unwrap_or_default(),
        ..App::default()
    };
    let app = driver.world.apps.get(&name).cloned().unwrap_or(fresh);
    let app = App { replicas: Some(rng.usize(..12)), is_protected: rng.usize(..6) == 0, ..app };
    driver.world.apps.insert(name, app);
}

fn limit_to_what_is_in_use(driver: &mut Driver) {
    let snapshot = driver.snapshot();
    driver.edit_pool("spec.limits", json!({"cpu": driver.cpus_in_use(&snapshot, |_| true)}));
}

fn edit_pool(driver: &mut Driver) {
    let rng = &mut driver.rng;
    let (path, value) = match rng.usize(..7) {
        6 => return limit_to_what_is_in_use(driver),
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

fn edit_daemons(driver: &mut Driver) {
    let name = format!("agent-{}", driver.rng.usize(..3));
    let rng = &mut driver.rng;
    let max_unavailable = (rng.usize(..3) == 0).then(|| rng.usize(1..4));
    let app = App { requests: requests(rng.i64(1..8) * 100, 128), max_unavailable, ..App::default() };
    match rng.usize(..4) {
        0 => driver.world.apps.remove(&name),
        _ => driver.world.apps.insert(name, app),
    };
}

/// What can happen to the controller, and gives it no reason to touch a node.
fn disturb_controller(driver: &mut Driver) {
    match driver.rng.usize(..5) {
        0 | 1 => {
            driver.tables.frozen.push([Watch::Pods, Watch::Nodes, Watch::Claims, Watch::Pdbs][driver.rng.usize(..4)])
        }
        2 => driver.tables.frozen.clear(),
        3 => driver.writes_left = Some(driver.rng.usize(..6)),
        // Timers run out while the tables stand still.
        _ => driver.world.now += Duration::from_secs(driver.rng.u64(5..40) * 60),
    }
}

fn disturb_machine(driver: &mut Driver) {
    let live: Vec<String> = driver.cloud.live().map(|instance| instance.provider_id.clone()).collect();
    let Some(id) = driver.rng.choice(live) else { return };
    let claim = driver.world.claim_of(&id).cloned();
    let has_finalizer = driver.world.nodes.get(&id).is_some_and(|node| !node.record.finalizers.is_empty());
    match (driver.rng.usize(..7), claim) {
        (0, Some(claim)) => _ = driver.world.delete_claim(&claim.name_any()),
        // Without a claim, only its Node's finalizer shows that an instance of Karpenter's is to be collected.
        (1, Some(mut claim)) if driver.cloud.machines[&id].instance.is_tenons() || has_finalizer => {
            claim.finalizers_mut().clear();
            driver.world.store_claim(claim.clone());
            driver.world.delete_claim(&claim.name_any());
        }
        (2, _) if has_finalizer => driver.world.delete_node(&id),
        (3, _) => driver.cloud.terminate(&id),
        (4, _) => {
            let notice = [NoticeKind::SpotInterruption, NoticeKind::ScheduledChange, NoticeKind::Impaired]
                [driver.rng.usize(..3)];
            driver.notify(&id, notice).ok();
        }
        _ => driver.cloud.machines.get_mut(&id).unwrap().is_silent ^= true,
    }
}

fn disturb_cloud(driver: &mut Driver) {
    let (cloud, rng) = (&mut driver.cloud, &mut driver.rng);
    (cloud.fate, cloud.refuses) = (Fate::Works, false);
    match rng.usize(..7) {
        0 => cloud.sold_out = [[S, M, L, XL][rng.usize(..4)].to_owned()].into(),
        1 => cloud.refuses = true,
        2..5 => cloud.fate = [Fate::DiesYoung, Fate::NeverJoins, Fate::Sticks][rng.usize(..3)],
        _ => {}
    }
}

fn set_report_only(driver: &mut Driver, is_set: bool) {
    driver.config.policy.report_only = if is_set { Reason::ALL.to_vec() } else { Vec::new() };
    driver.restart();
}

fn disturb(driver: &mut Driver) {
    match driver.rng.usize(..22) {
        0..5 => edit_workloads(driver),
        5..8 => edit_pool(driver),
        8 | 9 => edit_daemons(driver),
        10..14 => disturb_machine(driver),
        14 | 15 => disturb_cloud(driver),
        16..19 => disturb_controller(driver),
        19 | 20 => driver.tables.frozen.clear(),
        _ => set_report_only(driver, driver.config.policy.report_only.is_empty()),
    }
}

/// Takes away what may rightly keep a pod or a daemon waiting for ever.
fn lift_restrictions(driver: &mut Driver) {
    set_report_only(driver, false);
    driver.tables.frozen.clear();
    let cloud = &mut driver.cloud;
    (cloud.sold_out, cloud.refuses, cloud.fate) = Default::default();
    for machine in cloud.machines.values_mut() {
        machine.is_silent = false;
        machine.fate = if machine.fate == Fate::Sticks { Fate::Works } else { machine.fate };
    }
    let cordoned = driver.world.nodes.values().filter(|node| node.record.has_foreign_cordon());
    for name in cordoned.map(|node| node.record.name.clone()).collect::<Vec<_>>() {
        driver.world.patch_node(&name, &json!({"spec": {"unschedulable": null}}));
    }
    driver.edit_pool("spec.limits", json!({}));
    driver.edit_pool("spec.disruption.budgets", json!([{"nodes": "30%"}]));
    for app in driver.world.apps.values_mut() {
        let can_be_met = app.replicas.is_some() && !matches!(app.kind, Kind::NeverReady | Kind::ToleratesAll);
        app.max_unavailable = app.max_unavailable.filter(|_| can_be_met).map(|most| most.max(1));
        app.is_protected = false;
    }
}

/// With no room to spare in its limit, the pool still replaces every node, and launches none in vain.
fn drift_at_the_limit(driver: &mut Driver) {
    limit_to_what_is_in_use(driver);
    driver.edit_pool("spec.disruption.consolidationPolicy", "WhenEmpty");
    driver.edit_pool("spec.template.metadata.labels.version", "last");
    let (before, is_serial) = (driver.cloud.machines.len(), driver.rng.bool());
    if is_serial {
        driver.edit_pool("spec.disruption.budgets", json!([{"nodes": "1"}]));
    }
    driver.settle();
    check_rest(driver);
    // Another move, or a pod that goes where it likes, can leave room that pods take in place of their new node.
    let is_orderly = is_serial
        && driver.tally.buffers_at_rest == 0
        && driver.world.pods.values().all(|pod| pod.kind != Kind::ToleratesAll);
    let idle = driver.cloud.machines.iter().skip(before).find(|(_, machine)| is_orderly && !machine.was_used);
    assert_eq!(idle.map(|(id, _)| id), None, "it was launched for nothing\n{}", driver.world);
}

fn check_rest(driver: &mut Driver) {
    // An adopted node whose device never comes is rightly reported.
    let wait = driver.snapshot().nodes.iter().filter(|node| missing_device(node).is_none()).find_map(waits::cause);
    let buffer_homes = driver.check_buffer();
    let world = &driver.world;
    assert_eq!(wait, None, "an alert would fire\n{world}");
    for (name, app) in &world.apps {
        let running = world.pods.values().filter(|pod| pod.app == *name && pod.has_started && pod.ends.is_none());
        assert_eq!(running.count(), app.replicas.unwrap_or(world.nodes.len()), "{name} is short of pods\n{world}");
    }
    assert!(world.nodes.keys().eq(driver.cloud.live().map(|instance| &instance.provider_id)), "an instance has leaked");
    assert_eq!(world.claims.len(), world.nodes.len());
    assert!(world.pods.values().all(|pod| pod.aside.is_none() || pod.ends.is_some()), "a pod is still aside\n{world}");
    for (name, node) in &world.nodes {
        let claim = world.claim_of(name).unwrap();
        assert!(!node.record.cordoned && node.hard_taints().next().is_none(), "{name} is still closed\n{world}");
        assert!(!node.record.labels.contains_key(keys::EXCLUDE_FROM_LOAD_BALANCERS), "{name} gets no traffic");
        assert!(!claim.is(keys::DRIFTED) && !claim.is(keys::DISRUPTION_REASON), "{:?}", claim.status);
        assert_eq!(
            claim.labels().get("version").map(String::as_str),
            driver.pool["spec"]["template"]["metadata"]["labels"]["version"].as_str()
        );
        assert!(
            world.workload_of(name).any(|pod| pod.ends.is_none()) || buffer_homes.contains(name),
            "{name} is empty\n{world}"
        );
    }
    let before = driver.tally;
    (0..30).for_each(|_| driver.tick());
    assert_eq!(driver.tally, before, "a settled cluster moved");
}

/// The pool gives no reason to disrupt a node that is in use, so whatever happens to one is adoption's doing.
fn adopt(driver: &mut Driver) {
    driver.run_karpenter();
    // The new leader's watches may be behind from the start.
    let is_late = |_: &Watch| driver.rng.usize(..3) == 0;
    driver.tables.frozen = [Watch::Pods, Watch::Nodes].into_iter().filter(is_late).collect();
    driver.restart();
    for _ in 0..4 {
        (0..driver.rng.usize(1..6)).for_each(|_| driver.tick());
        disturb_controller(driver);
    }
    driver.tables.frozen.clear();
    for _ in 0..2 {
        driver.world.now += driver.config.initialization_timeout;
        (0..6).for_each(|_| driver.tick());
    }
    assert!(std::mem::take(&mut driver.untouchable).iter().all(|id| driver.cloud.is_running(id)));
}

fn history(seed: u64) -> Tally {
    if seed % 10 == 5 {
        return features::static_history(seed);
    }
    let has_features = seed % 10 > 6;
    let mut rng = Rng::with_seed(seed);
    let mut config = Config::new(if seed.is_multiple_of(8) { UNHURRIED } else { UNHURRIED.greedy() });
    let mut pool = pool("default").pod("startupTaints", json!([{"key": STARTUP_TAINT, "effect": "NoSchedule"}]));
    if rng.usize(..4) == 0 {
        pool = pool.pod("terminationGracePeriod", "2m");
    }
    let guarded = rng.bool().then(|| profile_with(json!({"nodePools": ["default"], "onReboot": "Replace"})));
    config.policy.report_only = Vec::from_iter(Reason::ALL.into_iter().filter(|_| seed.is_multiple_of(3)));
    let others = guarded.into_iter().chain(features::device_objects().into_iter().filter(|_| has_features));
    let mut driver = Driver::new(rng, pool, &others.collect::<Vec<_>>(), config);
    if has_features {
        driver.turn_features_on();
    }
    (0..3).for_each(|_| edit_workloads(&mut driver));
    if seed % 4 != 3 {
        adopt(&mut driver);
    }
    if driver.rng.usize(..3) == 0 {
        let operator = App { replicas: Some(1), requests: requests(100, 64), kind: Kind::Operator, ..App::default() };
        driver.world.apps.insert("operator".into(), operator);
    }
    driver.config.policy.node_repair = driver.rng.bool();
    driver.edit_pool("spec.disruption.consolidationPolicy", "WhenEmptyOrUnderutilized");
    for _ in 0..20 {
        (0..driver.rng.usize(..8)).for_each(|_| driver.tick());
        if has_features { features::disturb_with_features(&mut driver) } else { disturb(&mut driver) }
    }
    lift_restrictions(&mut driver);
    driver.settle();
    check_rest(&mut driver);
    if driver.rng.usize(..3) == 0 {
        drift_at_the_limit(&mut driver);
    }
    driver.tally
}

fn histories(seeds: impl Iterator<Item = u64>) -> Vec<Tally> {
    let (mut tallies, mut failures) = (Vec::new(), Vec::new());
    for seed in seeds {
        // A panic's message names its thread.
        match std::thread::Builder::new().name(format!("seed {seed}")).spawn(move || history(seed)).unwrap().join() {
            Ok(tally) => tallies.push(tally),
            Err(_) => failures.push(seed),
        }
    }
    assert!(failures.is_empty(), "with the seeds {failures:?}");
    tallies
}

/// `TENON_SEED` replays histories of the long run, by their seeds with commas between.
#[test]
fn limits_hold_at_every_step_and_everything_is_placed_at_rest() {
    let replayed = std::env::var("TENON_SEED").unwrap_or_default();
    let tallies = histories(replayed.split_terminator(',').map(|seed| seed.parse().unwrap()).chain(0..6));
    assert!(tallies.iter().any(|tally| tally.moves > 0 && tally.evictions > 0), "{tallies:?}");
}

#[test]
fn moves_beside_a_buffer_go_in_no_circle() {
    // Such moves are called off at each attempt, undone by a later launch, or send pods into the buffer's room.
    let tallies = histories([57, 488, 948, 1078, 1857].into_iter());
    assert!(tallies.iter().all(|tally| tally.moves > 0 && tally.launches < 100), "{tallies:?}");
}

#[test]
fn no_working_node_is_lost_to_adoption_lag_or_failed_starts() {
    let mut unseen: Vec<fn(&Tally) -> usize> = vec![
        |tally| tally.adopted_in_use,
        |tally| tally.doubts,
        |tally| tally.failed_starts,
        |tally| tally.deletions_under_report_only,
        |tally| tally.launches_at_limit,
        |tally| tally.let_in,
        |tally| tally.spare_taints,
        |tally| tally.deletion_costs,
        |tally| tally.buffers_at_rest,
        |tally| tally.overlays,
        |tally| tally.claiming_pods,
        |tally| tally.scaled_down,
        |tally| tally.static_replacements,
    ];
    let has_seen_all = (6..40).flat_map(|seed| histories(seed..=seed)).any(|tally| {
        unseen.retain(|count| count(&tally) == 0);
        unseen.is_empty()
    });
    assert!(has_seen_all, "the histories no longer reach every one of these");
}

#[test]
fn a_pool_whose_instances_all_die_young_launches_ever_more_slowly() {
    let mut driver = Driver::new(Rng::with_seed(0), pool("default"), &[], Config::new(UNHURRIED.greedy()));
    driver.world.apps.insert("web".into(), App { replicas: Some(1), requests: requests(1500, 0), ..App::default() });
    driver.cloud.fate = Fate::DiesYoung;
    let end = driver.world.now + Duration::from_secs(3600);
    while driver.world.now < end {
        driver.tick();
    }
    // With no wait, and then after 3:45, 11:15 and 26:15.
    assert_eq!((driver.tally.launches, driver.tally.failed_starts), (5, 5));
}

#[test]
fn nodes_that_expire_together_are_replaced_in_time_within_the_budget() {
    let pool = pool_of(&[S]).pod("expireAfter", "10h").set("spec.disruption.budgets", json!([{"nodes": "1"}]));
    let mut driver = Driver::new(Rng::with_seed(0), pool, &[], Config::new(UNHURRIED.greedy()));
    driver.world.apps.insert("web".into(), App { replicas: Some(6), requests: requests(1500, 0), ..App::default() });
    driver.settle();
    let old = driver.world.claims.clone();
    let expires = old.values().filter_map(|claim| claim.expires()).min().unwrap();
    while old.keys().any(|name| driver.world.claims.contains_key(name)) {
        if driver.world.claims.values().all(|claim| claim.is(keys::INITIALIZED) && !claim.is(keys::DISRUPTION_REASON)) {
            driver.world.now += Duration::from_secs(120);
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

#[test]
fn a_pod_that_no_node_helps_costs_two_nodes_and_holds_up_no_other() {
    let mut driver = Driver::new(Rng::with_seed(0), pool("default"), &[], Config::new(UNHURRIED.greedy()));
    let app = App { replicas: Some(1), requests: requests(1500, 0), ..App::default() };
    driver.world.apps.insert("odd".into(), App { kind: Kind::Unbindable, ..app.clone() });
    (0..140).for_each(|_| driver.tick());
    assert_eq!((driver.tally.launches, driver.tally.useless_nodes), (2, 2));
    driver.world.apps.insert("web".into(), App { requests: requests(7000, 0), ..app });
    (0..12).for_each(|_| driver.tick());
    assert_eq!((driver.tally.launches, driver.waiting_pods()), (3, 1));
}

#[test]
fn overdue_nodes_go_within_the_budget_and_no_pod_waits() {
    let pool = pool_of(&[S]).pod("expireAfter", "10h").set("spec.disruption.budgets", json!([{"nodes": "1"}]));
    let mut driver = Driver::new(Rng::with_seed(0), pool, &[], Config::new(UNHURRIED.greedy()));
    driver.world.apps.insert("web".into(), App { replicas: Some(8), requests: requests(1500, 0), ..App::default() });
    driver.settle();
    driver.world.now += Duration::from_secs(24 * 3600);
    for _ in 0..300 {
        driver.tick();
        assert_eq!(driver.waiting_pods(), 0);
    }
    assert_eq!((driver.tally.launches, driver.tally.terminations), (16, 8));
}

#[test]
fn a_lone_replica_that_surges_is_never_down_wherever_the_controller_crashes() {
    for writes in 0..24_usize {
        let mut driver = Driver::new(Rng::with_seed(0), pool_of(&[S]), &[], Config::new(UNHURRIED.greedy()));
        let app = App { replicas: Some(1), requests: requests(1500, 0), surges: true, ..App::default() };
        driver.world.apps.insert("web".into(), App { max_unavailable: writes.is_multiple_of(2).then_some(0), ..app });
        driver.settle();
        driver.edit_pool("spec.template.metadata.labels.version", "next");
        driver.writes_left = Some(writes);
        for _ in 0..40 {
            driver.tick();
            assert!(driver.world.pods.values().any(|pod| pod.is_ready && pod.ends.is_none()), "{}", driver.world);
        }
        driver.settle();
        check_rest(&mut driver);
        assert_eq!((driver.tally.set_aside, driver.tally.evictions), (1, 1), "after {writes} writes");
    }
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "slow: make test-slow"]
    fn two_thousand_histories() {
        let halves = std::thread::scope(|scope| {
            [0, 1]
                .map(|first| scope.spawn(move || histories((first..2000).step_by(2))))
                .map(|half| half.join().unwrap())
        });
        let sum = |count: fn(&Tally) -> usize| halves.iter().flatten().map(count).sum::<usize>();
        let moves = sum(|tally| tally.moves);
        let figures = [
            ("launches", sum(|tally| tally.launches)),
            ("consolidations", moves),
            ("extra launches", sum(|tally| tally.extra_launches)),
            ("evictions", sum(|tally| tally.evictions)),
            ("terminations", sum(|tally| tally.terminations)),
            ("launches at a limit", sum(|tally| tally.launches_at_limit)),
            ("holds lifted for an operator", sum(|tally| tally.let_in)),
            ("nodes with room for growth", sum(|tally| tally.enlarged)),
            ("spare taints", sum(|tally| tally.spare_taints)),
            ("deletion costs", sum(|tally| tally.deletion_costs)),
            ("pods set aside", sum(|tally| tally.set_aside)),
            ("pods given back", sum(|tally| tally.restored)),
            ("buffers at rest", sum(|tally| tally.buffers_at_rest)),
            ("overlays", sum(|tally| tally.overlays)),
            ("pods with claims", sum(|tally| tally.claiming_pods)),
            ("static nodes scaled down", sum(|tally| tally.scaled_down)),
            ("static nodes replaced", sum(|tally| tally.static_replacements)),
            ("useless nodes", sum(|tally| tally.useless_nodes)),
            ("failed starts", sum(|tally| tally.failed_starts)),
            ("deletions that a fresh read stopped", sum(|tally| tally.doubts)),
            ("working nodes adopted", sum(|tally| tally.adopted_in_use)),
            ("deletions under --report-only", sum(|tally| tally.deletions_under_report_only)),
        ];
        println!("2000 histories: {}", figures.map(|(what, count)| format!("{count} {what}")).join(", "));
        assert!(moves > 100);
    }
}
