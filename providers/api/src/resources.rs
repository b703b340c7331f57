//! Amounts of node resources, as integers in the units that kube-scheduler counts in.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde::{Deserialize, Serialize};

use crate::quantity::{self, QuantityError, QuantityMap};

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
pub const PODS: &str = "pods";
pub const STORAGE: &str = "ephemeral-storage";

/// CPU in millicores and all else in whole units. Arithmetic saturates, and may go below zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Resources {
    pub cpu: i64,
    pub memory: i64,
    pub pods: i64,
    pub storage: i64,
    /// Never holds a zero, so that equal amounts compare equal.
    extended: BTreeMap<String, i64>,
}

impl Resources {
    pub fn new(cpu: i64, memory: i64, pods: i64, storage: i64) -> Self {
        Self { cpu, memory, pods, storage, extended: BTreeMap::new() }
    }

    pub fn parse_amount(name: &str, text: &str) -> Result<i64, QuantityError> {
        if name == CPU { quantity::parse_milli(text) } else { quantity::parse_units(text) }
    }

    /// Parses a map of quantities. An error comes with the resource's name.
    pub fn parse(map: &QuantityMap) -> Result<Self, (String, QuantityError)> {
        let mut resources = Self::default();
        for (name, text) in map {
            let amount = Self::parse_amount(name, &text.0).map_err(|error| (name.clone(), error))?;
            resources.set(name, amount);
        }
        Ok(resources)
    }

    /// Spells an amount as an exact quantity.
    pub fn format_amount(name: &str, amount: i64) -> String {
        let counts_bytes = name == MEMORY || name == STORAGE || name.starts_with("hugepages-");
        let unit = [(30, "Gi"), (20, "Mi"), (10, "Ki")]
            .into_iter()
            .find(|(shift, _)| counts_bytes && amount != 0 && amount % (1 << shift) == 0);
        match unit {
            Some((shift, suffix)) => format!("{}{suffix}", amount >> shift),
            None if name != CPU => amount.to_string(),
            None if amount % 1000 == 0 => (amount / 1000).to_string(),
            None => format!("{amount}m"),
        }
    }

    pub fn to_quantities(&self) -> QuantityMap {
        self.iter().map(|(name, amount)| (name.to_owned(), Quantity(Self::format_amount(name, amount)))).collect()
    }

    pub fn get(&self, name: &str) -> i64 {
        match name {
            CPU => self.cpu,
            MEMORY => self.memory,
            PODS => self.pods,
            STORAGE => self.storage,
            _ => self.extended.get(name).copied().unwrap_or(0),
        }
    }

    pub fn set(&mut self, name: &str, amount: i64) {
        match name {
            CPU => self.cpu = amount,
            MEMORY => self.memory = amount,
            PODS => self.pods = amount,
            STORAGE => self.storage = amount,
            _ if amount == 0 => drop(self.extended.remove(name)),
            _ => drop(self.extended.insert(name.to_owned(), amount)),
        }
    }

    /// The amounts that are not zero.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        [(CPU, self.cpu), (MEMORY, self.memory), (PODS, self.pods), (STORAGE, self.storage)]
            .into_iter()
            .filter(|(_, amount)| *amount != 0)
            .chain(self.extended())
    }

    pub fn extended(&self) -> impl Iterator<Item = (&str, i64)> {
        self.extended.iter().map(|(name, amount)| (name.as_str(), *amount))
    }

    #[inline]
    pub fn add_times(&mut self, other: &Self, times: i64) {
        self.combine(other, |ours, theirs| ours.saturating_add(theirs.saturating_mul(times)));
    }

    #[inline]
    pub fn add(&mut self, other: &Self) {
        self.add_times(other, 1);
    }

    #[inline]
    pub fn subtract(&mut self, other: &Self) {
        self.add_times(other, -1);
    }

    /// Raises each amount to at least the other's.
    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, i64::max);
    }

    #[inline]
    fn combine(&mut self, other: &Self, operation: impl Fn(i64, i64) -> i64) {
        self.cpu = operation(self.cpu, other.cpu);
        self.memory = operation(self.memory, other.memory);
        self.pods = operation(self.pods, other.pods);
        self.storage = operation(self.storage, other.storage);
        if !other.extended.is_empty() {
            self.combine_extended(other, operation);
        }
    }

    #[cold]
    fn combine_extended(&mut self, other: &Self, operation: impl Fn(i64, i64) -> i64) {
        for (name, amount) in other.extended() {
            self.set(name, operation(self.get(name), amount));
        }
    }

    /// Like the scheduler, looks only at what is asked for: a pod with no memory request fits
    /// on a node whose memory is overdrawn.
    pub fn fits_in(&self, room: &Self) -> bool {
        self.beside(room).all(|(amount, room)| amount <= room)
    }

    /// The first resource of which `room` has too little.
    pub fn shortfall(&self, room: &Self) -> Option<&str> {
        self.iter().find(|(name, amount)| *amount > room.get(name)).map(|(name, _)| name)
    }

    /// How many times this amount fits in `room`.
    pub fn copies_in(&self, room: &Self) -> i64 {
        self.beside(room).map(|(amount, room)| (room / amount).max(0)).min().unwrap_or(i64::MAX)
    }

    /// The amounts that are not zero, each with the other's.
    #[inline]
    pub fn beside<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (i64, i64)> {
        [(self.cpu, other.cpu), (self.memory, other.memory), (self.pods, other.pods), (self.storage, other.storage)]
            .into_iter()
            .filter(|(amount, _)| *amount != 0)
            .chain(self.extended().map(|(name, amount)| (amount, other.get(name))))
    }
}

impl<'a> std::iter::Sum<&'a Resources> for Resources {
    fn sum<I: Iterator<Item = &'a Resources>>(parts: I) -> Self {
        parts.fold(Self::default(), |mut total, part| {
            total.add(part);
            total
        })
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<String> =
            self.iter().map(|(name, amount)| format!("{name} {}", Self::format_amount(name, amount))).collect();
        formatter.write_str(&parts.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_round_trip() {
        for amount in [1, 999, 1000, 1024, 1500, 3 << 20, (5 << 30) + 1, i64::MAX] {
            let mut resources = Resources::new(amount, amount, amount, amount);
            resources.set("example.com/device", amount);
            assert_eq!(Resources::parse(&resources.to_quantities()), Ok(resources));
        }
    }

    #[test]
    fn only_requested_resources_must_fit() {
        let room = Resources::new(1000, -5, 3, 0);
        assert_eq!(Resources::new(400, 0, 1, 0).copies_in(&room), 2);
        assert_eq!(Resources::new(400, 1, 1, 0).shortfall(&room), Some(MEMORY));
    }
}
