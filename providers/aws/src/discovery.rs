//! Looks up the subnets, security groups and images that a class names by ID.

use aws_sdk_ec2::Client;
use aws_sdk_ec2::types::ArchitectureValues;
use tenon_ec2::EC2NodeClassStatus;
use tenon_ec2::node_class::{Ami, EC2NodeClassSpec, SecurityGroup, Subnet};
use tenon_provider::ProviderError;

use crate::error::classify;

pub async fn resolve(ec2: &Client, class: &EC2NodeClassSpec) -> Result<EC2NodeClassStatus, ProviderError> {
    let subnet_ids = ids("subnetSelectorTerms", class.subnet_selector_terms.iter().map(|term| &term.id))?;
    let group_ids = ids("securityGroupSelectorTerms", class.security_group_selector_terms.iter().map(|term| &term.id))?;
    let image_ids = ids("amiSelectorTerms", class.ami_selector_terms.iter().map(|term| &term.id))?;
    let profile = class.instance_profile.clone().ok_or_else(|| {
        ProviderError::Refused("spec.role is not supported: name an existing spec.instanceProfile".to_owned())
    })?;
    Ok(EC2NodeClassStatus {
        subnets: subnets(ec2, subnet_ids).await?,
        security_groups: security_groups(ec2, group_ids).await?,
        amis: images(ec2, image_ids).await?,
        instance_profile: Some(profile),
        ..Default::default()
    })
}

/// An empty list of IDs would describe everything in the account, so it is an error too.
fn ids<'a>(field: &str, terms: impl Iterator<Item = &'a Option<String>>) -> Result<Vec<String>, ProviderError> {
    let ids: Option<Vec<String>> = terms.cloned().collect();
    ids.filter(|ids| !ids.is_empty())
        .ok_or_else(|| ProviderError::Refused(format!("spec.{field}: only terms with an id are supported")))
}

/// Within a zone, the subnet with the most free addresses comes first.
async fn subnets(ec2: &Client, ids: Vec<String>) -> Result<Vec<Subnet>, ProviderError> {
    let reply = ec2.describe_subnets().set_subnet_ids(Some(ids)).send().await;
    let mut found = reply.map_err(|error| classify("DescribeSubnets", &error))?.subnets.unwrap_or_default();
    found.sort_by_key(|subnet| {
        let free = std::cmp::Reverse(subnet.available_ip_address_count);
        (subnet.availability_zone.clone(), free, subnet.subnet_id.clone())
    });
    let subnets = found.into_iter().filter_map(|subnet| {
        Some(Subnet { id: subnet.subnet_id?, zone: subnet.availability_zone?, zone_id: subnet.availability_zone_id })
    });
    Ok(subnets.collect())
}

async fn security_groups(ec2: &Client, ids: Vec<String>) -> Result<Vec<SecurityGroup>, ProviderError> {
    let reply = ec2.describe_security_groups().set_group_ids(Some(ids)).send().await;
    let mut found =
        reply.map_err(|error| classify("DescribeSecurityGroups", &error))?.security_groups.unwrap_or_default();
    found.sort_by(|a, b| a.group_id.cmp(&b.group_id));
    Ok(found
        .into_iter()
        .filter_map(|group| Some(SecurityGroup { id: group.group_id?, name: group.group_name }))
        .collect())
}

/// The newest image comes first.
async fn images(ec2: &Client, ids: Vec<String>) -> Result<Vec<Ami>, ProviderError> {
    let reply = ec2.describe_images().set_image_ids(Some(ids)).include_deprecated(true).send().await;
    let mut found = reply.map_err(|error| classify("DescribeImages", &error))?.images.unwrap_or_default();
    found.sort_by(|a, b| (&b.creation_date, &b.image_id).cmp(&(&a.creation_date, &a.image_id)));
    let images = found.into_iter().filter_map(|image| {
        let arch = match image.architecture? {
            ArchitectureValues::X8664 => "amd64",
            ArchitectureValues::Arm64 => "arm64",
            _ => return None,
        };
        Some(Ami::for_arch(image.image_id?, image.name, arch))
    });
    Ok(images.collect())
}
