//! Turns claims into resources, which the planner can add up.
//!
//! Each kind of claim has a resource, of which a node has as many as it could allocate. That is exact for claims of
//! one kind. Where kinds compete, each also takes from the sets of devices, the counters and the shared capacity
//! that it draws on.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::DEVICES;
use tenon_provider::Resources;

use super::stock::{Stock, Supply};
use crate::store::Cluster;
use crate::store::device_claims::Wish;

/// A claim for all devices takes this much of a resource of which any other claim on them takes 1.
const ALONE: i64 = 1 << 20;

/// Devices, each by its stock and its position there.
type Set = BTreeSet<(usize, usize)>;

#[derive(Default)]
pub(super) struct Measures {
    /// For each kind: its own resource, and all that one claim takes.
    pub claims: Vec<(String, Resources)>,
    /// For each stock.
    pub rooms: Vec<Resources>,
    /// For each stock and kind that it can serve, the drivers that would.
    pub drivers: BTreeMap<(usize, usize), BTreeSet<String>>,
}

/// One request of one kind.
struct Draw {
    kind: usize,
    request: usize,
    count: Option<usize>,
    devices: Set,
}

/// Supplies of one name are added up over a node.
fn pooled<'a>(stock: &Stock<'a>, supply: Supply<'a>) -> Option<[&'a str; 3]> {
    match supply {
        Supply::Whole(_) => None,
        Supply::Capacity(at, name) => Some([&stock.devices[at].driver, "capacity", name]),
        Supply::Counter { driver, name, .. } => Some([driver, "counter", name]),
    }
}

impl Measures {
    pub fn new(cluster: &Cluster, kinds: &[&Wish], stocks: &[Stock]) -> Self {
        let mut measures = Self { rooms: vec![Resources::default(); stocks.len()], ..Self::default() };
        let mut draws = Vec::new();
        for (kind, wish) in kinds.iter().enumerate() {
            let class = wish.requests.first().map_or("", |request| &request.class);
            let (name, mut own, mut sets) =
                (format!("{DEVICES}{class}#{kind}"), Resources::default(), vec![Set::new(); wish.requests.len()]);
            for (place, stock) in stocks.iter().enumerate() {
                let candidates = stock.candidates(cluster, wish);
                let (copies, drivers) = stock.copies(wish, &candidates);
                measures.rooms[place].set(&name, copies);
                measures.drivers.extend((copies > 0).then_some(((place, kind), drivers)));
                sets.iter_mut()
                    .zip(candidates)
                    .for_each(|(set, found)| set.extend(found.into_iter().map(|at| (place, at))));
            }
            own.set(&name, 1);
            measures.claims.push((name, own));
            let taking =
                sets.into_iter().enumerate().filter(|(at, set)| !wish.requests[*at].is_admin && !set.is_empty());
            draws.extend(taking.map(|(request, devices)| Draw {
                kind,
                request,
                count: wish.requests[request].count,
                devices,
            }));
        }
        measures.share_devices(stocks, &draws);
        measures.share_supplies(kinds, stocks, &draws);
        measures
    }

    /// Adds a resource, if several kinds take some of it.
    fn share(&mut self, name: &str, takers: Vec<(usize, i64)>, room: impl Fn(usize) -> i64) {
        let name = format!("{DEVICES}{name}");
        if takers.iter().any(|(kind, _)| *kind != takers[0].0) {
            for (kind, amount) in takers {
                let claim = &mut self.claims[kind].1;
                claim.set(&name, claim.get(&name).saturating_add(amount));
            }
            self.rooms.iter_mut().enumerate().for_each(|(place, left)| left.set(&name, room(place)));
        }
    }

    /// The requests that can use only the devices of a set cannot, together, have more than there are in it.
    fn share_devices(&mut self, stocks: &[Stock], draws: &[Draw]) {
        let is_exclusive = |(place, at): &(usize, usize)| !stocks[*place].devices[*at].allow_multiple_allocations;
        let draws: Vec<&Draw> = draws.iter().filter(|draw| draw.devices.iter().all(is_exclusive)).collect();
        let mut unions: Vec<Set> = Vec::new();
        for draw in &draws {
            let touching = unions.extract_if(.., |union| !union.is_disjoint(&draw.devices));
            let union = touching.flatten().chain(draw.devices.iter().copied()).collect();
            unions.push(union);
        }
        let sets: BTreeSet<&Set> = draws.iter().map(|draw| &draw.devices).chain(&unions).collect();
        for (index, set) in sets.into_iter().enumerate() {
            let within: Vec<&&Draw> = draws.iter().filter(|draw| draw.devices.is_subset(set)).collect();
            let left = |place: usize| {
                set.range((place, 0)..(place + 1, 0)).map(move |(_, at)| stocks[place].left[&Supply::Whole(*at)])
            };
            let counts = within.iter().map(|draw| (draw.kind, draw.count.unwrap_or(1) as i64));
            self.share(&format!("count#{index}"), counts.collect(), |place| left(place).sum());
            if unions.contains(set) && within.iter().any(|draw| draw.count.is_none()) {
                let shares: BTreeMap<usize, i64> = within.iter().fold(BTreeMap::new(), |mut shares, draw| {
                    let share = shares.entry(draw.kind).or_insert(1);
                    *share = if draw.count.is_none() { ALONE } else { *share };
                    shares
                });
                let room = |place: usize| left(place).min().map_or(0, |is_untouched| ALONE - 1 + is_untouched);
                self.share(&format!("all#{index}"), shares.into_iter().collect(), room);
            }
        }
    }

    /// A request takes at least what the cheapest device that suits it does.
    fn share_supplies(&mut self, kinds: &[&Wish], stocks: &[Stock], draws: &[Draw]) {
        let mut totals: BTreeMap<[&str; 3], Vec<i64>> = BTreeMap::new();
        for (place, stock) in stocks.iter().enumerate() {
            for (name, left) in stock.left.iter().filter_map(|(supply, left)| Some((pooled(stock, *supply)?, *left))) {
                let total = &mut totals.entry(name).or_insert_with(|| vec![0; stocks.len()])[place];
                *total = total.saturating_add(left.max(0));
            }
        }
        for (name, rooms) in totals {
            let taken = |draw: &Draw| {
                let costs = draw.devices.iter().filter_map(|(place, at)| {
                    let cost = stocks[*place].cost(&kinds[draw.kind].requests[draw.request], *at)?;
                    let of_name = cost.into_iter().filter(|(supply, _)| pooled(&stocks[*place], *supply) == Some(name));
                    Some(of_name.fold(0, |sum: i64, (_, amount)| sum.saturating_add(amount)))
                });
                let least = costs.min().filter(|least| *least > 0)?;
                Some((draw.kind, least.saturating_mul(draw.count.unwrap_or(1) as i64)))
            };
            self.share(&name.join("/"), draws.iter().filter_map(taken).collect(), |place| rooms[place]);
        }
    }
}
