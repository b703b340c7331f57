use serde_json::{Value, json};
use tenon_ec2::allocatable::{self, Estimates};
use tenon_ec2::user_data::NodeSettings;
use tenon_provider::reasons::reason_of;

use crate::user_data::render;
use crate::{class, shape};

#[test]
fn any_setting_is_stored_as_written_and_reaches_the_kubelet() {
    let kubelet = json!({"maxPods": "vcpus * 8", "podsPerCore": 20, "featureGates": {"A": true}, "registryPullQPS": 9});
    assert_eq!(json!(class(json!({"kubelet": kubelet})))["kubelet"], kubelet);
    let file = NodeSettings::read(&render(json!({"kubelet": kubelet}), &[]).unwrap()).unwrap().kubelet_file;
    assert_eq!(
        [&file["maxPods"], &file["featureGates"]["A"], &file["registryPullQPS"]],
        [&json!(16), &json!(true), &json!(9)]
    );
    assert_eq!(file["evictionSoftGracePeriod"], Value::Null);
}

#[test]
fn the_plan_and_the_user_data_share_each_expressions_result() {
    let fields = json!({"kubelet": {
        "maxPods": "min(110, (default_enis - 1) * (ips_per_eni - 1) + max_pods - 27)",
        "kubeReserved": {"cpu": "max(60, double(vcpus) * 30.6)", "memory": "11 * max_pods + 255", "ephemeral-storage": "vcpus"},
        "systemReserved": {"memory": "instance_type.startsWith('m5') ? memory_mib / 64 : 0", "pid": "1000"},
    }});
    let told = NodeSettings::read(&render(fields.clone(), &[]).unwrap()).unwrap().kubelet;
    assert_eq!(told.max_pods, Some(20));
    assert_eq!(json!(told.kube_reserved), json!({"cpu": "70m", "memory": "480Mi", "ephemeral-storage": "2Gi"}));
    assert_eq!(json!(told.system_reserved), json!({"memory": "128Mi", "pid": "1000"}));
    let size = |class| allocatable::size(&shape("m5.large"), &class, Estimates::default()).unwrap().allocatable;
    assert_eq!(size(class(fields)), size(class(json!({"kubelet": told}))));
    assert_eq!(size(class(json!({"kubelet": {"reservedSystemCPUs": "0"}}))).cpu, 1000);
}

#[test]
fn a_mistake_names_its_field_and_has_karpenters_reason() {
    let deep = format!("{}1{}", "(".repeat(400), ")".repeat(400));
    for (family, kubelet, field, reason) in [
        ("AL2023", json!({"noSuchThing": 1}), "noSuchThing", "InvalidKubeletConfiguration"),
        ("AL2023", json!({"registryPullQPS": "many"}), "registryPullQPS", "InvalidKubeletConfiguration"),
        ("AL2023", json!({"podsPerCore": "2"}), "podsPerCore", "InvalidKubeletConfiguration"),
        ("AL2023", json!({"registerWithTaints": []}), "registerWithTaints", "InvalidKubeletConfiguration"),
        ("Bottlerocket", json!({"registryPullQPS": 9}), "registryPullQPS", "UnsupportedKubeletConfiguration"),
        ("AL2023", json!({"maxPods": "vcpus *"}), "maxPods", "KubeletExpressionInvalid"),
        ("AL2023", json!({"maxPods": deep}), "maxPods", "KubeletExpressionInvalid"),
        ("AL2023", json!({"maxPods": "1 + ".repeat(300) + "1"}), "maxPods", "KubeletExpressionInvalid"),
        ("AL2023", json!({"maxPods": "1 - vcpus"}), "maxPods", "KubeletExpressionEvaluationFailed"),
        ("AL2023", json!({"maxPods": "vcpus * 4294967296"}), "maxPods", "KubeletExpressionEvaluationFailed"),
        (
            "AL2",
            json!({"kubeReserved": {"cpu": "1 / (vcpus - 2)"}}),
            "kubeReserved.cpu",
            "KubeletExpressionEvaluationFailed",
        ),
    ] {
        let message = render(json!({"amiFamily": family, "kubelet": kubelet}), &[]).unwrap_err().to_string();
        assert!(
            message.starts_with(&format!("spec.kubelet.{field}: ")) && reason_of(&message) == Some(reason),
            "{message}"
        );
    }
}
