//! Scripts that prepare a machine before its kubelet starts: runtime installs, and the boot gate.

use tenon_provider::setup::{Install, NodeSetup, RuntimeKind, RuntimeSetup, RuntimeSource};

use super::mime::Part;
use super::shell::{quote, script, write_file};
use super::{UserDataError, containerd};

pub const BOOT_GATE_UNIT: &str = "tenon-boot-gate.service";

/// One part for each job, so that a failure in one does not skip the others.
pub fn parts(setup: &NodeSetup, arch: &str) -> Result<Vec<Part>, UserDataError> {
    let mut parts = Vec::new();
    let at_boot: Vec<_> = setup.runtimes.iter().filter(|runtime| runtime.source == RuntimeSource::Boot).collect();
    let mut files = String::new();
    if !at_boot.is_empty() {
        files += &write_file("/etc/tenon/download.sh", include_str!("../../host/download.sh"))?;
        files += &write_file("/etc/tenon/install.sh", include_str!("../../host/install.sh"))?;
        files += &write_file("/etc/tenon/report_failure.py", include_str!("../../host/report_failure.py"))?;
    }
    if setup.boot_gate {
        files += &write_file("/etc/tenon/boot_gate.py", include_str!("../../host/boot_gate.py"))?;
        let unit = include_str!("../../host/tenon-boot-gate.service");
        files += &write_file(&format!("/etc/systemd/system/{BOOT_GATE_UNIT}"), unit)?;
        files += &format!("systemctl enable {BOOT_GATE_UNIT}\n");
    }
    if !files.is_empty() {
        files += &write_file("/etc/tenon/node_api.py", include_str!("../../host/node_api.py"))?;
    }
    if containerd::needs_runsc_file(setup) {
        files += &write_file(containerd::RUNSC_FILE, containerd::RUNSC_SETTINGS)?;
    }
    parts.extend((!files.is_empty()).then(|| script(&format!("mkdir -p /etc/tenon\n{files}"))));
    for runtime in at_boot {
        let part = script(&install(runtime, arch)?);
        // Several of Kata's handlers share one download.
        if parts.iter().all(|known| known.text != part.text) {
            parts.push(part);
        }
    }
    Ok(parts)
}

fn install(runtime: &RuntimeSetup, arch: &str) -> Result<String, UserDataError> {
    let unsupported = |what: &str| UserDataError::Unsupported(format!("the runtime {} {what}", runtime.handler));
    let install = runtime.install.as_ref().ok_or_else(|| unsupported("has nothing to install"))?;
    let checksum = install.checksums.get(arch).ok_or_else(|| unsupported(&format!("has no checksum for {arch}")))?;
    let (url, steps) = recipe(runtime.kind, install).ok_or_else(|| unsupported("needs a url and a script"))?;
    let machine = if arch == "arm64" { "aarch64" } else { "x86_64" };
    let mut url = url.replace("{version}", &install.version).replace("{arch}", arch).replace("{machine}", machine);
    if let Some(mirror) = &install.mirror {
        let path = url.splitn(4, '/').nth(3).unwrap_or_default();
        url = format!("{}/{path}", mirror.trim_end_matches('/'));
    }
    Ok(format!("bash /etc/tenon/install.sh {} {} {}\n", quote(&url)?, quote(checksum)?, quote(steps)?))
}

/// The URL and the script: the profile's own, or else those of a runtime that is known by name.
fn recipe(kind: RuntimeKind, install: &Install) -> Option<(&str, &str)> {
    let known = match kind {
        RuntimeKind::Sysbox => Some((
            "https://github.com/nestybox/sysbox/releases/download/v{version}/sysbox-ce_{version}.linux_{arch}.deb",
            include_str!("../../host/sysbox.sh"),
        )),
        RuntimeKind::GVisor => Some((
            "https://storage.googleapis.com/gvisor/releases/release/{version}/{machine}/gvisor.tar.bz2",
            include_str!("../../host/gvisor.sh"),
        )),
        RuntimeKind::Kata => Some((
            "https://github.com/kata-containers/kata-containers/releases/download/{version}/kata-static-{version}-{arch}.tar.zst",
            include_str!("../../host/kata.sh"),
        )),
        RuntimeKind::Other => None,
    };
    let (url, steps) = known.unzip();
    install.url.as_deref().or(url).zip(install.script.as_deref().or(steps))
}

/// What `Boot` installs: the profile's release, or else a pinned one. `Err` says what is lacking.
pub fn release(kind: RuntimeKind, given: Option<&Install>) -> Result<Install, String> {
    let (version, checksums): (&str, &[(&str, &str)]) = match kind {
        RuntimeKind::Sysbox => (
            "0.7.1",
            &[
                ("amd64", "9d6d5484f980d0a17f86c492c1262015c2afb66280bdb97215b79fde6a0261c5"),
                ("arm64", "04ca894ae0b53f0fa54eaacc173ce40363c9a95ea5450f773716a84ef650a69b"),
            ],
        ),
        RuntimeKind::Kata => {
            ("4.1.0", &[("amd64", "3dc6b69c4acb787b967b04b64599a20d02a8beb1a8eaab3084110df9d0b08c96")])
        }
        RuntimeKind::GVisor | RuntimeKind::Other => ("", &[]),
    };
    let mut install = given.cloned().unwrap_or_default();
    if install.version.is_empty() {
        install.version = version.to_owned();
    }
    if install.version == version && install.checksums.is_empty() {
        install.checksums = checksums.iter().map(|(arch, sum)| ((*arch).to_owned(), (*sum).to_owned())).collect();
    }
    let is_sound = |(arch, sum): (&String, &String)| {
        ["amd64", "arm64"].contains(&arch.as_str())
            && [64, 128].contains(&sum.len())
            && sum.chars().all(|c| c.is_ascii_hexdigit())
    };
    if install.version.is_empty() || install.checksums.is_empty() {
        Err("source Boot needs install.version and install.checksums".to_owned())
    } else if !install.checksums.iter().all(is_sound) {
        Err("install.checksums takes a SHA-256 or SHA-512 in hexadecimal, for amd64 and arm64".to_owned())
    } else if recipe(kind, &install).is_none() {
        Err("source Boot needs install.url and install.script for a runtime that Tenon does not know".to_owned())
    } else {
        Ok(install)
    }
}

/// From 4.1 on, Kata's usual archive has only the Rust shim.
pub fn check_handler(runtime: &RuntimeSetup) -> Result<(), String> {
    let is_usual = runtime.kind == RuntimeKind::Kata && runtime.containerd.is_none();
    let Some(install) = runtime.install.as_ref().filter(|install| is_usual && install.url.is_none()) else {
        return Ok(());
    };
    let is_recent = install.version.split('.').map(|number| number.parse().unwrap_or(0)).ge([4, 1]);
    match is_recent && !containerd::has_rust_shim(&runtime.handler) {
        true => Err(format!(
            "kata-static {} lacks the Go shim that the handler {} needs: use kata-qemu-runtime-rs, \
             or name the kata-go-static archive in install.url and install.checksums",
            install.version, runtime.handler
        )),
        false => Ok(()),
    }
}
