//! Stands where a provider would, when Tenon only gates and steers.

use async_trait::async_trait;
use tenon_api::{EC2NodeClass, EC2NodeClassStatus};
use tenon_provider::{Instance, LaunchRequest, Provider, ProviderError, ResolvedClass};

pub struct NoCloud;

fn refuse<T>() -> Result<T, ProviderError> {
    Err(ProviderError::Refused("there is no provider".to_owned()))
}

#[async_trait]
impl Provider for NoCloud {
    type Class = EC2NodeClass;
    type ClassStatus = EC2NodeClassStatus;

    async fn resolve(&self, _: &EC2NodeClass) -> Result<ResolvedClass<EC2NodeClassStatus>, ProviderError> {
        refuse()
    }

    async fn launch(&self, _: &EC2NodeClass, _: &LaunchRequest) -> Result<Instance, ProviderError> {
        refuse()
    }

    async fn list(&self) -> Result<Vec<Instance>, ProviderError> {
        refuse()
    }

    async fn get(&self, _: &str) -> Result<Option<Instance>, ProviderError> {
        refuse()
    }

    async fn terminate(&self, _: &str) -> Result<(), ProviderError> {
        refuse()
    }
}
