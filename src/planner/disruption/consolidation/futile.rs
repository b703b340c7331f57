//! Remembers the moves that saved nothing, so that none is made in a circle.
//!
//! The scheduler may give one pod's room to another. The node that is then launched can bring back the very
//! layout that the move was found in. A buffer's pods are packed anew at each look, so a node can be launched for them
//! that the move did not foresee, during it or after it.

use std::cell::LazyCell;
use std::collections::VecDeque;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tenon_api::duration;
use tenon_model::{Node, Snapshot, Workload};

use super::digest;
use super::sets::Set;
use crate::commitments;
use crate::disruption::obstacle::Obstacle;
use crate::options::Options;

const MOST_REMEMBERED: usize = 256;
/// A bill that comes back later than this has done so with the load.
const LONGEST_CIRCLE: Duration = Duration::from_secs(3600);

struct Attempt {
    key: u64,
    nodes: Vec<String>,
    /// Of the whole cluster, before it.
    cost: i64,
    began: Timestamp,
}

#[derive(Default)]
pub struct FutileMoves {
    on_trial: Vec<Attempt>,
    keys: VecDeque<u64>,
}

fn stays(node: &&Node) -> bool {
    node.claim.as_ref().is_some_and(|claim| !claim.is_deleting())
}

fn cost_of(snapshot: &Snapshot, options: Options) -> i64 {
    let nodes = snapshot.nodes.iter().filter(stays);
    commitments::bill(snapshot, nodes.clone())
        .0
        .saturating_add(options.node_cost.0.saturating_mul(nodes.count() as i64))
}

/// Equal for sets of like nodes with pods of the same sizes, in pools of the same instances. Each turn of a circle can
/// land in other zones, and swap the pods of workloads that are alike, so neither counts.
fn key(snapshot: &Snapshot, set: &Set) -> u64 {
    let members = || set.members.iter().map(|member| &snapshot.nodes[member.node]);
    let machine = |node: &Node| digest(node.offering().map(|id| (id.instance_type, id.capacity_type)));
    let sizes = |node: &Node| node.workload_pods().map(|pod| digest(&pod.shape.requests)).fold(0, u64::wrapping_add);
    let is_near = |node: &&Node| members().any(|member| member.pool_name() == node.pool_name());
    let fleet = snapshot.nodes.iter().filter(stays).filter(is_near).map(machine);
    let contents = members().map(|node| digest((node.pool_name(), machine(node), sizes(node))));
    fleet.chain(contents).fold(0, u64::wrapping_add)
}

impl FutileMoves {
    pub fn note(&mut self, snapshot: &Snapshot, set: &Set, options: Options) {
        let nodes = set.members.iter().map(|member| snapshot.nodes[member.node].name.clone()).collect();
        self.on_trial.push(Attempt {
            key: key(snapshot, set),
            nodes,
            cost: cost_of(snapshot, options),
            began: snapshot.now,
        });
    }

    /// Judges a move once it has ended, and beside a buffer for a while after that. With no buffer, one that was
    /// called off has proved nothing.
    pub fn review(&mut self, snapshot: &Snapshot, options: Options) {
        let has_buffer = snapshot.pending.iter().any(Workload::is_buffer);
        let cost = LazyCell::new(|| cost_of(snapshot, options));
        for attempt in std::mem::take(&mut self.on_trial) {
            let was_made = !snapshot.nodes.iter().filter(stays).any(|node| attempt.nodes.contains(&node.name));
            let is_futile = if was_made { *cost >= attempt.cost } else { has_buffer };
            if is_futile {
                self.keys.push_front(attempt.key);
                self.keys.truncate(MOST_REMEMBERED);
            } else if has_buffer && !duration::has_passed(LONGEST_CIRCLE, attempt.began, snapshot.now) {
                self.on_trial.push(attempt);
            }
        }
    }

    pub fn check(&self, snapshot: &Snapshot, set: &Set) -> Result<(), Obstacle> {
        if !self.keys.is_empty() && self.keys.contains(&key(snapshot, set)) {
            return Err(Obstacle::other("the same move saved nothing before, as its pods needed a new node after all"));
        }
        Ok(())
    }
}
