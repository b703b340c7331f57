//! What has to be written on a Node for it to be as the reboot guard wants it.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tenon_api::keys;
use tenon_api::node_profile::OnReboot;
use tenon_model::{Boot, Hold, Node, NodeRecord, Phase};

use super::guard::{Verdict, own_holds};
use super::holds;
use crate::node_write::{Edit, NodeWrite};

/// Its hold, and the record of its boot.
pub fn state(node: &Node, record: &NodeRecord, verdict: &Verdict, brief_hold: Duration, now: Timestamp) -> NodeWrite {
    let own = own_holds(node);
    let is_new_boot = verdict.boot.as_ref().map(|boot| &boot.id) != record.boot.as_ref().map(|boot| &boot.id);
    let is_doomed = verdict.boot.as_ref().is_some_and(|boot| boot.phase == Phase::Rebooted)
        && node.profile.as_ref().is_some_and(|profile| profile.on_reboot == OnReboot::Replace);
    let kept = record.brief_until().filter(|_| !is_new_boot && record.is_held_for(&own));
    let until = kept.unwrap_or(if is_doomed { now } else { now.checked_add(brief_hold).unwrap_or(Timestamp::MAX) });
    let wanted = verdict.hold.as_ref().and_then(|(reason, _)| Hold::parse(reason));
    let mut write = holds::change(record, &own, wanted, wanted.map(|_| until));
    if verdict.boot != record.boot {
        write.annotate(keys::BOOT, verdict.boot.as_ref().map(|boot| json!(boot).to_string()));
    }
    if verdict.is_guarded != record.is_annotated(keys::GUARDED) {
        write.annotate(keys::GUARDED, verdict.is_guarded.then(|| "true".to_owned()));
    }
    if record.annotations.contains_key(keys::ENDED_BOOT) && !record.is_between_boots() {
        write.annotate(keys::ENDED_BOOT, None);
    }
    write
}

/// The startup taints, with the record of them. Sent in one patch, none is put back twice or forgotten.
pub fn taints(record: &NodeRecord, verdict: &Verdict) -> Option<NodeWrite> {
    let wanted = &verdict.taints;
    let boot = record.boot.as_ref().filter(|boot| boot.taints != *wanted || (!boot.tainted && !wanted.is_empty()))?;
    let added = wanted.iter().filter(|_| !boot.tainted).cloned().map(Edit::AddTaint);
    let removed = boot.taints.iter().filter(|taint| !wanted.contains(taint)).cloned().map(Edit::RemoveTaint);
    let mut write = NodeWrite::of_edits(added.chain(removed).collect());
    let boot = Boot { tainted: boot.tainted || !wanted.is_empty(), taints: wanted.clone(), ..boot.clone() };
    write.annotate(keys::BOOT, Some(json!(boot).to_string()));
    Some(write)
}
