//! Turns units, and the candidates of one weight, into a packing problem.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use fixedbitset::FixedBitSet;
use tenon_model::{HostPort, Pool, Snapshot};
use tenon_packing::{Bin, Item, Problem, RuleUse};

use crate::node_options::limits;
use crate::options::Options;
use crate::provision::assign::candidates::{Candidate, NodeOptions};
use crate::provision::assign::groups::PodGroup;
use crate::provision::assign::topology::Topology;
use crate::provision::assign::units::PackingUnit;

/// What every tier's problem is made from.
#[derive(Clone, Copy)]
pub struct ProblemBuilder<'a, 'm> {
    pub snapshot: &'a Snapshot,
    pub node_options: &'m NodeOptions<'a>,
    pub groups: &'m [PodGroup<'a>],
    pub topology: &'m Topology<'a>,
    pub options: Options,
}

/// Items are the units, and bins the candidates, in the same order.
pub struct Model<'a, 'm> {
    pub candidates: &'m [Candidate<'a>],
    pub problem: Problem,
    /// How many of the limits are the pools' own. The allowances follow them.
    pub own_limits: usize,
}

impl<'a, 'm> ProblemBuilder<'a, 'm> {
    pub fn model(&self, tier: Range<usize>, units: &[PackingUnit]) -> Model<'a, 'm> {
        let mut class_positions: HashMap<&FixedBitSet, usize> = HashMap::new();
        let mut classes: Vec<&FixedBitSet> = Vec::new();
        let mut rule_numbers: HashMap<usize, usize> = HashMap::new();
        let ports: BTreeSet<&HostPort> = self.groups.iter().flat_map(|group| &group.shape.host_ports).collect();
        let items: Vec<Item> = units
            .iter()
            .map(|unit| {
                let class = *class_positions.entry(&unit.allowed).or_insert_with(|| {
                    classes.push(&unit.allowed);
                    classes.len() - 1
                });
                let mut rules = unit.host_limits(self.groups, self.topology);
                rules.extend(self.port_rules(unit, &ports));
                for used in &mut rules {
                    let next = rule_numbers.len();
                    used.rule = *rule_numbers.entry(used.rule).or_insert(next);
                }
                let priority = unit.pods.iter().map(|(group, _)| self.groups[*group].shape.priority).max().unwrap_or(0);
                Item { size: unit.size(self.node_options), count: unit.count, class, priority, rules }
            })
            .collect();

        let candidates = &self.node_options.candidates[tier.clone()];
        let weight = candidates.first().map(|candidate| candidate.option.pool.weight);
        let pools = self.snapshot.pools.iter().filter(|pool| Some(pool.weight) == weight);
        let limits: Vec<(&Pool, &str, i64)> = pools
            .flat_map(|pool| limits::remaining(self.snapshot, pool).map(move |(name, left)| (pool, name, left)))
            .collect();
        let shared = &self.node_options.allowances.left;
        let bins = candidates.iter().zip(tier).map(|(candidate @ Candidate { option, room, draws, .. }, index)| {
            let mut accepted = FixedBitSet::with_capacity(classes.len());
            accepted.extend((0..classes.len()).filter(|class| classes[*class].contains(index)));
            let uses = limits.iter().map(|(pool, name, _)| match pool.name == option.pool.name {
                true => limits::usage(name, &option.instance_type.capacity),
                false => 0,
            });
            let drawn = (0..shared.len()).map(|at| draws.filter(|(of, _)| *of == at).map_or(0, |(_, amount)| amount));
            let price = candidate.price().0;
            // The extra billionth of a dollar makes fewer nodes win at equal price.
            Bin {
                room: room.clone(),
                price,
                cost: price + self.options.node_cost.0 + 1,
                classes: accepted,
                uses: uses.chain(drawn).collect(),
            }
        });
        let problem = Problem {
            items,
            bins: bins.collect(),
            limits: limits.iter().map(|(.., left)| left).chain(shared).copied().collect(),
            rules: rule_numbers.len(),
        };
        Model { candidates, problem, own_limits: limits.len() }
    }

    /// One rule for each port: it counts the units that would clash, and those that hold it accept no other.
    fn port_rules(&self, unit: &PackingUnit, ports: &BTreeSet<&HostPort>) -> Vec<RuleUse> {
        let held = || unit.pods.iter().flat_map(|(group, _)| &self.groups[*group].shape.host_ports);
        let clashing = ports.iter().enumerate().filter(|(_, port)| held().any(|ours| ours.clashes_with(port)));
        let cap = |port: &HostPort| if held().any(|ours| ours == port) { 1 } else { u32::MAX };
        clashing
            .map(|(index, port)| RuleUse { rule: self.topology.rule_count() + index, adds: 1, cap: cap(port) })
            .collect()
    }
}
