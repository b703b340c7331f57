//! The resource claims that a pod names. They wait in its shape, which fits no node, until a snapshot resolves them.

use k8s_openapi::api::core::v1::PodSpec;
use tenon_api::Requirement;

use super::selector::NodeSelector;

pub const IGNORED: &str = "resource claims are unsupported unless IGNORE_DRA_REQUESTS is false";
/// No label can have these keys.
const NAMED: &str = "(resource claim)";
const TEMPLATE: &str = "(resource claim template)";

#[derive(Clone, Copy)]
pub enum ClaimUse<'a> {
    Named(&'a str),
    FromTemplate(&'a str),
}

pub(super) fn marks(spec: &PodSpec) -> NodeSelector {
    let mut marks = NodeSelector::default();
    for claim in spec.resource_claims.iter().flatten() {
        let named = claim.resource_claim_name.as_ref().map(|name| (NAMED, name));
        let source = named.or(claim.resource_claim_template_name.as_ref().map(|name| (TEMPLATE, name)));
        marks.clauses.extend(source.map(|(key, name)| vec![vec![Requirement::equals(key, name)]]));
    }
    marks
}

pub(super) fn claim_in(requirement: &Requirement) -> Option<ClaimUse<'_>> {
    match requirement.key.as_str() {
        NAMED => Some(ClaimUse::Named(requirement.values.first()?)),
        TEMPLATE => Some(ClaimUse::FromTemplate(requirement.values.first()?)),
        _ => None,
    }
}
