//! The reserves that a class sets in its own user data. Nodes get them, so plans must too.

use std::borrow::Cow;

use tenon_provider::{Resources, quantity};

use super::NodeSettings;
use crate::node_class::{AmiFamily, EC2NodeClassSpec};

/// For sizing: the class with those reserves in `spec.kubelet`, whose own come first, and without its user data.
pub fn with_own_reserves(class: &EC2NodeClassSpec) -> Cow<'_, EC2NodeClassSpec> {
    let family = class.family();
    let own = class.user_data.as_deref().filter(|_| matches!(family, AmiFamily::AL2023 | AmiFamily::Bottlerocket));
    let Some(own) = own.and_then(|text| NodeSettings::read(text).ok()).map(|settings| settings.kubelet) else {
        return Cow::Borrowed(class);
    };
    let mut merged = EC2NodeClassSpec { user_data: None, ..class.clone() };
    let kubelet = merged.kubelet.get_or_insert_default();
    let is_amount: fn(&str, &str) -> bool = |name, text| Resources::parse_amount(name, text).is_ok();
    let is_threshold: fn(&str, &str) -> bool = |_, text| quantity::parse_milli(text.trim_end_matches('%')).is_ok();
    for (ours, theirs, is_sound) in [
        (&mut kubelet.kube_reserved, own.kube_reserved, is_amount),
        (&mut kubelet.system_reserved, own.system_reserved, is_amount),
        (&mut kubelet.eviction_hard, own.eviction_hard, is_threshold),
    ] {
        // nodeadm merges maps key by key. Bottlerocket's are replaced whole.
        if family == AmiFamily::AL2023 || ours.is_empty() {
            for (name, text) in theirs.into_iter().filter(|(name, text)| is_sound(name, text)) {
                ours.entry(name).or_insert(text);
            }
        }
    }
    Cow::Owned(merged)
}
