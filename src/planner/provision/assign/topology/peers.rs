//! Which rules count each pod, found without trying every rule on every pod.

use std::collections::{BTreeMap, BTreeSet};

use ahash::{HashMap, HashMapExt};
use tenon_api::{Operator, Requirement};
use tenon_model::{Peer, Snapshot};
use tenon_provider::Labels;

use super::rules::Rule;

/// Equal labels are one allocation, so its address can stand for them.
pub struct CountingRules<'r, 'a> {
    rules: &'r [Rule<'a>],
    namespaces: &'a BTreeMap<String, Labels>,
    /// Each rule by the key and the values of one label that its pods must have.
    by_label: HashMap<&'a str, HashMap<&'a str, Vec<usize>>>,
    /// The rules that ask for no such label.
    unlisted: Vec<usize>,
    /// What `by_label` has for some labels. For most, that is nothing.
    possible: HashMap<*const Labels, Vec<usize>>,
    counting: HashMap<(&'a str, *const Labels), Vec<usize>>,
}

fn listed<'a>(rule: &Rule<'a>) -> impl Iterator<Item = &'a Requirement> + use<'a> {
    let requirements = rule.constraint.selector().into_iter().flat_map(|selector| &selector.0);
    requirements.filter(|requirement| requirement.operator == Operator::In)
}

fn pairs(requirement: &Requirement) -> impl Iterator<Item = (&str, &str)> {
    requirement.values.iter().map(|value| (requirement.key.as_str(), value.as_str()))
}

impl<'r, 'a> CountingRules<'r, 'a> {
    pub fn new(snapshot: &'a Snapshot, rules: &'r [Rule<'a>]) -> Self {
        let mut uses = HashMap::<(&str, &str), usize>::new();
        rules.iter().flat_map(listed).flat_map(pairs).for_each(|label| *uses.entry(label).or_default() += 1);
        let (mut by_label, mut unlisted) = (HashMap::<_, HashMap<_, Vec<usize>>>::new(), Vec::new());
        for (position, rule) in rules.iter().enumerate().filter(|(_, rule)| rule.constraint.selector().is_some()) {
            let rarest = listed(rule).min_by_key(|it| pairs(it).map(|label| uses[&label]).sum::<usize>());
            for (key, value) in rarest.into_iter().flat_map(pairs) {
                by_label.entry(key).or_default().entry(value).or_default().push(position);
            }
            unlisted.extend(rarest.is_none().then_some(position));
        }
        let (possible, counting) = Default::default();
        Self { rules, namespaces: &snapshot.namespaces, by_label, unlisted, possible, counting }
    }

    /// In order.
    pub fn of(&mut self, peer: Peer<'a>) -> &[usize] {
        let possible = self.possible.entry(peer.labels).or_insert_with(|| {
            let lists = peer.labels.iter().filter_map(|(key, value)| self.by_label.get(&**key)?.get(&**value));
            lists.flatten().copied().collect()
        });
        if possible.is_empty() && self.unlisted.is_empty() {
            return &[];
        }
        self.counting.entry((peer.namespace, peer.labels)).or_insert_with(|| {
            let counts = |rule: &usize| self.rules[*rule].constraint.counts(peer, self.namespaces);
            BTreeSet::from_iter(possible.iter().chain(&self.unlisted).copied().filter(counts)).into_iter().collect()
        })
    }
}
