//! Looks up a class's images, in SSM and in EC2.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use aws_sdk_ec2::types::{ArchitectureValues, Filter, Image};
use k8s_openapi::api::core::v1::NodeSelectorRequirement;
use k8s_openapi::jiff::Timestamp;
use tenon_ec2::images::{self, Candidate, Variant};
use tenon_ec2::node_class::{Ami, AmiTerm};
use tenon_ec2::{EC2NodeClass, EC2NodeClassStatus as Status};
use tenon_provider::ProviderError;
use tokio::time::Instant;

use super::{some, term_filters};
use crate::account::{Account, filter};
use crate::error::{CallError, unless};
use crate::{AwsProvider, lock};

/// So that clusters take a new release at different times, and a bad one can be withdrawn first.
const HOLD_FOR: Duration = Duration::from_secs(24 * 3600);

/// The image that each of an alias's parameters named, and when.
#[derive(Default)]
pub struct Aliases(Mutex<HashMap<String, (String, Instant)>>);

impl Aliases {
    async fn image(&self, account: &Account, name: &str) -> Result<Option<String>, CallError> {
        if let Some((id, _)) = lock(&self.0).get(name).filter(|(_, at)| at.elapsed() < HOLD_FOR) {
            return Ok(Some(id.clone()));
        }
        let id = parameter(account, name).await?;
        lock(&self.0).extend(id.clone().map(|id| (name.to_owned(), (id, Instant::now()))));
        Ok(id)
    }

    /// Stops holding these images. Returns whether any was held.
    fn release(&self, ids: &[String]) -> bool {
        lock(&self.0).extract_if(|_, (id, _)| ids.contains(id)).count() > 0
    }
}

pub async fn resolve(provider: &AwsProvider, class: &EC2NodeClass) -> Result<Vec<Ami>, ProviderError> {
    let known = provider.memory.of(class, |known| known.images.clone());
    if let Some((images, _)) = known.filter(|(_, at)| at.elapsed() < provider.features.image_refresh) {
        return Ok(images);
    }
    let (started, terms) = (Instant::now(), &class.spec.ami_selector_terms);
    let (mut candidates, withdrawn) = find(provider, terms).await?;
    if provider.aliases.release(&withdrawn) {
        candidates = find(provider, terms).await?.0;
    }
    let mut images =
        some(images::choose(candidates), Status::AMIS_READY, "spec.amiSelectorTerms matches no available image")?;
    if class.spec.family().is_windows() && terms.iter().any(|term| term.alias.is_some()) {
        let requirement = |(key, value): (&str, &str)| NodeSelectorRequirement {
            key: key.to_owned(),
            operator: "In".to_owned(),
            values: Some(vec![value.to_owned()]),
        };
        images.iter_mut().for_each(|image| image.requirements.extend(class.spec.family().labels().map(requirement)));
    }
    provider.memory.of(class, |known| known.images = Some((images.clone(), started)));
    Ok(images)
}

/// The images that the terms find, and the IDs of those they name that are deprecated or gone.
async fn find(provider: &AwsProvider, terms: &[AmiTerm]) -> Result<(Vec<Candidate>, Vec<String>), ProviderError> {
    let account = &*provider.account;
    let mut named: Vec<(String, Variant)> = Vec::new();
    let mut candidates = Vec::new();
    for term in terms {
        if let Some(alias) = &term.alias {
            let minor = provider.cluster.minor_version(account, provider.features.eks_control_plane).await?;
            let parameters = images::parameters(alias, minor)
                .map_err(|message| ProviderError::NotFound { condition: Status::AMIS_READY, message })?;
            for (name, variant) in parameters {
                named.extend(provider.aliases.image(account, &name).await?.map(|id| (id, variant)));
            }
        } else if let Some(id) = &term.id {
            named.push((id.clone(), Variant::Any));
        } else if let Some(name) = &term.ssm_parameter {
            named.extend(parameter(account, name).await?.map(|id| (id, Variant::Any)));
        } else if let Some(filters) = term_filters(&[("name", &term.name)], &term.tags) {
            // Anyone can publish an image under any name.
            let trusted = term.name.as_ref().map(|_| vec!["self".to_owned(), "amazon".to_owned()]);
            let owners = term.owner.clone().filter(|owner| !owner.is_empty()).map(|owner| vec![owner]).or(trusted);
            let found = describe(account, filters, owners).await?;
            candidates.extend(found.iter().filter_map(|image| candidate(image, Variant::Any)));
        }
    }
    if !named.is_empty() {
        let ids = filter("image-id", named.iter().map(|(id, _)| id));
        let found = describe(account, vec![ids], None).await?;
        candidates.extend(
            named.iter().filter_map(|(id, variant)| {
                candidate(found.iter().find(|image| image.image_id() == Some(id))?, *variant)
            }),
        );
    }
    let is_sound = |id: &String| candidates.iter().any(|image| image.id == *id && !image.is_deprecated);
    let withdrawn = named.into_iter().map(|(id, _)| id).filter(|id| !is_sound(id)).collect();
    Ok((candidates, withdrawn))
}

/// Only a missing parameter is passed over. To lose a variant to an outage would look like drift.
async fn parameter(account: &Account, name: &str) -> Result<Option<String>, CallError> {
    let reply = account.call("GetParameter", account.ssm.get_parameter().name(name).with_decryption(true).send()).await;
    let value = unless(&["ParameterNotFound"], reply)?.and_then(|reply| reply.parameter?.value);
    Ok(value.filter(|id| id.starts_with("ami-")))
}

async fn describe(
    account: &Account,
    filters: Vec<Filter>,
    owners: Option<Vec<String>>,
) -> Result<Vec<Image>, CallError> {
    let request = account.ec2.describe_images().set_filters(Some(filters)).filters(filter("state", ["available"]));
    let pages = request.set_owners(owners).include_deprecated(true).into_paginator().page_size(1000);
    account.list("DescribeImages", pages.send(), |page| page.images).await
}

fn candidate(image: &Image, variant: Variant) -> Option<Candidate> {
    let arch = match image.architecture()? {
        ArchitectureValues::X8664 => "amd64",
        ArchitectureValues::Arm64 => "arm64",
        _ => return None,
    };
    let time = |text: Option<&str>| text?.parse::<Timestamp>().ok();
    Some(Candidate {
        id: image.image_id.clone()?,
        name: image.name.clone(),
        arch,
        variant,
        created: time(image.creation_date()).map_or(0, Timestamp::as_second),
        is_deprecated: time(image.deprecation_time()).is_some_and(|since| since <= Timestamp::now()),
    })
}
