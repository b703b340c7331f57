//! Keeps claims launchable: a node may be planned only as far as enough other types could stand in.
//!
//! Pools ask for that with `minValues`. Spot nodes get it unasked, since a claim for one spot type
//! is often unfulfillable and soon interrupted.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use tenon_model::Pool;
use tenon_packing::{Bin, Load, Problem};
use tenon_provider::{CapacityType, InstanceType, labels};

use super::problem::Model;

pub const SPOT_TYPES: usize = 5;
/// A dearer alternative type would be worse than planning again without the type that failed.
pub const MOST_PRICE_RATIO: i64 = 2;

/// Label keys, and how many distinct values of each a claim still lacks.
#[derive(Clone)]
pub struct Shortfall<'a>(Vec<(&'a str, usize, BTreeSet<&'a str>)>);

impl<'a> Shortfall<'a> {
    pub fn of(pool: &'a Pool) -> Self {
        let wanted = pool
            .requirements
            .iter()
            .filter_map(|requirement| Some((labels::normalise(&requirement.key), requirement.min_values?)));
        // Karpenter counts values over instance types, which have none for a custom label.
        Self(
            wanted
                .filter(|(key, _)| labels::is_well_known(key))
                .map(|(key, least)| (key, least.into(), BTreeSet::new()))
                .collect(),
        )
    }

    /// With the planned type counted. A reservation needs no others.
    pub fn beside(pool: &'a Pool, planned: &'a InstanceType) -> Self {
        let mut shortfall = if planned.is_reserved() { Self(Vec::new()) } else { Self::of(pool) };
        shortfall.add(planned);
        shortfall
    }

    /// Counts a type, and says whether that helped.
    pub fn add(&mut self, instance_type: &'a InstanceType) -> bool {
        let mut helped = false;
        for (key, _, seen) in self.0.iter_mut().filter(|(_, least, seen)| seen.len() < *least) {
            for value in instance_type.offerings.iter().filter_map(|offering| instance_type.label(offering, key)) {
                helped |= seen.insert(value);
            }
        }
        helped
    }

    /// The first key that has too few values, with how many it needs.
    pub fn unmet(&self) -> Option<(&'a str, usize)> {
        self.0.iter().find(|(_, least, seen)| seen.len() < *least).map(|(key, least, _)| (*key, *least))
    }
}

/// The problem with its bins cut down to what their alternative types could hold too, if any need it.
pub fn restrict(model: &Model, strict_min_values: bool) -> Option<Problem> {
    let is_spot = |index: usize| model.candidates[index].option.offering.capacity_type == CapacityType::Spot;
    let has_min_values = |index: usize| {
        let option = &model.candidates[index].option;
        // A reservation is for one type, and is there.
        option.pool.requirements.iter().any(|it| it.min_values.is_some()) && !option.instance_type.is_reserved()
    };
    let mut peers: HashMap<_, Vec<usize>> = HashMap::new();
    for index in (0..model.candidates.len()).filter(|index| is_spot(*index) || has_min_values(*index)) {
        let node = &model.candidates[index].option;
        let way = (node.instance_type.variant(), model.candidates[index].draws.map(|(allowance, _)| allowance));
        peers
            .entry((Arc::as_ptr(&node.labels), node.offering.capacity_type, &node.offering.zone, way))
            .or_default()
            .push(index);
    }
    if peers.is_empty() {
        return None;
    }
    let mut problem = model.problem.clone();
    let volume = problem.volume(&problem.counts());
    problem
        .bins
        .iter_mut()
        .for_each(|bin| bin.room.iter_mut().zip(&volume).for_each(|(room, total)| *room = (*room).min(*total)));
    let bins = problem.bins.clone();
    let mut lonely = Vec::new();
    for (index, peers) in peers.values().flat_map(|peers| peers.iter().map(move |index| (*index, peers))) {
        let (bin, node) = (&bins[index], &model.candidates[index].option);
        let covers = |peer: &usize| coverage(&bins[*peer], bin) >= 1.0;
        if has_min_values(index) {
            let covering = alternatives(model, index, peers.iter().copied().filter(covers));
            let nearest = || {
                let mut ranked: Vec<(f64, usize)> =
                    peers.iter().map(|peer| (coverage(&bins[*peer], bin), *peer)).collect();
                ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
                alternatives(model, index, ranked.into_iter().map(|(_, peer)| peer)).filter(|_| strict_min_values)
            };
            match covering.or_else(nearest) {
                Some(chosen) => {
                    chosen.into_iter().for_each(|peer| share(&mut problem.bins[index], &bins[peer], model.own_limits))
                }
                None if strict_min_values => problem.bins[index].classes.clear(),
                None => lonely.push(index),
            }
        }
        if is_spot(index) {
            let affordable = peers.iter().take_while(|peer| bins[**peer].price <= bin.price * MOST_PRICE_RATIO);
            let is_eligible = |peer: &&usize| {
                covers(peer)
                    && (node.instance_type.specialised || !model.candidates[**peer].option.instance_type.specialised)
                    && bins[**peer].uses.iter().zip(&bin.uses).all(|(theirs, ours)| theirs <= ours)
            };
            lonely.extend(affordable.filter(is_eligible).nth(SPOT_TYPES - 1).is_none().then_some(index));
        }
    }
    retire(&mut problem, &lonely, is_spot);
    Some(problem)
}

/// How much of a bin's room a peer has too. One that refuses some of its pods ranks below all others.
fn coverage(peer: &Bin, bin: &Bin) -> f64 {
    let short = peer.room.iter().zip(&bin.room).filter(|(theirs, ours)| theirs < ours);
    let share = short.map(|(theirs, ours)| *theirs as f64 / *ours as f64).fold(1.0, f64::min);
    if bin.classes.is_subset(&peer.classes) {
        share
    } else if bin.classes.is_disjoint(&peer.classes) {
        -2.0
    } else {
        share - 1.0
    }
}

/// The first of `peers` that bring a candidate up to its pool's `minValues`.
fn alternatives(model: &Model, index: usize, mut peers: impl Iterator<Item = usize>) -> Option<Vec<usize>> {
    let mut shortfall = Shortfall::of(model.candidates[index].option.pool);
    shortfall.add(model.candidates[index].option.instance_type);
    let mut chosen = Vec::new();
    while shortfall.unmet().is_some() {
        chosen.push(peers.find(|peer| shortfall.add(model.candidates[*peer].option.instance_type))?);
    }
    Some(chosen)
}

/// Makes a bin promise no more than its alternative type can keep, and pay for the larger of the two.
fn share(bin: &mut Bin, alternative: &Bin, own_limits: usize) {
    bin.room.iter_mut().zip(&alternative.room).for_each(|(ours, theirs)| *ours = (*ours).min(*theirs));
    bin.uses.iter_mut().zip(&alternative.uses[..own_limits]).for_each(|(ours, theirs)| *ours = (*ours).max(*theirs));
    bin.classes.intersect_with(&alternative.classes);
}

/// Variety that was not demanded never strands a pod, or moves it off spot. So a bin that lacks it
/// stays if it holds an item that no varied bin of its capacity type does.
fn retire(problem: &mut Problem, lonely: &[usize], is_spot: impl Fn(usize) -> bool) {
    let is_lonely: BTreeSet<usize> = lonely.iter().copied().collect();
    for spot in [true, false] {
        let holds = |bin: usize, item: &tenon_packing::Item| {
            problem.bins[bin].classes.contains(item.class)
                && Load::new(&problem.bins[bin].room, problem.rules).copies(item) > 0
        };
        let varied: Vec<usize> =
            (0..problem.bins.len()).rev().filter(|bin| is_spot(*bin) == spot && !is_lonely.contains(bin)).collect();
        let stranded: Vec<_> =
            problem.items.iter().filter(|item| !varied.iter().any(|bin| holds(*bin, item))).collect();
        let retired: Vec<usize> = is_lonely
            .iter()
            .copied()
            .filter(|bin| is_spot(*bin) == spot && !stranded.iter().any(|item| holds(*bin, item)))
            .collect();
        retired.into_iter().for_each(|bin| problem.bins[bin].classes.clear());
    }
}
