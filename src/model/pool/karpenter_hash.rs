//! The hash of a NodePool's template that Karpenter writes on the pool and its claims.
//!
//! It is hashstructure's format 2 over Karpenter's Go types, with lists as sets and zero values left out. Go tells
//! an empty map or list from a missing one, so this reads the JSON as it is stored.

use serde_json::Value;
use tenon_api::duration;
use tenon_provider::fnv::hash as of_bytes;

pub const VERSION: &str = "v3";

fn of_pair(key: &str, value: u64) -> u64 {
    of_bytes([of_bytes(key.as_bytes()), value].map(u64::to_le_bytes).as_flattened())
}

fn stirred(hash: u64) -> u64 {
    of_bytes(&hash.to_le_bytes())
}

/// The fields are in Go's order. One with a zero value is `None`.
fn of_struct(name: &str, fields: &[(&str, Option<u64>)]) -> u64 {
    let present = fields.iter().filter_map(|(key, value)| Some(of_pair(key, (*value)?)));
    present.fold(of_bytes(name.as_bytes()), |hash, field| stirred(hash ^ field))
}

fn of_text(value: &Value) -> Option<u64> {
    value.as_str().filter(|text| !text.is_empty()).map(|text| of_bytes(text.as_bytes()))
}

fn of_map(map: &Value) -> Option<u64> {
    let entries = map.as_object()?.iter();
    let hashes = entries.map(|(key, value)| of_pair(key, of_bytes(value.as_str().unwrap_or_default().as_bytes())));
    Some(stirred(hashes.fold(0, |hash, entry| hash ^ entry)))
}

fn of_taints(taints: &Value) -> Option<u64> {
    let of_taint = |taint: &Value| {
        let [key, value, effect] = ["key", "value", "effect"].map(|field| of_text(&taint[field]));
        of_struct("Taint", &[("Key", key), ("Value", value), ("Effect", effect)])
    };
    Some(taints.as_array()?.iter().fold(0, |hash, taint| hash ^ of_taint(taint)))
}

fn nanoseconds(value: &Value) -> Option<i64> {
    duration::parse(value.as_str()?).ok()?.as_nanos().try_into().ok()
}

/// `None` for a template with a taint that has a time, which Go hashes by the time zone of its machine.
pub fn of_template(template: &Value) -> Option<String> {
    let (metadata, spec) = (&template["metadata"], &template["spec"]);
    let mut taints = ["taints", "startupTaints"].iter().filter_map(|list| spec[list].as_array()).flatten();
    if taints.any(|taint| taint["timeAdded"].is_string()) {
        return None;
    }
    let of_duration = |name: &str, length: Option<i64>| {
        of_struct(name, &[("Duration", length.map(|length| of_bytes(&length.to_le_bytes())))])
    };
    let [kind, name, group] = ["kind", "name", "group"].map(|field| of_text(&spec["nodeClassRef"][field]));
    let grace_period = nanoseconds(&spec["terminationGracePeriod"]);
    let spec = [
        ("Taints", of_taints(&spec["taints"])),
        ("StartupTaints", of_taints(&spec["startupTaints"])),
        ("NodeClassRef", Some(of_struct("NodeClassReference", &[("Kind", kind), ("Name", name), ("Group", group)]))),
        ("TerminationGracePeriod", grace_period.map(|it| of_duration("Duration", (it != 0).then_some(it)))),
        ("ExpireAfter", nanoseconds(&spec["expireAfter"]).map(|it| of_duration("NillableDuration", Some(it)))),
    ];
    let metadata = [("Labels", of_map(&metadata["labels"])), ("Annotations", of_map(&metadata["annotations"]))];
    let metadata = metadata.iter().any(|(_, hash)| hash.is_some()).then(|| of_struct("ObjectMeta", &metadata));
    let fields = [("ObjectMeta", metadata), ("Spec", Some(of_struct("NodeClaimTemplateSpec", &spec)))];
    Some(of_struct("NodeClaimTemplate", &fields).to_string())
}
