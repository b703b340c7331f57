//! What must change on each kind of object. Once those changes are made, there are none.

use std::collections::HashSet;

use serde_json::{Map, Value, json};
use tenon_api::keys;
use tenon_model::{Boot, sysctls};
use tenon_planner::disruption::surge;
use tenon_provider::Taint;

const OWN_CONDITIONS: [&str; 5] = [
    keys::DAEMONS_BOUND,
    keys::DISRUPTION_BLOCKED,
    keys::WRITES_ACCEPTED,
    keys::FIELDS_HONOURED,
    keys::REBOOTS_GUARDED,
];
/// Karpenter stamps the claims of a pool or class whose version is not its own. Until a claim is
/// stamped, no edit drifts it.
const HASH_VERSIONS: [&str; 2] = ["karpenter.sh/nodepool-hash-version", "karpenter.k8s.aws/ec2nodeclass-hash-version"];
const REMOVE_ANNOTATIONS: &str = "remove Tenon's annotations";

pub struct Change {
    /// In the imperative, for the user.
    pub what: &'static str,
    pub write: Write,
}

pub enum Write {
    Delete,
    /// JSON merge patches, to the object and to its status.
    Patch(Value),
    Status(Value),
}

pub fn own_object(object: &Value) -> Vec<Change> {
    Vec::from_iter((!is_deleting(object)).then_some(Change { what: "delete", write: Write::Delete }))
}

pub fn pod(pod: &Value) -> Vec<Change> {
    if pod["metadata"]["labels"][keys::ROLE].is_string() && pod["metadata"]["ownerReferences"][0]["kind"] == "Node" {
        return own_object(pod);
    }
    // Karpenter launches nothing for a nominated pod.
    let nominated = &annotations(pod)[keys::NOMINATED];
    let is_steered = nominated.is_string() && *nominated == pod["status"]["nominatedNodeName"] && is_unbound(pod);
    let withdraw = is_steered.then(|| Change {
        what: "withdraw the nomination",
        write: Write::Status(json!({"status": {"nominatedNodeName": null}})),
    });
    // Other annotations in Tenon's domain come from the pod's template.
    let has_own_cost = annotations(pod)[keys::DELETION_COST] == annotations(pod)[keys::OWN_DELETION_COST];
    let is_ours = |key: &str| {
        [keys::NOMINATED, keys::OWN_DELETION_COST].contains(&key) || (has_own_cost && key == keys::DELETION_COST)
    };
    let restore =
        pod["metadata"]["labels"][keys::SET_ASIDE].as_str().filter(|_| !is_deleting(pod)).map(|hash| Change {
            what: "give it back to its ReplicaSet",
            write: Write::Patch(json!({"metadata": {"labels": surge::restored_labels(hash)}})),
        });
    withdraw.into_iter().chain(restore).chain(without_annotations(pod, REMOVE_ANNOTATIONS, is_ours)).collect()
}

pub fn is_stranded(pod: &Value) -> bool {
    let mut selector = pod["spec"]["nodeSelector"].as_object().into_iter().flat_map(Map::keys);
    is_unbound(pod) && !is_deleting(pod) && selector.any(|key| key.starts_with(sysctls::LABEL_PREFIX))
}

/// Karpenter finds for itself which claims have drifted, and some of Tenon's reasons are not its own.
pub fn claim(claim: &Value) -> Vec<Change> {
    let call_off = without_conditions(claim, "call off the disruption", &[keys::DISRUPTION_REASON, keys::DRAINED]);
    let is_staying = !is_deleting(claim);
    let others = [
        without_conditions(claim, "clear the drift", &[keys::DRIFTED]),
        without_conditions(claim, "remove Tenon's conditions", &OWN_CONDITIONS),
        without_annotations(claim, REMOVE_ANNOTATIONS, |key| is_ours(key) || (is_staying && key == keys::DEADLINE)),
    ];
    call_off.filter(|_| is_staying).into_iter().chain(others.into_iter().flatten()).collect()
}

/// The provider ID of a claim that is not on its way out.
pub fn staying_machine(claim: &Value) -> Option<&str> {
    claim["status"]["providerID"].as_str().filter(|_| !is_deleting(claim))
}

/// The hold comes first and by itself, because a platform may refuse a change to taints.
pub fn node(node: &Value, staying: &HashSet<String>) -> Vec<Change> {
    let notes = annotations(node);
    let lift = notes[keys::HOLD].is_string().then(|| {
        // The boot gate stands down in the same patch, or it could cordon the node again.
        let mut patch = json!({"metadata": {"annotations": {keys::HOLD: null, keys::GUARDED: null}}});
        if notes[keys::KEEP_CORDONED] != "true" {
            patch["spec"] = json!({"unschedulable": null});
        }
        Change { what: "lift the hold", write: Write::Patch(patch) }
    });
    let boot: Boot = notes[keys::BOOT].as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let is_staying = !is_deleting(node) && node["spec"]["providerID"].as_str().is_some_and(|id| staying.contains(id));
    let is_ours_to_lift = |taint: &Value| {
        let was_put_back = |own: &Taint| taint["key"] == own.key && taint["effect"] == json!(own.effect);
        (is_staying && taint["key"] == Taint::DISRUPTED)
            || keys::ATTRITION_TAINTS.iter().any(|key| taint["key"] == *key)
            || boot.taints.iter().any(was_put_back)
    };
    let untaint = without(&node["spec"]["taints"], is_ours_to_lift).map(|taints| Change {
        what: "remove Tenon's taints",
        write: Write::Patch(json!({"spec": {"taints": taints}})),
    });
    let is_excluded = node["metadata"]["labels"][keys::EXCLUDE_FROM_LOAD_BALANCERS] == keys::EXCLUDED_BY_DRAIN;
    let include = (is_staying && is_excluded).then(|| Change {
        what: "return it to its load balancers",
        write: Write::Patch(json!({"metadata": {"labels": {keys::EXCLUDE_FROM_LOAD_BALANCERS: null}}})),
    });
    [lift, untaint, include, without_annotations(node, REMOVE_ANNOTATIONS, is_ours)].into_iter().flatten().collect()
}

/// For a NodePool or an EC2NodeClass.
pub fn parent(parent: &Value) -> Vec<Change> {
    let changes = [
        without_conditions(parent, "remove Tenon's conditions", &OWN_CONDITIONS),
        without_annotations(parent, REMOVE_ANNOTATIONS, is_ours),
        without_annotations(parent, "have Karpenter stamp its claims", |key| HASH_VERSIONS.contains(&key)),
    ];
    changes.into_iter().flatten().collect()
}

fn without_annotations(object: &Value, what: &'static str, goes: impl Fn(&str) -> bool) -> Option<Change> {
    let going = annotations(object).as_object()?.keys().filter(|key| goes(key));
    let nulls: Map<String, Value> = going.map(|key| (key.clone(), Value::Null)).collect();
    (!nulls.is_empty()).then(|| Change { what, write: Write::Patch(json!({"metadata": {"annotations": nulls}})) })
}

fn without_conditions(object: &Value, what: &'static str, kinds: &[&str]) -> Option<Change> {
    let kept =
        without(&object["status"]["conditions"], |condition| kinds.iter().any(|kind| condition["type"] == *kind))?;
    Some(Change { what, write: Write::Status(json!({"status": {"conditions": kept}})) })
}

/// What is left of a list, if anything goes.
fn without(list: &Value, goes: impl Fn(&Value) -> bool) -> Option<Vec<&Value>> {
    let list = list.as_array()?;
    list.iter().any(&goes).then(|| list.iter().filter(|item| !goes(item)).collect())
}

fn is_ours(key: &str) -> bool {
    key.starts_with("tenon.sh/") && key != keys::KEEP_CORDONED
}

fn annotations(object: &Value) -> &Value {
    &object["metadata"]["annotations"]
}

fn is_deleting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

fn is_unbound(pod: &Value) -> bool {
    pod["spec"]["nodeName"].as_str().is_none_or(str::is_empty)
}
