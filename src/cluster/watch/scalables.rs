//! Reads the workloads that CapacityBuffers name. A watch would hold the template of every other one too.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client};
use tokio::time::{Instant, timeout};

use super::cache::Cache;
use crate::store::pod_sources::{PodSource, Scalable, ScalableId, scalable_of};

const REFRESH: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(500);
const CONCURRENT_READS: usize = 8;

pub(super) async fn follow(client: Client, cache: Arc<Cache>) {
    let mut refreshed = Instant::now();
    loop {
        tokio::time::sleep(POLL).await;
        let is_due = refreshed.elapsed() >= REFRESH;
        refreshed = if is_due { Instant::now() } else { refreshed };
        read(&client, &cache, is_due).await;
    }
}

/// Those that have never been read, or all. One that cannot be read again stays as it was.
pub(super) async fn read(client: &Client, cache: &Cache, all: bool) {
    let named: BTreeSet<ScalableId> =
        cache.read(|cluster| cluster.buffers.values().filter_map(|it| scalable_of(it)).collect());
    let due: Vec<ScalableId> =
        cache.read(|cluster| named.iter().filter(|id| all || !cluster.scalables.contains_key(*id)).cloned().collect());
    let reads = futures::stream::iter(due).map(|id| async move { (get(client, &id).await, id) });
    let found: Vec<(Scalable, ScalableId)> = reads.buffer_unordered(CONCURRENT_READS).collect().await;
    cache.update(|cluster| {
        cluster.scalables.retain(|id, _| named.contains(id));
        found.into_iter().fold(false, |has_changed, (read, id)| {
            let is_news =
                cluster.scalables.get(&id).is_none_or(|known| *known != read && (read.is_ok() || known.is_err()));
            cluster.scalables.extend(is_news.then_some((id, read)));
            has_changed || is_news
        })
    });
}

async fn get(client: &Client, (namespace, kind, name): &ScalableId) -> Scalable {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("apps", "v1", kind));
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource);
    let read = async {
        let Some(mut object) = timeout(REFRESH, api.get_opt(name)).await?? else { return Ok(None) };
        let spec = &mut object.data["spec"];
        let replicas = serde_json::from_value::<Option<u32>>(spec["replicas"].take())?.or(Some(1));
        anyhow::Ok(Some(PodSource {
            template: serde_json::from_value(spec["template"].take())?,
            replicas,
            generation: None,
        }))
    };
    read.await.map_err(|error| format!("{kind} {namespace}/{name} cannot be read: {error}"))
}
