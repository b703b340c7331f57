//! The values that pods share with their siblings.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

use tenon_provider::Labels;

use super::shape::PodShape;

#[derive(Clone, Default)]
pub struct Shared {
    pub(crate) labels: Interner<Labels>,
    pub(crate) shapes: Interner<PodShape>,
}

impl Shared {
    pub fn share(&mut self, labels: Labels, shape: PodShape) -> (Arc<Labels>, Arc<PodShape>) {
        (self.labels.share(labels), self.shapes.share(shape))
    }

    pub fn shapes(&self) -> impl Iterator<Item = &Arc<PodShape>> {
        self.shapes.values.iter()
    }
}

#[derive(Clone, Default)]
pub(crate) struct Interner<T> {
    values: HashSet<Arc<T>>,
    sweep_at: usize,
}

impl<T: Eq + Hash> Interner<T> {
    pub fn share(&mut self, value: T) -> Arc<T> {
        if let Some(shared) = self.values.get(&value) {
            return shared.clone();
        }
        if self.values.len() >= self.sweep_at {
            self.values.retain(|value| Arc::strong_count(value) > 1);
            self.sweep_at = 2 * self.values.len() + 64;
        }
        let shared = Arc::new(value);
        self.values.insert(shared.clone());
        shared
    }
}
