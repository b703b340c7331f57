//! Whether a pod asks for its successor to be Ready first, and how far that has got. Its labels hold all of it.

use k8s_openapi::jiff::Timestamp;
use tenon_api::keys;

use super::Pod;
use super::owner::Owner;

impl Pod {
    /// Only a Deployment's ReplicaSet selects by a label that nothing else depends on. A volume may not attach twice.
    pub fn wants_surge(&self) -> bool {
        let is_of_deployment = |hash: &String| matches!(&self.owner, Owner::Other(name) if name.ends_with(hash));
        self.labels.get(keys::SURGE).is_some_and(|value| value.eq_ignore_ascii_case("true"))
            && self.labels.get(keys::TEMPLATE_HASH).is_some_and(is_of_deployment)
            && self.volumes.is_empty()
    }

    /// Whether it runs on outside its ReplicaSet, which therefore makes a successor.
    pub fn is_set_aside(&self) -> bool {
        self.labels.contains_key(keys::SET_ASIDE) && !self.labels.contains_key(keys::TEMPLATE_HASH)
    }

    /// The hash of the template that it was made from.
    pub fn set_aside_from(&self) -> &str {
        self.labels.get(keys::SET_ASIDE).map_or("", String::as_str)
    }

    /// A time that cannot be read is long ago, so that no pod stays aside for good.
    pub fn set_aside_at(&self) -> Timestamp {
        let seconds = self.labels.get(keys::SET_ASIDE_AT).and_then(|text| text.parse().ok());
        seconds.and_then(|seconds| Timestamp::from_second(seconds).ok()).unwrap_or_default()
    }
}
