//! The bootstrap-script form of user data, for AL2 and Ubuntu: written, and read back.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tenon_provider::{Effect, Taint};

use super::mime::Part;
use super::shell::{quote, script};
use super::{ClusterInfo, Joining, NodeSettings, UserDataError, containerd};
use crate::node_class::EC2NodeClassSpec;

const PROGRAM: &str = "/etc/eks/bootstrap.sh";

/// The script regenerates containerd's configuration from a template: Ubuntu's, or AL2's.
const ADD_HANDLER: &str = r#"add_handler() {
  for template in /usr/local/share/eks/containerd-config.toml /etc/eks/containerd/containerd-config.toml; do
    if [ -f "$template" ] && ! grep -qF -e "runtimes.$1]" "$template"; then printf '\n%s' "$2" >>"$template"; fi
  done
}
"#;

/// Fields of the kubelet's file, each with its flag and what joins a key to its value there.
const FLAGS: [(&str, &str, char); 13] = [
    ("allowedUnsafeSysctls", "--allowed-unsafe-sysctls", ','),
    ("clusterDNS", "--cluster-dns", ','),
    ("cpuCFSQuota", "--cpu-cfs-quota", ' '),
    ("evictionHard", "--eviction-hard", '<'),
    ("evictionMaxPodGracePeriod", "--eviction-max-pod-grace-period", ' '),
    ("evictionSoft", "--eviction-soft", '<'),
    ("evictionSoftGracePeriod", "--eviction-soft-grace-period", '='),
    ("imageGCHighThresholdPercent", "--image-gc-high-threshold", ' '),
    ("imageGCLowThresholdPercent", "--image-gc-low-threshold", ' '),
    ("kubeReserved", "--kube-reserved", '='),
    ("maxPods", "--max-pods", ' '),
    ("podsPerCore", "--pods-per-core", ' '),
    ("systemReserved", "--system-reserved", '='),
];

pub fn part(
    cluster: &ClusterInfo,
    class: &EC2NodeClassSpec,
    joining: &Joining,
    earlier: &[Part],
) -> Result<Part, UserDataError> {
    let mut body = String::new();
    for runtime in containerd::configured(joining.setup) {
        let table = containerd::handlers_toml([runtime], &[]).unwrap_or_default();
        body += &format!("add_handler {} {}\n", quote(&runtime.handler)?, quote(&table)?);
    }
    if !body.is_empty() {
        body.insert_str(0, ADD_HANDLER);
    }
    // A flag would override what a script of the class writes into the kubelet's file.
    let is_left = class.kubelet.as_ref().is_none_or(|kubelet| kubelet.kube_reserved.is_empty())
        && earlier.iter().any(|part| part.text.contains("kubeReserved"));
    let flags = kubelet_flags(joining, is_left.then_some("kubeReserved").as_slice())?;
    let mut words = vec![PROGRAM, &cluster.name];
    words.extend(["--apiserver-endpoint", &cluster.api_server_endpoint]);
    words.extend(["--b64-cluster-ca", &cluster.certificate_authority]);
    if cluster.cidr.contains(':') {
        words.extend(["--ip-family", "ipv6", "--service-ipv6-cidr", &cluster.cidr]);
    }
    words.extend(joining.kubelet.cluster_dns.first().into_iter().flat_map(|address| ["--dns-cluster-ip", address]));
    words.extend(class.instance_store_policy.into_iter().flat_map(|_| ["--local-disks", "raid0"]));
    words.extend(["--use-max-pods", "false", "--kubelet-extra-args", &flags]);
    body += &words.into_iter().map(quote).collect::<Result<Vec<_>, _>>()?.join(" ");
    Ok(script(&(body + "\n")))
}

pub(super) fn kubelet_flags(joining: &Joining, left_out: &[&str]) -> Result<String, UserDataError> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let taints: Vec<String> = joining.taints.iter().map(Taint::to_string).collect();
    let mut flags = vec![("--node-labels", joining.label_list()), ("--register-with-taints", taints.join(","))];
    let config = joining.kubelet_file();
    for (field, flag, joiner) in FLAGS.into_iter().filter(|(field, ..)| !left_out.contains(field)) {
        let entries: Vec<String> = match &config[field] {
            Value::Null => continue,
            Value::Object(map) => map.iter().map(|(key, value)| format!("{key}{joiner}{}", text(value))).collect(),
            Value::Array(list) => list.iter().map(text).collect(),
            scalar => vec![text(scalar)],
        };
        flags.push((flag, entries.join(",")));
    }
    // The image's script hands these to systemd or to a shell again, so no quoting here could protect them.
    let is_plain = |value: &str| value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.,/:=<%*+".contains(c));
    let spell = |(flag, value): (&str, String)| match is_plain(&value) {
        true => Ok(format!("{flag}=\"{value}\"")),
        false => Err(UserDataError::Malformed(format!("{value:?} cannot be passed in the kubelet's {flag}"))),
    };
    Ok(flags.into_iter().map(spell).collect::<Result<Vec<_>, _>>()?.join(" "))
}

/// Takes the settings from a script that calls the bootstrap program. Other scripts change nothing.
pub fn read(script: &str, settings: &mut NodeSettings) -> Result<(), UserDataError> {
    let words = shlex::split(script).unwrap_or_default();
    let Some(start) = words.iter().rposition(|word| word == PROGRAM) else { return Ok(()) };
    let after = |name: &str| words[start..].iter().skip_while(|word| *word != name).nth(1).cloned().unwrap_or_default();
    settings.cluster = ClusterInfo {
        name: after(PROGRAM),
        api_server_endpoint: after("--apiserver-endpoint"),
        certificate_authority: after("--b64-cluster-ca"),
        cidr: after("--service-ipv6-cidr"),
    };
    settings.looks_cluster_up = settings.cluster.api_server_endpoint.is_empty();
    for call in words[..start].windows(3).filter(|call| call[0] == "add_handler") {
        settings.read_containerd(&call[2])?;
    }
    read_flags(&after("--kubelet-extra-args"), settings)
}

pub(super) fn read_flags(flags: &str, settings: &mut NodeSettings) -> Result<(), UserDataError> {
    settings.kubelet_flags = shlex::split(flags).unwrap_or_default();
    let mut file = json!({});
    for flag in settings.kubelet_flags.clone() {
        settings.read_flag(&flag);
        let (name, value) = flag.split_once('=').unwrap_or_default();
        let entries = value.split(',').filter(|entry| !entry.is_empty());
        if name == "--register-with-taints" {
            settings.taints = entries.filter_map(taint).collect();
        } else if let Some((field, _, joiner)) = FLAGS.iter().find(|(_, flag, _)| *flag == name) {
            file[field] = match joiner {
                ' ' => serde_json::from_str(value).unwrap_or_default(),
                ',' => entries.collect(),
                _ => json!(entries.filter_map(|entry| entry.split_once(*joiner)).collect::<BTreeMap<_, _>>()),
            };
        }
    }
    settings.kubelet = serde_json::from_value(file).map_err(UserDataError::malformed)?;
    Ok(())
}

fn taint(text: &str) -> Option<Taint> {
    let (pair, effect) = text.rsplit_once(':')?;
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    Some(Taint { value: value.to_owned(), ..Taint::new(key, Effect::parse(effect)?) })
}
