//! Keeps what a snapshot takes long to work out, for as long as its inputs stay the same.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError};

/// The last inputs and answer of each pair of types.
#[derive(Clone, Default)]
pub struct Memos(Arc<Mutex<HashMap<TypeId, Box<dyn Any + Send>>>>);

impl Memos {
    /// `work` must not ask for another.
    pub(crate) fn get<K, V>(&self, inputs: K, work: impl FnOnce(&K) -> V) -> V
    where
        K: PartialEq + Send + 'static,
        V: Clone + Send + 'static,
    {
        let (mut all, id) = (self.0.lock().unwrap_or_else(PoisonError::into_inner), TypeId::of::<(K, V)>());
        let last = all.get(&id).and_then(|last| last.downcast_ref::<(K, V)>());
        if let Some((_, answer)) = last.filter(|(known, _)| *known == inputs) {
            return answer.clone();
        }
        let answer = work(&inputs);
        all.insert(id, Box::new((inputs, answer.clone())));
        answer
    }
}

/// An input that is too large to compare, and so is equal only to itself.
pub(crate) struct Same<T: ?Sized>(pub Arc<T>);

impl<T: ?Sized> PartialEq for Same<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T: ?Sized> Deref for Same<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
