//! Remembers the moves that saved nothing, so that none is made in a circle.
//!
//! The scheduler may give one pod's room to another. The node that is then launched can bring back the very
//! layout that the move was found in. A buffer's pods are packed anew at each look, so a node can be launched for them
//! that the move did not foresee, during it or after it.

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
/// A layout that comes back later than this has done so with the load.
const LONGEST_CIRCLE: Duration = Duration::from_secs(3600);

struct Attempt {
    key: u64,
    nodes: Vec<String>,
    /// Of the whole cluster, before it.
    cost: i64,
    is_repeat: bool,
}

#[derive(Default)]
pub struct FutileMoves {
    last: Option<Attempt>,
    recent: Vec<(u64, Timestamp)>,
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

/// Equal for sets of like nodes with like pods, in pools of the same instances.
fn key(snapshot: &Snapshot, set: &Set) -> u64 {
    let is_near = |node: &&Node| set.members.iter().any(|it| snapshot.nodes[it.node].pool_name() == node.pool_name());
    let offerings = snapshot.nodes.iter().filter(stays).filter(is_near).map(|node| node.claim.as_ref()?.offering());
    let contents = set.members.iter().map(|member| member.contents);
    offerings.map(digest).chain(contents).fold(0, u64::wrapping_add)
}

impl FutileMoves {
    pub fn note(&mut self, snapshot: &Snapshot, set: &Set, options: Options) {
        let nodes = set.members.iter().map(|member| snapshot.nodes[member.node].name.clone()).collect();
        let key = key(snapshot, set);
        self.recent.retain(|(_, time)| !duration::has_passed(LONGEST_CIRCLE, *time, snapshot.now));
        let is_repeat = self.recent.iter().any(|(known, _)| *known == key);
        self.recent.push((key, snapshot.now));
        self.last = Some(Attempt { key, nodes, cost: cost_of(snapshot, options), is_repeat });
    }

    /// Judges the last move, once it has ended. With no buffer, one that was called off has proved nothing.
    pub fn review(&mut self, snapshot: &Snapshot, options: Options) {
        let Some(last) = self.last.take() else { return };
        let was_made = !snapshot.nodes.iter().filter(stays).any(|node| last.nodes.contains(&node.name));
        let is_buffers_doing = (!was_made || last.is_repeat) && snapshot.pending.iter().any(Workload::is_buffer);
        if is_buffers_doing || (was_made && cost_of(snapshot, options) >= last.cost) {
            self.keys.push_front(last.key);
            self.keys.truncate(MOST_REMEMBERED);
        }
    }

    pub fn check(&self, snapshot: &Snapshot, set: &Set) -> Result<(), Obstacle> {
        if !self.keys.is_empty() && self.keys.contains(&key(snapshot, set)) {
            return Err(Obstacle::other("the same move saved nothing before, as its pods needed a new node after all"));
        }
        Ok(())
    }
}
