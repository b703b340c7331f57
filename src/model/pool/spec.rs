//! Reads and checks the fields of a NodePool.

use std::collections::BTreeMap;
use std::time::Duration;

use tenon_api::node_pool::{NodePoolSpec, TemplateMetadata};
use tenon_api::{Operator, Requirement, duration};
use tenon_provider::{Resources, Taint, labels};

use super::budget::Budget;
use crate::error::FieldError;

/// Kubernetes itself is built for 5,000 nodes.
const MOST_REPLICAS: i64 = 10_000;

pub(crate) fn metadata(spec: &NodePoolSpec) -> TemplateMetadata {
    spec.template.metadata.clone().unwrap_or_default()
}

pub(crate) fn limits(spec: &NodePoolSpec) -> Result<BTreeMap<String, i64>, FieldError> {
    let parse = |(name, text): (&String, &k8s_openapi::apimachinery::pkg::api::resource::Quantity)| {
        let amount = Resources::parse_amount(name, &text.0)
            .map_err(|cause| FieldError::new(&["spec", "limits", name], cause))?;
        Ok((name.clone(), amount))
    };
    spec.limits.iter().map(parse).collect()
}

pub(crate) fn budgets(spec: &NodePoolSpec) -> Result<Vec<Budget>, FieldError> {
    let parse = |(index, budget): (usize, _)| {
        Budget::parse(budget).map_err(|error| error.under(&["spec", "disruption", "budgets", &index.to_string()]))
    };
    spec.disruption.budgets.iter().enumerate().map(parse).collect()
}

pub(crate) fn consolidate_after(spec: &NodePoolSpec) -> Result<Option<Duration>, FieldError> {
    duration::parse_or_never(&spec.disruption.consolidate_after)
        .map_err(|cause| FieldError::new(&["spec", "disruption", "consolidateAfter"], cause))
}

/// For a file, which no API server has seen.
pub fn validate(spec: &NodePoolSpec) -> Result<(), FieldError> {
    // No CRD can check a schedule, so a cluster would take the pool.
    let mut unscheduled = spec.clone();
    for schedule in unscheduled.disruption.budgets.iter_mut().filter_map(|budget| budget.schedule.as_mut()) {
        "@daily".clone_into(schedule);
    }
    budgets(&unscheduled)?;
    consolidate_after(spec)?;
    validate_launches(spec)
}

pub(crate) fn validate_launches(spec: &NodePoolSpec) -> Result<(), FieldError> {
    limits(spec)?;
    if let Some(replicas) = spec.replicas.filter(|replicas| !(0..=MOST_REPLICAS).contains(replicas)) {
        return Err(FieldError::new(&["spec", "replicas"], format!("{replicas} is not from 0 to {MOST_REPLICAS}")));
    }
    for (key, value) in &metadata(spec).labels {
        check_syntax(key, value)
            .map_err(|cause| FieldError::new(&["spec", "template", "metadata", "labels", key], cause))?;
    }
    let template = &spec.template.spec;
    let in_template = |path: &[&str], cause: String| FieldError::new(path, cause).under(&["spec", "template", "spec"]);
    duration::parse_or_never(&template.expire_after).map_err(|cause| in_template(&["expireAfter"], cause))?;
    let grace_period = template.termination_grace_period.as_deref().map(duration::parse).transpose();
    grace_period.map_err(|cause| in_template(&["terminationGracePeriod"], cause))?;
    for (index, requirement) in template.requirements.iter().enumerate() {
        check_requirement(requirement).map_err(|cause| in_template(&["requirements", &index.to_string()], cause))?;
    }
    let mut seen: Vec<&Taint> = Vec::new();
    for (list, taints) in [("taints", &template.taints), ("startupTaints", &template.startup_taints)] {
        for (index, taint) in taints.iter().enumerate() {
            let at_taint = |cause: String| in_template(&[list, &index.to_string()], cause);
            check_syntax(&taint.key, &taint.value).map_err(at_taint)?;
            if seen.iter().any(|earlier| earlier.same_slot(taint)) {
                return Err(at_taint(format!("{taint} repeats the key and effect of another taint")));
            }
            seen.push(taint);
        }
    }
    Ok(())
}

fn check_syntax(key: &str, value: &str) -> Result<(), String> {
    if !labels::is_valid_key(key) {
        return Err(format!("{key:?} is not a valid key"));
    }
    check_value(value)
}

fn check_value(value: &str) -> Result<(), String> {
    if labels::is_valid_value(value) { Ok(()) } else { Err(format!("{value:?} is not a valid value")) }
}

pub(super) fn check_requirement(requirement: &Requirement) -> Result<(), String> {
    let Requirement { key, operator, values, .. } = requirement;
    check_syntax(key, "")?;
    values.iter().try_for_each(|value| check_value(value))?;
    let known_capacity_type = ["spot", "on-demand", "reserved"].iter().any(|known| requirement.allows(Some(known)));
    if *operator == Operator::In && values.is_empty() {
        Err("In needs at least one value".to_owned())
    } else if requirement.is_comparison() && requirement.bound().is_none() {
        Err(format!("{operator:?} needs one whole number"))
    } else if key == labels::CAPACITY_TYPE && !known_capacity_type {
        Err(format!("{requirement} allows neither spot nor on-demand"))
    } else {
        Ok(())
    }
}
