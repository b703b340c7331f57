//! Counts each workload's pods on the nodes, and numbers the workloads, so that a pass looks each pod's up once.

use std::sync::Arc;

use ahash::{HashMap, HashMapExt};
use tenon_model::{Node, Pod, Snapshot};

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub pod: &'a Arc<Pod>,
    /// A position in [`Census::workloads`].
    pub workload: usize,
}

pub struct Census<'a> {
    /// The workload pods that are not being deleted.
    pub by_node: Vec<Vec<Member<'a>>>,
    /// Each one's namespace and name, and how many such pods it has.
    pub workloads: Vec<((&'a str, &'a str), u32)>,
    numbers: HashMap<(&'a str, &'a str), usize>,
}

impl<'a> Census<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let (mut numbers, mut workloads) = (HashMap::new(), Vec::new());
        let mut count = |pod: &'a Arc<Pod>| {
            let workload = *numbers.entry((pod.namespace.as_str(), pod.workload())).or_insert_with_key(|id| {
                workloads.push((*id, 0));
                workloads.len() - 1
            });
            workloads[workload].1 += 1;
            Member { pod, workload }
        };
        let members =
            |node: &'a Node| node.workload_pods().filter(|pod| pod.deleted_at.is_none()).map(&mut count).collect();
        Self { by_node: snapshot.nodes.iter().map(members).collect(), workloads, numbers }
    }

    pub fn is_lone(&self, pod: &Pod) -> bool {
        self.numbers.get(&(pod.namespace.as_str(), pod.workload())).is_none_or(|at| self.workloads[*at].1 == 1)
    }

    pub fn replicas(&self, workload: usize) -> f64 {
        self.workloads[workload].1.into()
    }
}
