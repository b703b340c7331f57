//! The SDK's clients for one account and region, and the one way in which calls are sent.

use std::time::Duration;

use aws_config::timeout::TimeoutConfig;
use aws_config::{Region, SdkConfig};
use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_ec2::types::{Filter, Tag};
use aws_smithy_async::future::pagination_stream::PaginationStream;
use tenon_ec2::tags::Tags;
use tenon_provider::ProviderError;

use crate::error::CallError;

/// The longest that SQS holds a request open.
pub const LONG_POLL: Duration = Duration::from_secs(20);
use crate::pacing::Pacer;

pub struct Account {
    pub(crate) region: String,
    pub(crate) ec2: aws_sdk_ec2::Client,
    pub(crate) eks: aws_sdk_eks::Client,
    pub(crate) iam: aws_sdk_iam::Client,
    /// `None` in a partition that has no price list.
    pub(crate) pricing: Option<aws_sdk_pricing::Client>,
    pub(crate) sqs: aws_sdk_sqs::Client,
    pub(crate) ssm: aws_sdk_ssm::Client,
    pub(crate) savings_plans: aws_sdk_savingsplans::Client,
    pub(crate) zonal_shift: aws_sdk_arczonalshift::Client,
    pub(crate) pacer: Pacer,
}

impl Account {
    /// Takes region, credentials and endpoint from the SDK's usual sources. `timeout` is for one attempt.
    pub async fn from_env(timeout: Duration) -> Result<Self, ProviderError> {
        let config = aws_config::from_env().timeout_config(timeouts(timeout)).load().await;
        let region = config.region().map(ToString::to_string);
        let region =
            region.ok_or_else(|| ProviderError::Refused("no AWS region is configured: set AWS_REGION".to_owned()))?;
        let in_region = |name| -> SdkConfig { config.to_builder().region(Region::from_static(name)).build() };
        Ok(Self {
            ec2: aws_sdk_ec2::Client::new(&config),
            eks: aws_sdk_eks::Client::new(&config),
            iam: aws_sdk_iam::Client::new(&config),
            pricing: pricing_region(&region).map(|name| aws_sdk_pricing::Client::new(&in_region(name))),
            sqs: aws_sdk_sqs::Client::new(&config.to_builder().timeout_config(timeouts(timeout + LONG_POLL)).build()),
            ssm: aws_sdk_ssm::Client::new(&config),
            savings_plans: aws_sdk_savingsplans::Client::new(&config),
            zonal_shift: aws_sdk_arczonalshift::Client::new(&config),
            pacer: Pacer::default(),
            region,
        })
    }

    /// Sends a request once its action's rate allows. The SDK retries throttling and outages, with jitter.
    pub(crate) async fn call<T, E>(
        &self,
        action: &'static str,
        request: impl Future<Output = Result<T, SdkError<E>>>,
    ) -> Result<T, CallError>
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        self.pacer.request(action).await;
        request.await.map_err(|error| CallError::new(action, &error))
    }

    /// The items of every page. Only the lack of a token ends a list: a page before that may be empty.
    pub(crate) async fn list<Page, Item, E>(
        &self,
        action: &'static str,
        mut pages: PaginationStream<Result<Page, SdkError<E>>>,
        items: impl Fn(Page) -> Option<Vec<Item>>,
    ) -> Result<Vec<Item>, CallError>
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let mut all = Vec::new();
        while let Some(page) = pages.next().await {
            all.extend(items(page.map_err(|error| CallError::new(action, &error))?).unwrap_or_default());
            // Paid for afterwards, as there is no telling beforehand whether another page will be asked for.
            self.pacer.request(action).await;
        }
        Ok(all)
    }
}

fn timeouts(attempt: Duration) -> TimeoutConfig {
    TimeoutConfig::builder()
        .connect_timeout(attempt.min(Duration::from_secs(5)))
        .operation_attempt_timeout(attempt)
        .operation_timeout(attempt * 3)
        .build()
}

/// The nearest of the few regions that serve the Pricing API.
fn pricing_region(region: &str) -> Option<&'static str> {
    match region.split('-').collect::<Vec<_>>().as_slice() {
        ["eusc", ..] => None,
        [_, kind, ..] if *kind == "gov" || kind.starts_with("iso") => None,
        ["ap", ..] => Some("ap-south-1"),
        ["cn", ..] => Some("cn-northwest-1"),
        ["eu", ..] => Some("eu-central-1"),
        _ => Some("us-east-1"),
    }
}

pub fn filter(name: &str, values: impl IntoIterator<Item = impl Into<String>>) -> Filter {
    Filter::builder().name(name).set_values(Some(values.into_iter().map(Into::into).collect())).build()
}

pub fn tag<'a>(tags: &'a [Tag], key: &str) -> Option<&'a str> {
    tags.iter().find(|tag| tag.key() == Some(key))?.value()
}

pub fn sdk_tags(tags: &Tags) -> Vec<Tag> {
    tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prices_come_from_the_regions_own_partition() {
        assert_eq!(
            ["sa-east-1", "ap-east-1", "eu-west-2", "cn-north-1", "us-gov-west-1", "us-isob-east-1"]
                .map(pricing_region),
            [Some("us-east-1"), Some("ap-south-1"), Some("eu-central-1"), Some("cn-northwest-1"), None, None]
        );
    }
}
