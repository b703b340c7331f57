//! How the requests of a pool's pods have changed of late.

use std::collections::VecDeque;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tenon_provider::Resources;

/// A change of this share says nothing of a trend, and ends what came before.
const UPHEAVAL: f64 = 0.5;
/// Shifts this close together are one.
const SAME_SHIFT: Duration = Duration::from_secs(10);
/// Fewer shifts than this may be all that is going to happen.
const SHIFTS_IN_A_TREND: usize = 4;
/// In a whole trend, a layout lasts for about so many.
const SHIFTS_OUTLASTED: usize = 2;
const NEW_FOR: Duration = Duration::from_secs(600);
const LONGEST_LULL: Duration = Duration::from_secs(3600);
/// A night's rest must not pass for the end of all change, so a rest promises only this fraction of itself.
const REST_TO_TRUST: u32 = 8;

/// Losing it makes demand look steady until it has shifted again.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Demand {
    /// The level that it began at and each that it has shifted to, oldest first.
    levels: VecDeque<(Timestamp, Resources)>,
    /// The highest speed of the present rise, in millicores a second.
    top_speed: f64,
}

/// The last few shifts, taken together.
pub struct Trend {
    /// Since the first of them.
    pub lasted: Duration,
    /// In CPU and memory, and scaled up if there are fewer than a whole trend has. Below zero where demand fell.
    pub growth: Resources,
    /// The speed of a rise, as a share of the highest that it has had. It falls as a peak nears.
    pub momentum: f64,
}

impl Trend {
    /// One at full speed that has gone from one level to another in so many shifts.
    pub fn of_shifts(before: &Resources, level: &Resources, shifts: usize, lasted: Duration) -> Self {
        let grown = |amount: fn(&Resources) -> i64| {
            amount(level).saturating_sub(amount(before)).saturating_mul(SHIFTS_IN_A_TREND as i64) / shifts.max(1) as i64
        };
        Self { lasted, growth: Resources::new(grown(|it| it.cpu), grown(|it| it.memory), 0, 0), momentum: 1.0 }
    }
}

fn difference(a: &Resources, b: &Resources) -> f64 {
    let share = |a: i64, b: i64| a.abs_diff(b) as f64 / a.max(b).max(1) as f64;
    share(a.cpu, b.cpu).max(share(a.memory, b.memory))
}

fn since(time: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(time).try_into().unwrap_or_default()
}

impl Demand {
    /// A change of this share in CPU or memory is a shift.
    pub const SHIFT: f64 = 0.05;
    /// Autoscalers' next few steps are all that can be foreseen. Only a long rest promises more.
    const FORESEEABLE: Duration = Duration::from_secs(300);

    /// `None` if these requests are no news.
    pub fn shifted_to(&self, requests: Resources, now: Timestamp) -> Option<Self> {
        let Some((time, level)) = self.level() else {
            return Some(Self { levels: [(now, requests)].into(), top_speed: 0.0 });
        };
        let change = difference(level, &requests);
        if change < Self::SHIFT {
            return None;
        }
        let (mut levels, mut time) = (self.levels.clone(), *time);
        if since(time, now) < SAME_SHIFT {
            levels.pop_back();
        } else {
            time = now;
        }
        if change >= UPHEAVAL {
            levels.clear();
        }
        levels.push_back((time, requests));
        levels.drain(..levels.len().saturating_sub(SHIFTS_IN_A_TREND + 1));
        let mut shifted = Self { levels, top_speed: 0.0 };
        let speed = shifted.speed(now);
        // One or two quick shifts would set a speed that no rise keeps up.
        let is_whole = shifted.levels.len() > SHIFTS_IN_A_TREND;
        shifted.top_speed = if is_whole && speed > 0.0 { speed.max(self.top_speed) } else { 0.0 };
        Some(shifted)
    }

    fn speed(&self, now: Timestamp) -> f64 {
        let Some(((began, before), (_, level))) = self.levels.front().zip(self.level()) else { return 0.0 };
        level.cpu.saturating_sub(before.cpu) as f64 / since(*began, now).max(SAME_SHIFT).as_secs_f64()
    }

    /// When it last shifted or began, and to what.
    pub fn level(&self) -> Option<&(Timestamp, Resources)> {
        self.levels.back()
    }

    pub fn has_shifted(&self) -> bool {
        self.levels.len() > 1
    }

    /// Whether it is in the first minutes after its start or an upheaval, when a fleet has yet to find its shape.
    pub fn is_new(&self, now: Timestamp) -> bool {
        !self.has_shifted() && self.levels.front().is_none_or(|(began, _)| since(*began, now) < NEW_FOR)
    }

    /// How long it is likely to stay near its level, if it has been seen at all. With few shifts on record it
    /// may well have come to rest, so the time that those took counts many times over.
    pub fn steady_for(&self, now: Timestamp) -> Option<Duration> {
        let (shifts, (last, _)) = (self.levels.len().checked_sub(1)?, self.level()?);
        if shifts == 0 {
            return Some(since(*last, now).max(Self::FORESEEABLE));
        }
        let (first, _) = self.levels.get(if shifts == SHIFTS_IN_A_TREND { shifts - SHIFTS_OUTLASTED } else { 0 })?;
        let likely = since(*first, now).mul_f64(((SHIFTS_IN_A_TREND as f64 + 0.5) / (shifts as f64 + 0.5)).powi(2));
        Some(likely.min(Self::FORESEEABLE).max(since(*last, now) / REST_TO_TRUST))
    }

    /// `None` until it has shifted, and again once the next shift is overdue.
    pub fn trend(&self, now: Timestamp) -> Option<Trend> {
        let ((began, before), (first, _)) = (self.levels.front()?, self.levels.get(1)?);
        let (last, level) = self.level()?;
        let goes_on = since(*last, now) <= since(*began, *last).min(LONGEST_LULL);
        let momentum = if self.top_speed > 0.0 { (self.speed(now) / self.top_speed).clamp(0.0, 1.0) } else { 1.0 };
        goes_on
            .then(|| Trend { momentum, ..Trend::of_shifts(before, level, self.levels.len() - 1, since(*first, now)) })
    }
}
