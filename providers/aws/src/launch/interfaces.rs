//! The network interfaces that an instance is launched with.

use aws_sdk_ec2::types::{
    ConnectionTrackingSpecificationRequest, LaunchTemplateInstanceNetworkInterfaceSpecificationRequest,
};
use tenon_ec2::Shape;
use tenon_ec2::catalog::network_cards;
use tenon_ec2::node_class::{EC2NodeClassSpec, InterfaceType, SecurityGroup};

const EFA_ONLY: &str = "efa-only";

#[derive(Debug, PartialEq)]
pub struct Interface {
    card: Option<i32>,
    device: i32,
    kind: Option<&'static str>,
}

/// The class's own list, or else an EFA on each card that takes one if the pods want them, or else a plain one.
pub fn layout(class: &EC2NodeClassSpec, shape: &Shape, wants_efa: bool) -> Vec<Interface> {
    if !class.network_interfaces.is_empty() {
        let listed = class.network_interfaces.iter().map(|it| Interface {
            card: Some(it.network_card_index),
            device: it.device_index,
            kind: Some(if it.interface_type == InterfaceType::EfaOnly { EFA_ONLY } else { "interface" }),
        });
        return listed.collect();
    }
    let efas = i32::try_from(shape.details.efa_interfaces).unwrap_or(0);
    if !wants_efa || efas == 0 {
        return vec![Interface { card: None, device: 0, kind: None }];
    }
    // A type with just one card more than it has EFAs takes none on its first.
    let first = i32::from(efas > 1 && network_cards(shape).len() == efas as usize + 1);
    // Only the primary interface is device 0, which makes it the default route.
    let on =
        |card: i32| Interface { card: Some(card), device: i32::from(card > 0), kind: (card >= first).then_some("efa") };
    (0..first + efas).map(on).collect()
}

impl Interface {
    pub fn request(
        &self,
        class: &EC2NodeClassSpec,
        groups: &[SecurityGroup],
        is_ipv6: bool,
    ) -> LaunchTemplateInstanceNetworkInterfaceSpecificationRequest {
        let bare = LaunchTemplateInstanceNetworkInterfaceSpecificationRequest::builder()
            .device_index(self.device)
            .set_network_card_index(self.card)
            .set_interface_type(self.kind.map(str::to_owned))
            .delete_on_termination(true)
            .set_groups(Some(groups.iter().map(|group| group.id.clone()).collect()));
        if self.kind == Some(EFA_ONLY) {
            return bare.build();
        }
        let (prefixes, is_primary) =
            (class.ip_prefix_count.filter(|count| *count > 0), self.device == 0 && self.card.unwrap_or(0) == 0);
        let tracking = class.connection_tracking.as_ref().map(|timeouts| {
            ConnectionTrackingSpecificationRequest::builder()
                .set_tcp_established_timeout(timeouts.tcp_established_timeout)
                .set_udp_stream_timeout(timeouts.udp_stream_timeout)
                .set_udp_timeout(timeouts.udp_timeout)
                .build()
        });
        let interface = bare
            .set_associate_public_ip_address(class.associate_public_ip_address)
            .set_connection_tracking_specification(tracking);
        match is_ipv6 {
            true => interface
                .set_primary_ipv6(is_primary.then_some(true))
                .ipv6_address_count(1)
                .set_ipv6_prefix_count(prefixes),
            false => interface.set_ipv4_prefix_count(prefixes),
        }
        .build()
    }
}
