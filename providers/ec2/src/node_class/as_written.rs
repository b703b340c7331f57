//! Stores a class's kubelet settings with every field that its author wrote.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Kubelet;

pub fn serialize<S: Serializer>(kubelet: &Option<Kubelet>, serializer: S) -> Result<S::Ok, S::Error> {
    kubelet.as_ref().map(Kubelet::written).serialize(serializer)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Kubelet>, D::Error> {
    Ok(Option::deserialize(deserializer)?.map(Kubelet::from_written))
}
