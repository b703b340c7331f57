//! Reads an object as a type, with the path of the field that does not fit.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;
use tenon_model::FieldError;

pub(super) fn typed<T: DeserializeOwned>(object: &Value) -> Result<T, FieldError> {
    serde_path_to_error::deserialize(object).map_err(|error| {
        let steps = error.path().iter().filter_map(|segment| match segment {
            Segment::Seq { index } => Some(index.to_string()),
            Segment::Map { key } => Some(key.clone()),
            _ => None,
        });
        let cause = error.inner().to_string();
        let is_unquoted = cause.ends_with("`, expected a string");
        FieldError { path: steps.collect(), cause: if is_unquoted { cause + ": put it in quotes" } else { cause } }
    })
}
