//! An object of any kind, kept as text until its kind is known.
//!
//! One unreadable object then cannot fail a list or a watch, and the code of a watch exists once
//! rather than once for each kind.

use std::borrow::Cow;

use kube::Resource;
use kube::api::{ApiResource, ObjectMeta};
use kube::core::DynamicResourceScope;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

#[derive(Clone, Debug)]
pub struct Raw {
    /// Only the name, namespace and version.
    identity: ObjectMeta,
    text: String,
}

#[derive(Deserialize)]
struct Head<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata<'a> {
    name: Option<String>,
    namespace: Option<String>,
    resource_version: Option<String>,
    #[serde(borrow)]
    managed_fields: Option<&'a RawValue>,
}

impl Raw {
    pub fn parse<K: DeserializeOwned>(&self) -> Result<K, serde_json::Error> {
        serde_json::from_str(&self.text)
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let whole = <&RawValue>::deserialize(deserializer)?.get();
        let Head { metadata } = serde_json::from_str(whole).map_err(D::Error::custom)?;
        let Metadata { name, namespace, resource_version, managed_fields } = metadata;
        // Tenon never reads the managed fields, which take longer to parse than all the rest.
        let text = managed_fields.and_then(|fields| nulled(whole, fields.get())).unwrap_or_else(|| whole.to_owned());
        Ok(Self { identity: ObjectMeta { name, namespace, resource_version, ..Default::default() }, text })
    }
}

/// `part` is a slice of `whole`.
fn nulled(whole: &str, part: &str) -> Option<String> {
    let start = part.as_ptr().addr().checked_sub(whole.as_ptr().addr())?;
    Some([whole.get(..start)?, "null", whole.get(start + part.len()..)?].concat())
}

impl Resource for Raw {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.identity
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.identity
    }
}

#[cfg(test)]
mod tests {
    use kube::api::WatchEvent;
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn only_the_objects_own_managed_fields_are_dropped() {
        let fields = json!([{"manager": "é"}]);
        let mut object = json!({
            "data": {"managedFields": fields},
            "metadata": {"annotations": {"é": fields.to_string()}, "managedFields": fields, "name": "a"},
        });
        let line = format!(r#"{{"type": "ADDED", "object": {object}}}"#);
        let Ok(WatchEvent::<Raw>::Added(raw)) = serde_json::from_str(&line) else { panic!("{line}") };
        object["metadata"]["managedFields"] = Value::Null;
        assert_eq!((raw.meta().name.as_deref(), raw.parse::<Value>().unwrap()), (Some("a"), object));
    }
}
