//! The disks that guests boot from. `NAME.img` is the image `NAME`, with the ID `ami-NAME`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use tenon_ec2::node_class::AmiTerm;

use crate::process::STATE;

pub const KERNEL: &str = "vmlinuz";
pub const INITRD: &str = "initrd.img";
const DEFAULT: &str = "default.img";
pub const REQUIRED: [&str; 3] = [KERNEL, INITRD, DEFAULT];

fn link(sandbox: &Path) -> PathBuf {
    sandbox.join(STATE).join("images")
}

/// Lets the provider, in the controller's process, find them.
pub fn offer(sandbox: &Path, images: &Path) -> Result<()> {
    Ok(std::os::unix::fs::symlink(images, link(sandbox))?)
}

/// The ID of the last image, by name, that a term selects: by its ID, or by a name that may end in `*`.
pub fn selected(sandbox: &Path, terms: &[AmiTerm]) -> Option<String> {
    let files = link(sandbox).read_dir().ok()?.flatten().filter(|file| file.file_name() != INITRD);
    let names = files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".img")?.to_owned()));
    let selects = |term: &AmiTerm, name: &str| match term.name.as_deref() {
        Some(wanted) => wanted.strip_suffix('*').map_or(wanted == name, |start| name.starts_with(start)),
        None => term.id.as_deref().and_then(|id| id.strip_prefix("ami-")) == Some(name),
    };
    names.filter(|name| terms.iter().any(|term| selects(term, name))).max().map(|name| format!("ami-{name}"))
}

pub fn disk(images: &Path, id: &str) -> PathBuf {
    let named = id.strip_prefix("ami-").map(|name| images.join(format!("{name}.img")));
    named.filter(|file| file.is_file()).unwrap_or_else(|| images.join(DEFAULT))
}
