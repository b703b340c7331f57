use serde_json::{Value, json};
use tenon_ec2::Catalog;
use tenon_manifests::{self as manifests, Source};

use crate::fixtures::*;
use crate::world::*;

fn of_default(spec: Value) -> Value {
    profile_with(spec).set("spec.nodePools", json!(["default"]))
}

fn problems(objects: &[Value]) -> String {
    let snapshot = snapshot_with(&fixture_catalog(), objects);
    snapshot.pools[0].profile.as_ref().unwrap().problems.iter().map(|(_, problem)| problem.as_str()).collect()
}

#[test]
fn combinations_that_cannot_work_are_refused() {
    let from = |source: &str| profile("default", "sysbox-runc").set("spec.runtimes.0.source", source);
    let bottlerocket = class().set("spec.amiSelectorTerms.0.alias", "bottlerocket@latest");
    let labelled = |key: &str, value: &str| pool("default").set("spec.template.metadata.labels", json!({key: value}));
    let (plain, ubuntu) = (pool("default"), on_ubuntu(class()));
    let cases = [
        (class(), plain.clone(), from("Boot"), "only packaged for Ubuntu"),
        (bottlerocket, plain.clone(), from("Image"), "takes no extra runtime"),
        (ubuntu.clone(), labelled("sysbox-install", "yes"), from("Image"), "delete its pods"),
        (ubuntu.clone(), labelled("sysbox-runtime", "no"), from("Image"), "rules out"),
        (ubuntu.clone(), plain.clone(), from("Boot").set("spec.runtimes.0.install.version", "9"), "install.checksums"),
        (ubuntu.clone(), plain.clone(), from("DaemonSet").set("spec.runtimes.0.installer", "a/b"), "does not exist"),
        (class(), plain.clone(), from("Image").set("spec.runtimes.0.needsVirtualization", true), "virtual machines"),
        (class(), plain.clone(), of_default(json!({"unsafeSysctls": ["vm.swappiness"]})), "vm.swappiness"),
    ];
    for (class, pool, profile, expected) in cases {
        let found = problems(&[class, pool, profile, sysbox()]);
        assert!(found.contains(expected), "{found:?} lacks {expected:?}");
    }
    assert_eq!(problems(&[ubuntu, plain, from("Boot"), sysbox()]), "");
}

#[test]
fn a_node_is_credited_only_with_the_sysctls_that_it_was_launched_with() {
    let [claim, node] = serving("old", 4);
    let tuned = |claim: Value| {
        let web = with_sysctl(pod("web", "1"), "net.core.somaxconn");
        plan(&[claim, node.clone(), of_default(json!({"unsafeSysctls": ["net.*"]})), web]).plan.nodes.len()
    };
    let setup = json!({"tenon.sh/setup": r#"{"unsafeSysctls": ["net.core.*"]}"#});
    assert_eq!((tuned(claim.clone()), tuned(claim.set("metadata.annotations", setup))), (1, 0));
}

#[test]
fn a_sysctl_needs_a_pool_that_allows_it_by_profile_or_by_user_data() {
    let web = with_sysctl(pod("web", "1"), "net.core.somaxconn");
    assert!(plan(std::slice::from_ref(&web)).reason().contains("net.core.somaxconn"));
    assert_eq!(plan(&[with_sysctl(pod("web", "1"), "net.ipv4.tcp_syncookies")]).types(), [S]);
    let own = class().set("spec.userData", "spec: {kubelet: {config: {allowedUnsafeSysctls: [net.core.*]}}}");
    assert_eq!(Planned::of(snapshot_with(&fixture_catalog(), &[own, pool("default"), web])).types(), [S]);
}

#[test]
fn headroom_is_added_to_new_nodes_and_not_given_away_on_old_ones() {
    let headroom = of_default(json!({"daemonHeadroom": {"cpu": "600m"}}));
    assert_eq!(plan(&[headroom.clone(), pod("web", "1500m")]).types(), [M]);
    assert_eq!(plan(&[serving("old", 2).as_slice(), &[headroom, pod("web", "1500m")]].concat()).types(), [M]);
}

#[test]
fn expected_labels_are_planned_for_and_not_written() {
    let selector = json!({"example.com/agent": "ready"});
    let planned = plan(&[
        of_default(json!({"expectedLabels": selector})),
        daemon_set("follower", "1").pod("nodeSelector", selector.clone()),
        pod("web", "1500m").pod("nodeSelector", selector),
    ]);
    assert_eq!((planned.types(), planned.plan.nodes[0].labels.get("example.com/agent")), (vec![M], None));
}

#[test]
fn each_runtime_example_launches_a_node_that_can_have_its_runtime() {
    let catalog = Catalog::built_in().unwrap();
    for name in ["sysbox", "gvisor", "kata"] {
        let text = std::fs::read_to_string(format!("{}/../../deploy/runtimes/{name}.yaml", env!("CARGO_MANIFEST_DIR")));
        let loaded =
            manifests::load(&[Source { name: name.into(), text: text.unwrap() }], &catalog, Default::default());
        assert_eq!(loaded.errors, []);
        let planned = Planned::of(loaded.cluster.snapshot(NOW.parse().unwrap()));
        let pool = &planned.snapshot.pools[0];
        assert_eq!((planned.pools(), pool.runtimes().len()), (vec![name], 1));
        let mut alternatives = planned.plan.nodes[0].instance_types.iter();
        assert!(name != "kata" || alternatives.all(|known| pool.instance_type(known).unwrap().virtualises));
    }
}
