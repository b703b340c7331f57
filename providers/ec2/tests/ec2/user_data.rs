use serde_json::{Value, json};
use tenon_ec2::Estimates;
use tenon_ec2::user_data::{self, ClusterInfo, NodeSettings, UserDataError};
use tenon_provider::setup::{Install, NodeSetup, RuntimeKind, RuntimeSetup, RuntimeSource};
use tenon_provider::{Effect, LaunchRequest, Taint};

use crate::{class, shape};

pub const HOSTILE: &str = "a\"b'c\n$(reboot)\n--tenon-boundary\n]: #";

pub fn request(handlers: &[&str]) -> LaunchRequest {
    LaunchRequest {
        claim_name: "default-a".into(),
        claim_uid: "uid".into(),
        attempt: 0,
        node_pool: "default".into(),
        offerings: Vec::new(),
        labels: [("team", "a"), ("node-role.kubernetes.io/ci", ""), ("odd", "a,b=c")]
            .map(|(key, value)| (key.into(), value.into()))
            .into(),
        devices: Vec::new(),
        taints: vec![Taint::new("special", Effect::NoSchedule)],
        setup: NodeSetup {
            runtimes: handlers.iter().map(|handler| RuntimeSetup::in_image(handler)).collect(),
            ..Default::default()
        },
    }
}

pub fn render(fields: Value, handlers: &[&str]) -> Result<String, UserDataError> {
    let cluster = ClusterInfo { name: HOSTILE.into(), ..Default::default() };
    user_data::render(&cluster, &class(fields), &shape("m5.large"), Estimates::default(), &request(handlers))
}

/// Each part's content type and body, by an independent MIME parser.
pub fn parts(text: &str) -> Vec<(String, String)> {
    let document = mailparse::parse_mail(text.as_bytes()).unwrap();
    document
        .subparts
        .iter()
        .map(|part| (part.ctype.mimetype.clone(), String::from_utf8(part.get_body_raw().unwrap()).unwrap()))
        .collect()
}

fn containerd(text: &str) -> toml::Table {
    let config: Value = serde_saphyr::from_str(&parts(text).pop().unwrap().1).unwrap();
    config["spec"]["containerd"]["config"].as_str().unwrap().parse().unwrap()
}

#[test]
fn a_node_gets_its_labels_taints_and_reserves() {
    let settings =
        NodeSettings::read(&render(json!({"kubelet": {"kubeReserved": {"cpu": "0.2"}}}), &[]).unwrap()).unwrap();
    assert_eq!(json!(settings.labels), json!({"team": "a", "karpenter.sh/do-not-sync-taints": "true"}));
    assert_eq!(
        settings.taints.iter().map(Taint::to_string).collect::<Vec<_>>(),
        ["special:NoSchedule", "karpenter.sh/unregistered:NoExecute"]
    );
    assert_eq!(
        json!(settings.kubelet),
        json!({"maxPods": 29, "kubeReserved": {"cpu": "0.2", "memory": "574Mi", "ephemeral-storage": "1Gi"}})
    );
}

#[test]
fn users_text_stays_text() {
    let script = format!("#!/bin/bash\necho é {HOSTILE}\n--tenon-boundaryx--\n");
    let text = render(json!({"userData": script}), &[HOSTILE]).unwrap();
    assert_eq!(parts(&text)[0], ("text/x-shellscript".to_owned(), script));
    let settings = NodeSettings::read(&text).unwrap();
    assert_eq!((parts(&text).len(), settings.cluster.name.as_str()), (2, HOSTILE));
    assert_eq!(Vec::from_iter(settings.runtime_handlers), [HOSTILE]);
}

#[test]
fn the_classs_own_parts_come_first_and_merge() {
    let own = "MIME-Version: 1.0
Content-Type: multipart/mixed; boundary=\"B\"

--B
Content-Type: text/x-shellscript
Content-Transfer-Encoding: base64

ZWNobyBoaQ==
--B
Content-Type: application/node.eks.aws

spec:
  kubelet:
    flags: [--node-labels=own=yes]
    config: {maxPods: 5, allowedUnsafeSysctls: [net.*]}
--B--
";
    let text = render(json!({"userData": own}), &[]).unwrap();
    let settings = NodeSettings::read(&text).unwrap();
    assert_eq!((parts(&text).len(), parts(&text)[0].1.as_str()), (3, "echo hi"));
    assert_eq!(
        (settings.kubelet.max_pods, settings.labels["own"].as_str(), settings.labels["team"].as_str()),
        (Some(29), "yes", "a")
    );
    assert_eq!(settings.allowed_unsafe_sysctls, ["net.*"]);
}

#[test]
fn handlers_use_the_schema_that_the_merged_config_will_have() {
    let config = containerd(&render(json!({}), &["sysbox-runc", "runsc", "kata-qemu-runtime-rs", "runc"]).unwrap());
    let runtimes = json!(config["plugins"]["io.containerd.grpc.v1.cri"]["containerd"]["runtimes"]);
    let sysbox = json!({"runtime_type": "io.containerd.runc.v2", "options": {"BinaryName": "/usr/bin/sysbox-runc", "SystemdCgroup": true}});
    assert_eq!((&runtimes["sysbox-runc"], &runtimes["runc"]), (&sysbox, &Value::Null));
    assert_eq!(runtimes["runsc"]["runtime_type"], "io.containerd.runsc.v1");
    let (file, text) =
        (runtimes["runsc"]["options"]["ConfigPath"].as_str().unwrap(), render(json!({}), &["runsc"]).unwrap());
    assert!(text.contains(&format!(">{file}")) && text.contains(r#"systemd-cgroup = "true""#), "{text}");
    assert_eq!(runtimes["kata-qemu-runtime-rs"]["runtime_path"], "/opt/kata/runtime-rs/bin/containerd-shim-kata-v2");

    let own = "spec:\n  containerd:\n    config: |\n      [plugins.'io.containerd.cri.v1.images']\n";
    let config = containerd(&render(json!({"userData": own}), &["runsc"]).unwrap());
    assert_eq!(config["plugins"].as_table().unwrap().keys().collect::<Vec<_>>(), ["io.containerd.cri.v1.runtime"]);
}

#[test]
fn custom_passes_through_and_what_cannot_work_is_refused() {
    assert_eq!(render(json!({"amiFamily": "Custom", "userData": HOSTILE}), &[]).unwrap(), HOSTILE);
    assert!(matches!(render(json!({"userData": "#".repeat(16_000)}), &[]), Err(UserDataError::TooLarge(_))));

    assert!(matches!(
        render(json!({"userData": "Content-Type: multipart/mixed; boundary=B\n\nnothing"}), &[]),
        Err(UserDataError::Malformed(_))
    ));
}

#[test]
fn a_node_config_with_text_in_place_of_a_map_is_refused() {
    for (spec, name) in [("k", "spec"), ("[1]", "spec"), ("{kubelet: 5}", "spec.kubelet")] {
        let refusal = user_data::validate(&class(json!({"userData": format!("kind: NodeConfig\nspec: {spec}")})));
        assert_eq!(refusal, Err(UserDataError::Malformed(format!("{name} of a NodeConfig must be a map"))));
    }
}

fn render_setup(fields: Value, setup: NodeSetup) -> String {
    let cluster = ClusterInfo { name: HOSTILE.into(), ..Default::default() };
    let request = LaunchRequest { setup, ..request(&[]) };
    user_data::render(&cluster, &class(fields), &shape("m5.large"), Estimates::default(), &request).unwrap()
}

fn at_boot(handler: &str, install: &Install) -> RuntimeSetup {
    let runtime = RuntimeSetup::in_image(handler);
    let install = user_data::release(runtime.kind, Some(install)).unwrap();
    RuntimeSetup { source: RuntimeSource::Boot, install: Some(install), ..runtime }
}

fn bash(script: &str) -> std::process::Output {
    std::process::Command::new("bash").args(["-c", script]).output().unwrap()
}

#[test]
fn both_forms_tell_the_kubelet_the_same_and_keep_the_classs_own_sysctls() {
    let read = |family: &str| {
        let own = "#!/bin/sh\necho --allowed-unsafe-sysctls=kernel.shm*\n";
        let setup = NodeSetup { unsafe_sysctls: vec!["net.*".into()], boot_gate: true, ..request(&["runsc"]).setup };
        let found = NodeSettings::read(&render_setup(json!({"amiFamily": family, "userData": own}), setup)).unwrap();
        assert_eq!(found.allowed_unsafe_sysctls, ["kernel.shm*", "net.*"]);
        assert!(found.has_boot_gate);
        (found.cluster.name, json!(found.kubelet), found.labels, found.taints, found.runtime_handlers)
    };
    assert_eq!(read("AL2"), read("AL2023"));
}

#[test]
fn bash_hands_the_bootstrap_script_the_clusters_name_as_it_is() {
    let script = parts(&render_setup(json!({"amiFamily": "AL2"}), NodeSetup::default())).pop().unwrap().1;
    let output = bash(&script.replace("/etc/eks/bootstrap.sh", "printf '%s\\0'"));
    assert_eq!(String::from_utf8(output.stdout).unwrap().split('\0').next(), Some(HOSTILE));
}

/// Runs the user data's scripts with /etc and /var/tmp in a temporary directory. Returns what they printed.
fn install_from_nothing(checksum: &str, steps: &str) -> (bool, String) {
    let install = Install {
        version: "1".into(),
        checksums: [("amd64".into(), checksum.into())].into(),
        url: Some("https://releases.invalid/null".into()),
        mirror: Some("file:///dev/".into()),
        script: Some(steps.into()),
    };
    let setup = NodeSetup { runtimes: vec![at_boot("other", &install)], ..Default::default() };
    let parts = parts(&render_setup(json!({}), setup));
    let scripts = [&*parts[0].1, &*parts[1].1].concat().replace("/etc/tenon", "$root").replace("/var/tmp", "$root");
    let prelude = r#"export root=$(mktemp -d); trap 'rm -r "$root"' EXIT
        systemd-run() { echo "reports $(tail -n 1 "${@: -1}")"; }; export -f systemd-run"#;
    let output = bash(&format!("{prelude}\n{scripts}"));
    (output.status.success(), String::from_utf8(output.stdout).unwrap())
}

#[test]
fn a_download_is_installed_only_if_it_matches_its_checksum_and_each_failure_is_reported() {
    let empty = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
    let steps = "echo \"installed $(wc -c <\"$1\") 'bytes'\"";
    assert_eq!(install_from_nothing(empty, steps), (true, "installed 0 'bytes'\n".into()));
    let failures = [
        (&*"0".repeat(64), steps, "null does not match its checksum"),
        (empty, "echo 'no $(room)' >&2; false; echo installed", "no $(room)"),
        (empty, "exit 3", "the script exited with 3"),
    ];
    for (checksum, steps, report) in failures {
        let (succeeded, output) = install_from_nothing(checksum, steps);
        assert!(
            !succeeded && !output.contains("installed") && output.ends_with(&format!("reports {report}\n")),
            "{output}"
        );
    }
    assert!(user_data::release(RuntimeKind::GVisor, None).unwrap_err().contains("install.checksums"));
}

#[test]
fn two_installs_and_the_boot_gate_leave_room_for_the_users_own_data() {
    let runtimes = ["sysbox-runc", "kata-qemu-runtime-rs"].map(|handler| at_boot(handler, &Install::default())).into();
    let setup = NodeSetup { runtimes, boot_gate: true, ..Default::default() };
    let text = render_setup(json!({"amiFamily": "AL2"}), setup);
    assert!(text.len() < 12_000 && text.find("sysbox-ce_").unwrap() < text.find("/etc/eks/bootstrap.sh").unwrap());
}
