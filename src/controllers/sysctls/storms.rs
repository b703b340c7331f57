//! Names storms of rejected pods on their owners, and clears the failed pods away.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Api, ResourceExt};
use tenon_model::{Pod, Storm};

use crate::requests::{all, timed};
use crate::shared::context::Context;
use crate::shared::own_pods;

const PAUSE: Duration = Duration::from_millis(500);
/// So at most 200 a second, which is more than kube-controller-manager creates.
const DELETIONS_PER_PASS: usize = 100;

pub async fn run(context: Arc<Context>) {
    let mut subjects: HashMap<String, ObjectReference> = HashMap::new();
    loop {
        tokio::time::sleep(PAUSE).await;
        if context.cache.read(|cluster| cluster.pods.index().others().all(|pod| pod.rejection.is_none())) {
            subjects.clear();
            continue;
        }
        let snapshot = context.cache.snapshot();
        for storm in snapshot.storms.iter().filter(|storm| storm.is_raging || storm.pods.len() > Storm::SIZE) {
            let Some((rejection, owner)) =
                storm.rejection().and_then(|rejection| Some((rejection, rejection.owner.as_ref()?)))
            else {
                continue;
            };
            if !subjects.contains_key(&owner.uid) {
                subjects.insert(owner.uid.clone(), subject(&context, &storm.pods[0].namespace, owner).await);
            }
            // Other messages have figures that change, and each would be a new event.
            let detail = rejection.forbidden_sysctl().map(|name| format!(" for the sysctl {name}")).unwrap_or_default();
            let message = format!(
                "Kubelets keep rejecting its pods with {}{detail}. Tenon deletes all but the newest {}, and launches nothing for them",
                rejection.reason,
                Storm::SIZE
            );
            context.events.warning(subjects[&owner.uid].clone(), "RejectionStorm", &message);
        }
        let surplus: Vec<Arc<Pod>> = snapshot
            .storms
            .iter()
            .flat_map(|storm| storm.pods.iter().skip(Storm::SIZE))
            .take(DELETIONS_PER_PASS)
            .cloned()
            .collect();
        if let Err(error) = all(surplus.iter().map(|pod| own_pods::delete(&context, pod)).collect()).await {
            tracing::warn!("could not delete a rejected pod: {error:#}");
        }
    }
}

/// What a user would look at: a ReplicaSet's Deployment, or else the owner itself.
async fn subject(context: &Context, namespace: &str, owner: &OwnerReference) -> ObjectReference {
    let mut top = owner.clone();
    if owner.kind == "ReplicaSet"
        && let Ok(set) =
            timed(Api::<ReplicaSet>::namespaced(context.client.clone(), namespace).get_metadata(&owner.name)).await
    {
        top = set.owner_references().iter().find(|above| above.controller == Some(true)).cloned().unwrap_or(top);
    }
    ObjectReference {
        api_version: Some(top.api_version),
        kind: Some(top.kind),
        namespace: Some(namespace.to_owned()),
        name: Some(top.name),
        uid: Some(top.uid),
        ..Default::default()
    }
}
