//! Programs that no registry has, so each test takes the path of one that was built from its makers' source.

use std::path::PathBuf;

use serde_json::{Value, json};
use tenon_ec2::user_data::NodeSettings;

use crate::fixtures::*;
use crate::guests::{Guests, Mirror, real, repository};
use crate::harness::{Sandbox, command, succeeded};
use crate::history::{History, bound_after_probes};
use crate::objects::Object;

fn given(variable: &str) -> PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("set {variable}: see docs/development.md")).into()
}

#[tokio::test(flavor = "multi_thread")]
async fn sysbox_from_zero_runs_a_container_that_runc_cannot() {
    let dir = tempfile::tempdir().unwrap();
    let (tree, package) = (dir.path().join("tree"), dir.path().join("sysbox.deb"));
    let binaries = ["sysbox-runc", "sysbox-mgr", "sysbox-fs"].map(|name| given("TENON_SYSBOX").join(name));
    succeeded(command("cp").arg("-r").arg(repository("tests/machines/sysbox-package")).arg(&tree).output().unwrap());
    succeeded(command("install").arg("-Dt").arg(tree.join("usr/bin")).args(binaries).output().unwrap());
    succeeded(command("dpkg-deb").args(["-Zgzip", "-z1", "--build"]).args([&tree, &package]).output().unwrap());
    let mirror = Mirror::of(&package, "/nestybox/sysbox/releases/download/v0.7.1/sysbox-ce_0.7.1.linux_amd64.deb");

    let mut guests = Guests::start(Some(&mirror)).await;
    let sandbox = &mut guests.0;
    let profile = profile("default", "sysbox-runc").set("spec.runtimes.0.source", "Boot");
    let profile = profile.set("spec.runtimes.0.install", mirror.install("0.7.1"));
    sandbox.apply(&[on_ubuntu(plain_class()), pool_of(&["c6a.large"]), sysbox(), profile]);
    let history = History::record(sandbox).await;
    sandbox.apply(&[real(sysbox_pod("build", "100m")), real(pod("plain", "100m"))]);
    sandbox.start_patient_controller();

    // As a nested container engine would, with no privilege.
    let nested = "unshare --mount --net --pid --fork --mount-proc sh -c 'mount -t tmpfs tmpfs /tmp && echo $$'";
    assert_eq!(sandbox.exec("build", nested).await, (true, "1".to_owned()));
    assert!(sandbox.exec("build", "grep sysboxfs /proc/mounts").await.0);
    let (succeeds, refusal) = sandbox.exec("plain", nested).await;
    assert!(!succeeds && refusal.contains("not permitted"), "{refusal}");
    assert_eq!((sandbox.instances().len(), bound_after_probes(sandbox, history, "build", |_, _| ()).await), (1, 1));
}

fn own_node_config(table: &str) -> String {
    let kubelet = json!({"flags": ["--node-labels=own=yes"], "config": {"cpuManagerPolicy": "none", "maxPods": 7}});
    let spec =
        json!({"kubelet": kubelet, "containerd": {"config": format!("[plugins.'{table}']\nenable_cdi = true\n")}});
    object("node.eks.aws/v1alpha1", "NodeConfig", "own").set("spec", spec).to_string()
}

#[tokio::test(flavor = "multi_thread")]
async fn nodeadm_accepts_the_user_data_and_merges_it_as_the_simulator_does() {
    let (schema_2, schema_3) = ("io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime");
    let cases = [
        (String::new(), schema_2),
        ("#!/bin/sh\necho 'é' \"$(date)\"\n--tenon-boundary\n".to_owned(), schema_2),
        (own_node_config(schema_2), schema_2),
        (own_node_config(schema_3), schema_3),
    ];
    let sandbox = Sandbox::up(&["--boot-time", "1h"]).await;
    let install = json!({"version": "1", "checksums": {"amd64": "0".repeat(64)}});
    let runtime = json!({"runtimeClass": "gvisor", "source": "Boot", "install": install});
    sandbox.apply(&[object("node.k8s.io/v1", "RuntimeClass", "gvisor").set("handler", "runsc")]);
    for (index, (own, plugin)) in cases.into_iter().enumerate() {
        let name = format!("case-{index}");
        let class = plain_class().set("spec.userData", own).set("spec.instanceStorePolicy", "RAID0");
        let profile = profile_with(json!({"nodePools": [name], "runtimes": [runtime], "unsafeSysctls": ["net.*"]}));
        let objects = [class, profile, pool_of(&["m5.large"]).pod("nodeClassRef.name", &*name)];
        sandbox.apply(&objects.map(|object| object.set("metadata.name", &*name)));
        sandbox.apply(&[pod(&name, "1").pod("runtimeClassName", "gvisor").requiring(
            "karpenter.sh/nodepool",
            "In",
            &[&name],
        )]);
        let instance = sandbox.until("it is launched", async || sandbox.instances().get(index).cloned()).await;
        let (user_data, file) = (sandbox.cloud(&["user-data", instance.text("/id")]), sandbox.dir.path().join(&name));
        std::fs::write(&file, &user_data).unwrap();

        // Its default source is the metadata service, which a given one replaces.
        let source = format!("--config-source=file://{}", file.display());
        let nodeadm = |verb: &str| {
            let mut nodeadm = command(given("TENON_NODEADM"));
            succeeded(
                nodeadm.env("AWS_EC2_METADATA_DISABLED", "true").args(["config", verb, &source]).output().unwrap(),
            )
        };
        nodeadm("check");
        let merged: Value = serde_saphyr::from_str(&nodeadm("dump")).unwrap();
        let (spec, ours) = (&merged["spec"], NodeSettings::read(&user_data).unwrap());
        assert_eq!(spec["kubelet"], json!({"config": ours.kubelet_file, "flags": ours.kubelet_flags}));
        assert_eq!(
            (&spec["cluster"]["name"], &spec["instance"]["localStorage"]["strategy"]),
            (&json!("sandbox"), &json!("RAID0"))
        );
        let tables: Value = toml::from_str(spec.text("/containerd/config")).unwrap();
        assert_eq!(
            tables["plugins"][plugin]["containerd"]["runtimes"]["runsc"]["runtime_type"],
            "io.containerd.runsc.v1"
        );
    }
}
