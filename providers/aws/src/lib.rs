//! Tenon's calls to the EC2 API. This is the only crate that depends on the AWS SDK.

mod discovery;
mod error;
mod fleet;
mod instances;
mod launch_template;

use std::time::Duration;

use async_trait::async_trait;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_ec2::Client;
use tenon_ec2::user_data::ClusterInfo;
use tenon_ec2::{Catalog, EC2NodeClass, EC2NodeClassStatus, Estimates};
use tenon_provider::{Instance, LaunchRequest, Provider, ProviderError, ResolvedClass};

use launch_template::Templates;

pub struct AwsProvider {
    ec2: Client,
    cluster: ClusterInfo,
    catalog: Catalog,
    estimates: Estimates,
    templates: Templates,
}

impl AwsProvider {
    /// Takes region, credentials and endpoint from the SDK's usual sources.
    pub async fn from_env(cluster: ClusterInfo, catalog: Catalog, estimates: Estimates) -> Result<Self, ProviderError> {
        let timeouts = TimeoutConfig::builder()
            .connect_timeout(Duration::from_secs(5))
            .operation_attempt_timeout(Duration::from_secs(30))
            .operation_timeout(Duration::from_secs(90))
            .build();
        let config = aws_config::from_env().timeout_config(timeouts).load().await;
        if config.region().is_none() {
            return Err(ProviderError::Refused("no AWS region is configured: set AWS_REGION".to_owned()));
        }
        Ok(Self { ec2: Client::new(&config), cluster, catalog, estimates, templates: Templates::default() })
    }
}

#[async_trait]
impl Provider for AwsProvider {
    type Class = EC2NodeClass;
    type ClassStatus = EC2NodeClassStatus;

    async fn resolve(&self, class: &EC2NodeClass) -> Result<ResolvedClass<EC2NodeClassStatus>, ProviderError> {
        let status = discovery::resolve(&self.ec2, &class.spec).await?;
        tenon_ec2::resolved_class(&self.catalog, &class.spec, status, self.estimates)
    }

    async fn launch(&self, class: &EC2NodeClass, request: &LaunchRequest) -> Result<Instance, ProviderError> {
        // The token alone is not enough: the request may have changed since a reply was lost.
        match instances::of_claim(&self.ec2, &self.cluster.name, &request.claim_uid).await? {
            Some(instance) => Ok(instance),
            None => fleet::launch(self, class, request).await,
        }
    }

    async fn list(&self) -> Result<Vec<Instance>, ProviderError> {
        instances::of_cluster(&self.ec2, &self.cluster.name).await
    }

    async fn get(&self, provider_id: &str) -> Result<Option<Instance>, ProviderError> {
        instances::get(&self.ec2, provider_id).await
    }

    async fn terminate(&self, provider_id: &str) -> Result<(), ProviderError> {
        instances::terminate(&self.ec2, provider_id).await
    }
}
