//! Reads the current cluster once, and writes nothing.

use anyhow::{Context, Result};
use kube::Client;
use tenon_cluster::Cluster;
use tenon_cluster::watch::Watches;
use tenon_ec2::Catalog;

use super::flags::options::{CatalogArgs, KubeArgs};

pub async fn read(kube: &KubeArgs) -> Result<(Client, Cluster)> {
    let config = kube.config().await?;
    let reading = format!("reading the cluster at {}", config.cluster_url);
    let (client, mut cluster) = (Client::try_from(config)?, Cluster::default());
    Watches::start(client.clone(), false).await.context(reading)?.cache().update(|live| {
        cluster = std::mem::take(live);
        true
    });
    Ok((client, cluster))
}

/// The catalog to judge the cluster by, with any notice about it. A sandbox knows its own.
pub async fn catalog(given: &CatalogArgs, kube: &KubeArgs) -> Result<(Catalog, Option<&'static str>)> {
    match of_sandbox(kube).await.filter(|_| given.catalog.is_none()) {
        Some(catalog) => Ok((catalog, None)),
        None => Ok((given.load()?, given.notice())),
    }
}

#[cfg(feature = "sandbox")]
async fn of_sandbox(kube: &KubeArgs) -> Option<Catalog> {
    use tenon_sim::cloud::{self, Account, Request};
    let account: Account = cloud::call(kube.path()?.parent()?, &Request::Describe).await.ok()?;
    Some(account.catalog)
}

#[cfg(not(feature = "sandbox"))]
async fn of_sandbox(_: &KubeArgs) -> Option<Catalog> {
    None
}
