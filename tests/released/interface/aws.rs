//! `tenon_aws`.

use std::time::Duration;

use kube::Client;
use tenon_aws as aws;
use tenon_ec2 as ec2;
use tenon_provider as provider;

fn account_type() {
    implements! { aws::Account: Send, Sync }
    async fn from_env(timeout: Duration) -> Result<aws::Account, provider::ProviderError> {
        aws::Account::from_env(timeout).await
    }
}

fn aws_provider_type() {
    implements! { aws::AwsProvider: Send, Sync, provider::Provider }
    async fn from_env(
        cluster: ec2::user_data::ClusterInfo,
        catalog: ec2::Catalog,
        estimates: ec2::Estimates,
    ) -> Result<aws::AwsProvider, provider::ProviderError> {
        aws::AwsProvider::from_env(cluster, catalog, estimates).await
    }
    let _: fn(aws::Account, aws::Cluster, aws::Options) -> Result<aws::AwsProvider, provider::ProviderError> =
        aws::AwsProvider::new;
}

fn cluster_type() {
    implements! { aws::Cluster: Send, Sync }
    async fn discover(
        account: &aws::Account,
        kubernetes: Client,
        flags: aws::ClusterFlags,
    ) -> Result<aws::Cluster, provider::ProviderError> {
        aws::Cluster::discover(account, kubernetes, flags).await
    }
}

fn cluster_flags_type() {
    all_fields! { aws::ClusterFlags:
        name: String, endpoint: Option<String>, certificate_authority: Option<String>, cidr: Option<String>,
    }
    implements! { aws::ClusterFlags: Send, Sync }
}

fn options_type() {
    all_fields! { aws::Options:
        catalog: Option<ec2::Catalog>, estimates: ec2::Estimates, interruption_queue: Option<String>,
        isolated_vpc: bool, class_refresh: Duration, price_refresh: Duration, status_poll: Duration,
        template_lifetime: Duration,
    }
    implements! { aws::Options: Send, Sync }
}

fn root_items() {
    async fn regional_csv(
        account: &aws::Account,
        isolated_vpc: bool,
    ) -> Result<(String, usize), provider::ProviderError> {
        aws::regional_csv(account, isolated_vpc).await
    }
}
