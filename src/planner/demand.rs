//! The pods that need new nodes, with equal pods merged so that work grows with shapes.

use std::collections::{HashMap, VecDeque};

use crate::cluster::{PodShape, Snapshot};

pub struct Group<'a> {
    pub shape: &'a PodShape,
    /// Workloads, and how many pods of each still need a node.
    pub members: VecDeque<(usize, u32)>,
}

impl Group<'_> {
    pub fn count(&self) -> u32 {
        self.members.iter().fold(0, |total, (_, count)| total.saturating_add(*count))
    }

    /// Removes `count` pods, and says whose they were.
    pub fn take(&mut self, mut count: u32) -> Vec<(usize, u32)> {
        let mut taken = Vec::new();
        while let Some((workload, left)) = self.members.front_mut().filter(|_| count > 0) {
            let part = count.min(*left);
            taken.push((*workload, part));
            (*left, count) = (*left - part, count - part);
            if *left == 0 {
                self.members.pop_front();
            }
        }
        taken
    }
}

pub fn groups<'a>(snapshot: &'a Snapshot, standing: &[u32]) -> Vec<Group<'a>> {
    let mut positions: HashMap<&PodShape, usize> = HashMap::new();
    let mut groups: Vec<Group> = Vec::new();
    for (index, workload) in snapshot.pending.iter().enumerate().filter(|(index, _)| standing[*index] > 0) {
        let position = *positions.entry(&workload.shape).or_insert_with(|| {
            groups.push(Group { shape: &workload.shape, members: VecDeque::new() });
            groups.len() - 1
        });
        groups[position].members.push_back((index, standing[index]));
    }
    groups
}
