//! Variable-sized vector bin packing, in integers and with no knowledge of Kubernetes.
//!
//! A *pattern* is a bin with the items in it. [`greedy`] gives a first answer. [`optimise`] then
//! solves a linear programme over patterns, generating them as it needs them, rounds the result,
//! and repacks a few nodes at a time until the deadline. The programme's duals put a *value* on
//! each item, which steers the heuristics and proves the lower bound.

mod bound;
mod coarse;
mod columns;
mod fractional;
pub mod greedy;
mod item;
mod knapsack;
mod liquid;
mod load;
mod master;
mod problem;
mod search;

pub use bound::quick_bound;
pub use item::{Item, RuleUse};
pub use load::Load;
pub use problem::{Bin, Packing, Pattern, Problem, Subproblem};
pub use search::{best_bound, both, is_merged, optimise};
