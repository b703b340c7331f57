//! Builds a plan: seats what it can, then packs the rest into each weight of pools in turn.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use tenon_provider::{Price, labels};

use super::daemons::{Daemons, Fit};
use super::demand::{self, Group};
use super::launch_options::launch_options;
use super::model::{Candidate, Model};
use super::packing::{self, Packing, greedy};
use super::{Options, OversizedDaemon, Plan, PlannedNode, Unplaced, explain, seating};
use crate::cluster::{NodeLabels, Pool, Snapshot};

pub fn provision(snapshot: &Snapshot, options: Options, deadline: Instant) -> Plan {
    let daemons = Daemons::new(snapshot);
    let seating = seating::seat_with(snapshot, &daemons);
    let mut groups = demand::groups(snapshot, &seating.standing);
    let mut builder = Builder {
        snapshot,
        daemons,
        options,
        plan: Plan { seats: seating.seats, ..Plan::default() },
        zone_counts: HashMap::new(),
    };
    for zone in snapshot.nodes.iter().filter_map(|node| node.label(labels::ZONE)) {
        *builder.zone_counts.entry(zone).or_default() += 1;
    }
    let mut tiers: BTreeMap<Reverse<i32>, Vec<&Pool>> = BTreeMap::new();
    for pool in snapshot.pools.iter().filter(|pool| pool.blocker().is_none()) {
        tiers.entry(Reverse(pool.weight)).or_default().push(pool);
    }
    for (done, pools) in tiers.values().enumerate() {
        if !groups.is_empty() {
            builder.fill_tier(pools, &mut groups, deadline, done + 1 == tiers.len());
            groups.retain(|group| !group.members.is_empty());
        }
    }
    let Builder { mut plan, daemons, .. } = builder;
    for group in groups {
        let reason = explain::unplaced(snapshot, &daemons, group.shape);
        plan.unplaced.extend(group.members.into_iter().map(|(workload, count)| Unplaced {
            workload,
            count,
            reason: reason.clone(),
        }));
    }
    plan
}

struct Builder<'a> {
    snapshot: &'a Snapshot,
    daemons: Daemons<'a>,
    options: Options,
    plan: Plan,
    /// Nodes in each zone. Where zones cost the same, a new node goes to the emptiest.
    zone_counts: HashMap<&'a str, u32>,
}

impl<'a> Builder<'a> {
    fn fill_tier(&mut self, pools: &[&'a Pool], groups: &mut [Group], deadline: Instant, is_last: bool) {
        for pool in pools {
            let index = self.snapshot.pool_index(pool);
            let oversized = self.daemons.fits_in(pool).iter().enumerate().filter_map(|(daemon, fit)| match fit {
                Fit::TooBig(reason) => Some(OversizedDaemon { daemon, pool: index, reason: reason.clone() }),
                _ => None,
            });
            self.plan.oversized_daemons.extend(oversized);
        }
        let model = Model::new(self.snapshot, &self.daemons, pools, groups);
        let whole = model.problem.restrict(&model.problem.counts(), model.problem.limits.clone());
        let first = greedy::first_packing(&whole.problem);

        // The solver is given only the pods that found a place, and has to place them all.
        let placed = whole.problem.restrict(&first.counts(&whole.problem), whole.problem.limits.clone());
        let leaves_pods = placed.problem.counts() != model.problem.counts();
        let now = Instant::now();
        let deadline =
            if leaves_pods && !is_last { now + deadline.saturating_duration_since(now) / 2 } else { deadline };
        let (best, bound) = match placed.lower(&whole.problem, &first).filter(|_| now < deadline) {
            Some(start) => {
                let optimised = packing::optimise(&placed.problem, start, self.options.seed, deadline);
                self.plan.timed_out |= optimised.timed_out;
                (placed.lift(&optimised.packing), optimised.bound)
            }
            None => (first.clone(), packing::quick_bound(&placed.problem)),
        };
        let price = |packing: &Packing| -> i64 {
            packing.0.iter().map(|(pattern, nodes)| whole.problem.bins[pattern.bin].price * i64::from(*nodes)).sum()
        };
        self.plan.greedy_price.0 += price(&first);
        self.plan.lower_bound.0 += (bound as i64).min(price(&best));
        self.add_nodes(&model, &whole.lift(&best), groups);
    }

    fn add_nodes(&mut self, model: &Model<'a>, packing: &Packing, groups: &mut [Group]) {
        for (pattern, nodes) in packing.0.iter().rev() {
            let options = launch_options(model, pattern);
            for _ in 0..*nodes {
                let zone = |index: &usize| model.candidates[*index].blueprint.offering.zone.as_str();
                let chosen = options
                    .equals
                    .iter()
                    .copied()
                    .min_by_key(|index| self.zone_counts.get(zone(index)))
                    .unwrap_or(pattern.bin);
                *self.zone_counts.entry(zone(&chosen)).or_default() += 1;
                let Candidate { blueprint, daemons } = &model.candidates[chosen];
                let mut requests = self.daemons.requests(daemons);
                let mut pods = Vec::new();
                for (group, count) in &pattern.items {
                    requests.add_times(&groups[*group].shape.requests, i64::from(*count));
                    pods.extend(groups[*group].take(*count));
                }
                self.plan.nodes.push(PlannedNode {
                    pool: self.snapshot.pool_index(blueprint.pool),
                    offering: blueprint.instance_type.offering_id(blueprint.offering),
                    price: Price(model.problem.bins[chosen].price),
                    labels: blueprint.labels.clone(),
                    instance_types: options.instance_types.clone(),
                    zones: options.zones.clone(),
                    daemons: daemons.clone(),
                    pods,
                    requests,
                });
            }
        }
    }
}
