//! Makes up days of load from a seed.

use std::f64::consts::TAU;
use std::time::Duration;

use fastrand::Rng;

use super::{App, Change, Load, Spread};

const DAY: Duration = Duration::from_secs(86_400);
/// How often autoscalers act: this many times a day, within these limits.
const STEPS_A_DAY: u32 = 72;
const STEP: std::ops::RangeInclusive<Duration> = Duration::from_secs(10)..=Duration::from_secs(300);
/// Like an HPA, an autoscaler leaves alone what is within this share of its target.
const TOLERANCE: f64 = 0.1;
const LONE_SHARE: f64 = 0.25;
/// For each service, each day.
const ROLLOUTS: f64 = 0.3;
const JOBS: f64 = 1.5;

/// Services that swing between a night's load and a day's, with rollouts and Jobs.
#[derive(Clone, Copy, Debug)]
pub struct Days {
    /// Anything under 24 hours is one whole day, squeezed.
    pub length: Duration,
    pub services: usize,
    pub seed: u64,
}

fn app(rng: &mut Rng, name: String, largest_millicores: f64) -> App {
    let millicores = (largest_millicores / 20_f64.powf(rng.f64()) / 50.0).round() as i64 * 50;
    App { name, millicores, mib: millicores << rng.u8(..4), ..App::default() }
}

impl Days {
    pub fn load(self) -> Load {
        let (mut rng, day) = (Rng::with_seed(self.seed), self.length.min(DAY));
        let step = (day / STEPS_A_DAY).clamp(*STEP.start(), *STEP.end());
        let times = || (0..).map(|index| step * index).take_while(|at| *at < self.length);
        let share_of_day = step.div_duration_f64(day);
        let (mut apps, mut changes) = (Vec::new(), Vec::new());
        for index in 0..self.services {
            let is_lone = rng.f64() < LONE_SHARE;
            let spread = [None, Some(Spread::Required), Some(Spread::Preferred)][rng.usize(..3)].filter(|_| !is_lone);
            apps.push(App { spread, ..app(&mut rng, format!("service-{index}"), 2500.0) });
            let (peak, night) = (4.0 * 16_f64.powf(rng.f64().powi(2)), 0.25 + 0.3 * rng.f64());
            let (lag, mut replicas, mut version) = (0.15 * (rng.f64() - 0.5), 0, 0);
            for at in times() {
                let daylight = (1.0 - (TAU * (at.div_duration_f64(day) - lag)).cos()) / 2.0;
                let wanted = peak * (night + (1.0 - night) * daylight) * (0.93 + 0.14 * rng.f64());
                if (wanted / f64::from(replicas) - 1.0).abs() > TOLERANCE {
                    replicas = if is_lone { 1 } else { (wanted.ceil() as u32).max(2) };
                }
                version += u32::from(rng.f64() < ROLLOUTS * share_of_day);
                if changes
                    .last()
                    .is_none_or(|last: &Change| (last.app, last.replicas, last.version) != (index, replicas, version))
                {
                    changes.push(Change { at, app: index, replicas, version });
                }
            }
        }
        for at in times() {
            for _ in (0..self.services).filter(|_| rng.f64() < JOBS * share_of_day).collect::<Vec<_>>() {
                let runs_for = Some(step.mul_f64(2.0 + 8.0 * rng.f64()));
                changes.push(Change { at, app: apps.len(), replicas: 1, version: 0 });
                apps.push(App { runs_for, ..app(&mut rng, format!("job-{}", apps.len()), 5000.0) });
            }
        }
        Load::new(self.length, apps, changes)
    }
}
