//! The one place that decides whether a node is cordoned.
//!
//! Each part of Tenon adds and lifts only its own reasons. The node opens when none is left.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tenon_api::keys;
use tenon_model::{Hold, NodeRecord};
use tenon_provider::{Effect, Taint};

use crate::node_write::{Edit, NodeWrite};

/// The holds that keep a new node for the pods that were planned for it.
const BEFORE_OPENING: [Hold; 2] = [Hold::Startup, Hold::Replacement];

pub fn add(node: &NodeRecord, hold: Hold) -> NodeWrite {
    change(node, &[], Some(hold), None)
}

pub fn lift(node: &NodeRecord, holds: &[Hold]) -> NodeWrite {
    change(node, holds, None, None)
}

/// Ends a new node's wait for its pods.
pub fn open(node: &NodeRecord) -> NodeWrite {
    lift(node, &BEFORE_OPENING)
}

/// Lifts the startup hold for one pod, or with `None` puts it back.
pub fn let_in(node: &NodeRecord, pod: Option<&str>) -> NodeWrite {
    let mut write = if pod.is_some() { lift(node, &[Hold::Startup]) } else { add(node, Hold::Startup) };
    write.annotate(keys::OPEN_FOR, pod.map(str::to_owned));
    write
}

/// Whether [`open`] would let pods onto the node.
pub fn would_open(node: &NodeRecord) -> bool {
    node.hold().is_some()
        && node.holds().all(|hold| BEFORE_OPENING.contains(&hold))
        && !node.is_annotated(keys::KEEP_CORDONED)
}

/// Pending pods count on the node's room until `brief_until`, if the hold that is added is the one to show.
pub fn change(node: &NodeRecord, lifted: &[Hold], added: Option<Hold>, brief_until: Option<Timestamp>) -> NodeWrite {
    let before: BTreeSet<Hold> = node.holds().collect();
    let after: BTreeSet<Hold> = before.iter().copied().filter(|hold| !lifted.contains(hold)).chain(added).collect();
    let shown = after.first().copied();
    let until = match shown {
        _ if shown == added => brief_until,
        _ if shown == node.shown_hold() => node.brief_until(),
        _ => None,
    };
    let is_as_wanted = after == before && (added.is_none() || (node.cordoned && until == node.brief_until()));
    let mut write = NodeWrite::default();
    if is_as_wanted || node.has_foreign_cordon() {
        return write;
    }
    let others: Vec<&str> = after.iter().skip(1).map(|hold| hold.as_str()).collect();
    write.annotate(keys::HOLD, shown.map(|hold| hold.as_str().to_owned()));
    write.annotate(keys::OTHER_HOLDS, (!others.is_empty()).then(|| others.join(",")));
    write.annotate(keys::BRIEF_UNTIL, until.map(|until| until.to_string()));
    if shown.is_some() {
        write.patch["spec"] = json!({"unschedulable": true});
    } else if !node.is_annotated(keys::KEEP_CORDONED) {
        write.patch["spec"] = json!({"unschedulable": null});
        // This saves pods a failed attempt. If it is refused, Kubernetes removes the taint a moment later.
        write.edits.push(Edit::RemoveTaint(Taint::new(Taint::CORDON, Effect::NoSchedule)));
    }
    write
}
