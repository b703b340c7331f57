//! Hourly prices, kept as integers so that sums and comparisons are exact.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Billionths of a US dollar per hour. Serialised as dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub struct Price(pub i64);

impl Price {
    /// In dollars, for a month of 730 hours.
    pub fn monthly(self) -> f64 {
        f64::from(self) * 730.0
    }
}

impl From<f64> for Price {
    fn from(dollars: f64) -> Self {
        Self((dollars * 1e9).round() as i64)
    }
}

impl From<Price> for f64 {
    fn from(price: Price) -> Self {
        price.0 as f64 / 1e9
    }
}

impl std::iter::Sum for Price {
    fn sum<I: Iterator<Item = Self>>(prices: I) -> Self {
        Self(prices.fold(0, |total, price| total.saturating_add(price.0)))
    }
}

impl fmt::Display for Price {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "${:.4}", f64::from(*self))
    }
}
