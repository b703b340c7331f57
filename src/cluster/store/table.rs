//! The stored objects of one kind, fed both by a watch and by the replies to Tenon's own writes.
//!
//! A watch lags those writes. Taking whichever copy has the higher resource version means that a
//! claim counts as capacity from the moment it is created.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

type Key = (String, String);

/// A second way to find a table's objects, which the table keeps up to date.
pub trait Index<T>: Default {
    fn add(&mut self, _value: &Arc<T>) {}

    fn remove(&mut self, _value: &T) {}
}

impl<T> Index<T> for () {}

pub struct Table<T, I = ()> {
    rows: BTreeMap<Key, Row<T>>,
    index: I,
    /// The newest version that the watch has delivered.
    watched: u64,
    /// Counts lists, so that rows which the latest one lacked can be told apart.
    listing: u64,
}

struct Row<T> {
    /// `None` marks an object known to be gone, until the watch confirms it.
    value: Option<Arc<T>>,
    version: u64,
    listing: u64,
}

impl<T, I: Default> Default for Table<T, I> {
    fn default() -> Self {
        Self { rows: BTreeMap::new(), index: I::default(), watched: 0, listing: 0 }
    }
}

// A derive would ask that the values be `Clone` too, and they are shared.
impl<T, I: Clone> Clone for Table<T, I> {
    fn clone(&self) -> Self {
        let rows = self.rows.iter().map(|(key, row)| (key.clone(), Row { value: row.value.clone(), ..*row }));
        Self { rows: rows.collect(), index: self.index.clone(), ..*self }
    }
}

fn key(metadata: &ObjectMeta) -> Key {
    (metadata.namespace.clone().unwrap_or_default(), metadata.name.clone().unwrap_or_default())
}

fn version(metadata: &ObjectMeta) -> u64 {
    metadata.resource_version.as_ref().and_then(|version| version.parse().ok()).unwrap_or(0)
}

impl<T, I: Index<T>> Table<T, I> {
    pub fn index(&self) -> &I {
        &self.index
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&Arc<T>> {
        self.rows.get(&(namespace.to_owned(), name.to_owned()))?.value.as_ref()
    }

    /// Looks up a cluster-scoped object.
    pub fn named(&self, name: &str) -> Option<&Arc<T>> {
        self.get("", name)
    }

    pub fn values(&self) -> impl Iterator<Item = &Arc<T>> {
        self.rows.values().filter_map(|row| row.value.as_ref())
    }

    pub fn in_namespace<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Arc<T>> {
        let from_first = self.rows.range((namespace.to_owned(), String::new())..);
        from_first.take_while(move |((found, _), _)| found == namespace).filter_map(|(_, row)| row.value.as_ref())
    }

    /// Stores an object from a watch or a file. Returns whether anything that Tenon keeps changed.
    pub fn observe(&mut self, metadata: &ObjectMeta, value: T) -> bool
    where
        T: PartialEq,
    {
        self.watched = self.watched.max(version(metadata));
        self.put(metadata, value)
    }

    /// Stores the reply to a write, unless the watch has moved past it: the object may be gone by now.
    pub fn written(&mut self, metadata: &ObjectMeta, value: T) -> bool
    where
        T: PartialEq,
    {
        self.is_ahead_of_watch(metadata) && self.put(metadata, value)
    }

    pub(super) fn is_ahead_of_watch(&self, metadata: &ObjectMeta) -> bool {
        version(metadata) > self.watched
    }

    fn put(&mut self, metadata: &ObjectMeta, value: T) -> bool
    where
        T: PartialEq,
    {
        let version = version(metadata);
        let row = self.rows.entry(key(metadata)).or_insert(Row { value: None, version: 0, listing: 0 });
        row.listing = self.listing;
        let is_stale = version < row.version || (version == row.version && version > 0 && row.value.is_none());
        if is_stale {
            return false;
        }
        row.version = version;
        let changed = row.value.as_deref() != Some(&value);
        if changed {
            row.value.iter().for_each(|old| self.index.remove(old));
            self.index.add(row.value.insert(Arc::new(value)));
        }
        changed
    }

    pub fn observe_deletion(&mut self, metadata: &ObjectMeta) -> bool {
        let version = version(metadata);
        self.watched = self.watched.max(version);
        let is_superseded =
            self.rows.get(&key(metadata)).is_some_and(|row| row.value.is_some() && row.version > version);
        if is_superseded {
            return false;
        }
        let removed = self.rows.remove(&key(metadata));
        removed.inspect(|row| row.value.iter().for_each(|old| self.index.remove(old))).is_some()
    }

    /// Hides an object that the API server has said is gone.
    pub fn forget(&mut self, namespace: &str, name: &str) -> bool {
        let hidden = self.rows.get_mut(&(namespace.to_owned(), name.to_owned())).and_then(|row| row.value.take());
        hidden.inspect(|old| self.index.remove(old)).is_some()
    }

    pub fn begin_listing(&mut self) {
        self.listing += 1;
    }

    /// Drops the objects that were neither listed nor written since the listing began. Returns whether there were any.
    pub fn finish_listing(&mut self) -> bool {
        let unlisted = self.rows.extract_if(.., |_, row| row.listing != self.listing);
        unlisted.filter_map(|(_, row)| row.value).inspect(|old| self.index.remove(old)).count() > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(name: &str, version: u64) -> ObjectMeta {
        ObjectMeta { name: Some(name.into()), resource_version: Some(version.to_string()), ..Default::default() }
    }

    fn contents(table: &Table<&'static str>) -> Vec<&'static str> {
        table.values().map(|value| **value).collect()
    }

    #[test]
    fn a_lagging_watch_does_not_undo_a_write() {
        let mut table = Table::default();
        table.written(&at("a", 7), "new");
        table.observe(&at("a", 5), "old");
        assert_eq!(contents(&table), ["new"]);
    }

    #[test]
    fn a_late_reply_does_not_revive_a_deleted_object() {
        let mut table = Table::default();
        table.observe(&at("a", 5), "old");
        table.observe_deletion(&at("a", 8));
        table.written(&at("a", 7), "new");
        assert!(contents(&table).is_empty());
    }

    #[test]
    fn a_listing_drops_what_it_lacks_but_not_what_was_written_meanwhile() {
        let mut table = Table::default();
        table.observe(&at("gone", 1), "gone");
        table.observe(&at("kept", 2), "kept");
        table.begin_listing();
        table.written(&at("written", 9), "written");
        table.observe(&at("kept", 2), "kept");
        table.finish_listing();
        assert_eq!(contents(&table), ["kept", "written"]);
    }
}
