//! What nodes add to the bill where commitments are paid for already.
//!
//! As AWS does it: each commitment in turn covers the instances that it saves most on, and the last only in part.

use std::collections::HashMap;
use std::sync::Arc;

use tenon_model::{Commitment, Discount, Node, Snapshot, Stage};
use tenon_provider::{InstanceType, Offering, Price};

use super::{NodeOption, running};
use crate::plan::PlannedNode;

/// What is covered keeps this share of its price, so that no more of a commitment is spent than has to be.
const COVERED_SHARE: f64 = 1e-3;

pub fn covered_price(price: Price) -> Price {
    Price((price.0 as f64 * COVERED_SHARE) as i64).max(Price(1)).min(price)
}

pub fn all(snapshot: &Snapshot) -> &[Arc<Discount>] {
    snapshot.pools.first().map_or(&[], |pool| &pool.commitments)
}

/// One instance, as the commitments see it.
#[derive(Clone)]
pub struct Usage {
    price: Price,
    /// What it would take of each.
    takes: Vec<Option<i64>>,
}

impl Usage {
    pub fn new(snapshot: &Snapshot, instance_type: &InstanceType, offering: &Offering) -> Self {
        Self {
            price: offering.price,
            takes: all(snapshot).iter().map(|it| it.usage(instance_type, offering)).collect(),
        }
    }

    fn of_nodes<'a>(snapshot: &Snapshot, nodes: impl Iterator<Item = &'a Node>) -> Vec<Self> {
        let mut known = HashMap::new();
        let usage = |node: &'a Node| {
            let of_node = || running::sold_as(snapshot, node).map(|(known, it)| Self::new(snapshot, known, it));
            match node.offering().zip(node.pool_name()) {
                Some(kind) => known.entry(kind).or_insert_with(of_node).clone(),
                None => of_node(),
            }
        };
        nodes.filter_map(usage).collect()
    }
}

/// How much of each commitment is left.
#[derive(Clone)]
pub struct Ledger {
    pub left: Vec<i64>,
}

impl Ledger {
    fn unspent(snapshot: &Snapshot) -> Self {
        Self { left: all(snapshot).iter().filter_map(|it| Some(it.commitment?.amount())).collect() }
    }

    /// After the nodes that stay.
    pub fn new(snapshot: &Snapshot) -> Self {
        Self::without(snapshot, |_| false)
    }

    pub fn without(snapshot: &Snapshot, leaves: impl Fn(&Node) -> bool) -> Self {
        let mut ledger = Self::unspent(snapshot);
        if !ledger.left.is_empty() {
            let staying = snapshot.nodes.iter().filter(|node| node.stage != Stage::Leaving && !leaves(node));
            ledger.charge(&Usage::of_nodes(snapshot, staying));
        }
        ledger
    }

    /// Each commitment with its name, and how much of it is used.
    pub fn uses<'a>(&self, snapshot: &'a Snapshot) -> Vec<(&'a str, Commitment, i64)> {
        let each = all(snapshot).iter().zip(&self.left);
        each.filter_map(|(it, left)| Some((it.name.as_str(), it.commitment?, it.commitment?.amount() - left))).collect()
    }

    /// Spends what these instances take, and returns what each costs beyond that.
    pub fn charge(&mut self, usages: &[Usage]) -> Vec<Price> {
        let mut uncovered = vec![1.0; usages.len()];
        for (commitment, left) in self.left.iter_mut().enumerate() {
            let takers = usages.iter().enumerate().filter_map(|(at, usage)| Some((at, usage.takes[commitment]?)));
            let mut takers: Vec<(usize, i64)> = takers.collect();
            // In steps of a ten-thousandth, so that rounding does not order equal savings.
            takers.sort_by_key(|(at, takes)| {
                std::cmp::Reverse(i128::from(usages[*at].price.0) * 10_000 / i128::from(*takes))
            });
            for (at, takes) in takers {
                let share = (*left as f64 / takes as f64).min(uncovered[at]);
                *left -= ((share * takes as f64).ceil() as i64).min(*left);
                uncovered[at] -= share;
            }
        }
        let price = |(usage, uncovered): (&Usage, f64)| {
            let least = covered_price(usage.price).0;
            Price(least + ((usage.price.0 - least) as f64 * uncovered).ceil() as i64)
        };
        usages.iter().zip(uncovered).map(price).collect()
    }

    /// The same for the nodes of a plan. `None` if one of them is not on offer.
    pub fn charge_planned(&mut self, snapshot: &Snapshot, nodes: &[PlannedNode]) -> Option<Vec<Price>> {
        let usage = |node| NodeOption::of(snapshot, node).map(|it| Usage::new(snapshot, it.instance_type, it.offering));
        Some(self.charge(&nodes.iter().map(usage).collect::<Option<Vec<_>>>()?))
    }
}

/// Gives each of a plan's nodes the price that it adds to the bill.
pub fn reprice(snapshot: &Snapshot, nodes: &mut [PlannedNode]) {
    if !all(snapshot).is_empty() {
        let prices = Ledger::new(snapshot).charge_planned(snapshot, nodes).unwrap_or_default();
        nodes.iter_mut().zip(prices).for_each(|(node, price)| node.price = price);
    }
}

/// What these nodes would cost if they were the only ones.
pub fn bill<'a>(snapshot: &Snapshot, nodes: impl Iterator<Item = &'a Node>) -> Price {
    shares(snapshot, nodes).into_iter().sum()
}

/// That bill, with an item for each of the nodes that has a price.
pub fn shares<'a>(snapshot: &Snapshot, nodes: impl Iterator<Item = &'a Node>) -> Vec<Price> {
    Ledger::unspent(snapshot).charge(&Usage::of_nodes(snapshot, nodes))
}

/// What some nodes add to the bill of those others that stay.
pub fn added_by(snapshot: &Snapshot, nodes: &[&Node], is_other: impl Fn(&Node) -> bool) -> Price {
    let has_others = !all(snapshot).is_empty();
    let others = snapshot.nodes.iter().filter(|node| has_others && node.stage != Stage::Leaving && is_other(node));
    Price(bill(snapshot, others.clone().chain(nodes.iter().copied())).0 - bill(snapshot, others).0)
}
