//! Limits on a type's network interfaces that EC2's API does not tell, or that a catalog has no column for.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::Shape;

struct Limits {
    branches: i64,
    /// Empty for a type with one card.
    cards: Vec<i64>,
}

static LIMITS: LazyLock<HashMap<&str, Limits>> = LazyLock::new(|| {
    let read = |line: &'static str| {
        let mut cells = line.split(',');
        let (name, branches) = (cells.next()?, cells.next()?.parse().ok()?);
        let cards = cells.next()?.split_whitespace().filter_map(|count| count.parse().ok()).collect();
        Some((name, Limits { branches, cards }))
    };
    include_str!("../../data/network-limits.csv").lines().filter_map(read).collect()
});

/// How many `vpc.amazonaws.com/pod-eni` it has. The VPC resource controller gives none to a type that it does not list.
pub fn branch_interfaces(shape: &Shape) -> i64 {
    LIMITS.get(shape.name.as_str()).map_or(0, |limits| limits.branches)
}

/// How many interfaces each of its network cards takes.
pub fn network_cards(shape: &Shape) -> &[i64] {
    let listed = LIMITS.get(shape.name.as_str()).map(|limits| limits.cards.as_slice());
    listed.filter(|cards| !cards.is_empty()).unwrap_or(std::slice::from_ref(&shape.max_enis))
}
