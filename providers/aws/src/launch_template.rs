//! Launch templates, named for their contents so that equal launches share one.

use std::collections::HashSet;

use aws_sdk_ec2::Client;
use aws_sdk_ec2::error::ProvideErrorMetadata;
use aws_sdk_ec2::types::{
    LaunchTemplateBlockDeviceMappingRequest, LaunchTemplateEbsBlockDeviceRequest,
    LaunchTemplateIamInstanceProfileSpecificationRequest, LaunchTemplateInstanceMetadataOptionsRequest,
    LaunchTemplateInstanceNetworkInterfaceSpecificationRequest, LaunchTemplateTagSpecificationRequest,
    LaunchTemplatesMonitoringRequest, RequestLaunchTemplateData, ResourceType, Tag, TagSpecification,
};
use base64::Engine;
use sha2::{Digest, Sha256};
use tenon_ec2::EC2NodeClassStatus;
use tenon_ec2::node_class::{AmiFamily, BlockDeviceMapping, EC2NodeClassSpec, Ebs};
use tenon_ec2::tags::Tags;
use tenon_provider::{CapacityType, ProviderError, quantity};
use tokio::sync::Mutex;

use crate::error::classify;

/// Everything that decides a template's contents.
pub struct Template<'a> {
    pub class: &'a EC2NodeClassSpec,
    pub resolved: &'a EC2NodeClassStatus,
    pub user_data: &'a str,
    pub tags: &'a Tags,
    pub capacity_type: CapacityType,
}

/// The names of templates known to exist.
#[derive(Default)]
pub struct Templates(Mutex<HashSet<String>>);

impl Templates {
    /// Creates the template unless it exists, and returns its name.
    pub async fn ensure(&self, ec2: &Client, template: &Template<'_>) -> Result<String, ProviderError> {
        let name = template.name();
        // Held across the call, so that a burst of equal launches makes it once.
        let mut known = self.0.lock().await;
        if !known.contains(&name) {
            let request = ec2
                .create_launch_template()
                .launch_template_name(&name)
                .launch_template_data(template.data())
                .tag_specifications(tag_specification(ResourceType::LaunchTemplate, template.tags));
            if let Err(error) = request.send().await
                && error.code() != Some("InvalidLaunchTemplateName.AlreadyExistsException")
            {
                return Err(classify("CreateLaunchTemplate", &error));
            }
            known.insert(name.clone());
        }
        Ok(name)
    }

    /// Call when EC2 says that a template is gone.
    pub async fn forget(&self) {
        self.0.lock().await.clear();
    }
}

/// 64 hexadecimal digits, which is also the longest client token.
pub fn digest(contents: &serde_json::Value) -> String {
    Sha256::digest(contents.to_string()).iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn tag_specification(resource: ResourceType, tags: &Tags) -> TagSpecification {
    TagSpecification::builder().resource_type(resource).set_tags(Some(sdk_tags(tags))).build()
}

fn sdk_tags(tags: &Tags) -> Vec<Tag> {
    tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build()).collect()
}

impl Template<'_> {
    fn name(&self) -> String {
        let Self { class, resolved, user_data, tags, capacity_type } = self;
        let contents = serde_json::json!([
            class,
            resolved.security_groups,
            resolved.instance_profile,
            user_data,
            tags,
            capacity_type
        ]);
        format!("karpenter.k8s.aws/{}", &digest(&contents)[..32])
    }

    fn data(&self) -> RequestLaunchTemplateData {
        let class = self.class;
        let metadata = LaunchTemplateInstanceMetadataOptionsRequest::builder()
            .http_endpoint(class.metadata_options.http_endpoint.as_str().into())
            .http_protocol_ipv6(class.metadata_options.http_protocol_ipv6.as_str().into())
            .set_http_put_response_hop_limit(class.metadata_options.http_put_response_hop_limit.try_into().ok())
            .http_tokens(class.metadata_options.http_tokens.as_str().into());
        let interface = LaunchTemplateInstanceNetworkInterfaceSpecificationRequest::builder()
            .device_index(0)
            .delete_on_termination(true)
            .set_groups(Some(self.resolved.security_groups.iter().map(|group| group.id.clone()).collect()))
            .set_associate_public_ip_address(class.associate_public_ip_address)
            .set_ipv4_prefix_count(class.ip_prefix_count.filter(|count| *count > 0));
        let profile = LaunchTemplateIamInstanceProfileSpecificationRequest::builder()
            .set_name(self.resolved.instance_profile.clone());
        let monitoring =
            LaunchTemplatesMonitoringRequest::builder().enabled(class.detailed_monitoring.unwrap_or(false));
        // A fleet request cannot tag these two kinds.
        let spot_request = (self.capacity_type == CapacityType::Spot).then_some(ResourceType::SpotInstancesRequest);
        let tagged = [ResourceType::NetworkInterface].into_iter().chain(spot_request).map(|resource| {
            LaunchTemplateTagSpecificationRequest::builder()
                .resource_type(resource)
                .set_tags(Some(sdk_tags(self.tags)))
                .build()
        });
        RequestLaunchTemplateData::builder()
            .user_data(base64::engine::general_purpose::STANDARD.encode(self.user_data))
            .iam_instance_profile(profile.build())
            .network_interfaces(interface.build())
            .metadata_options(metadata.build())
            .monitoring(monitoring.build())
            .set_block_device_mappings(Some(volumes(class).iter().map(sdk_mapping).collect()))
            .set_tag_specifications(Some(tagged.collect()))
            .build()
    }
}

fn volumes(class: &EC2NodeClassSpec) -> Vec<BlockDeviceMapping> {
    if !class.block_device_mappings.is_empty() || class.family() == AmiFamily::Custom {
        return class.block_device_mappings.clone();
    }
    let ebs = Ebs {
        volume_size: Some("20Gi".to_owned()),
        volume_type: Some("gp3".to_owned()),
        encrypted: Some(true),
        ..Default::default()
    };
    vec![BlockDeviceMapping { device_name: Some("/dev/xvda".to_owned()), root_volume: None, ebs: Some(ebs) }]
}

fn sdk_mapping(mapping: &BlockDeviceMapping) -> LaunchTemplateBlockDeviceMappingRequest {
    let ebs = mapping.ebs.clone().map(|ebs| {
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
    LaunchTemplateBlockDeviceMappingRequest::builder().set_device_name(mapping.device_name.clone()).set_ebs(ebs).build()
}
