//! What a class sets or repeats in its own user data.

use serde_json::json;
use tenon_ec2::allocatable::{self, Estimates};
use tenon_ec2::user_data::{self, ClusterInfo, NodeSettings};
use tenon_provider::{Effect, Taint};

use crate::user_data::{parts, render, request};
use crate::{class, shape};

const HEAD: &str = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  kubelet:\n    config:\n";

#[test]
fn its_reserves_reach_the_node_and_the_plan_unless_the_spec_sets_them() {
    let own = [
        ("AL2023", format!("{HEAD}      kubeReserved: {{cpu: 500m}}\n      systemReserved: {{cpu: 100m}}\n")),
        ("Bottlerocket", "[settings.kubernetes]\nkube-reserved.cpu = '500m'\nsystem-reserved.cpu = '100m'".to_owned()),
    ];
    for (family, text) in own {
        for (kubelet, reserved, left) in
            [(json!({}), "500m", 1400), (json!({"kubeReserved": {"cpu": "200m"}}), "200m", 1700)]
        {
            let fields = json!({"amiFamily": family, "userData": text, "kubelet": kubelet});
            let told = NodeSettings::read(&render(fields.clone(), &[]).unwrap()).unwrap().kubelet;
            let planned = allocatable::size(&shape("m5.large"), &class(fields), Estimates::default()).unwrap();
            assert_eq!((told.kube_reserved["cpu"].as_str(), planned.allocatable.cpu), (reserved, left), "{family}");
        }
    }
    let on_al2 = |script: &str| {
        render(json!({"amiFamily": "AL2", "userData": script}), &[]).unwrap().contains("--kube-reserved")
    };
    assert!(on_al2("#!/bin/sh\ntrue") && !on_al2("#!/bin/sh\njq '.kubeReserved.cpu=\"1\"' kubelet-config.json"));
}

#[test]
fn a_node_config_is_read_as_loosely_as_nodeadm_reads_it() {
    for tail in ["---\n", "      podPidsLimit: 7\n", "      clusterDNS:\n", "---\nspec: 3\n"] {
        let bare = format!("{HEAD}      podPidsLimit: 7\n{tail}");
        let mime = format!(
            "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: application/node.eks.aws\n\n{bare}\n--b--\n"
        );
        for own in [bare, mime] {
            assert_eq!(user_data::validate(&class(json!({"userData": own}))), Ok(()), "{own}");
            let text = render(json!({"userData": own}), &[]).unwrap();
            assert_eq!(parts(&text)[0].0, "application/node.eks.aws", "{own}");
            assert_eq!(NodeSettings::read(&text).unwrap().kubelet_file["podPidsLimit"], 7, "{own}");
        }
    }
}

#[test]
fn a_pool_may_repeat_the_taint_and_the_label_that_tenon_adds() {
    let mut request = request(&[]);
    request.taints = vec![Taint { value: "mine".into(), ..Taint::new(Taint::UNREGISTERED, Effect::NoExecute) }];
    request.labels.insert("karpenter.sh/do-not-sync-taints".into(), "true".into());
    for family in ["AL2023", "AL2", "Bottlerocket", "Windows2022"] {
        let (cluster, class) =
            (ClusterInfo { name: "a".into(), ..Default::default() }, class(json!({"amiFamily": family})));
        let text = user_data::render(&cluster, &class, &shape("m5.large"), Estimates::default(), &request).unwrap();
        assert_eq!(NodeSettings::read(&text).unwrap().taints, request.taints, "{family}");
        assert_eq!(text.matches("do-not-sync-taints").count(), 1, "{family}");
    }
}

#[test]
fn windows_runs_its_script_and_then_joins_and_no_text_breaks_out() {
    let render = |name: &str, own: &str| {
        let cluster = ClusterInfo { name: name.into(), api_server_endpoint: "https://a".into(), ..Default::default() };
        let fields = json!({"amiFamily": "Windows2022", "userData": own, "kubelet": {"clusterDNS": ["10.0.0.10"]}});
        user_data::render(&cluster, &class(fields), &shape("m5.large"), Estimates::default(), &request(&[]))
    };
    let text = render("prod", "Write-Host 'hi'").unwrap();
    assert!(
        text.starts_with("<powershell>\nWrite-Host 'hi'\n& ") && text.contains("-DNSClusterIP '10.0.0.10'"),
        "{text}"
    );
    assert_eq!(render("prod", "<powershell>Write-Host 'hi'</powershell>\r\n").unwrap(), text);
    let settings = NodeSettings::read(&text).unwrap();
    assert_eq!(
        (settings.cluster.name.as_str(), settings.kubelet.max_pods, settings.taints.len()),
        ("prod", Some(110), 2)
    );
    assert_eq!([&settings.labels["team"], &settings.labels["kubernetes.io/os"]], ["a", "windows"]);
    for name in ["a'b", "a\u{2019}b", "a\nb", "</powershell>"] {
        assert!(render(name, "").unwrap_err().to_string().contains("-EKSClusterName"), "{name}");
    }
    assert!(render("prod", "a</PowerShell>b").unwrap_err().to_string().contains("would end the script"));
}
