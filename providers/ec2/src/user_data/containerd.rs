//! containerd's configuration for extra runtime handlers.

use tenon_provider::setup::{HandlerConfig, NodeSetup, RuntimeKind, RuntimeSetup, RuntimeSource};
use toml::{Table, Value};

use super::mime::{NODE_CONFIG, Part};

const SCHEMA_2_PLUGIN: &str = "io.containerd.grpc.v1.cri";
const SCHEMA_3_PLUGIN: &str = "io.containerd.cri.v1.runtime";
pub const RUNSC_FILE: &str = "/etc/tenon/runsc.toml";
/// EKS's kubelets have systemd's cgroups. Unless it is told so, runsc runs outside the pod's, and no limit holds.
pub const RUNSC_SETTINGS: &str = "[runsc_config]\nsystemd-cgroup = \"true\"\n";

/// Whether a handler's table names [`RUNSC_FILE`].
pub fn needs_runsc_file(setup: &NodeSetup) -> bool {
    configured(setup).any(|runtime| runtime.kind == RuntimeKind::GVisor && runtime.containerd.is_none())
}

/// The runtimes that Tenon configures. An installer configures its own, and every image has runc.
pub fn configured(setup: &NodeSetup) -> impl Iterator<Item = &RuntimeSetup> {
    setup.runtimes.iter().filter(|runtime| runtime.source != RuntimeSource::DaemonSet && runtime.handler != "runc")
}

/// The TOML that adds these handlers, or `None` when there are none to add.
pub fn handlers_toml<'a>(runtimes: impl IntoIterator<Item = &'a RuntimeSetup>, own_parts: &[Part]) -> Option<String> {
    let runtimes: Table =
        runtimes.into_iter().map(|runtime| (runtime.handler.clone(), handler(runtime).into())).collect();
    if runtimes.is_empty() {
        return None;
    }
    // Schema 2 works on containerd 1.7 and 2.x. But once the merged text has a schema 3 name,
    // nodeadm writes a schema 3 file, in which containerd ignores schema 2 tables.
    let schema_3 = own_parts.iter().any(|part| {
        part.content_type == NODE_CONFIG
            && [SCHEMA_3_PLUGIN, "io.containerd.cri.v1.images"].iter().any(|name| part.text.contains(name))
    });
    let plugin = if schema_3 { SCHEMA_3_PLUGIN } else { SCHEMA_2_PLUGIN };
    let path = ["runtimes", "containerd", plugin, "plugins"];
    Some(path.into_iter().fold(runtimes, |inner, key| table([(key, inner.into())])).to_string())
}

/// The handlers that a containerd configuration defines, in either schema.
pub fn handlers_in(config: &Table) -> impl Iterator<Item = &String> {
    [SCHEMA_2_PLUGIN, SCHEMA_3_PLUGIN]
        .into_iter()
        .filter_map(|plugin| config.get("plugins")?.get(plugin)?.get("containerd")?.get("runtimes")?.as_table())
        .flat_map(Table::keys)
}

fn handler(runtime: &RuntimeSetup) -> Table {
    let like_runc = |binary: &str| {
        let options = table([("BinaryName", format!("/usr/bin/{binary}").into()), ("SystemdCgroup", true.into())]);
        table([("runtime_type", "io.containerd.runc.v2".into()), ("options", options.into())])
    };
    match (&runtime.containerd, runtime.kind) {
        (Some(config), _) => described(config),
        (None, RuntimeKind::GVisor) => {
            let options =
                table([("TypeUrl", "io.containerd.runsc.v1.options".into()), ("ConfigPath", RUNSC_FILE.into())]);
            table([("runtime_type", "io.containerd.runsc.v1".into()), ("options", options.into())])
        }
        (None, RuntimeKind::Kata) => kata(&runtime.handler),
        (None, RuntimeKind::Sysbox) => like_runc("sysbox-runc"),
        (None, RuntimeKind::Other) => like_runc(&runtime.handler),
    }
}

fn described(config: &HandlerConfig) -> Table {
    let typed = |text: &str| match (text.parse::<bool>(), text.parse::<i64>()) {
        (Ok(flag), _) => Value::from(flag),
        (_, Ok(number)) => number.into(),
        _ => text.into(),
    };
    let options: Table = config.options.iter().map(|(key, value)| (key.clone(), typed(value))).collect();
    let fields = [
        ("runtime_type", Some(Value::from(config.runtime_type.as_str()))),
        ("runtime_path", config.runtime_path.as_deref().map(Value::from)),
        ("privileged_without_host_devices", config.privileged_without_host_devices.then_some(true.into())),
        ("options", (!options.is_empty()).then_some(options.into())),
    ];
    fields.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}

fn kata_variant(handler: &str) -> &str {
    handler.strip_prefix("kata-").unwrap_or("qemu-runtime-rs")
}

/// Kata has two shims, one in Go and one in Rust.
pub fn has_rust_shim(handler: &str) -> bool {
    kata_variant(handler).ends_with("runtime-rs") || kata_variant(handler) == "dragonball"
}

/// Paths are those of Kata's static release, unpacked in /opt/kata.
fn kata(name: &str) -> Table {
    let (variant, shim) = (kata_variant(name), if has_rust_shim(name) { "runtime-rs/" } else { "" });
    let config = format!("/opt/kata/share/defaults/kata-containers/{shim}configuration-{variant}.toml");
    table([
        ("runtime_type", format!("io.containerd.{name}.v2").into()),
        ("runtime_path", format!("/opt/kata/{shim}bin/containerd-shim-kata-v2").into()),
        ("privileged_without_host_devices", true.into()),
        ("options", table([("ConfigPath", config.into())]).into()),
    ])
}

fn table<const N: usize>(entries: [(&str, Value); N]) -> Table {
    entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}
