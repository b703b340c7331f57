//! Digests of the fields whose edits drift a node.
//!
//! A digest that changed from one release to the next would replace every node. So fields that are
//! absent or empty are left out, and another method must come with another version.

use std::collections::BTreeMap;

use kube::ResourceExt;
use serde_json::{Value, json};
use tenon_api::{EC2NodeClass, NodeClaim, NodePool, duration, keys};

use super::{Pool, karpenter_hash};
use crate::pod::sysctls;

pub const KARPENTERS_OF_POOL: &str = keys::POOL_HASH;
pub const KARPENTERS_OF_CLASS: &str = "karpenter.k8s.aws/ec2nodeclass-hash";
const VERSION: &str = "1:";
/// What these select is compared by ID, and the last only shapes later network interfaces.
const UNHASHED_CLASS_FIELDS: [&str; 6] = [
    "amiSelectorTerms",
    "subnetSelectorTerms",
    "securityGroupSelectorTerms",
    "capacityReservationSelectorTerms",
    "placementGroupSelector",
    "ipPrefixCount",
];

/// The template, less its requirements.
pub fn of_pool(pool: &NodePool) -> String {
    let (mut fields, spec) = (json!(pool.spec.template), &pool.spec.template.spec);
    let seconds = |text: &str| duration::parse(text).ok().map(|parsed| parsed.as_secs());
    fields["spec"]["requirements"] = Value::Null;
    fields["spec"]["expireAfter"] = json!(seconds(&spec.expire_after));
    fields["spec"]["terminationGracePeriod"] = json!(spec.termination_grace_period.as_deref().and_then(seconds));
    digest(&fields)
}

pub fn of_class(class: &EC2NodeClass) -> String {
    let mut fields = json!(class.spec);
    UNHASHED_CLASS_FIELDS.iter().for_each(|field| fields[field] = Value::Null);
    fields["amiFamily"] = json!(class.spec.family());
    digest(&fields)
}

/// Gives a claim the digests that it lacks. So one that is adopted counts as current.
pub fn stamp(claim: &mut NodeClaim, pool: &Pool) {
    let of_class = pool.class_facts().map(|class| (keys::CLASS_DIGEST, class.digest.clone()));
    for (key, digest) in [(keys::POOL_DIGEST, of_pool(&pool.source))].into_iter().chain(of_class) {
        if stored(claim, key).is_none() {
            claim.annotations_mut().insert(key.to_owned(), digest);
        }
    }
    if lacks_authorities(claim, pool) {
        let all: Vec<&str> = pool.terms.authorities.iter().map(String::as_str).collect();
        claim.annotations_mut().insert(keys::AUTHORITIES.to_owned(), all.join(","));
    }
}

pub fn lacks_authorities(claim: &NodeClaim, pool: &Pool) -> bool {
    !pool.terms.authorities.is_empty() && claim.annotation(keys::AUTHORITIES).is_none()
}

/// The claim's digest, unless it has none by the present method.
pub fn stored<'a>(claim: &'a NodeClaim, key: &str) -> Option<&'a str> {
    claim.annotation(key).filter(|digest| digest.starts_with(VERSION))
}

/// The annotations that Karpenter would give a pool, or a claim that it launched now.
pub fn karpenters(pool: &Pool) -> BTreeMap<String, String> {
    let both = pool
        .hash
        .iter()
        .flat_map(|hash| [(keys::POOL_HASH, &**hash), (keys::POOL_HASH_VERSION, karpenter_hash::VERSION)]);
    both.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// Whether Karpenter's hashes show an edit that has yet to be rolled out. The pool's own may lag behind its template.
pub fn is_behind(claim: &NodeClaim, pool: &Pool) -> bool {
    karpenters_differ(claim, &*pool.source, keys::POOL_HASH)
        && claim.annotation(keys::POOL_HASH) != pool.hash.as_deref()
}

/// Whether the hashes that Karpenter left under `key` show an edit that it had yet to roll out.
pub fn karpenters_differ(claim: &NodeClaim, parent: &impl ResourceExt, key: &str) -> bool {
    hashes_differ(claim, parent.annotations(), key)
}

/// The same, given the parent's annotations.
pub fn hashes_differ(claim: &NodeClaim, parent: &BTreeMap<String, String>, key: &str) -> bool {
    let both = |key: &str| claim.annotation(key).zip(parent.get(key));
    both(key).is_some_and(|(ours, theirs)| ours != theirs)
        && both(&format!("{key}-version")).is_some_and(|(ours, theirs)| ours == theirs)
}

fn digest(fields: &Value) -> String {
    format!("{VERSION}{}", sysctls::digest(&canonical(fields).unwrap_or_default()))
}

/// Text that the order of keys and items has no bearing on.
fn canonical(value: &Value) -> Option<String> {
    let mut parts: Vec<String> = match value {
        Value::Null => return None,
        Value::Array(items) => items.iter().filter_map(canonical).collect(),
        Value::Object(fields) => {
            fields.iter().filter_map(|(key, value)| Some(format!("{}:{}", json!(key), canonical(value)?))).collect()
        }
        scalar => return Some(scalar.to_string()),
    };
    parts.sort();
    (!parts.is_empty()).then(|| format!("[{}]", parts.join(",")))
}
