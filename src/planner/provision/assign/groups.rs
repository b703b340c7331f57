//! The pods that need a place, with equal pods merged so that work grows with shapes.

use std::collections::HashMap;

use tenon_api::{Operator, Requirement};
use tenon_model::{NodeSelector, PodShape, Preference, Snapshot};
use tenon_provider::{Effect, Resources, labels};

use super::role::Role;
use crate::options::Options;

/// Some of a workload's pods, which have given up their first `level` preferences.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupMember {
    pub level: usize,
    pub workload: usize,
    pub count: u32,
}

impl GroupMember {
    pub fn all(snapshot: &Snapshot, options: Options) -> Vec<Self> {
        let level = if options.respect_preferences { 0 } else { usize::MAX };
        snapshot
            .pending
            .iter()
            .enumerate()
            .map(|(workload, pods)| Self { level, workload, count: pods.count })
            .collect()
    }

    /// The preferences that it still has, apart from the last resort of `PreferNoSchedule` pools.
    pub fn preferences<'a>(&self, snapshot: &'a Snapshot) -> &'a [Preference] {
        snapshot.pending[self.workload].shape.placement.preferences.get(self.level..).unwrap_or_default()
    }

    /// A pod that is running has no need to settle for the room that happens to be free.
    pub fn keeps_preferences(&self, snapshot: &Snapshot) -> bool {
        !self.preferences(snapshot).is_empty() && snapshot.is_moved_by_choice(&snapshot.pending[self.workload])
    }

    pub fn can_relax(&self, snapshot: &Snapshot) -> bool {
        !self.preferences(snapshot).is_empty() || self.avoided_pools(snapshot).next().is_some()
    }

    fn avoided_pools<'a>(&self, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a String> {
        let shape = &snapshot.pending[self.workload].shape;
        let pools =
            snapshot.pools.iter().take(if self.level <= shape.placement.preferences.len() { usize::MAX } else { 0 });
        let is_avoided =
            |taint: &tenon_provider::Taint| taint.effect == Effect::PreferNoSchedule && !shape.tolerates(taint);
        pools.filter(move |pool| pool.taints().iter().any(is_avoided)).map(|pool| &pool.name)
    }

    /// The new nodes that it prefers. Node preferences are alternatives, tried one at a time.
    fn preferred_nodes(&self, snapshot: &Snapshot) -> NodeSelector {
        let mut selector = NodeSelector::default();
        selector.clauses.extend(self.preferences(snapshot).iter().find_map(|preference| match preference {
            Preference::Node(term) => Some(vec![term.clone()]),
            _ => None,
        }));
        if self.avoided_pools(snapshot).next().is_some() {
            selector.require(Requirement::new(labels::NODE_POOL, Operator::NotIn, self.avoided_pools(snapshot)));
        }
        selector
    }
}

/// Pods that are interchangeable to the planner.
#[derive(Clone)]
pub struct PodGroup<'a> {
    pub shape: &'a PodShape,
    pub preferred: NodeSelector,
    /// Whether `preferred` applies to free room too.
    pub keeps_preferences: bool,
    /// The pools that launch nothing for it for now.
    pub backed_off: Vec<&'a str>,
    pub roles: Vec<Role>,
    pub is_buffer: bool,
    /// The pods that have no place yet. An entry stays when its count reaches zero.
    pub members: Vec<GroupMember>,
    pub count: u32,
    /// Members before this one are used up.
    next: usize,
}

impl PodGroup<'_> {
    pub fn take_from(&mut self, member: usize, count: u32) -> GroupMember {
        self.members[member].count -= count;
        self.count -= count;
        GroupMember { count, ..self.members[member] }
    }

    /// Removes `count` pods, and says whose they were.
    pub fn take(&mut self, mut count: u32) -> Vec<GroupMember> {
        let mut taken = Vec::new();
        while let Some(left) = self.members.get(self.next).map(|part| part.count).filter(|_| count > 0) {
            taken.extend((left > 0).then(|| self.take_from(self.next, count.min(left))));
            self.next += usize::from(left <= count);
            count = count.saturating_sub(left);
        }
        taken
    }
}

/// `roles` has each part's roles in the topology rules.
pub fn groups<'a>(snapshot: &'a Snapshot, parts: &[GroupMember], roles: Vec<Vec<Role>>) -> Vec<PodGroup<'a>> {
    let mut positions = HashMap::new();
    let mut groups: Vec<PodGroup> = Vec::new();
    for (part, roles) in parts.iter().zip(roles) {
        let workload = &snapshot.pending[part.workload];
        let waiting = snapshot.pools.iter().filter(|pool| snapshot.setback(pool, workload).is_some());
        let (shape, backed_off): (_, Vec<&str>) = (&*workload.shape, waiting.map(|pool| pool.name.as_str()).collect());
        let key = (shape, part.preferred_nodes(snapshot), roles, part.keeps_preferences(snapshot), backed_off);
        let position = positions
            .get(&key)
            .copied()
            .filter(|position: &usize| groups[*position].count.checked_add(part.count).is_some());
        let position = position.unwrap_or_else(|| {
            groups.push(PodGroup {
                shape,
                preferred: key.1.clone(),
                roles: key.2.clone(),
                is_buffer: workload.is_buffer(),
                keeps_preferences: key.3,
                backed_off: key.4.clone(),
                members: Vec::new(),
                count: 0,
                next: 0,
            });
            positions.insert(key, groups.len() - 1);
            groups.len() - 1
        });
        groups[position].members.push(*part);
        groups[position].count += part.count;
    }
    groups
}

/// A size to compare pods by. A CPU costs about as much as 8 GiB.
pub fn bulk(requests: &Resources) -> f64 {
    requests.cpu as f64 / 1000.0 + requests.memory as f64 / (8_u64 << 30) as f64
}
