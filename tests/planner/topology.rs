use fastrand::Rng;
use serde_json::{Value, json};
use tenon_ec2::Catalog;
use tenon_planner::checker;

use crate::fixtures::*;
use crate::world::*;

fn spreading(workload: Value, constraints: impl Into<Value>) -> Value {
    workload.pod("topologySpreadConstraints", constraints)
}

fn in_zone(name: &str, cpus: u32, zone: &str) -> Value {
    node(name, cpus).set("metadata.labels", json!({ZONE: format!("us-east-1{zone}"), HOSTNAME: name}))
}

#[test]
fn a_zone_spread_is_even_and_pins_each_claim_to_its_zone() {
    let planned = plan(&[spreading(deployment("web", 7, "1"), [spread("web", ZONE, 1)])]);
    assert_eq!(planned.by_zone("web"), [3, 2, 2]);
    assert!(planned.plan.nodes.iter().all(|node| node.zones.len() == 1));
}

#[test]
fn a_spread_counts_running_pods_and_uses_free_room_as_the_skew_allows() {
    let running = [replica("one", "0", "a"), replica("two", "0", "a")];
    let planned = plan(
        &[
            running.as_slice(),
            &[
                in_zone("a", 16, "a"),
                spreading(
                    deployment("new", 7, "1").set("spec.template.metadata.labels.app", "web"),
                    [spread("web", ZONE, 1)],
                ),
            ],
        ]
        .concat(),
    );
    assert_eq!((planned.by_zone("new"), planned.plan.seats[0].count), ([0, 3, 3], 1));
}

#[test]
fn a_spread_counts_each_pod_of_its_namespace_once_however_it_selects() {
    let by_zone = |operator: &str, values: &[&str], namespace: &str| {
        let selector = json!({"matchExpressions": [{"key": "app", "operator": operator, "values": values}]});
        let new = deployment("new", 4, "1").set("spec.template.metadata.labels.app", "web");
        let old = ["one", "two"].map(|name| replica(name, "1", "a").set("metadata.namespace", namespace));
        let constraint = spread("web", ZONE, 1).set("labelSelector", selector);
        let mut counts =
            plan(&[&old[..], &[in_zone("a", 2, "a"), spreading(new, [constraint])]].concat()).by_zone("new");
        counts.sort();
        counts
    };
    for (operator, values) in [("In", &["api", "web", "web"][..]), ("NotIn", &["api"]), ("Exists", &[])] {
        assert_eq!(by_zone(operator, values, "default"), [0, 2, 2], "{operator}");
        assert_eq!(by_zone(operator, values, "other"), [1, 1, 2], "{operator}");
    }
}

#[test]
fn match_label_keys_leave_other_revisions_out() {
    let by_zone = |constraint: Value| {
        let old = replica("old", "1", "a").set("metadata.labels.revision", "1");
        let new =
            deployment("new", 2, "1").set("spec.template.metadata.labels", json!({"app": "web", "revision": "2"}));
        plan(&[in_zone("a", 1, "a"), old, spreading(new, [constraint])]).by_zone("new")
    };
    assert_eq!(by_zone(spread("web", ZONE, 1)), [0, 1, 1]);
    assert_eq!(by_zone(spread("web", ZONE, 1).set("matchLabelKeys", json!(["revision"]))), [1, 1, 0]);
}

#[test]
fn min_domains_and_inclusion_policies_decide_which_domains_count() {
    let placed = |constraint: Value| {
        let web = deployment("web", 5, "1").requiring(ZONE, "In", &["us-east-1a", "us-east-1b"]);
        plan(&[in_zone("c", 1, "c"), spreading(web, [constraint])]).by_zone("web")
    };
    let zonal = spread("web", ZONE, 1);
    assert_eq!(placed(zonal.clone()), [3, 2, 0]);
    assert_eq!(placed(zonal.clone().set("minDomains", 3)), [1, 1, 0]);
    assert_eq!(placed(zonal.set("nodeAffinityPolicy", "Ignore")), [1, 1, 0]);
}

#[test]
fn a_spread_reaches_lighter_pools_and_custom_labels() {
    let zonal = [pool("heavy").set("spec.weight", 9).requiring(ZONE, "In", &["us-east-1a"]), pool("light")];
    assert_eq!(
        plan(&[zonal.as_slice(), &[spreading(deployment("web", 3, "1"), [spread("web", ZONE, 1)])]].concat()).pools(),
        ["heavy", "light", "light"]
    );
    let planned = plan(&[
        pool("default").requiring("rack", "In", &["1", "2"]),
        spreading(deployment("web", 2, "1"), [spread("web", "rack", 1)]),
    ]);
    assert_ne!(planned.plan.nodes[0].labels["rack"], planned.plan.nodes[1].labels["rack"]);
}

#[test]
fn limits_never_leave_a_spread_lopsided() {
    let web = spreading(deployment("web", 30, "2"), [spread("web", ZONE, 1)]);
    assert_eq!(plan(&[pool("default").set("spec.limits.cpu", 14), web.clone()]).by_zone("web"), [3, 2, 2]);
    let zonal = |zone: &str, cpus: u32| {
        pool(zone).requiring(ZONE, "In", &[&format!("us-east-1{zone}")]).set("spec.limits.cpu", cpus)
    };
    assert_eq!(plan(&[zonal("a", 100), zonal("b", 100), zonal("c", 2), web]).by_zone("web"), [2, 2, 1]);
}

#[test]
fn hostname_rules_cap_each_node_and_other_pods_fill_the_rest() {
    let web = deployment("web", 4, "500m");
    for (web, each) in
        [(apart(web.clone(), term("web", HOSTNAME)), 1), (spreading(web, [spread("web", HOSTNAME, 2)]), 2)]
    {
        let planned = plan(&[web, deployment("filler", 4, "1500m")]);
        assert!(planned.homes("web").iter().all(|(_, count)| *count <= each));
        assert_eq!(planned.price(), 4.0);
    }
}

#[test]
fn anti_affinity_works_in_both_directions() {
    assert_eq!(plan(&[apart(pod("a", "1"), term("b", HOSTNAME)), pod("b", "1")]).types(), [S, S]);
    let guard = apart(replica("guard", "0", "a"), term("new", ZONE));
    let planned = plan(&[in_zone("a", 8, "a"), guard, pod("new", "1")]);
    assert_eq!(*planned.plan.nodes[0].zones, ["us-east-1b", "us-east-1c"]);
    let planned = plan(&[apart(deployment("web", 4, "1"), term("web", ZONE))]);
    assert_eq!((planned.by_zone("web"), planned.unplaced()), ([1, 1, 1], vec![("web", 1)]));
    assert!(planned.reason().starts_with("its pod anti-affinity over topology.kubernetes.io/zone"));
}

#[test]
fn a_namespace_selector_widens_a_term() {
    let seats = |term: Value| {
        let namespace = object("v1", "Namespace", "other").set("metadata.labels.team", "red");
        plan(&[
            namespace,
            node("a", 8),
            replica("old", "1", "a").set("metadata.namespace", "other"),
            apart(pod("new", "1"), term),
        ])
        .plan
        .seats
        .len()
    };
    let selecting = |team: &str| term("web", HOSTNAME).set("namespaceSelector.matchLabels.team", team);
    assert_eq!([term("web", HOSTNAME), selecting("blue"), selecting("red")].map(seats), [1, 1, 0]);
}

#[test]
fn affinity_follows_running_and_planned_pods() {
    assert_eq!(
        plan(&[in_zone("b", 1, "b"), replica("old", "1", "b"), together(pod("new", "1"), term("web", ZONE))])
            .by_zone("new"),
        [0, 1, 0]
    );
    let database = pod("db", "2").requiring(ZONE, "In", &["us-east-1c"]);
    assert_eq!(plan(&[together(deployment("app", 3, "2"), term("db", ZONE)), database]).by_zone("app"), [0, 0, 3]);
    assert!(plan(&[together(pod("lonely", "1"), term("absent", ZONE))]).reason().starts_with("its pod affinity"));
}

#[test]
fn pods_that_need_each_other_share_a_node() {
    let cache = apart(deployment("cache", 3, "1"), term("cache", HOSTNAME));
    let web = together(apart(deployment("web", 3, "3"), term("web", HOSTNAME)), term("cache", HOSTNAME));
    assert_eq!(plan(&[cache, web]).types(), [M, M, M]);
    let planned = plan(&[together(deployment("gang", 5, "4"), term("gang", HOSTNAME))]);
    assert_eq!((planned.types(), planned.unplaced()), (vec![XL], vec![("gang", 1)]));
    let agent = daemon_set("agent", "0").pod("nodeSelector", json!({TYPE: L}));
    assert_eq!(plan(&[agent, together(pod("client", "1"), term("agent", HOSTNAME))]).types(), [L]);
}

#[test]
fn gated_pods_and_resource_claims_launch_nothing_and_say_why() {
    assert_eq!(
        plan(&[pod("web", "1").pod("schedulingGates", json!([{"name": "queue"}]))]).reason(),
        "it is held by the scheduling gate queue"
    );
    assert_eq!(
        plan(&[pod("web", "1").pod("resourceClaims", json!([{"name": "gpu"}]))]).reason(),
        "resource claims are unsupported unless IGNORE_DRA_REQUESTS is false"
    );
}

#[test]
fn the_checker_refuses_each_broken_rule() {
    let cases = [
        (apart(deployment("web", 2, "1"), term("web", ZONE)), "anti-affinity"),
        (spreading(deployment("web", 2, "1"), [spread("web", ZONE, 1).set("minDomains", 2)]), "spread"),
    ];
    for (web, expected) in cases {
        let Planned { snapshot, mut plan } = plan(&[web]);
        (plan.nodes[1].offering, plan.nodes[1].zones) = (plan.nodes[0].offering.clone(), plan.nodes[0].zones.clone());
        assert!(checker::check(&snapshot, &plan).unwrap_err().contains(expected));
    }
    let Planned { snapshot, mut plan } =
        plan(&[pool_of(&[S]), pod("db", "2"), together(pod("app", "2"), term("db", ZONE))]);
    (plan.nodes[1].offering.zone, plan.nodes[1].zones) = ("us-east-1c".into(), ["us-east-1c".into()].into());
    assert!(checker::check(&snapshot, &plan).unwrap_err().contains("pod affinity"));
}

#[test]
fn the_checker_gives_each_spread_its_own_empty_domains() {
    let zonal = |name: &str, replicas| spreading(deployment(name, replicas, "2"), [spread(name, ZONE, 1)]);
    let confined = |name: &str| zonal(name, 4).requiring(ZONE, "In", &["us-east-1a", "us-east-1b"]);
    let objects = [pool_of(&[S]), in_zone("c", 1, "c"), confined("api"), zonal("db", 3), confined("web")];
    let Planned { snapshot, mut plan } = plan(&objects);
    let last = plan.nodes.iter_mut().find(|node| node.offering.zone == "us-east-1c").unwrap();
    (last.offering.zone, last.zones) = ("us-east-1a".into(), ["us-east-1a".into()].into());
    assert_eq!(
        checker::check(&snapshot, &plan).unwrap_err(),
        format!("topology spread is broken in {ZONE}=us-east-1a")
    );
}

#[test]
fn spread_deployments_go_through_the_solver() {
    let mut rng = Rng::with_seed(2);
    let mut objects = heavy_daemons();
    for index in 0..6 {
        let (name, cpu) = (format!("app-{index}"), [250, 500, 1000, 2000][rng.usize(..4)]);
        let app =
            with_memory(deployment(&name, rng.u32(6..30), &format!("{cpu}m")), &format!("{}Mi", cpu << rng.u32(1..4)));
        objects.push(if index % 2 == 0 {
            spreading(app, [spread(&name, ZONE, 1), spread(&name, HOSTNAME, 2)])
        } else {
            app
        });
    }
    let planned = Planned::of(snapshot_with(&Catalog::built_in().unwrap(), &objects));
    assert!(planned.plan.price() < planned.plan.greedy_price && planned.unplaced().is_empty());
    assert!(f64::from(planned.plan.lower_bound) > 0.9 * planned.price());
}

#[test]
fn when_nothing_can_be_launched_only_existing_nodes_count_as_hosts() {
    // Zone a is ahead, and is the only zone on offer. Every host has a pod already.
    let mut objects = vec![
        pool("default").requiring(ZONE, "In", &["us-east-1a"]),
        in_zone("a1", 1, "a"),
        in_zone("a2", 1, "a"),
        in_zone("b", 2, "b"),
    ];
    objects.extend(["a1", "a2", "b"].map(|node| replica(node, "1", node)));
    objects.push(spreading(
        pod("new", "1").set("metadata.labels.app", "web"),
        [spread("web", ZONE, 1), spread("web", HOSTNAME, 1)],
    ));
    let planned = plan(&objects);
    assert_eq!((planned.plan.seats.len(), planned.types()), (1, vec![]));
}
