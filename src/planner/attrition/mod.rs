//! Lets nodes empty by themselves.
//!
//! Pods end all day. Left alone they end evenly over the fleet, and new ones go to the emptiest node, so no node
//! ever empties without evictions. Here each pool's nodes stand in a line, the least used first. Scale-downs take
//! pods from its front, and new pods are kept off the nodes there that the others could do without.

mod costs;
mod line;
mod settling;
mod spare;
mod zones;

use std::cell::LazyCell;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tenon_api::keys;
use tenon_model::{DeletionCost, DeletionCosts, Node, Pod, Pool, Snapshot, Stage};
use tenon_provider::{Effect, Taint};

use crate::census::Census;
use crate::config::Config;
use crate::cost;
use crate::node_write::{Edit, NodeWrite};

/// Each pass makes at most so many writes, and is followed by this pause.
const MOST_NODE_WRITES: usize = 10;
const MOST_POD_WRITES: usize = 40;
pub const PAUSE: Duration = Duration::from_secs(2);
/// The share of a node that its pods take.
const NEARLY_EMPTY: f64 = 1.0 / 3.0;

/// How many of attrition's taints a node has. The scheduler takes the emptiest of the nodes that have the fewest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Needed,
    NextToEmpty,
    Spare,
    NearlyEmpty,
}

#[derive(Debug, Default)]
pub struct Writes {
    pub nodes: Vec<(usize, NodeWrite)>,
    /// Each pod's new deletion cost. `None` takes Tenon's off.
    pub pods: Vec<(Arc<Pod>, Option<i32>)>,
}

/// The most urgent of the writes that are called for. `may_write` leaves out the pods that are in a backoff.
/// Where attrition is off, these take back what it wrote.
pub fn next_writes(
    snapshot: &Snapshot,
    costs: &DeletionCosts,
    config: &Config,
    may_write: impl Fn(&Pod) -> bool,
) -> Writes {
    writes_within(PAUSE, snapshot, costs, config, may_write)
}

/// The same for all the passes that this time has room for.
pub fn writes_within(
    time: Duration,
    snapshot: &Snapshot,
    costs: &DeletionCosts,
    config: &Config,
    may_write: impl Fn(&Pod) -> bool,
) -> Writes {
    let census = LazyCell::new(|| Census::new(snapshot));
    let mut line =
        if line::is_wanted(snapshot, costs, config) { line::of(snapshot, &census, config) } else { Vec::new() };
    let standings = spare::standings(snapshot, &line);
    let is_ending = |at: usize| standings[at] >= Standing::Spare && is_nearly_empty(&snapshot.nodes[at]);
    if !line.is_empty() {
        settling::leave_out(&mut line, snapshot, &census, config, is_ending);
    }
    // Until its pool has prices a node has no place in the line, and its marks are all that a restart leaves.
    let is_unpriced = |node: &Node| snapshot.pool_of(node).is_some_and(Pool::is_resolving);
    let unpriced: HashSet<&str> = snapshot.nodes.iter().filter(|it| is_unpriced(it)).map(|it| &*it.name).collect();
    let staying =
        snapshot.nodes.iter().enumerate().filter(|(_, node)| node.stage != Stage::Leaving && !is_unpriced(node));
    let mut nodes: Vec<(usize, Vec<Edit>)> = staying.map(|(at, node)| (at, taints(node, standings[at]))).collect();
    nodes.retain(|(_, edits)| !edits.is_empty());
    // Room that is needed again comes first.
    nodes.sort_by_key(|(index, _)| standings[*index]);
    let nodes = nodes.into_iter().map(|(index, edits)| (index, NodeWrite::of_edits(edits)));
    let is_writable = |pod: &Pod| may_write(pod) && pod.node.as_deref().is_none_or(|node| !unpriced.contains(node));
    let has_costs = !line.is_empty() || has_own(costs);
    let pods = has_costs.then(|| costs::changes(snapshot, &census, &line, costs));
    let pods = pods.into_iter().flatten().filter(|(pod, _)| is_writable(pod));
    let most = |in_a_pass: usize| in_a_pass.saturating_mul(time.div_duration_f64(PAUSE) as usize);
    Writes { nodes: nodes.take(most(MOST_NODE_WRITES)).collect(), pods: pods.take(most(MOST_POD_WRITES)).collect() }
}

fn has_own(costs: &DeletionCosts) -> bool {
    costs.values().any(|cost| matches!(cost, DeletionCost::Tenons(_)))
}

fn is_nearly_empty(node: &Node) -> bool {
    cost::share(&node.workload_pods().map(|pod| &pod.shape.requests).sum(), &node.allocatable) < NEARLY_EMPTY
}

fn taints(node: &Node, standing: Standing) -> Vec<Edit> {
    let Some(record) = node.record.as_ref().filter(|_| node.claim.is_some()) else { return Vec::new() };
    let wanted = keys::ATTRITION_TAINTS.into_iter().enumerate().map(|(index, key)| (key, index < standing as usize));
    let edit = |(key, is_wanted): (&str, bool)| {
        let taint = Taint::new(key, Effect::PreferNoSchedule);
        if is_wanted { Edit::AddTaint(taint) } else { Edit::RemoveTaint(taint) }
    };
    wanted.filter(|(key, is_wanted)| record.has_taint(key) != *is_wanted).map(edit).collect()
}
