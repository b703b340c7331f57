//! Lets nodes empty by themselves.
//!
//! Pods end all day. Left alone they end evenly over the fleet, and new ones go to the emptiest node, so no node
//! ever empties without evictions. Here each pool's nodes stand in a line, the least used first. Scale-downs take
//! pods from its front, and new pods are kept off the nodes there that the others could do without.

mod costs;
mod line;
mod spare;

use std::sync::Arc;
use std::time::Duration;

use tenon_api::keys;
use tenon_model::{DeletionCosts, Pod, Snapshot, Stage};
use tenon_provider::{Effect, Taint};

use crate::config::Config;
use crate::node_write::{Edit, NodeWrite};

/// Each pass makes at most so many writes, and is followed by this pause.
const MOST_NODE_WRITES: usize = 10;
const MOST_POD_WRITES: usize = 40;
pub const PAUSE: Duration = Duration::from_secs(2);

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
    let line = line::of(snapshot, costs, config);
    let spare = spare::nodes(snapshot, &line);
    let taint = Taint::new(keys::SPARE, Effect::PreferNoSchedule);
    let mut nodes: Vec<(usize, bool)> = (snapshot.nodes.iter().enumerate())
        .filter(|(_, node)| node.claim.is_some() && node.stage != Stage::Leaving)
        .filter_map(|(index, node)| Some((index, node.record.as_ref()?.has_taint(keys::SPARE))))
        .filter(|(index, is_tainted)| spare.contains(index) != *is_tainted)
        .collect();
    // Room that is needed again comes first.
    nodes.sort_by_key(|(_, is_tainted)| !is_tainted);
    let edit = |is_tainted| if is_tainted { Edit::RemoveTaint(taint.clone()) } else { Edit::AddTaint(taint.clone()) };
    let nodes = nodes.into_iter().map(|(index, is_tainted)| (index, NodeWrite::of_edits(vec![edit(is_tainted)])));
    let pods = costs::changes(snapshot, &line, costs).into_iter().filter(|(pod, _)| may_write(pod));
    Writes { nodes: nodes.take(MOST_NODE_WRITES).collect(), pods: pods.take(MOST_POD_WRITES).collect() }
}
