//! Asks EC2 whether it would take a class's launches, so that a mistake shows before a pod waits for it.

use std::time::Duration;

use aws_sdk_ec2::types::{InstanceNetworkInterfaceSpecification, LaunchTemplateSpecification, ResourceType};
use serde_json::json;
use tenon_ec2::EC2NodeClass;
use tenon_provider::reasons::{self, with_reason};
use tenon_provider::{Batch, LaunchRequest, ProviderError};
use tokio::time::Instant;

use super::call::Call;
use super::reply::UNSEEN_PROFILE;
use crate::AwsProvider;
use crate::error::{CallError, FORBIDDEN};

const PASS_STANDS_FOR: Duration = Duration::from_secs(30 * 60);
/// The class is not Ready until this is over, so an outage must not make it long.
const PATIENCE: Duration = Duration::from_secs(10);
/// Refusals that no other type or zone would escape.
const MISTAKES: [&str; 4] = [
    "InvalidBlockDeviceMapping",
    "InvalidSnapshot.NotFound",
    "InvalidSnapshotID.Malformed",
    "InvalidUserData.Malformed",
];

type Verdict = Result<(), ProviderError>;

/// While EC2 gives no verdict, the last one stands. A class that has had none may launch.
pub async fn try_out(provider: &AwsProvider, class: &EC2NodeClass, request: &LaunchRequest) -> Verdict {
    let status = class.status.clone().unwrap_or_default();
    let types: Vec<&str> = request.offerings.iter().map(|offering| offering.hardware()).collect();
    let subject =
        json!([status.subnets, status.security_groups, status.amis, status.instance_profile, types]).to_string();
    let last = provider.memory.of(class, |known| known.verdict.clone()).filter(|(tried, ..)| *tried == subject);
    if let Some((_, verdict, _)) = last.as_ref().filter(|(.., until)| Instant::now() < *until) {
        return verdict.clone();
    }
    let Ok(Some(verdict)) = tokio::time::timeout(PATIENCE, ask(provider, class, request)).await else {
        return last.map_or(Ok(()), |(_, verdict, _)| verdict);
    };
    let until = Instant::now() + if verdict.is_ok() { PASS_STANDS_FOR } else { provider.class_refresh };
    provider.memory.of(class, |known| known.verdict = Some((subject, verdict.clone(), until)));
    verdict
}

async fn ask(provider: &AwsProvider, class: &EC2NodeClass, request: &LaunchRequest) -> Option<Verdict> {
    let (account, priced) = (&provider.account, provider.catalog.current().await.ok()?);
    let batch = Batch::new(&format!("dry-run-{}", k8s_openapi::jiff::Timestamp::now().as_nanosecond()), 0, 0);
    let call = match Call::prepare(provider, &priced.catalog, class, class.status.as_ref()?, request, &batch).await {
        Ok(call) => call,
        Err(ProviderError::Refused(message)) if message.contains(FORBIDDEN) => {
            return Some(Err(ProviderError::Refused(with_reason("CreateLaunchTemplateAuthCheckFailed", message))));
        }
        Err(refusal @ ProviderError::Refused(_)) => return Some(Err(refusal)),
        Err(_) => return None,
    };
    let choice = call.choices.first()?;
    let fleet = account.call("CreateFleet", call.request(account).dry_run(true).send()).await;
    let mut verdict = judge(class, "CreateFleetAuthCheckFailed", fleet.err())?;
    // A policy may allow some of the class's subnets only, and one is enough.
    let mut subnets: Vec<&String> = class.status.iter().flat_map(|it| &it.subnets).map(|it| &it.id).collect();
    subnets.retain(|_| verdict.is_ok());
    subnets.sort_by_key(|id| **id != choice.subnet);
    for subnet in subnets {
        let template = LaunchTemplateSpecification::builder().launch_template_name(&choice.template).version("$Latest");
        let tags = call.tags_on(&[ResourceType::Instance, ResourceType::Volume, ResourceType::NetworkInterface]);
        let request =
            account.ec2.run_instances().dry_run(true).min_count(1).max_count(1).launch_template(template.build());
        let request = request.image_id(&choice.image).instance_type(choice.offering.hardware().into());
        // The template has interfaces, so EC2 takes the subnet only as that of the first.
        let primary = InstanceNetworkInterfaceSpecification::builder().device_index(0).subnet_id(subnet);
        let request = request.network_interfaces(primary.build()).set_tag_specifications(Some(tags));
        verdict =
            judge(class, "RunInstancesAuthCheckFailed", account.call("RunInstances", request.send()).await.err())?;
        if verdict.is_ok() {
            break;
        }
    }
    provider.templates.discard(&choice.template).await;
    Some(verdict)
}

/// `None` for an answer that says nothing lasting.
fn judge(class: &EC2NodeClass, when_forbidden: &str, error: Option<CallError>) -> Option<Verdict> {
    let Some(error) = error.filter(|error| error.code != "DryRunOperation") else { return Some(Ok(())) };
    let is_profile_unseen = error.message.contains(UNSEEN_PROFILE);
    let reason = match error.code.as_str() {
        FORBIDDEN => when_forbidden,
        code if MISTAKES.contains(&code) => "DryRunRefused",
        _ if is_profile_unseen && class.spec.role.is_none() => reasons::NO_PROFILE,
        code if !error.is_definite || is_profile_unseen || code.starts_with("InvalidLaunchTemplate") => return None,
        _ => {
            tracing::warn!("a dry run was refused for what may be its type or zone alone: {}", error.message);
            return Some(Ok(()));
        }
    };
    Some(Err(ProviderError::Refused(with_reason(reason, format!("a dry run failed: {}", error.message)))))
}
