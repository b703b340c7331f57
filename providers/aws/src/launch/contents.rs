//! What goes into a launch template. It is named for its contents, so equal launches share one.

use aws_sdk_ec2::types::{
    LaunchTemplateBlockDeviceMappingRequest, LaunchTemplateCpuOptionsRequest, LaunchTemplateEbsBlockDeviceRequest,
    LaunchTemplateIamInstanceProfileSpecificationRequest, LaunchTemplateInstanceMetadataOptionsRequest,
    LaunchTemplateInstanceMetadataTagsState, LaunchTemplateTagSpecificationRequest, LaunchTemplatesMonitoringRequest,
    NestedVirtualizationSpecification, RequestLaunchTemplateData, ResourceType,
};
use base64::Engine;
use serde_json::json;
use sha2::{Digest, Sha256};
use tenon_ec2::node_class::{BlockDeviceMapping, EC2NodeClassSpec, SecurityGroup};
use tenon_ec2::tags::Tags;
use tenon_provider::quantity;

use super::interfaces::Interface;
use super::purchase::{Market, Purchase};
use crate::account::sdk_tags;

pub const NAME_PREFIX: &str = "karpenter.k8s.aws/";

pub struct Contents<'a> {
    pub class: &'a EC2NodeClassSpec,
    pub security_groups: &'a [SecurityGroup],
    pub instance_profile: &'a Option<String>,
    pub user_data: String,
    pub tags: &'a Tags,
    pub purchase: &'a Purchase,
    pub region: &'a str,
    pub is_ipv6: bool,
    pub is_nested: bool,
    pub interfaces: Vec<Interface>,
    /// That of a dry run is deleted at once, so no launch may share it.
    pub is_trial: bool,
}

impl Contents<'_> {
    pub fn name(&self) -> String {
        let Self {
            class,
            security_groups,
            instance_profile,
            user_data,
            tags,
            purchase,
            region: _,
            is_ipv6,
            is_nested,
            interfaces,
            is_trial,
        } = self;
        let machine = format!("{purchase:?} {interfaces:?} {is_ipv6} {is_nested} {is_trial}");
        let all = json!([class, security_groups, instance_profile, user_data, tags, machine]);
        let digest: String = Sha256::digest(all.to_string())[..16].iter().map(|byte| format!("{byte:02x}")).collect();
        format!("{NAME_PREFIX}{digest}")
    }

    pub fn data(&self) -> RequestLaunchTemplateData {
        let (class, options) = (self.class, &self.class.metadata_options);
        let metadata = LaunchTemplateInstanceMetadataOptionsRequest::builder()
            .http_endpoint(options.http_endpoint.as_str().into())
            // The isolated regions refuse this option.
            .set_http_protocol_ipv6(
                (!self.region.starts_with("us-iso")).then(|| options.http_protocol_ipv6.as_str().into()),
            )
            .set_http_put_response_hop_limit(options.http_put_response_hop_limit.try_into().ok())
            .http_tokens(options.http_tokens.as_str().into())
            // An account may turn these on by default, and then a key with a slash fails the launch.
            .instance_metadata_tags(LaunchTemplateInstanceMetadataTagsState::Disabled);
        let profile =
            LaunchTemplateIamInstanceProfileSpecificationRequest::builder().set_name(self.instance_profile.clone());
        let monitoring =
            LaunchTemplatesMonitoringRequest::builder().enabled(class.detailed_monitoring.unwrap_or(false));
        let nesting = self.is_nested.then(|| {
            LaunchTemplateCpuOptionsRequest::builder()
                .nested_virtualization(NestedVirtualizationSpecification::Enabled)
                .build()
        });
        // A fleet request cannot tag these two kinds.
        let spot_request = (self.purchase.market == Market::Spot).then_some(ResourceType::SpotInstancesRequest);
        let tagged = [ResourceType::NetworkInterface].into_iter().chain(spot_request).map(|resource| {
            LaunchTemplateTagSpecificationRequest::builder()
                .resource_type(resource)
                .set_tags(Some(sdk_tags(self.tags)))
                .build()
        });
        RequestLaunchTemplateData::builder()
            .user_data(base64::engine::general_purpose::STANDARD.encode(&self.user_data))
            .iam_instance_profile(profile.build())
            .set_network_interfaces(Some(
                self.interfaces.iter().map(|it| it.request(class, self.security_groups, self.is_ipv6)).collect(),
            ))
            .metadata_options(metadata.build())
            .monitoring(monitoring.build())
            .set_cpu_options(nesting)
            .set_capacity_reservation_specification(self.purchase.reservation())
            .set_instance_market_options(self.purchase.market_options())
            .set_placement(self.purchase.placement())
            .set_block_device_mappings(
                Some(class.volumes().into_iter().map(mapping).collect::<Vec<_>>()).filter(|all| !all.is_empty()),
            )
            .set_tag_specifications(Some(tagged.collect()))
            .build()
    }
}

fn mapping(mapping: BlockDeviceMapping) -> LaunchTemplateBlockDeviceMappingRequest {
    let ebs = mapping.ebs.map(|ebs| {
        let bytes = ebs.volume_size.and_then(|size| quantity::parse_units(&size).ok());
        LaunchTemplateEbsBlockDeviceRequest::builder()
            .set_volume_size(bytes.and_then(|bytes| bytes.unsigned_abs().div_ceil(1 << 30).try_into().ok()))
            .set_volume_type(ebs.volume_type.as_deref().map(Into::into))
            .set_snapshot_id(ebs.snapshot_id)
            .set_iops(ebs.iops.and_then(|iops| iops.try_into().ok()))
            .set_throughput(ebs.throughput.and_then(|throughput| throughput.try_into().ok()))
            .set_encrypted(ebs.encrypted)
            .set_kms_key_id(ebs.kms_key_id)
            .set_delete_on_termination(ebs.delete_on_termination)
            .set_volume_initialization_rate(ebs.volume_initialization_rate)
            .build()
    });
    LaunchTemplateBlockDeviceMappingRequest::builder().set_device_name(mapping.device_name).set_ebs(ebs).build()
}
