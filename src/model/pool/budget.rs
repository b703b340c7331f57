//! A pool's limits on disruption.

use std::time::Duration;

use croner::Cron;
use k8s_openapi::jiff::Timestamp;
use tenon_api::duration;
use tenon_api::node_pool::{self, BudgetReason};

use crate::error::FieldError;

/// The last minute, hour, day, month and weekday.
const FIELD_ENDS: [u8; 5] = [59, 23, 31, 12, 6];

#[derive(Clone, Debug)]
pub struct Budget {
    amount: usize,
    is_percentage: bool,
    reasons: Vec<BudgetReason>,
    window: Option<(Cron, Duration)>,
}

impl Budget {
    pub(crate) fn parse(budget: &node_pool::Budget) -> Result<Self, FieldError> {
        let percentage = budget.nodes.strip_suffix('%');
        let amount =
            percentage.unwrap_or(&budget.nodes).parse().ok().filter(|amount| percentage.is_none() || *amount <= 100);
        let window = match (&budget.schedule, &budget.duration) {
            (None, None) => None,
            (Some(schedule), Some(lasts)) => Some((
                cron(schedule).map_err(|cause| FieldError::new(&["schedule"], cause))?,
                duration::parse(lasts).map_err(|cause| FieldError::new(&["duration"], cause))?,
            )),
            _ => return Err(FieldError::new(&[], "schedule and duration come together")),
        };
        Ok(Self {
            amount: amount.ok_or_else(|| {
                FieldError::new(&["nodes"], format!("{:?} is not a count or a percentage", budget.nodes))
            })?,
            is_percentage: percentage.is_some(),
            reasons: budget.reasons.clone(),
            window,
        })
    }

    pub(crate) fn always(nodes: &str) -> Result<Self, FieldError> {
        Self::parse(&node_pool::Budget { nodes: nodes.to_owned(), reasons: Vec::new(), schedule: None, duration: None })
    }

    /// When the window that began last ends. `None` for a budget with no schedule.
    pub fn window_end(&self, now: Timestamp) -> Option<Timestamp> {
        let (schedule, lasts) = self.window.as_ref()?;
        let now = jiff::Timestamp::from_second(now.as_second()).ok()?.to_zoned_datetime(jiff::tz::TimeZone::UTC);
        let began = schedule.find_previous_occurrence(&now, true).ok()?;
        Timestamp::from_second(began.timestamp().as_second()).ok()?.checked_add(*lasts).ok()
    }

    /// Stands in for a budget that could not be read.
    pub(crate) fn closed() -> Self {
        Self { amount: 0, is_percentage: false, reasons: Vec::new(), window: None }
    }

    /// How many of `nodes` may be disrupted at once, or `None` if this budget does not apply.
    pub fn allows(&self, reason: BudgetReason, nodes: usize, now: Timestamp) -> Option<usize> {
        let covers_reason = self.reasons.is_empty() || self.reasons.contains(&reason);
        let is_active =
            self.window.as_ref().is_none_or(|(schedule, lasts)| fired_within(schedule, *lasts, now).unwrap_or(true));
        let amount = if self.is_percentage { (nodes * self.amount).div_ceil(100) } else { self.amount };
        (covers_reason && is_active).then_some(amount)
    }
}

fn cron(schedule: &str) -> Result<Cron, String> {
    let text = if schedule == "@midnight" { "@daily" } else { schedule };
    if !text.starts_with('@') && text.split_whitespace().count() != 5 {
        return Err(format!("{schedule:?} does not have the five fields of a cron schedule"));
    }
    let fields: Vec<String> = text.split_whitespace().zip(FIELD_ENDS).map(with_ranges).collect();
    fields.join(" ").parse().map_err(|error| format!("{schedule:?} is not a cron schedule: {error}"))
}

/// To Karpenter, `N/step` runs from N to the end of its field.
fn with_ranges((field, end): (&str, u8)) -> String {
    let terms = field.split(',').map(|term| match term.split_once('/') {
        Some((start, step)) if !start.contains(['-', '*', '?']) => format!("{start}-{end}/{step}"),
        _ => term.to_owned(),
    });
    terms.collect::<Vec<_>>().join(",")
}

/// Whether a firing lies in (now - lasts, now].
fn fired_within(schedule: &Cron, lasts: Duration, now: Timestamp) -> Option<bool> {
    let start = jiff::Timestamp::from_second(now.as_second()).ok()?.checked_sub(lasts).ok()?;
    let next = schedule.find_next_occurrence(&start.to_zoned_datetime(jiff::tz::TimeZone::UTC), false);
    Some(next.is_ok_and(|next| next.timestamp().as_second() <= now.as_second()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowed(budget: serde_json::Value, now: &str) -> Option<usize> {
        Budget::parse(&serde_json::from_value(budget).unwrap()).unwrap().allows(
            BudgetReason::Drifted,
            11,
            now.parse().unwrap(),
        )
    }

    #[test]
    fn percentages_round_up_and_reasons_narrow() {
        let now = "2026-01-05T09:00:00Z";
        assert_eq!(allowed(serde_json::json!({"nodes": "10%"}), now), Some(2));
        assert_eq!(allowed(serde_json::json!({"nodes": "0", "reasons": ["Empty"]}), now), None);
    }

    #[test]
    fn a_window_includes_its_start_and_not_its_end() {
        let office_hours =
            |now| allowed(serde_json::json!({"nodes": "0", "schedule": "0 9 * * mon-fri", "duration": "8h"}), now);
        assert_eq!(office_hours("2026-01-05T08:59:59Z"), None);
        assert_eq!(office_hours("2026-01-05T09:00:00Z"), Some(0));
        assert_eq!(office_hours("2026-01-05T16:59:59Z"), Some(0));
        assert_eq!(office_hours("2026-01-05T17:00:00Z"), None);
        assert_eq!(office_hours("2026-01-04T10:00:00Z"), None);
    }

    #[test]
    fn every_documented_schedule_parses() {
        for schedule in
            ["@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly", "*/5 1-3 1,15 jan ?"]
        {
            assert!(cron(schedule).is_ok(), "{schedule}");
        }
        assert!(cron("0 0 0 * * *").is_err() && cron("61 * * * *").is_err());
    }
}
