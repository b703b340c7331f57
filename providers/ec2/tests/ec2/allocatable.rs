use serde_json::{Value, json};
use tenon_ec2::allocatable::size;
use tenon_ec2::{Estimates, Zone, instance_types};
use tenon_provider::Resources;

use crate::{class, shape};

const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;

fn m5_large(fields: Value) -> Resources {
    size(&shape("m5.large"), &class(fields), Estimates::default()).unwrap().allocatable
}

#[test]
fn defaults_match_karpenters_figures() {
    let cases = [
        ("t3a.small", 8, 1930, 1894, 1451, 0, 0),
        ("m5.large", 29, 1930, 7577, 6903, 9, 0),
        ("c6g.xlarge", 58, 3920, 7518, 6525, 18, 0),
        ("g5.xlarge", 58, 3920, 15155, 14162, 4, 1),
    ];
    for (name, pods, cpu, capacity, memory, pod_enis, gpus) in cases {
        let sizing = size(&shape(name), &class(json!({})), Estimates::default()).unwrap();
        let mut expected = Resources::new(cpu, memory * MIB, pods, 17 * GIB);
        expected.set("vpc.amazonaws.com/pod-eni", pod_enis);
        expected.set("nvidia.com/gpu", gpus);
        assert_eq!((sizing.allocatable, sizing.capacity.memory), (expected, capacity * MIB), "{name}");
    }
}

#[test]
fn max_pods_changes_the_memory_reserve_on_bottlerocket_only() {
    let linux = m5_large(json!({"kubelet": {"maxPods": 110}}));
    let bottlerocket = m5_large(json!({"kubelet": {"maxPods": 110}, "amiFamily": "Bottlerocket"}));
    assert_eq!((linux.pods, linux.memory, bottlerocket.memory), (110, 6903 * MIB, (7577 - 1465 - 100) * MIB));
    assert_eq!(m5_large(json!({"kubelet": {"podsPerCore": 5}})).pods, 10);
}

#[test]
fn reserves_and_thresholds_override_key_by_key() {
    let kubelet = json!({
        "kubeReserved": {"cpu": "200m"}, "systemReserved": {"memory": "1Gi", "pid": "1000"},
        "evictionHard": {"memory.available": "50%", "nodefs.available": "100%"},
    });
    let allocatable = m5_large(json!({"kubelet": kubelet}));
    assert_eq!(
        (allocatable.cpu, allocatable.memory, allocatable.storage),
        (1800, 7577 * MIB / 2 - (574 + 1024) * MIB, 19 * GIB)
    );
}

#[test]
fn storage_follows_the_volume_that_the_kubelet_uses() {
    let storage = |fields| size(&shape("g5.xlarge"), &class(fields), Estimates::default()).unwrap().capacity.storage;
    let volume = |device: &str, size: &str, root: bool| json!({"deviceName": device, "rootVolume": root, "ebs": {"volumeSize": size}});
    assert_eq!(
        storage(
            json!({"blockDeviceMappings": [volume("/dev/xvda", "50Gi", false), volume("/dev/xvdb", "70Gi", false)]})
        ),
        50 * GIB
    );
    assert_eq!(
        storage(
            json!({"blockDeviceMappings": [volume("/dev/xvda", "50Gi", false), volume("/dev/xvdb", "70Gi", true)]})
        ),
        70 * GIB
    );
    assert_eq!(storage(json!({"instanceStorePolicy": "RAID0"})), 250_000_000_000);
}

#[test]
fn types_carry_the_well_known_labels() {
    let zones = [Zone { name: "eu-west-2b".into(), id: None }];
    let labels = |name: &str| {
        instance_types([&shape(name)], &class(json!({})), &zones, Estimates::default()).unwrap().remove(0).labels
    };
    let (gpu, flex) = (labels("g5.xlarge"), labels("m7i-flex.large"));
    let suffixes = [
        "category",
        "generation",
        "family",
        "size",
        "cpu",
        "memory",
        "gpu-name",
        "gpu-count",
        "local-nvme",
        "capability-flex",
    ];
    let values = |labels: &tenon_provider::Labels| {
        suffixes.map(|suffix| labels.get(&format!("karpenter.k8s.aws/instance-{suffix}")).cloned().unwrap_or_default())
    };
    assert_eq!(values(&gpu), ["g", "5", "g5", "xlarge", "4", "16384", "a10g", "1", "250", "false"]);
    assert_eq!(values(&flex), ["m", "7", "m7i-flex", "large", "2", "8192", "", "", "", "true"]);
    assert_eq!(gpu["topology.kubernetes.io/region"], "eu-west-2");
}
