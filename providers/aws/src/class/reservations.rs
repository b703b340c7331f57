//! The capacity reservations that a class selects, and the cluster's places in them.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::types::{self as ec2, CapacityReservationTenancy, CapacityReservationType};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use tenon_ec2::node_class::{
    CapacityReservation, CapacityReservationTerm, InstanceMatchCriteria, ReservationState, ReservationType,
};
use tenon_provider::ProviderError;
use tenon_provider::terms::Places;

use super::term_filters;
use crate::AwsProvider;
use crate::account::{Account, filter};
use crate::error::{CallError, FORBIDDEN, unless};

/// EC2 starts to end a block's instances 30 minutes before its end.
const EXPIRING_SECONDS: i64 = 40 * 60;

#[derive(Clone, Default)]
pub struct Reservations {
    pub listed: Vec<CapacityReservation>,
    pub places: BTreeMap<String, Places>,
    pub unselected: BTreeSet<String>,
}

pub async fn resolve(
    provider: &AwsProvider,
    terms: &[CapacityReservationTerm],
    stored: &[CapacityReservation],
) -> Result<Reservations, ProviderError> {
    // A returning Karpenter would take every reserved node to have drifted if the status lost them.
    let unusable = || Reservations { listed: stored.to_vec(), ..Reservations::default() };
    if !provider.features.reserved_capacity {
        return Ok(unusable());
    }
    let found = match describe(&provider.account, terms).await {
        Err(error) if error.code == FORBIDDEN => {
            tracing::warn!("nodes are launched outside their capacity reservations: {}", error.message);
            return Ok(unusable());
        }
        found => found?,
    };
    // The instances are listed second, so one whose reservation has just ended is not taken to be in another.
    let mut own: BTreeMap<String, u32> = BTreeMap::new();
    if !found.is_empty() || provider.instances.may_have_reserved() {
        for instance in provider.instances.list().await?.iter().filter(|instance| instance.state.is_live()) {
            instance
                .offering
                .variant()
                .reservation
                .into_iter()
                .for_each(|id| *own.entry(id.to_owned()).or_default() += 1);
        }
    }
    let unselected = own.keys().filter(|id| !found.contains_key(*id)).cloned().collect();
    let mut reservations = Reservations { unselected, ..Reservations::default() };
    for (listed, described) in found.values().filter_map(|described| Some((convert(described)?, described))) {
        let free = described.available_instance_count.unwrap_or(0).max(0).unsigned_abs();
        let count = free + own.get(&listed.id).copied().unwrap_or(0);
        let places = Places {
            count: if listed.state == ReservationState::Expiring { 0 } else { count },
            dedicated: described.tenancy == Some(CapacityReservationTenancy::Dedicated),
        };
        reservations.places.insert(listed.id.clone(), places);
        reservations.listed.push(listed);
    }
    Ok(reservations)
}

async fn describe(
    account: &Account,
    terms: &[CapacityReservationTerm],
) -> Result<BTreeMap<String, ec2::CapacityReservation>, CallError> {
    let mut found = BTreeMap::new();
    for term in terms {
        let criteria = term.instance_match_criteria.map(|criteria| format!("{criteria:?}").to_lowercase());
        let filters = term_filters(&[("owner-id", &term.owner_id), ("instance-match-criteria", &criteria)], &term.tags);
        let request = account.ec2.describe_capacity_reservations();
        // EC2 takes no page size beside an ID.
        let request = match (&term.id, filters) {
            (Some(id), _) => request.capacity_reservation_ids(id),
            (None, Some(filters)) => request.set_filters(Some(filters)).max_results(1000),
            (None, None) => continue,
        };
        let pages = request.filters(filter("state", ["active"])).into_paginator().send();
        let listed = account.list("DescribeCapacityReservations", pages, |page| page.capacity_reservations).await;
        let listed = unless(&["InvalidCapacityReservationId.NotFound"], listed)?.unwrap_or_default();
        found.extend(listed.into_iter().filter_map(|it| Some((it.capacity_reservation_id.clone()?, it))));
    }
    Ok(found)
}

/// `None` for one that is past its end, which EC2 may go on calling active for a while.
fn convert(described: &ec2::CapacityReservation) -> Option<CapacityReservation> {
    let (now, end) = (Timestamp::now().as_second(), described.end_date.map(|end| end.secs()));
    let is_block = described.reservation_type == Some(CapacityReservationType::CapacityBlock);
    let is_expiring = is_block && end.is_some_and(|end| end - EXPIRING_SECONDS <= now);
    end.is_none_or(|end| now < end).then_some(CapacityReservation {
        id: described.capacity_reservation_id.clone()?,
        availability_zone: described.availability_zone.clone()?,
        instance_type: described.instance_type.clone()?,
        owner_id: described.owner_id.clone()?,
        instance_match_criteria: match described.instance_match_criteria()? {
            ec2::InstanceMatchCriteria::Open => InstanceMatchCriteria::Open,
            _ => InstanceMatchCriteria::Targeted,
        },
        end_time: end.and_then(|end| Timestamp::from_second(end).ok()).map(Time),
        interruptible: described.interruptible,
        reservation_type: if is_block { ReservationType::CapacityBlock } else { ReservationType::Default },
        state: if is_expiring { ReservationState::Expiring } else { ReservationState::Active },
    })
}
