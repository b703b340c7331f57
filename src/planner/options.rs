//! How a plan is searched for.

use std::time::Duration;

use tenon_provider::Price;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// How long to look for a cheaper plan. Zero gives the greedy answer.
    pub time_limit: Duration,
    pub seed: u64,
    pub respect_preferences: bool,
    /// Whether a pod stays pending rather than get a claim that falls short of `minValues`.
    pub strict_min_values: bool,
    /// Added to each node's price when plans are compared, for licences that are paid by the host.
    pub node_cost: Price,
}

impl Options {
    pub const DEFAULT: Self = Self {
        time_limit: Duration::from_secs(1),
        seed: 0,
        respect_preferences: true,
        strict_min_values: true,
        node_cost: Price(0),
    };

    pub fn greedy(self) -> Self {
        Self { time_limit: Duration::ZERO, ..self }
    }
}
