use serde_json::json;

use crate::fixtures::*;
use crate::world::*;

const CPUS: &str = "karpenter.k8s.aws/instance-cpu";

fn sidecar(cpu: &str) -> serde_json::Value {
    container("sidecar", cpu).set("restartPolicy", "Always")
}

#[test]
fn size_specific_daemon_sets_are_not_added_together() {
    let planned = plan(&[
        daemon_set("small", "200m").requiring(CPUS, "Lt", &["8"]),
        daemon_set("big", "3").requiring(CPUS, "Gt", &["7"]),
        pod("web", "1500m"),
    ]);
    assert_eq!((planned.types(), planned.overhead()), (vec![S], 200));
}

#[test]
fn zonal_daemon_sets_are_not_added_together() {
    let mut objects = ["a", "b", "c"]
        .map(|zone| daemon_set(zone, "400m").requiring(ZONE, "In", &[&format!("us-east-1{zone}")]))
        .to_vec();
    objects.push(pod("web", "1500m"));
    let planned = plan(&objects);
    assert_eq!((planned.types(), planned.overhead()), (vec![S], 400));
    let node = &planned.plan.nodes[0];
    assert!(node.offering.zone.ends_with(&planned.snapshot.daemons[node.daemons[0]].name));
}

#[test]
fn a_gpu_daemon_set_is_not_charged_to_ordinary_nodes() {
    let gpu_only =
        daemon_set("gpu", "1").pod("nodeSelector", json!({"karpenter.k8s.aws/instance-gpu-manufacturer": "nvidia"}));
    let planned = plan(&[pool_of(&[S]), gpu_only, pod("web", "1500m")]);
    assert_eq!((planned.types(), planned.overhead()), (vec![S], 0));
}

#[test]
fn sidecars_add_to_the_main_containers() {
    let planned = plan(&[daemon_set("agent", "600m").pod("initContainers", json!([sidecar("600m")])), pod("web", "1")]);
    assert_eq!((planned.types(), planned.overhead()), (vec![M], 1200));
}

#[test]
fn an_init_container_runs_beside_the_sidecars_before_it_only() {
    let with = |init| plan(&[daemon_set("agent", "100m").pod("initContainers", init), pod("web", "500m")]);
    let planned = with(json!([sidecar("600m"), container("setup", "1")]));
    assert_eq!((planned.types(), planned.overhead()), (vec![M], 1600));
    assert_eq!(with(json!([container("setup", "1"), sidecar("600m")])).overhead(), 1000);
}

#[test]
fn a_limit_stands_in_for_a_missing_request() {
    let planned = plan(&[
        daemon_set("agent", "0").pod("containers.0.resources", json!({"limits": {"cpu": 1}})),
        pod("web", "1500m"),
    ]);
    assert_eq!((planned.types(), planned.overhead()), (vec![M], 1000));
}

#[test]
fn labels_that_tenon_sets_later_are_counted() {
    for label in ["karpenter.sh/registered", "karpenter.sh/initialized", HOSTNAME, "beta.kubernetes.io/os"] {
        let planned = plan(&[daemon_set("agent", "2").requiring(label, "Exists", &[]), pod("web", "1")]);
        assert_eq!((planned.types(), planned.overhead()), (vec![M], 2000), "{label}");
    }
}

#[test]
fn limit_ranges_fill_in_requests_in_their_own_namespace() {
    let overhead = |namespace: &str, item: serde_json::Value| {
        let range = object("v1", "LimitRange", "defaults")
            .set("metadata.namespace", namespace)
            .set("spec.limits", json!([item.set("type", "Container")]));
        plan(&[range, daemon_set("agent", "0").pod("containers.0.resources", json!({})), pod("web", "1")]).overhead()
    };
    assert_eq!(overhead("default", json!({"defaultRequest": {"cpu": "300m"}, "default": {"cpu": "2"}})), 300);
    assert_eq!(overhead("default", json!({"default": {"cpu": "700m"}, "max": {"cpu": "2"}})), 700);
    assert_eq!(overhead("default", json!({"max": {"cpu": "2"}, "min": {"cpu": "50m"}})), 2000);
    assert_eq!(overhead("default", json!({"min": {"cpu": "50m"}})), 50);
    assert_eq!(overhead("other", json!({"default": {"cpu": "700m"}})), 0);
}

#[test]
fn a_runtime_class_adds_its_overhead_and_its_selector() {
    let class = sysbox().set("overhead.podFixed.cpu", "250m");
    let objects = [class, daemon_set("agent", "100m").pod("runtimeClassName", "sysbox-runc"), pod("web", "1")];
    assert_eq!(plan(&objects).overhead(), 0);
    assert_eq!(plan(&[objects.as_slice(), &[profile("default", "sysbox-runc")]].concat()).overhead(), 350);
}

#[test]
fn pod_level_resources_replace_the_containers_sum() {
    let overhead =
        |daemon: serde_json::Value, resources| plan(&[daemon.pod("resources", resources), pod("web", "1")]).overhead();
    assert_eq!(overhead(daemon_set("agent", "100m"), json!({"requests": {"cpu": "800m"}})), 800);
    assert_eq!(overhead(daemon_set("agent", "100m"), json!({"limits": {"cpu": "800m"}})), 100);
    assert_eq!(
        overhead(daemon_set("agent", "0").pod("containers.0.resources", json!({})), json!({"limits": {"cpu": "800m"}})),
        800
    );
}

#[test]
fn a_daemon_must_tolerate_a_pools_taints_but_not_its_startup_taints() {
    let taints = json!([{"key": "special", "effect": "NoSchedule"}]);
    let tolerant =
        |workload: serde_json::Value| workload.pod("tolerations", json!([{"key": "special", "operator": "Exists"}]));
    let overhead = |field| {
        plan(&[
            pool("default").pod(field, taints.clone()),
            daemon_set("plain", "100m"),
            tolerant(daemon_set("tolerant", "20m")),
            tolerant(pod("web", "1")),
        ])
        .overhead()
    };
    assert_eq!((overhead("taints"), overhead("startupTaints")), (20, 120));
}

#[test]
fn a_daemon_that_no_type_can_fit_is_left_out_and_named() {
    let planned = plan(&[daemon_set("huge", "32"), daemon_set("agent", "100m"), pod("web", "1")]);
    assert_eq!((planned.types(), planned.overhead()), (vec![S], 100));
    assert_eq!(
        planned.plan.oversized_daemons[0].reason,
        "no instance type in NodePool default can fit it: it requests cpu 32, and the most that any has left after daemons is 15900m"
    );
}

#[test]
fn of_daemons_that_fit_only_alone_the_more_important_stays() {
    let critical = daemon_set("critical", "10").pod("priorityClassName", "system-node-critical");
    let planned = plan(&[daemon_set("ordinary", "9"), critical, pod("web", "1")]);
    assert_eq!((planned.types(), planned.overhead()), (vec![XL], 10_000));
}

#[test]
fn a_type_is_skipped_when_its_daemons_overflow_a_resource_that_no_pod_asks_for() {
    assert_eq!(plan(&[with_memory(daemon_set("cache", "100m"), "10Gi"), pod("web", "100m")]).types(), [M]);
}

#[test]
fn a_live_pod_of_the_current_template_gives_the_real_size() {
    let overhead = |generation: &str| {
        let daemon = daemon_set("agent", "100m")
            .set("metadata.annotations", json!({"deprecated.daemonset.template.generation": "2"}));
        let live = owned_by(pod("agent-x", "1"), "DaemonSet", "agent")
            .set("metadata.labels.pod-template-generation", generation)
            .pod("nodeName", "full");
        plan(&[daemon, node("full", 1), live, pod("web", "1500m")]).overhead()
    };
    assert_eq!((overhead("2"), overhead("1")), (1000, 100));
}
