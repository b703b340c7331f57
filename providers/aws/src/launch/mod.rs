//! Launches a batch of identical claims with one instant CreateFleet.
//!
//! The client token is the batch's ID and nothing else. Were the parameters part of it, a repeat
//! after a restart, by when the freest subnet may be another, would launch again.

mod call;
mod contents;
pub mod dry_run;
mod interfaces;
mod offerings;
mod purchase;
mod reply;
mod templates;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tenon_ec2::EC2NodeClass;
use tenon_provider::{Batch, Instance, LaunchRequest, Launched, ProviderError};

use crate::{AwsProvider, lock};
use call::Call;
use reply::{Failure, Reply};
pub use templates::Templates;

/// Longer than a claim may stay unlaunched.
const REMEMBER_FOR: Duration = Duration::from_secs(6 * 60);
/// How long to look for what an earlier call launched, when it cannot be repeated exactly.
const SEARCH_FOR: Duration = Duration::from_secs(60);

/// Recent calls by their batch, so that a repeat is identical.
#[derive(Default)]
pub struct Calls(Mutex<HashMap<String, Arc<Call>>>);

pub async fn launch(provider: &AwsProvider, class: &EC2NodeClass, request: &LaunchRequest, batch: &Batch) -> Launched {
    let found = match batch.is_repeat {
        true => provider.instances.of_batch(&batch.id).await,
        false => Ok(Vec::new()),
    };
    let found: Vec<Instance> = match found {
        Ok(found) => found,
        // Whatever the cause, the batch must be kept: it may have instances.
        Err(error) => return ProviderError::Uncertain(error.to_string()).into(),
    };
    let mut launched = match found.len() < batch.size {
        true => send(provider, class, request, batch).await.unwrap_or_else(Launched::from),
        false => Launched::default(),
    };
    launched.instances.retain(|new| found.iter().all(|known| known.provider_id != new.provider_id));
    launched.instances.extend(found.into_iter().filter(|instance| instance.state.is_live()));
    launched
}

async fn send(
    provider: &AwsProvider,
    class: &EC2NodeClass,
    request: &LaunchRequest,
    batch: &Batch,
) -> Result<Launched, ProviderError> {
    let priced = provider.catalog.current().await?;
    let (catalog, status) = (&priced.catalog, class.status.clone().unwrap_or_default());
    let earlier = lock(&provider.calls.0).get(&batch.id).cloned();
    let call = match earlier {
        Some(call) => call,
        None => {
            let call = Arc::new(Call::prepare(provider, catalog, class, &status, request, batch).await?);
            let mut calls = lock(&provider.calls.0);
            calls.retain(|_, call| call.prepared_at.elapsed() < REMEMBER_FOR);
            calls.insert(batch.id.clone(), call.clone());
            call
        }
    };
    let reply = match provider.account.call("CreateFleet", call.request(&provider.account).send()).await {
        Ok(output) => Reply::read(&output, &call),
        Err(error) if error.code == "IdempotentParameterMismatch" && call.prepared_at.elapsed() < SEARCH_FOR => {
            return Err(ProviderError::Uncertain(
                "waiting for the instances of an earlier CreateFleet to show".to_owned(),
            ));
        }
        Err(error) if error.is_definite || reply::is_about_capacity(&error.code) => {
            Reply::failed(Failure { code: error.code, message: error.message, choice: None })
        }
        Err(error) => return Err(error.into()),
    };
    reply.failures.iter().for_each(|failure| tracing::debug!(batch = batch.id, "{}", failure.message));
    learn(provider, class, &call, &reply).await;
    let problem = reply.problem(&call, catalog, &status);
    Ok(Launched { instances: reply.instances, problem })
}

/// Takes in what a reply shows of the class's own templates, subnets, group and offerings.
async fn learn(provider: &AwsProvider, class: &EC2NodeClass, call: &Call, reply: &Reply) {
    let group = call.purchase.group.as_ref();
    if let Some(group) = group {
        provider.groups.launched(group, reply.instances.first().map(|instance| &instance.offering.zone));
    }
    for failure in &reply.failures {
        for choice in failure.choices(call) {
            if failure.code.starts_with("InvalidLaunchTemplate") {
                provider.templates.forget(&choice.template).await;
            } else if failure.code == reply::SUBNET_IS_FULL {
                provider.addresses.ran_out(&choice.subnet);
            } else if let Some(group) = group.filter(|_| failure.is_spread_limit()) {
                provider.groups.filled(group, &choice.offering.zone);
            } else if failure.choice.is_some() && failure.is_lasting() {
                provider.memory.of(class, |known| known.note_refusal(&choice.offering, &failure.message));
            }
        }
    }
}
