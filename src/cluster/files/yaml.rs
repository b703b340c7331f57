//! Parses YAML and JSON, and finds the line of a field when there is a mistake to report.

use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeOwned, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{Spanned, UserMessageFormatter};

use super::text::MAX_BYTES;
use super::{InputError, Source};

fn parse<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, Box<serde_saphyr::Error>> {
    let options = serde_saphyr::options! {
        // Kubernetes reads YAML 1.1, in which file modes such as 0644 are numbers.
        legacy_octal_numbers: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_events: 50_000_000,
            max_nodes: 25_000_000,
            max_documents: 500_000,
            max_depth: 100,
            max_total_scalar_bytes: MAX_BYTES,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(Box::new)
}

/// The documents of a file, less those that are empty.
pub fn documents(source: &Source) -> Result<Vec<Value>, InputError> {
    // JSON is YAML too, but this way is many times faster, and takes a stream of objects.
    if let Ok(documents) = serde_json::Deserializer::from_str(&source.text).into_iter().collect() {
        return Ok(documents);
    }
    parse(&source.text).map_err(|error| InputError {
        file: source.name.clone(),
        line: error.location().map(|location| location.line()),
        cause: error.render_with_formatter(&UserMessageFormatter),
    })
}

/// The lines on which a file's values start.
pub struct Outline(Vec<Spanned<Children>>);

impl Outline {
    pub fn of(source: &Source) -> Self {
        Self(parse(&source.text).unwrap_or_default())
    }

    /// The line of the deepest part of `path` that exists in a document.
    pub fn line<'a>(&self, document: usize, path: impl Iterator<Item = &'a String>) -> Option<u64> {
        let mut node = self.0.get(document)?;
        for step in path {
            match node.value.0.iter().find(|(key, _)| key == step) {
                Some((_, child)) => node = child,
                None => break,
            }
        }
        Some(node.defined.line())
    }
}

/// A map's entries, or a list's by position. A scalar has none.
#[derive(Default)]
struct Children(Vec<(String, Spanned<Children>)>);

impl<'de> Deserialize<'de> for Children {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Children::default())
    }
}

macro_rules! scalars {
    ($($method:ident($($scalar:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $scalar)?) -> Result<Self, E> {
            Ok(self)
        })*
    };
}

impl<'de> Visitor<'de> for Children {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(child) = list.next_element()? {
            self.0.push((self.0.len().to_string(), child));
        }
        Ok(self)
    }

    scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str),
        visit_unit(),
        visit_none()
    );
}
