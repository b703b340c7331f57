//! Feeds Tenon's parsers seeded mutations of valid input. None may panic, and what one accepts must
//! be usable. `TENON_FIRST_SEED` and `TENON_CASES` choose the cases.
#![allow(clippy::unwrap_used, clippy::expect_used)]

#[path = "../fixtures/mod.rs"]
mod fixtures;
mod loads;
mod machines;
mod manifests;
mod mutate;
mod scalars;

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use fixtures::setting;

/// Runs `weight` inputs for each case. `check` returns whether its input was accepted.
fn fuzz(weight: u64, make: impl Fn(&mut Rng) -> String, check: impl Fn(&str) -> bool) {
    let (first, cases) = (setting("TENON_FIRST_SEED", 0), setting("TENON_CASES", 200));
    let (mut accepted, mut failures) = (0, Vec::new());
    for seed in first..first + cases {
        let mut rng = Rng::with_seed(seed);
        for input in (0..weight).map(|_| make(&mut rng)) {
            match catch_unwind(AssertUnwindSafe(|| check(&input))) {
                Ok(is_accepted) => accepted += u64::from(is_accepted),
                Err(_) => failures.push((seed, input)),
            }
        }
    }
    let inputs = cases * weight;
    println!("{}: {inputs} inputs, {accepted} accepted", std::thread::current().name().unwrap_or_default());
    let shortest = failures.iter().min_by_key(|(_, input)| input.len());
    assert_eq!(shortest, None, "the seed and the shortest of {} inputs that failed", failures.len());
    assert!(inputs < 100 || (0 < accepted && accepted < inputs), "the mutations reach only one outcome");
}
