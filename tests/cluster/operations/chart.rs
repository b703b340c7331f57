//! The chart, as real Helm renders and installs it.

use std::collections::BTreeMap;
use std::process::Output;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinitionSpec;
use serde_json::{Value, json};

use super::replica::{LEADING, Replica};
use super::{ROOT, as_admin};
use crate::fixtures::*;
use crate::harness::{Sandbox, command, succeeded};
use crate::objects::Object;

fn helm(sandbox: &Sandbox, arguments: &str) -> Output {
    let mut helm = as_admin(sandbox, "helm");
    helm.current_dir(ROOT).args(arguments.split(' ')).output().expect("helm is missing: run `make test`")
}

fn render(values: Value) -> Result<Vec<Value>, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, values.to_string()).unwrap();
    let mut helm = command("helm");
    let output =
        helm.current_dir(ROOT).args(["template", "tenon", "deploy/chart", "-f"]).arg(file.path()).output().unwrap();
    match output.status.success() {
        true => Ok(serde_saphyr::from_multiple(&succeeded(output)).unwrap()),
        false => Err(String::from_utf8(output.stderr).unwrap()),
    }
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).expect(kind)
}

fn variables(deployment: &Value) -> Vec<(&str, &str)> {
    let variables = deployment.items("/spec/template/spec/containers/0/env").iter();
    variables.map(|variable| (variable.text("/name"), variable.text("/value"))).collect()
}

/// The sandbox takes its permissions from rbac.yaml, so this is what puts every test under the chart's.
#[test]
fn the_plain_manifests_are_the_charts() {
    let dir = tempfile::tempdir().unwrap();
    succeeded(command(format!("{ROOT}/scripts/render-manifests.sh")).arg(dir.path()).output().unwrap());
    for name in ["rbac.yaml", "controller.yaml"] {
        let objects = |path| serde_saphyr::from_multiple::<Value>(&std::fs::read_to_string(path).unwrap()).unwrap();
        assert_eq!(
            objects(dir.path().join(name)),
            objects(format!("{ROOT}/deploy/{name}").into()),
            "run `make generate`"
        );
    }
    let chart: Value = serde_saphyr::from_str(include_str!("../../../deploy/chart/Chart.yaml")).unwrap();
    assert_eq!(chart["appVersion"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn karpenters_values_carry_over() {
    let objects = render(json!({
        "settings": {
            "clusterName": "prod", "clusterCABundle": "Y2E=", "isolatedVPC": true, "reservedENIs": "1",
            "ignoreDRARequests": false, "awsFeatureGates": {"x": true},
            "interruptionQueue": "q", "featureGates": {"nodeRepair": true, "spotToSpotConsolidation": false},
        },
        "serviceAccount": {"name": "karpenter", "annotations": {"eks.amazonaws.com/role-arn": "arn"}},
        "controller": {"env": [{"name": "LOG_LEVEL", "value": "debug"}], "image": {"repository": "own", "digest": "sha256:1"}},
        "hostNetwork": true, "dnsPolicy": "Default", "steering": "bind", "reportOnly": ["Drifted", "Expired"],
        "attrition": false, "evictionPrice": 0, "podDisruptionBudget": {"name": "karpenter"},
        "logOutputPaths": ["stdout", "/var/log/a"], "logErrorOutputPaths": ["stderr"],
        "serviceMonitor": {"enabled": true}, "prometheusRule": {"enabled": true}, "dashboard": {"enabled": true},
    }))
    .unwrap();
    let deployment = of_kind(&objects, "Deployment");
    let expected = [
        ("CLUSTER_NAME", "prod"),
        ("CLUSTER_CA_BUNDLE", "Y2E="),
        ("ISOLATED_VPC", "true"),
        ("RESERVED_ENIS", "1"),
        ("INTERRUPTION_QUEUE", "q"),
        ("FEATURE_GATES", "NodeRepair=true,SpotToSpotConsolidation=false"),
        ("LOG_LEVEL", "debug"),
        ("LOG_OUTPUT_PATHS", "/var/log/a"),
        ("IGNORE_DRA_REQUESTS", "false"),
        ("AWS_FEATURE_GATES", "X=true"),
        ("TENON_REPORT_ONLY", "Drifted,Expired"),
        ("TENON_ATTRITION", "false"),
        ("TENON_EVICTION_PRICE", "0"),
    ];
    for variable in expected {
        assert_eq!(
            Vec::from_iter(variables(deployment).into_iter().filter(|(name, _)| *name == variable.0)),
            [variable]
        );
    }
    let pod = &deployment["spec"]["template"]["spec"];
    assert_eq!(
        json!([pod["hostNetwork"], pod["dnsPolicy"], pod["serviceAccountName"], pod["containers"][0]["image"]]),
        json!([true, "Default", "karpenter", concat!("own:", env!("CARGO_PKG_VERSION"), "@sha256:1")])
    );
    assert_eq!(of_kind(&objects, "ServiceAccount")["metadata"]["annotations"]["eks.amazonaws.com/role-arn"], "arn");
    assert_eq!(of_kind(&objects, "PodDisruptionBudget").name(), "karpenter");
    assert!(of_kind(&objects, "ClusterRole").to_string().contains("pods/binding"));
    assert_eq!(of_kind(&objects, "ServiceMonitor")["spec"]["endpoints"][0]["port"], "http-metrics");
    assert!(of_kind(&objects, "PrometheusRule").text("/spec/groups/0/rules/0/alert").starts_with("Tenon"));
    let dashboard: Value = serde_json::from_str(of_kind(&objects, "ConfigMap").text("/data/tenon.json")).unwrap();
    assert_eq!(dashboard["title"], "Tenon");
}

#[test]
fn the_charts_crds_are_the_binarys() {
    let specs = |objects: Vec<Value>| -> BTreeMap<String, Value> {
        let crds = objects.into_iter().filter(|object| object["kind"] == "CustomResourceDefinition");
        crds.map(|crd| (crd.name().to_owned(), crd)).collect()
    };
    let rendered = specs(render(json!({"settings": {"clusterName": "a"}})).unwrap());
    let own = specs(serde_saphyr::from_multiple(include_str!("../../../deploy/crds.yaml")).unwrap());
    assert!(rendered.keys().eq(own.keys()));
    for (name, crd) in &rendered {
        let typed = |crd: &Value| serde_json::from_value::<CustomResourceDefinitionSpec>(crd["spec"].clone()).unwrap();
        assert!(typed(crd) == typed(&own[name]), "{name}");
        assert_eq!(crd["metadata"]["annotations"]["helm.sh/resource-policy"], "keep");
    }
    assert!(specs(render(json!({"provider": "none"})).unwrap()).keys().eq(["nodeprofiles.tenon.sh"]));
}

#[test]
fn values_that_cannot_work_are_refused() {
    assert!(render(json!({})).unwrap_err().contains("set settings.clusterName"));
    let theirs =
        json!({"provider": "none", "controller": {"image": {"repository": "example.com/karpenter/controller"}}});
    assert!(render(theirs).unwrap_err().contains("controller.image is Karpenter's"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_release_provisions_under_its_own_account_and_leaves_the_nodes_when_uninstalled() {
    let sandbox = Sandbox::without_controller(&["--catalog", CATALOG]).await;
    // Helm has to install these, and to leave the one that stands for Karpenter's as it is.
    sandbox.kubectl("delete crds nodeprofiles.tenon.sh nodeclaims.karpenter.sh ec2nodeclasses.karpenter.k8s.aws");
    let category = json!([{"op": "add", "path": "/spec/names/categories", "value": ["theirs"]}]);
    sandbox.kubectl(&format!("patch crd nodepools.karpenter.sh --type=json -p {category}"));
    let theirs = || sandbox.kubectl("get crd nodepools.karpenter.sh -o jsonpath={.spec}{.metadata.annotations}");
    let before = theirs();
    let lease = object("coordination.k8s.io/v1", "Lease", "karpenter-leader-election");
    sandbox.apply(&[object("v1", "Namespace", "karpenter"), lease.set("metadata.namespace", "karpenter")]);
    let install = "install nodes deploy/chart --namespace ops --create-namespace --set settings.clusterName=sandbox";
    let refusal = String::from_utf8(helm(&sandbox, install).stderr).unwrap();
    assert!(refusal.contains("set leaderElection.namespace=karpenter"), "{refusal}");
    succeeded(helm(&sandbox, &format!("{install},leaderElection.namespace=karpenter")));
    assert_eq!(theirs(), before);

    // No container runs in the sandbox, so the pod's command runs here, with its variables and its account's token.
    let read = |arguments: &str| serde_json::from_str::<Value>(&sandbox.kubectl(arguments)).unwrap();
    let release = read("-n ops get deployment nodes-tenon -o json");
    let token =
        sandbox.kubectl(&format!("-n ops create token {}", release.text("/spec/template/spec/serviceAccountName")));
    let kubeconfig = read("config view --raw -o json")
        .set("users.0.user.token", token.trim())
        .set("contexts.0.context.namespace", "ops");
    std::fs::write(sandbox.dir.path().join("control-plane/tenon.kubeconfig"), kubeconfig.to_string()).unwrap();
    let mut run = sandbox.controller_command();
    run.envs(
        variables(&release).into_iter().filter(|(name, _)| !name.ends_with("_PORT") && !name.ends_with("_SERVICE")),
    );
    // The API server is sent to a port that never answers, as it would be by an overlay network.
    let listen = || std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (silent, free) = (listen(), listen().local_addr().unwrap().port());
    run.env("TENON_WEBHOOK_PORT", free.to_string());
    run.env("TENON_WEBHOOK_URL", format!("https://{}/", silent.local_addr().unwrap()));
    let tenon = Replica::of(&sandbox, "release", run);
    tenon.says(&sandbox, LEADING).await;
    for probe in ["livenessProbe", "readinessProbe"] {
        assert_eq!(
            tenon.get("health", release.text(&format!("/spec/template/spec/containers/0/{probe}/httpGet/path"))).0,
            200
        );
    }

    sandbox.apply(&[class(), pool("default"), daemon_set("agent", "100m"), pod("web", "1")]);
    sandbox.running("web", 1).await;
    let own: Vec<Value> =
        sandbox.list("Pod").await.into_iter().filter(|pod| pod.label("app.kubernetes.io/name") == "tenon").collect();
    assert_eq!(own.iter().map(Object::node).collect::<Vec<_>>(), ["", ""], "its two pods keep off its own nodes");
    tenon.says(&sandbox, "registered the sysctl webhook").await;
    sandbox.wait("the webhook is reported", async || tenon.metric(&["tenon_webhook_reachable"]) == Some(0.0)).await;
    assert!(!tenon.log().contains("forbidden"));
    let may = |what: &str| {
        let question = format!("auth can-i {what} --as=system:serviceaccount:ops:nodes-tenon");
        sandbox.try_kubectl(&question.split(' ').collect::<Vec<_>>(), "").status.success()
    };
    assert!(may("list pods -A"));
    for what in
        ["list secrets -n ops", "create pods -n default", "create pods --subresource=binding", "delete nodepools"]
    {
        assert!(!may(what), "{what}");
    }

    drop(tenon);
    succeeded(helm(&sandbox, "upgrade nodes deploy/chart --namespace ops --reuse-values --set logLevel=debug"));
    assert_eq!(
        sandbox.kubectl("get mutatingwebhookconfigurations tenon-sysctls -o jsonpath={.webhooks[0].name}"),
        "sysctls.tenon.sh"
    );
    succeeded(helm(&sandbox, "uninstall nodes --namespace ops"));
    assert_eq!(sandbox.kubectl("get mutatingwebhookconfigurations -o name"), "");
    assert_eq!(sandbox.kubectl("get crds -o name").lines().count(), tenon_api::all_crds().len());
    let left = [sandbox.list("Node").await, sandbox.list("NodeClaim").await].concat();
    assert_eq!((left.iter().filter(|object| !object.is_deleting()).count(), sandbox.live_instances()), (2, 1));

    // The README's command, over the account and the CRDs that are there already.
    succeeded(helm(
        &sandbox,
        "install tenon deploy/chart --namespace kube-system --set settings.clusterName=sandbox,leaderElection.namespace=karpenter",
    ));
}
