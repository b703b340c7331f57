//! Keeps count of each subnet's free addresses between refreshes, to choose where to launch.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use tenon_ec2::node_class::Subnet;
use tokio::time::Instant;

use crate::lock;

const AVOID_FOR: Duration = Duration::from_secs(3 * 60);

#[derive(Default)]
pub struct Addresses(Mutex<HashMap<String, Count>>);

#[derive(Clone, Copy, Default)]
struct Count {
    /// `None` for one that only the status tells of.
    reported: Option<i64>,
    /// What the nodes launched since then may take for their pods.
    promised: i64,
    ran_out_at: Option<Instant>,
}

impl Addresses {
    pub fn observe(&self, subnet: &str, free: i64) {
        let mut counts = lock(&self.0);
        let count = counts.entry(subnet.to_owned()).or_default();
        (count.reported, count.promised) = (Some(free), 0);
    }

    pub fn promise(&self, subnet: &str, addresses: i64) {
        lock(&self.0).entry(subnet.to_owned()).or_default().promised += addresses;
    }

    pub fn ran_out(&self, subnet: &str) {
        lock(&self.0).entry(subnet.to_owned()).or_default().ran_out_at = Some(Instant::now());
    }

    /// A zone's subnets that are not known to be full, the freest first, each with what it should have left.
    pub fn usable<'a>(&self, subnets: &'a [Subnet], zone: &str) -> Vec<(&'a Subnet, i64)> {
        let counts = lock(&self.0);
        let left = |subnet: &'a Subnet| {
            let count = counts.get(&subnet.id).copied().unwrap_or_default();
            let is_full = count.reported.is_some_and(|free| free <= 0)
                || count.ran_out_at.is_some_and(|at| at.elapsed() < AVOID_FOR);
            (!is_full).then_some((subnet, count.reported.unwrap_or(1) - count.promised))
        };
        let mut usable: Vec<_> = subnets.iter().filter(|subnet| subnet.zone == zone).filter_map(left).collect();
        usable.sort_by_key(|(_, left)| Reverse(*left));
        usable
    }

    /// How many of `nodes` to put in the zone's freest subnet: all if their pods would fit, or else its share.
    pub fn share(&self, subnets: &[Subnet], zone: &str, nodes: usize, pods_each: i64) -> usize {
        let left: Vec<u64> = self.usable(subnets, zone).iter().map(|(_, left)| (*left).max(1).unsigned_abs()).collect();
        match left.first() {
            Some(freest) if *freest < nodes as u64 * pods_each.unsigned_abs() => {
                (nodes as u64 * freest).div_ceil(left.iter().sum()) as usize
            }
            _ => nodes,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_batch_is_shared_between_a_zones_subnets() {
        let subnets = ["small", "large", "full"].map(|id| Subnet { id: id.into(), zone: "a".into(), zone_id: None });
        let addresses = Addresses::default();
        [("small", 1000), ("large", 3000), ("full", 0)].iter().for_each(|(id, free)| addresses.observe(id, *free));
        let order = || addresses.usable(&subnets, "a").iter().map(|(subnet, _)| subnet.id.as_str()).collect::<Vec<_>>();
        assert_eq!(order(), ["large", "small"]);
        assert_eq!([100, 200].map(|nodes| addresses.share(&subnets, "a", nodes, 30)), [100, 150]);
        addresses.promise("large", 4500);
        assert_eq!(order(), ["small", "large"]);
        addresses.ran_out("small");
        assert_eq!((order(), addresses.share(&subnets, "a", 200, 30)), (vec!["large"], 200));
    }
}
