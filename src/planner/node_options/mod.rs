//! The nodes that a pool could launch, each with all the labels it would have.

pub mod allowances;
pub mod commitments;
pub mod daemons;
pub mod limits;
pub mod running;
pub mod static_nodes;

use std::sync::Arc;

use ahash::HashSet;
use tenon_api::{Operator, Requirement};
use tenon_model::{NodeLabels, NodeSelector, PodShape, Pool, Snapshot, sysctls};
use tenon_provider::{InstanceType, Labels, Offering, labels};

use crate::plan::PlannedNode;

/// Past this many label sets for one pool, pods' wishes are no longer combined with each other.
const MOST_COMBINED_LABEL_SETS: usize = 16;

#[derive(Clone)]
pub struct NodeOption<'a> {
    pub pool: &'a Pool,
    pub labels: Arc<Labels>,
    pub instance_type: &'a InstanceType,
    pub offering: &'a Offering,
}

impl<'a> NodeOption<'a> {
    pub fn of(snapshot: &'a Snapshot, node: &PlannedNode) -> Option<Self> {
        let pool = snapshot.pools.get(node.pool)?;
        let instance_type = pool.instance_type(&node.offering.instance_type)?;
        Some(Self {
            pool,
            labels: node.labels.clone(),
            instance_type,
            offering: instance_type.offering(&node.offering)?,
        })
    }
}

impl NodeLabels for NodeOption<'_> {
    fn label(&self, key: &str) -> Option<&str> {
        if let Some(name) = key.strip_prefix(sysctls::KEY_PREFIX) {
            return self.pool.sysctls.allows(name).then_some(sysctls::ALLOWED);
        }
        let expected = self.pool.profile.as_ref().map(|profile| &profile.expected_labels);
        eventual_label(key, expected, |key| {
            self.instance_type.label(self.offering, key).or_else(|| self.labels.get(key).map(String::as_str))
        })
    }
}

/// The value that a label will have once a new node is in service, given those that it is launched with.
/// Planning, launching and drift all judge requirements by this, or one would undo what another did.
pub fn eventual_label<'a>(
    key: &str,
    expected: Option<&'a Labels>,
    at_launch: impl FnOnce(&str) -> Option<&'a str>,
) -> Option<&'a str> {
    match labels::normalise(key) {
        labels::REGISTERED | labels::INITIALIZED => Some("true"),
        labels::HOSTNAME | NodeSelector::NODE_NAME => Some(NodeSelector::NEW_NODE),
        key => expected.and_then(|expected| expected.get(key)).map(String::as_str).or_else(|| at_launch(key)),
    }
}

/// Every offering that can have the pool's runtimes, with each label set, whatever the pool requires.
pub fn unfiltered<'a>(pool: &'a Pool, label_sets: &[Arc<Labels>]) -> impl Iterator<Item = NodeOption<'a>> {
    label_sets.iter().flat_map(move |labels| {
        pool.instance_types
            .iter()
            .filter(|known| pool.runtimes().iter().all(|runtime| runtime.runs_on(known)))
            .flat_map(move |instance_type| {
                instance_type.offerings.iter().map(move |offering| NodeOption {
                    pool,
                    labels: labels.clone(),
                    instance_type,
                    offering,
                })
            })
    })
}

/// Those that the pool's requirements allow.
pub fn allowed<'a>(pool: &'a Pool, label_sets: &[Arc<Labels>]) -> impl Iterator<Item = NodeOption<'a>> {
    let varies_by_offering = |requirement: &&Requirement| {
        [labels::ZONE, labels::ZONE_ID, labels::CAPACITY_TYPE].contains(&labels::normalise(&requirement.key))
    };
    let (of_offering, of_type): (Vec<&Requirement>, Vec<&Requirement>) =
        pool.requirements.iter().partition(varies_by_offering);
    // A pool may list hundreds of types, and each would be compared with them all.
    let (lists, of_type): (Vec<_>, Vec<_>) = of_type.into_iter().partition(|it| it.operator == Operator::In);
    let lists: Vec<(&str, HashSet<&str>)> =
        lists.into_iter().map(|it| (it.key.as_str(), it.values.iter().map(String::as_str).collect())).collect();
    let mut last: Option<(&InstanceType, *const Labels, bool)> = None;
    unfiltered(pool, label_sets).filter(move |option| {
        let is_same = |(instance_type, labels, _): &(&InstanceType, *const Labels, bool)| {
            std::ptr::eq(*instance_type, option.instance_type) && *labels == Arc::as_ptr(&option.labels)
        };
        let is_listed = |(key, values): &(&str, HashSet<&str>)| option.label(key).is_some_and(|it| values.contains(it));
        let type_is_allowed = match last.filter(is_same) {
            Some((_, _, verdict)) => verdict,
            None => lists.iter().all(is_listed) && of_type.iter().all(|requirement| option.satisfies(requirement)),
        };
        last = Some((option.instance_type, Arc::as_ptr(&option.labels), type_is_allowed));
        type_is_allowed && of_offering.iter().all(|requirement| option.satisfies(requirement))
    })
}

/// A pool that requires a custom label without fixing it, such as `team In [a, b]`, leaves the
/// value to the planner. These are the pool's labels with each choice that a pod could want.
/// Each pod is given as what it requires and what it prefers.
pub fn label_sets<'a>(
    pool: &Pool,
    selectors: impl Iterator<Item = (&'a NodeSelector, &'a NodeSelector)>,
    spread_keys: &[&str],
) -> Vec<Arc<Labels>> {
    let is_open = |key: &&str| {
        !labels::is_well_known(key) && !pool.labels.contains_key(*key) && pool.expected_label(key).is_none()
    };
    let mut open_keys: Vec<&str> =
        pool.requirements.iter().map(|requirement| requirement.key.as_str()).filter(is_open).collect();
    open_keys.sort_unstable();
    open_keys.dedup();
    let choose = |base: &Labels, wishes: &[&Requirement]| -> Option<Labels> {
        let mut chosen = base.clone();
        for key in &open_keys {
            let conditions: Vec<&Requirement> = pool
                .requirements
                .iter()
                .chain(wishes.iter().copied())
                .filter(|requirement| requirement.key == *key)
                .collect();
            match choose_value(&conditions, base.get(*key))? {
                Some(value) => chosen.insert((*key).to_owned(), value),
                None => chosen.remove(*key),
            };
        }
        Some(chosen)
    };
    let mut sets = vec![choose(&pool.labels, &[]).unwrap_or_else(|| pool.labels.clone())];
    let is_choosy = |selector: &NodeSelector| {
        selector.requirements().any(|requirement| open_keys.contains(&requirement.key.as_str()))
    };
    for (required, preferred) in selectors.filter(|(required, preferred)| is_choosy(required) || is_choosy(preferred)) {
        for wishes in alternatives(required.clauses.iter().chain(&preferred.clauses)) {
            let bases = if sets.len() < MOST_COMBINED_LABEL_SETS { sets.len() } else { 1 };
            for base in 0..bases {
                let chosen = choose(&sets[base], &wishes).filter(|chosen| !sets.contains(chosen));
                sets.extend(chosen);
            }
        }
    }
    // Each listed value is a topology domain, whether or not a pod asks for it by name.
    for key in open_keys.iter().filter(|key| spread_keys.contains(*key)) {
        let listed = pool
            .requirements
            .iter()
            .filter(|requirement| requirement.key == *key && requirement.operator == Operator::In);
        for (base, value) in listed
            .flat_map(|requirement| &requirement.values)
            .flat_map(|value| (0..MOST_COMBINED_LABEL_SETS).map(move |base| (base, value)))
        {
            let chosen = sets
                .get(base)
                .and_then(|base| choose(base, &[&Requirement::equals(key, value)]))
                .filter(|chosen| !sets.contains(chosen));
            sets.extend(chosen);
        }
    }
    sets.into_iter().map(Arc::new).collect()
}

/// A selector's clauses as a list of ways to satisfy them all.
fn alternatives<'a>(clauses: impl Iterator<Item = &'a Vec<Vec<Requirement>>>) -> Vec<Vec<&'a Requirement>> {
    clauses.fold(vec![Vec::new()], |ways, terms| {
        let extended =
            ways.iter().flat_map(|way| terms.iter().map(move |term| way.iter().copied().chain(term).collect()));
        extended.take(64).collect()
    })
}

/// A value that meets all the conditions, `Some(None)` for leaving the label off, or `None`.
fn choose_value(conditions: &[&Requirement], current: Option<&String>) -> Option<Option<String>> {
    let listed = conditions
        .iter()
        .filter(|condition| condition.operator == Operator::In)
        .flat_map(|condition| condition.values.clone());
    let near_bounds =
        conditions.iter().filter(|condition| condition.is_comparison()).filter_map(|condition| condition.bound());
    let numbers = near_bounds
        .flat_map(|bound| [bound, bound.saturating_add(1), bound.saturating_sub(1)])
        .chain(0..100)
        .filter(|number| *number >= 0);
    let mut values = current
        .cloned()
        .map(Some)
        .into_iter()
        .chain([None])
        .chain(listed.chain(numbers.map(|number| number.to_string())).map(Some));
    values.find(|value| conditions.iter().all(|condition| condition.allows(value.as_deref())))
}

/// Once a profile says which pools have a runtime, the others are taken not to.
pub fn has_runtime(snapshot: &Snapshot, pool: &Pool, shape: &PodShape) -> bool {
    let Some(class) = &shape.runtime_class else { return true };
    let supplies = |pool: &Pool| pool.runtimes().iter().any(|runtime| runtime.class == *class);
    supplies(pool) || !snapshot.pools.iter().any(supplies)
}

pub fn is_available(snapshot: &Snapshot, node: &NodeOption) -> bool {
    (snapshot.unavailable.is_empty() || !snapshot.unavailable.contains(&node.instance_type.offering_id(node.offering)))
        && node.pool.terms.closure(node.instance_type, node.offering).is_none()
}
