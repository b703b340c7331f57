//! Resolves each EC2NodeClass to the types that it can launch, and keeps its status.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use kube::{Resource, ResourceExt};
use serde_json::json;
use tenon_api::{EC2NodeClass, EC2NodeClassStatus as Status, NodeClaim, keys};
use tenon_cluster::ClassResolution;
use tenon_model::{ObservedAllocatable, Snapshot};
use tenon_provider::condition::Truth;
use tenon_provider::reasons::reason_of;
use tenon_provider::terms::Placement;
use tenon_provider::{ProviderError, Resources, Terms, labels};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::status::set_fields_honoured;
use super::validation::{ask, pools_of};
use crate::clock::now;
use crate::shared::context::Context;
use crate::shared::tasks::{Next, Tasks};

const REFRESH_AFTER_FAILURE: Duration = Duration::from_secs(10);
const READY_PARTS: [&str; 6] = [
    Status::AMIS_READY,
    Status::SUBNETS_READY,
    Status::SECURITY_GROUPS_READY,
    Status::INSTANCE_PROFILE_READY,
    Status::RESERVATIONS_READY,
    Status::PLACEMENT_GROUP_READY,
];

/// The provider's last answer for a class.
#[derive(Default)]
struct Known {
    /// With the time at which it goes stale. Its types are the cache's, corrected by `applied`.
    resolution: Option<(ClassResolution, Instant)>,
    /// Each type's allocatable before that.
    estimates: Vec<Resources>,
    /// Those that came with it.
    terms: Terms,
    applied: Option<ObservedAllocatable>,
}

pub async fn run(context: Arc<Context>) {
    let mut tasks = Tasks::new(&context, Duration::from_secs(1));
    let mut known: HashMap<String, Arc<Mutex<Known>>> = HashMap::new();
    loop {
        tasks.next_pass().await;
        let snapshot = context.cache.snapshot();
        let classes: Vec<Arc<EC2NodeClass>> = context.cache.read(|cluster| cluster.classes.values().cloned().collect());
        known.retain(|name, _| classes.iter().any(|class| class.name_any() == *name));
        for class in classes {
            let (context, snapshot, known) =
                (context.clone(), snapshot.clone(), known.entry(class.name_any()).or_default().clone());
            tasks.spawn(&class.name_any(), async move {
                reconcile(&context, &snapshot, &class, &mut *known.lock().await).await?;
                Ok(Next::Now)
            });
        }
    }
}

async fn reconcile(context: &Context, snapshot: &Snapshot, class: &EC2NodeClass, known: &mut Known) -> Result<()> {
    let name = class.name_any();
    if class.metadata.deletion_timestamp.is_some() {
        let is_used = snapshot
            .nodes
            .iter()
            .filter_map(|node| node.claim.as_ref())
            .any(|claim| claim.spec.node.node_class_ref.name == name);
        if !is_used && class.finalizers().iter().any(|finalizer| finalizer == keys::CLASS_FINALIZER) {
            context.provider.release(class).await?;
            context.set_finalizer(class, keys::CLASS_FINALIZER, false).await?;
        }
        return Ok(());
    }
    let mut class = context.set_finalizer(class, keys::CLASS_FINALIZER, true).await?;
    if known
        .resolution
        .as_ref()
        .is_none_or(|(resolution, stale_at)| !resolution.is_of(&class) || Instant::now() >= *stale_at)
    {
        class = resolve(context, snapshot, &class, known).await?;
    }

    let observed = observe(snapshot, &class);
    if let Some((resolution, _)) = known.resolution.as_mut().filter(|_| known.applied.as_ref() != Some(&observed)) {
        if let Ok(types) = &mut resolution.instance_types {
            observed.correct_all(types, &known.estimates);
        }
        context.cache.update(|cluster| {
            let has_new_terms =
                known.applied.is_none() && cluster.observations.set_terms(name.clone(), known.terms.clone());
            cluster.observations.set_resolution(name.clone(), resolution.clone()) || has_new_terms
        });
        known.applied = Some(observed.clone());
    }
    announce_shifts(context, snapshot, &name, &context.note_closures(&class));
    let mut annotations = serde_json::Map::new();
    let (stored, text) = (class.annotations().get(keys::OBSERVED_ALLOCATABLE), json!(observed).to_string());
    if stored.map_or_else(|| observed != ObservedAllocatable::of(&class), |stored| *stored != text) {
        annotations.insert(keys::OBSERVED_ALLOCATABLE.to_owned(), text.into());
    }
    let placement = &known.terms.placement;
    let placement = (*placement != Placement::default()).then(|| json!(placement).to_string());
    if placement.as_ref() != class.annotations().get(keys::PLACEMENT) {
        annotations.insert(keys::PLACEMENT.to_owned(), placement.into());
    }
    if !annotations.is_empty() {
        context.patch::<EC2NodeClass>(&name, json!({"metadata": {"annotations": annotations}})).await?;
    }
    Ok(())
}

/// `snapshot` still has the terms as they were.
fn announce_shifts(context: &Context, snapshot: &Snapshot, class: &str, terms: &Terms) {
    for pool in pools_of(snapshot, class) {
        let (about, before) = (|| pool.source.object_ref(&()), &pool.terms.shifted_zones);
        for zone in terms.shifted_zones.difference(before) {
            let message = format!("The cluster is shifted away from {zone}: no node there is launched or disrupted");
            context.events.warning(about(), "ZonalShiftActive", &message);
        }
        for zone in before.difference(&terms.shifted_zones) {
            context.events.normal(about(), "ZonalShiftCleared", &format!("The shift away from {zone} has ended"));
        }
    }
}

/// The status is written first, since a launch takes its subnets and images from there.
async fn resolve(
    context: &Context,
    snapshot: &Snapshot,
    class: &EC2NodeClass,
    known: &mut Known,
) -> Result<EC2NodeClass> {
    let (resolved, guesses) = match ask(context, snapshot, class).await {
        Ok((resolved, guesses)) => (Ok(resolved), Arc::new(guesses)),
        Err(error) => (Err(error), Arc::default()),
    };
    let refresh = context.provider.refresh_interval();
    let retry = refresh.min(REFRESH_AFTER_FAILURE);
    // An outage is no reason to stop using a good answer.
    if let (Err(ProviderError::Uncertain(message)), Some((resolution, stale_at))) = (&resolved, &mut known.resolution)
        && resolution.is_of(class)
    {
        tracing::warn!(class = class.name_any(), "could not refresh the class: {message}");
        *stale_at = Instant::now() + retry;
        return Ok(class.clone());
    }
    let problem = resolved.as_ref().err().map(ProviderError::to_string);
    let old = class.status.clone().unwrap_or_default();
    let (mut status, now) = (resolved.as_ref().map_or_else(|_| old.clone(), |resolved| resolved.status.clone()), now());
    status.conditions = old.conditions;

    for part in READY_PARTS {
        match &resolved {
            Ok(_) => status.conditions.set_true(part, now),
            Err(ProviderError::NotFound { condition, message }) if *condition == part => {
                status.conditions.set(part, Truth::False, reason_of(message).unwrap_or("NotFound"), message, now);
            }
            // An outage does not undo what the status holds of this generation.
            Err(ProviderError::Uncertain(_))
                if status
                    .conditions
                    .get(part)
                    .is_some_and(|it| it.observed_generation == class.metadata.generation) => {}
            Err(_) => status.conditions.remove(part),
        }
    }
    let reason = problem.as_deref().and_then(reason_of).unwrap_or("NotResolved");
    status.conditions.set_unless(keys::VALIDATION_SUCCEEDED, reason, problem.as_deref(), now);
    status.conditions.derive_ready(&[keys::VALIDATION_SUCCEEDED], now);
    set_fields_honoured(&mut status.conditions, &class.spec.ignored_fields(), now);
    status.conditions.observe(class.metadata.generation);
    let written = context.set_status(class, class.status.as_ref(), &status).await?;

    let stale_at = Instant::now() + if problem.is_some() { retry } else { refresh };
    let estimates =
        resolved.iter().flat_map(|resolved| &resolved.instance_types).map(|known| known.allocatable.clone()).collect();
    let types = resolved.map(|resolved| resolved.instance_types.into()).map_err(|error| error.to_string());
    let resolution = ClassResolution { guesses, ..ClassResolution::new(class, types) };
    *known = Known {
        resolution: Some((resolution, stale_at)),
        estimates,
        terms: context.provider.terms(class),
        applied: None,
    };
    Ok(written)
}

/// What is on record, and what the Ready nodes launched from this generation and these images report.
fn observe(snapshot: &Snapshot, class: &EC2NodeClass) -> ObservedAllocatable {
    let mut observed = ObservedAllocatable::of(class);
    let (name, generation) = (class.name_any(), class.metadata.generation.unwrap_or(0).to_string());
    let has_current_image = |claim: &NodeClaim| {
        let image = claim.status.as_ref().and_then(|status| status.image_id.as_ref());
        class.status.iter().flat_map(|status| &status.amis).any(|known| Some(&known.id) == image)
    };
    for node in &snapshot.nodes {
        if let (Some(claim), Some(record)) = (&node.claim, &node.record)
            && claim.spec.node.node_class_ref.name == name
            && claim.annotation(keys::CLASS_GENERATION) == Some(&generation)
            && has_current_image(claim)
            && record.ready
            && record.allocatable.memory > 0
            && let Some(instance_type) = claim.labels().get(labels::INSTANCE_TYPE)
        {
            observed.record(instance_type, &record.allocatable);
        }
    }
    observed
}
