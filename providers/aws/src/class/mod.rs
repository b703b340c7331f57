//! Finds what an EC2NodeClass's selectors stand for.

mod addresses;
mod images;
mod network;
mod profiles;

use aws_sdk_ec2::types::Filter;
use tenon_ec2::node_class::TagSelector;
use tenon_ec2::{EC2NodeClass, EC2NodeClassStatus, user_data};
use tenon_provider::{Guesses, LaunchRequest, ProviderError, ResolvedClass};

use crate::AwsProvider;
use crate::account::filter;
pub use addresses::Addresses;
pub use profiles::Profiles;

pub async fn resolve(
    provider: &AwsProvider,
    class: &EC2NodeClass,
) -> Result<(ResolvedClass<EC2NodeClassStatus>, Guesses), ProviderError> {
    if let Some(reason) = class.spec.launch_blocker() {
        return Err(ProviderError::Refused(reason));
    }
    let (account, spec) = (&*provider.account, &class.spec);
    let status = EC2NodeClassStatus {
        subnets: network::subnets(account, &spec.subnet_selector_terms, &provider.addresses).await?,
        security_groups: network::security_groups(account, &spec.security_group_selector_terms).await?,
        amis: images::resolve(account, &provider.cluster, &spec.ami_selector_terms).await?,
        instance_profile: provider.profiles.ensure(class).await?,
        ..Default::default()
    };
    let priced = provider.catalog.current().await?;
    let resolved = tenon_ec2::resolved_class(&priced.catalog, spec, status, provider.estimates)?;
    // The generated part counts towards the limit too. A pool's labels and profile come on top of this trial.
    if let Some(shape) = priced.catalog.shapes.first() {
        user_data::render(&provider.cluster.info, spec, shape, provider.estimates, &LaunchRequest::default())
            .map_err(|error| ProviderError::Refused(error.to_string()))?;
    }
    let guesses = priced.guesses(&resolved.instance_types);
    Ok((resolved, guesses))
}

/// The filters for one term. `None` if it has none, since that would select everything.
fn term_filters(fields: &[(&str, &Option<String>)], tags: &Option<TagSelector>) -> Option<Vec<Filter>> {
    let of_fields = fields.iter().filter_map(|(name, value)| Some(filter(name, [value.as_ref()?])));
    let of_tags = tags.iter().flat_map(|tags| &tags.0).map(|(key, value)| match value.as_str() {
        "*" => filter("tag-key", [key]),
        _ => filter(&format!("tag:{key}"), [value]),
    });
    Some(of_fields.chain(of_tags).collect::<Vec<_>>()).filter(|filters| !filters.is_empty())
}

fn some<T>(found: Vec<T>, condition: &'static str, message: &str) -> Result<Vec<T>, ProviderError> {
    if found.is_empty() { Err(ProviderError::NotFound { condition, message: message.to_owned() }) } else { Ok(found) }
}
