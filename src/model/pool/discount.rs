//! A Discount, read and checked.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use tenon_api::Requirement;
use tenon_api::discount::DiscountSpec;
use tenon_provider::{CapacityType, InstanceType, Offering, Price, labels, variant};

use super::spec::check_requirement;
use crate::error::FieldError;

/// In dollars an hour. Sums of larger amounts would overflow.
const MOST_DOLLARS: f64 = 1_000_000.0;
const LEAST_DOLLARS: f64 = 0.000_001;

#[derive(Clone, Debug, PartialEq)]
pub struct Discount {
    pub name: String,
    pub commitment: Option<Commitment>,
    pub ends: Option<Timestamp>,
    requirements: Vec<Requirement>,
    /// The share of the price that is still paid.
    factor: Option<f64>,
    rates: BTreeMap<String, Price>,
}

/// In the order in which AWS applies them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Commitment {
    Instances(u32),
    Dollars(Price),
}

impl Commitment {
    /// In instances, or in the units of a [`Price`].
    pub fn amount(self) -> i64 {
        match self {
            Self::Instances(count) => count.into(),
            Self::Dollars(price) => price.0,
        }
    }

    pub fn describe_use(self, used: i64) -> String {
        match self {
            Self::Instances(count) => format!("{used} of {count} instances"),
            Self::Dollars(all) => format!("{} of {all} an hour", Price(used)),
        }
    }

    fn parse(spec: &DiscountSpec) -> Result<Option<Self>, FieldError> {
        let Some(given) = &spec.commitment else { return Ok(None) };
        let invalid = |field: &[&str], cause: &str| FieldError::new(field, cause).under(&["spec", "commitment"]);
        let allows_on_demand = |it: &Requirement| it.key != labels::CAPACITY_TYPE || it.allows(Some("on-demand"));
        match (given.dollars_per_hour, given.instances) {
            _ if !spec.requirements.iter().all(allows_on_demand) => {
                Err(invalid(&[], "it covers only on-demand instances, which the requirements rule out"))
            }
            (Some(amount), None) => {
                dollars(amount).map(Self::Dollars).map(Some).map_err(|cause| invalid(&["dollarsPerHour"], &cause))
            }
            (None, Some(count @ 1..)) => Ok(Some(Self::Instances(count.unsigned_abs()))),
            (None, Some(_)) => Err(invalid(&["instances"], "must be 1 or more")),
            _ => Err(invalid(&[], "set exactly one of dollarsPerHour and instances")),
        }
    }
}

fn dollars(amount: f64) -> Result<Price, String> {
    match (LEAST_DOLLARS..=MOST_DOLLARS).contains(&amount) {
        true => Ok(amount.into()),
        false => Err(format!("{amount} is not an amount above 0 and up to {MOST_DOLLARS} dollars")),
    }
}

impl Discount {
    pub fn parse(source: &tenon_api::Discount) -> Result<Self, FieldError> {
        let spec = &source.spec;
        for (index, requirement) in spec.requirements.iter().enumerate() {
            let key = requirement.key.as_str();
            let checked = match labels::is_of_machine(key) {
                true => check_requirement(requirement),
                false => Err(format!("{key} is not a label of the machine, and AWS bills by nothing else")),
            };
            checked.map_err(|cause| FieldError::new(&["spec", "requirements", &index.to_string()], cause))?;
        }
        if let Some(percent) = spec.percent.filter(|percent| !(0.0..100.0).contains(percent)) {
            return Err(FieldError::new(&["spec", "percent"], format!("{percent} is not from 0 to below 100")));
        }
        let commitment = Commitment::parse(spec)?;
        let is_counted = matches!(commitment, Some(Commitment::Instances(_)));
        if spec.percent.is_none() && spec.rates.is_empty() && !is_counted {
            return Err(FieldError::new(&["spec"], "set percent or rates, to say what an instance costs under it"));
        }
        if is_counted && spec.requirements.is_empty() && spec.rates.is_empty() {
            return Err(FieldError::new(&["spec", "requirements"], "say which instances the commitment is for"));
        }
        let rates = spec.rates.iter().map(|(name, rate)| {
            let rate = dollars(*rate).map_err(|cause| FieldError::new(&["spec", "rates", name], cause))?;
            Ok((name.trim().to_lowercase(), rate))
        });
        Ok(Self {
            name: source.name_any(),
            commitment,
            ends: spec.ends.as_ref().map(|time| time.0),
            requirements: spec.requirements.clone(),
            factor: spec.percent.or(spec.rates.is_empty().then_some(0.0)).map(|percent| 1.0 - percent / 100.0),
            rates: rates.collect::<Result<_, FieldError>>()?,
        })
    }

    pub fn has_ended(&self, now: Timestamp) -> bool {
        self.ends.is_some_and(|end| end <= now)
    }

    /// What the offering costs under it, if it is for that.
    pub fn rate(&self, instance_type: &InstanceType, offering: &Offering) -> Option<Price> {
        let is_met = |it: &Requirement| it.allows(instance_type.label(offering, labels::normalise(&it.key)));
        let is_eligible = self.commitment.is_none() || offering.capacity_type == CapacityType::OnDemand;
        if !is_eligible || instance_type.is_reserved() || !self.requirements.iter().all(is_met) {
            return None;
        }
        let by_percent = || Some(Price::from(f64::from(offering.price) * self.factor?).max(Price(1)));
        Some(self.rates.get(variant::hardware(&instance_type.name)).copied().or_else(by_percent)?.min(offering.price))
    }

    /// How much of its commitment one instance of the offering takes, if it covers that.
    pub fn usage(&self, instance_type: &InstanceType, offering: &Offering) -> Option<i64> {
        let rate = self.rate(instance_type, offering)?;
        Some(if matches!(self.commitment?, Commitment::Instances(_)) { 1 } else { rate.0.max(1) })
    }

    /// AWS applies Reserved Instances first, and then the plans for one family before those for all.
    pub fn rank(&self) -> impl Ord + '_ {
        let is_narrow = self.requirements.iter().any(|it| {
            labels::normalise(&it.key) == labels::INSTANCE_TYPE || it.key == "karpenter.k8s.aws/instance-family"
        });
        (matches!(self.commitment, Some(Commitment::Dollars(_))), !is_narrow, &self.name)
    }
}
