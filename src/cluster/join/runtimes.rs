//! Joins one of a profile's runtimes with its RuntimeClass, and says whether a pool can have it.

use tenon_api::node_profile;
use tenon_ec2::node_class::{AmiFamily, EC2NodeClassSpec};
use tenon_ec2::user_data;
use tenon_model::{Pool, Runtime};
use tenon_provider::setup::{RuntimeKind, RuntimeSetup, RuntimeSource};
use tenon_provider::{Labels, labels};

use super::daemons;
use crate::store::Cluster;

/// Sysbox's installer selects this label.
const SYSBOX_INSTALL: (&str, &str) = ("sysbox-install", "yes");

pub(crate) fn runtime(given: &node_profile::Runtime, cluster: &Cluster) -> Result<Runtime, String> {
    let name = &given.runtime_class;
    let class = cluster.runtime_classes.named(name).ok_or_else(|| format!("RuntimeClass {name} does not exist"))?;
    let kind = given.kind.unwrap_or(RuntimeKind::of_handler(&class.handler));
    let install = (given.source == RuntimeSource::Boot).then(|| user_data::release(kind, given.install.as_ref()));
    let selector =
        class.scheduling.as_ref().and_then(|scheduling| scheduling.node_selector.clone()).unwrap_or_default();
    let runtime = Runtime {
        class: name.clone(),
        setup: RuntimeSetup {
            handler: class.handler.clone(),
            kind,
            source: given.source,
            containerd: given.containerd.clone(),
            install: install.transpose().map_err(|cause| format!("RuntimeClass {name}: {cause}"))?,
            needs_virtualization: given.needs_virtualization.unwrap_or(kind == RuntimeKind::Kata),
        },
        selected: selector.clone().into_iter().filter(|(key, _)| !labels::is_well_known(key)).collect(),
        selector,
        installer: given.installer.clone().filter(|_| given.source == RuntimeSource::DaemonSet),
        probe: given.probe.clone().unwrap_or_default(),
    };
    user_data::check_handler(&runtime.setup).map_err(|cause| format!("RuntimeClass {name}: {cause}"))?;
    Ok(runtime)
}

/// The labels that the pool's new nodes must be given for it, or why they cannot have it.
pub(crate) fn admit(
    runtime: &Runtime,
    pool: &Pool,
    class: Option<&EC2NodeClassSpec>,
    cluster: &Cluster,
) -> Result<Labels, String> {
    let refusal = |cause: String| format!("NodePool {} cannot have RuntimeClass {}: {cause}", pool.name, runtime.class);
    class.map_or(Ok(()), |class| check_family(runtime, class)).map_err(refusal)?;
    let written = match runtime.has_installer() {
        true => installer_labels(runtime, pool, cluster).map_err(refusal)?,
        false => runtime.selected.clone(),
    };
    if let Some((key, value)) = written.iter().chain(&runtime.selected).find(|(key, value)| pool.rules_out(key, value))
    {
        return Err(format!(
            "RuntimeClass {} needs {key}={value}, which NodePool {} rules out",
            runtime.class, pool.name
        ));
    }
    let (key, value) = SYSBOX_INSTALL;
    if runtime.setup.kind == RuntimeKind::Sysbox
        && !runtime.has_installer()
        && pool.labels.get(key).is_some_and(|ours| ours == value)
    {
        return Err(refusal(format!(
            "its label {key}={value} would have the installer replace Sysbox, and delete its pods"
        )));
    }
    let mut types = pool.instance_types.iter().filter(|known| pool.allows_type(known)).peekable();
    if types.peek().is_some() && !types.any(|known| runtime.runs_on(known)) {
        let what = if runtime.setup.needs_virtualization { "can run virtual machines and " } else { "" };
        return Err(refusal(format!("none of its instance types {what}has an architecture that the runtime is for")));
    }
    Ok(written)
}

fn check_family(runtime: &Runtime, class: &EC2NodeClassSpec) -> Result<(), String> {
    let family = class.family();
    let is_amazon_linux = family == AmiFamily::AL2023
        || (family == AmiFamily::AL2 && class.ami_selector_terms.iter().any(|term| term.alias.is_some()));
    if (family == AmiFamily::Bottlerocket || family.is_windows()) && runtime.setup.handler != "runc" {
        Err(format!("the {family:?} family takes no extra runtime"))
    } else if runtime.setup.kind == RuntimeKind::Sysbox
        && is_amazon_linux
        && runtime.setup.source != RuntimeSource::Image
    {
        Err("Sysbox is only packaged for Ubuntu: select an Ubuntu image, with amiFamily AL2".to_owned())
    } else {
        Ok(())
    }
}

fn installer_labels(runtime: &Runtime, pool: &Pool, cluster: &Cluster) -> Result<Labels, String> {
    let Some(id) = &runtime.installer else {
        let label = (runtime.setup.kind == RuntimeKind::Sysbox).then_some(SYSBOX_INSTALL);
        return Ok(label.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect());
    };
    let set = cluster.daemon_set(id).ok_or_else(|| format!("its installer, DaemonSet {id}, does not exist"))?;
    let daemon = daemons::daemon(set, None, cluster).map_err(|error| error.to_string())?;
    if let Some(taint) = daemon.shape.repelled_by(pool.taints()) {
        return Err(format!("its installer, DaemonSet {id}, does not tolerate the taint {taint}"));
    }
    let selector = tenon_model::pod::daemon::template(set).ok().and_then(|spec| spec.node_selector.clone());
    Ok(selector.into_iter().flatten().filter(|(key, _)| !labels::is_well_known(key)).collect())
}
