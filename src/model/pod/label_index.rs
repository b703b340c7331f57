//! Finds, among many sets of labels, the few that a selector could match.

use std::cell::RefCell;

use ahash::HashMap;
use tenon_api::Operator;
use tenon_provider::Labels;

use super::selector::LabelSelector;

type ByValue<'a> = HashMap<&'a str, Vec<usize>>;

pub struct LabelIndex<'a> {
    sets: Vec<&'a Labels>,
    /// A key is indexed when a selector first asks for it.
    by_key: RefCell<HashMap<&'a str, ByValue<'a>>>,
}

impl<'a> LabelIndex<'a> {
    pub fn new(sets: impl Iterator<Item = &'a Labels>) -> Self {
        Self { sets: sets.collect(), by_key: RefCell::default() }
    }

    /// The positions, in order, of the sets that meet the selector's narrowest `In`. `None` matches nothing.
    pub fn candidates(&self, selector: Option<&'a LabelSelector>) -> Vec<usize> {
        let Some(selector) = selector else { return Vec::new() };
        let mut by_key = self.by_key.borrow_mut();
        let listed = || selector.0.iter().filter(|requirement| requirement.operator == Operator::In);
        for key in listed().map(|requirement| requirement.key.as_str()) {
            by_key.entry(key).or_insert_with(|| self.by_value(key));
        }
        let lists = listed().map(|requirement| {
            let by_value = &by_key[requirement.key.as_str()];
            requirement.values.iter().filter_map(|value| by_value.get(value.as_str()))
        });
        let Some(fewest) = lists.min_by_key(|lists| lists.clone().map(Vec::len).sum::<usize>()) else {
            return (0..self.sets.len()).collect();
        };
        let mut positions: Vec<usize> = fewest.flatten().copied().collect();
        positions.sort_unstable();
        positions.dedup();
        positions
    }

    fn by_value(&self, key: &str) -> ByValue<'a> {
        let mut by_value = ByValue::default();
        for (position, value) in self.sets.iter().enumerate().filter_map(|(at, set)| Some((at, set.get(key)?))) {
            by_value.entry(value).or_default().push(position);
        }
        by_value
    }
}
