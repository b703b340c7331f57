//! Merges the NodeProfiles of one pool or node, and says what keeps one from taking effect.

use kube::ResourceExt;
use tenon_api::NodeProfile;
use tenon_api::node_profile::{DaemonRepair, OnReboot};
use tenon_ec2::node_class::{AmiFamily, EC2NodeClassSpec};
use tenon_model::{Pool, Profile, Runtime};
use tenon_provider::setup::{RuntimeKind, RuntimeSource};
use tenon_provider::{Labels, Resources, Taint, labels, sysctl};

use super::devices::expected;
use super::runtimes;
use crate::store::Cluster;

/// Lists add up, and the strictest or largest of other settings counts. `admit` may refuse a runtime.
pub(crate) fn merge<'a>(
    sources: impl Iterator<Item = &'a NodeProfile>,
    cluster: &Cluster,
    mut admit: impl FnMut(&Runtime) -> Result<(), String>,
) -> Option<Profile> {
    let mut merged = Profile {
        names: Vec::new(),
        runtimes: Vec::new(),
        expected_labels: Labels::new(),
        sysctls: Vec::new(),
        gates: Vec::new(),
        on_reboot: OnReboot::Ignore,
        headroom: Resources::default(),
        repairs_daemons: true,
        problems: Vec::new(),
    };
    for source in sources {
        let (name, spec) = (source.name_any(), &source.spec);
        let mut outcomes = vec![add_headroom(&mut merged, source)];
        for given in &spec.runtimes {
            outcomes.push(
                runtimes::runtime(given, cluster).and_then(|runtime| add_runtime(&mut merged, runtime, &mut admit)),
            );
        }
        for pattern in &spec.unsafe_sysctls {
            outcomes.push(sysctl::check_pattern(pattern).map(|pattern| merged.sysctls.push(pattern)));
        }
        for (key, value) in &spec.expected_labels {
            outcomes.push(expect(&mut merged, key, value));
        }
        merged.gates.extend(spec.gates.iter().cloned());
        merged.on_reboot = merged.on_reboot.max(spec.on_reboot);
        merged.repairs_daemons &= spec.daemon_repair == DaemonRepair::Enabled;
        merged.problems.extend(outcomes.into_iter().filter_map(|outcome| Some((name.clone(), outcome.err()?))));
        merged.names.push(name);
    }
    // Reordering a list must not look like a change to nodes that were launched with it.
    merged.runtimes.sort_by(|a, b| (&a.setup.handler, &a.class).cmp(&(&b.setup.handler, &b.class)));
    merged.sysctls.sort();
    merged.sysctls.dedup();
    (!merged.names.is_empty()).then_some(merged)
}

/// For a pool of Windows nodes.
pub(super) fn refuse_sysctls(profile: &mut Profile, pool: &str, cluster: &Cluster) {
    let sources = profile
        .names
        .iter()
        .filter(|name| cluster.profiles.named(name).is_some_and(|it| !it.spec.unsafe_sysctls.is_empty()));
    let problem = format!("NodePool {pool} cannot have unsafeSysctls: Windows has no sysctls");
    profile.problems.extend(sources.map(|name| (name.clone(), problem.clone())));
    profile.sysctls.clear();
}

fn add_runtime(
    profile: &mut Profile,
    runtime: Runtime,
    admit: &mut impl FnMut(&Runtime) -> Result<(), String>,
) -> Result<(), String> {
    let handler = &runtime.setup.handler;
    if profile.runtimes.iter().any(|known| known.setup.handler == *handler && known.setup != runtime.setup) {
        return Err(format!("the handler {handler} is described twice, in different ways"));
    }
    admit(&runtime)?;
    if runtime.has_installer() {
        profile.expected_labels.extend(runtime.selected.clone());
    }
    if profile.runtimes.iter().all(|known| known.class != runtime.class) {
        profile.runtimes.push(runtime);
    }
    Ok(())
}

fn expect(profile: &mut Profile, key: &str, value: &str) -> Result<(), String> {
    if !labels::is_valid_key(key) || !labels::is_valid_value(value) || labels::is_well_known(key) {
        return Err(format!("expectedLabels: {key:?}: {value:?} is not a label that an agent could set"));
    }
    profile.expected_labels.insert(key.to_owned(), value.to_owned());
    Ok(())
}

fn add_headroom(profile: &mut Profile, source: &NodeProfile) -> Result<(), String> {
    let mut headroom = Resources::parse(&source.spec.daemon_headroom)
        .map_err(|(name, cause)| format!("daemonHeadroom.{name}: {cause}"))?;
    if let Some((name, _)) = headroom.extended().next() {
        return Err(format!("daemonHeadroom.{name}: only cpu, memory, ephemeral-storage and pods can be kept free"));
    }
    // The placeholder that keeps the room is a pod itself.
    if headroom != Resources::default() {
        headroom.pods = headroom.pods.max(1);
    }
    profile.headroom.raise_to(&headroom);
    Ok(())
}

impl Cluster {
    /// What stops a NodeProfile from taking effect in full.
    pub fn profile_problems(&self, source: &NodeProfile, pools: &[Pool]) -> Vec<String> {
        let alone = merge([source].into_iter(), self, |_| Ok(()));
        let named = pools.iter().filter_map(|pool| pool.profile.as_deref()).chain(&alone);
        let mut problems: Vec<String> = named
            .flat_map(|profile| &profile.problems)
            .filter(|(name, _)| *name == source.name_any())
            .map(|(_, problem)| problem.clone())
            .collect();
        let absent = source.spec.node_pools.iter().filter(|name| pools.iter().all(|pool| pool.name != **name));
        problems.extend(absent.map(|name| format!("NodePool {name} does not exist")));
        let absent = source.spec.gates.iter().filter(|gate| self.daemon_set(&gate.daemon_set).is_none());
        problems.extend(
            absent.map(|gate| format!("DaemonSet {} does not exist, so its gate cannot pass", gate.daemon_set)),
        );
        let declared = self.declared_devices.get(&source.name_any()).into_iter().flatten();
        problems.extend(
            declared.filter_map(|it| Some(format!("its devices of {}: {}", it.driver, expected::slice_of(it).err()?))),
        );
        problems.sort();
        problems.dedup();
        problems
    }

    /// What a NodeProfile relies on its user for.
    pub fn profile_duties(&self, source: &NodeProfile, pools: &[Pool]) -> Vec<String> {
        let Some(profile) = merge([source].into_iter(), self, |_| Ok(())) else { return Vec::new() };
        let unselective = profile.runtimes.iter().filter(|runtime| runtime.selector.is_empty());
        let mut duties: Vec<String> = unselective
            .map(|runtime| {
                format!(
                    "RuntimeClass {} needs a nodeSelector, or the scheduler will put its pods on any node",
                    runtime.class
                )
            })
            .collect();
        for pool in pools.iter().filter(|pool| source.spec.node_pools.contains(&pool.name)) {
            let class = self.classes.named(&pool.source.spec.template.spec.node_class_ref.name);
            let needs = class.map(|class| family_duties(&profile, &class.spec)).unwrap_or_default();
            duties.extend(needs.into_iter().map(|need| format!("NodePool {}: {need}", pool.name)));
        }
        duties
    }
}

fn family_duties(profile: &Profile, class: &EC2NodeClassSpec) -> Vec<String> {
    match class.family() {
        AmiFamily::Custom => {
            let mut steps = vec![format!("register the node with the taint {}:NoExecute", Taint::UNREGISTERED)];
            for runtime in profile.runtimes.iter().filter(|runtime| !runtime.has_installer()) {
                let verb =
                    if runtime.setup.source == RuntimeSource::Boot { "install and configure" } else { "configure" };
                steps.push(format!("{verb} the containerd handler {}", runtime.setup.handler));
            }
            if !profile.sysctls.is_empty() {
                steps.push(format!("allow the unsafe sysctls {}", profile.sysctls.join(",")));
            }
            if profile.guards_reboots() {
                steps.push("install the boot gate".to_owned());
            }
            vec![format!("under the Custom family, your user data must {}", steps.join(", and "))]
        }
        AmiFamily::AL2023 if profile.runtimes.iter().any(|runtime| runtime.setup.kind == RuntimeKind::Sysbox) => {
            vec!["Sysbox has no package for AL2023, so your image must have a build from source".to_owned()]
        }
        family if (family == AmiFamily::Bottlerocket || family.is_windows()) && profile.guards_reboots() => {
            vec![format!("{family:?} cannot run the boot gate, so a fast reboot is only seen once the kubelet is back")]
        }
        _ => Vec::new(),
    }
}
