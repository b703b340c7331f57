//! The devices in one place, what is left of them, and how many claims that could still serve.

use std::collections::{BTreeSet, HashMap};

use crate::store::Cluster;
use crate::store::device_claims::{MOST_DEVICES, Request, Taken, Wish};
use crate::store::devices::{Capacity, Device, Slice};

/// A search that takes more steps counts as failed.
const MOST_STEPS: u32 = 10_000;
/// No node runs more pods.
const MOST_COPIES: i64 = 1024;

pub(super) type InUse<'a> = HashMap<[&'a str; 3], Vec<&'a Taken>>;

/// Something that claims use up. Devices are given by their positions.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Supply<'a> {
    Whole(usize),
    /// Of a device that is shared.
    Capacity(usize, &'a str),
    Counter {
        driver: &'a str,
        pool: &'a str,
        set: &'a str,
        name: &'a str,
    },
}

#[derive(Clone, Default)]
pub(super) struct Stock<'a> {
    pub devices: Vec<&'a Device>,
    pub left: HashMap<Supply<'a>, i64>,
    /// For each device, how many claims have it. Its counters are charged for the first.
    users: Vec<u32>,
}

/// Whether a request could have a device, were that free.
pub(super) fn suits(cluster: &Cluster, request: &Request, device: &Device) -> bool {
    let has_enough =
        |(name, asked): (&String, _)| device.find(&device.capacity, name).is_some_and(|it| &it.value >= asked);
    let class = cluster.device_classes.named(&request.class);
    class.is_some_and(|class| device.passes_all(class.selectors.iter().chain(&request.selectors)))
        && request.capacity.iter().all(has_enough)
}

impl<'a> Stock<'a> {
    pub fn new(slices: impl IntoIterator<Item = &'a Slice>, in_use: &InUse) -> Self {
        let mut stock = Self::default();
        for slice in slices {
            stock.devices.extend(slice.devices.iter().map(|device| &**device));
            for (set, (name, counter)) in
                slice.counters.iter().flat_map(|set| set.counters.iter().map(|it| (&set.name, it)))
            {
                stock.left.insert(
                    Supply::Counter { driver: &slice.driver, pool: &slice.pool.name, set, name },
                    counter.value.0,
                );
            }
        }
        for (at, device) in stock.devices.clone().into_iter().enumerate() {
            let taken = in_use.get(&device.id()).map_or(&[][..], Vec::as_slice);
            stock.users.push(taken.len() as u32);
            stock.left.insert(Supply::Whole(at), i64::from(taken.is_empty()));
            for (name, capacity) in device.capacity.iter().filter(|_| device.allow_multiple_allocations) {
                let used = taken.iter().map(|it| device.find(&it.consumed_capacity, name).unwrap_or(&capacity.value));
                stock.left.insert(
                    Supply::Capacity(at, name),
                    used.fold(capacity.value.0, |left, it| left.saturating_sub(it.0)),
                );
            }
            if !taken.is_empty() {
                stock.charge(&counters(device).collect::<Vec<_>>(), 1);
            }
        }
        stock
    }

    /// What giving a device to a request takes. `None` if its policy refuses the request.
    pub fn cost(&self, request: &Request, at: usize) -> Option<Vec<(Supply<'a>, i64)>> {
        let device = self.devices[at];
        let share = |(name, capacity): (&'a String, &'a Capacity)| {
            Some((Supply::Capacity(at, name), capacity.taken_by(device.find(&request.capacity, name).copied())?))
        };
        let mut cost: Vec<_> = match device.allow_multiple_allocations {
            _ if request.is_admin => return Some(Vec::new()),
            true => device.capacity.iter().map(share).collect::<Option<_>>()?,
            false => vec![(Supply::Whole(at), 1)],
        };
        cost.extend(counters(device).filter(|_| !device.allow_multiple_allocations || self.users[at] == 0));
        Some(cost)
    }

    fn charge(&mut self, cost: &[(Supply<'a>, i64)], times: i64) {
        for (supply, amount) in cost {
            let left = self.left.entry(*supply).or_default();
            *left = left.saturating_sub(amount.saturating_mul(times));
        }
    }

    /// For each request, the devices that suit it.
    pub fn candidates(&self, cluster: &Cluster, wish: &Wish) -> Vec<Vec<usize>> {
        let of_request =
            |request| (0..self.devices.len()).filter(|at| suits(cluster, request, self.devices[*at])).collect();
        wish.requests.iter().map(of_request).collect()
    }

    /// How many such claims could be allocated, one after another, and the drivers of the devices that they would get.
    pub fn copies(&self, wish: &Wish, candidates: &[Vec<usize>]) -> (i64, BTreeSet<String>) {
        let places = |(at, request): (usize, &Request)| vec![at; request.count.unwrap_or(candidates[at].len())];
        let places: Vec<usize> = wish.requests.iter().enumerate().flat_map(places).collect();
        let (mut copies, mut drivers) = (0, BTreeSet::new());
        if candidates.iter().any(Vec::is_empty) || places.len() > MOST_DEVICES {
            return (copies, drivers);
        }
        let mut search =
            Search { stock: self.clone(), wish, candidates, places: &places, chosen: Vec::new(), steps: 0 };
        while copies < MOST_COPIES && search.fill() {
            drivers.extend(search.chosen.drain(..).filter(|_| copies == 0).map(|at| self.devices[at].driver.clone()));
            (copies, search.steps) = (copies + 1, 0);
        }
        (copies, drivers)
    }
}

fn counters(device: &Device) -> impl Iterator<Item = (Supply<'_>, i64)> {
    let (driver, pool) = (device.driver.as_str(), device.pool.as_str());
    let all = device.consumes_counters.iter().flat_map(|set| set.counters.iter().map(|counter| (&set.name, counter)));
    all.map(move |(set, (name, counter))| (Supply::Counter { driver, pool, set, name }, counter.value.0))
}

struct Search<'s, 'a> {
    stock: Stock<'a>,
    wish: &'s Wish,
    candidates: &'s [Vec<usize>],
    /// For each device that a claim needs, its request.
    places: &'s [usize],
    chosen: Vec<usize>,
    steps: u32,
}

impl Search<'_, '_> {
    /// Chooses the rest of one claim's devices, as the scheduler does: the first that work, going back as needed.
    fn fill(&mut self) -> bool {
        let Some(&request) = self.places.get(self.chosen.len()) else { return true };
        let last = self.chosen.last().copied().filter(|_| self.places[self.chosen.len() - 1] == request);
        for &at in self.candidates[request].iter().filter(|at| Some(**at) > last) {
            self.steps += 1;
            if self.steps > MOST_STEPS {
                return false;
            }
            let is_left =
                |(supply, amount): &(Supply, i64)| self.stock.left.get(supply).is_some_and(|left| left >= amount);
            let cost = self.stock.cost(&self.wish.requests[request], at).filter(|cost| cost.iter().all(is_left));
            let Some(cost) = cost.filter(|_| self.matches_the_others(request, at)) else { continue };
            self.stock.charge(&cost, 1);
            self.stock.users[at] += 1;
            self.chosen.push(at);
            if self.fill() {
                return true;
            }
            self.chosen.pop();
            self.stock.users[at] -= 1;
            self.stock.charge(&cost, -1);
        }
        false
    }

    fn matches_the_others(&self, request: usize, at: usize) -> bool {
        self.wish.matching.iter().filter(|(_, bound)| bound.contains(&request)).all(|(name, bound)| {
            let value = |at: usize| self.stock.devices[at].find(&self.stock.devices[at].attributes, name);
            let first = self.places.iter().zip(&self.chosen).find(|(other, _)| bound.contains(other));
            value(at).is_some() && first.is_none_or(|(_, other)| value(*other) == value(at))
        })
    }
}
