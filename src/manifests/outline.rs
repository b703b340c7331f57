//! The lines on which a document's values start. It is read only when there is a mistake to report.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

pub type Outline = Spanned<Children>;

/// The line of the deepest part of `path` that exists.
pub fn line<'a>(mut outline: &Outline, path: impl Iterator<Item = &'a String>) -> u64 {
    for step in path {
        match outline.value.0.iter().rfind(|(key, _)| key == step) {
            Some((_, child)) => outline = child,
            None => break,
        }
    }
    outline.defined.line()
}

/// The path of each key that its map holds more than once.
pub fn repeated_keys(outline: &Outline) -> Vec<Vec<String>> {
    let mut seen = std::collections::HashSet::new();
    let mut repeated = Vec::new();
    for (key, child) in &outline.value.0 {
        repeated.extend((!seen.insert(key)).then(|| vec![key.clone()]));
        repeated.extend(repeated_keys(child).into_iter().map(|path| [vec![key.clone()], path].concat()));
    }
    repeated
}

/// A map's entries, or a list's by position. A scalar has none.
#[derive(Default)]
pub struct Children(Vec<(String, Spanned<Children>)>);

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
