//! Reads that go past the tables, to the API server and the cloud.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::core::v1 as core;
use kube::api::{ApiResource, ListParams};
use kube::{Api, ResourceExt};
use serde_json::Value;
use tenon_api::NodeClaim;
use tenon_cluster::watch::raw::Raw;
use tenon_model::{Node, NodeRecord, Pod};
use tenon_planner::lifecycle::FreshRead;
use tenon_provider::InstanceState;
use tokio::time::Instant;

use super::context::Context;
use crate::requests::timed;

const PAGE_SIZE: u32 = 250;

impl Context {
    /// `name` is that of the instance's Node, if it is known.
    pub async fn read_afresh(&self, provider_id: &str, name: Option<&str>) -> Result<FreshRead> {
        let instance = self.instance_state(provider_id).await?;
        let name = match name {
            Some(name) => Some(name.to_owned()),
            None => self.find_node_name(provider_id).await?,
        };
        let Some(name) = name else { return Ok(FreshRead { instance, ..FreshRead::default() }) };
        // A later instance may have taken the name.
        let node = self.read_node(&name).await?.filter(|node| node.provider_id.as_deref() == Some(provider_id));
        let pods = if node.is_some() { self.pods_on(&name).await? } else { Vec::new() };
        Ok(FreshRead { node, pods, instance })
    }

    pub async fn read_machine(&self, node: &Node, claim: &NodeClaim) -> Result<FreshRead> {
        let Some(provider_id) = claim.provider_id() else { return Ok(FreshRead::default()) };
        let recorded = claim.status.as_ref().and_then(|status| status.node_name.as_ref());
        let name = node.record.as_ref().map(|record| &record.name).or(recorded).filter(|name| !name.is_empty());
        self.read_afresh(provider_id, name.map(String::as_str)).await
    }

    pub async fn instance_state(&self, provider_id: &str) -> Result<Option<InstanceState>> {
        Ok(self.metrics.cloud.call("Get", self.provider.get(provider_id)).await?.map(|instance| instance.state))
    }

    /// The unfinished pods on a node.
    pub async fn pods_on(&self, node: &str) -> Result<Vec<Arc<Pod>>> {
        let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
        let listed = timed(Api::<core::Pod>::all(self.client.clone()).list(&on_node)).await?;
        let pods: Vec<Pod> = listed.iter().map(Pod::read).collect::<Result<_, _>>()?;
        Ok(pods.into_iter().filter(|pod| !pod.finished).map(Arc::new).collect())
    }

    /// By a list, which needs no permission that the watch does not. The table learns from it too.
    async fn read_node(&self, name: &str) -> Result<Option<NodeRecord>> {
        let named = ListParams::default().fields(&format!("metadata.name={name}"));
        let Some(node) = timed(Api::<core::Node>::all(self.client.clone()).list(&named)).await?.items.pop() else {
            return Ok(None);
        };
        let record = NodeRecord::parse(&node)?;
        self.cache.update(|cluster| cluster.written(node));
        Ok(Some(record))
    }

    /// No selector finds a provider ID, so this lists every Node. Callers that wait together share a listing.
    async fn find_node_name(&self, provider_id: &str) -> Result<Option<String>> {
        let asked = Instant::now();
        let mut last = self.node_names.lock().await;
        if last.as_ref().is_none_or(|(began, _)| *began < asked) {
            *last = Some((Instant::now(), self.list_node_names().await?));
        }
        Ok(last.as_ref().and_then(|(_, names)| names.get(provider_id).cloned()))
    }

    async fn list_node_names(&self) -> Result<HashMap<String, String>> {
        let nodes = Api::<Raw>::all_with(self.client.clone(), &ApiResource::erase::<core::Node>(&()));
        let (mut names, mut page) = (HashMap::new(), ListParams::default().limit(PAGE_SIZE));
        loop {
            let listed = timed(nodes.list(&page)).await?;
            for node in &listed {
                let id = node.parse::<Value>()?["spec"]["providerID"].as_str().map(str::to_owned);
                names.extend(id.map(|id| (id, node.name_any())));
            }
            page.continue_token = listed.metadata.continue_.filter(|token| !token.is_empty());
            if page.continue_token.is_none() {
                return Ok(names);
            }
        }
    }
}
