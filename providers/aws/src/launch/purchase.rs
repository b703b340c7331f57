//! How the instances of one call are bought and placed. All offerings of a request have the same variant.

use aws_sdk_ec2::types::{
    CapacityReservationPreference, CapacityReservationTarget, DefaultTargetCapacityType,
    LaunchTemplateCapacityReservationSpecificationRequest, LaunchTemplateInstanceMarketOptionsRequest,
    LaunchTemplatePlacementRequest, MarketType, Tenancy,
};
use tenon_ec2::EC2NodeClassStatus;
use tenon_ec2::node_class::ReservationType;
use tenon_provider::{CapacityType, OfferingId};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Market {
    Spot,
    /// An ordinary reservation too.
    OnDemand,
    Block,
    Interruptible,
}

#[derive(Clone, Debug)]
pub struct Purchase {
    pub market: Market,
    pub group: Option<String>,
    reservation: Option<String>,
    /// To Karpenter, an instance in a reservation that its class does not select has drifted.
    avoids_reservations: bool,
    is_dedicated: bool,
    partition: Option<u8>,
}

impl Purchase {
    pub fn new(
        offering: &OfferingId,
        status: &EC2NodeClassStatus,
        group: Option<String>,
        avoids_reservations: bool,
    ) -> Self {
        let variant = offering.variant();
        let market = match status.capacity_reservations.iter().find(|it| Some(it.id.as_str()) == variant.reservation) {
            Some(it) if it.reservation_type == ReservationType::CapacityBlock => Market::Block,
            Some(it) if it.interruptible == Some(true) => Market::Interruptible,
            _ if offering.capacity_type == CapacityType::Spot => Market::Spot,
            _ => Market::OnDemand,
        };
        let reservation = variant.reservation.map(str::to_owned);
        Self {
            market,
            group,
            reservation,
            avoids_reservations,
            is_dedicated: variant.is_dedicated,
            partition: variant.partition,
        }
    }

    pub fn target(&self) -> DefaultTargetCapacityType {
        match self.market {
            Market::Spot => DefaultTargetCapacityType::Spot,
            Market::OnDemand => DefaultTargetCapacityType::OnDemand,
            Market::Block => DefaultTargetCapacityType::CapacityBlock,
            Market::Interruptible => DefaultTargetCapacityType::ReservedCapacity,
        }
    }

    pub fn market_options(&self) -> Option<LaunchTemplateInstanceMarketOptionsRequest> {
        let market = match self.market {
            Market::Block => MarketType::CapacityBlock,
            Market::Interruptible => MarketType::InterruptibleCapacityReservation,
            Market::Spot | Market::OnDemand => return None,
        };
        Some(LaunchTemplateInstanceMarketOptionsRequest::builder().market_type(market).build())
    }

    pub fn reservation(&self) -> Option<LaunchTemplateCapacityReservationSpecificationRequest> {
        let request = LaunchTemplateCapacityReservationSpecificationRequest::builder();
        let request = match &self.reservation {
            Some(id) => request
                .capacity_reservation_preference(CapacityReservationPreference::CapacityReservationsOnly)
                .capacity_reservation_target(CapacityReservationTarget::builder().capacity_reservation_id(id).build()),
            None if self.avoids_reservations => {
                request.capacity_reservation_preference(CapacityReservationPreference::None)
            }
            None => return None,
        };
        Some(request.build())
    }

    pub fn placement(&self) -> Option<LaunchTemplatePlacementRequest> {
        (self.is_dedicated || self.group.is_some()).then(|| {
            LaunchTemplatePlacementRequest::builder()
                .set_tenancy(self.is_dedicated.then_some(Tenancy::Dedicated))
                .set_group_id(self.group.clone())
                .set_partition_number(self.partition.map(i32::from))
                .build()
        })
    }
}
