//! Finds what an EC2NodeClass's selectors stand for.

mod addresses;
pub mod groups;
mod images;
mod memory;
mod network;
mod profiles;
mod reservations;

use std::time::Duration;

use aws_sdk_ec2::types::Filter;
use kube::ResourceExt;
use tenon_ec2::node_class::{AmiFamily, TagSelector, kubelet_settings};
use tenon_ec2::{EC2NodeClass, EC2NodeClassStatus as Status, user_data};
use tenon_provider::condition::Truth;
use tenon_provider::terms::{Group, Placement};
use tenon_provider::{Guesses, LaunchRequest, ProviderError, ResolvedClass, Terms};

use crate::AwsProvider;
use crate::account::filter;
pub use addresses::Addresses;
pub use groups::Groups;
pub use images::Aliases;
pub use memory::Memory;
pub use profiles::Profiles;
use reservations::Reservations;

/// How long a class that has no answer yet waits for a part that its status has.
const PATIENCE: Duration = Duration::from_secs(5);

/// Resolves each part by itself, so that the outage of one service stops nothing that the status already knows.
struct Parts<'a> {
    class: &'a EC2NodeClass,
    is_first: bool,
}

impl Parts<'_> {
    async fn resolve<T>(
        &self,
        condition: &str,
        stored: T,
        fresh: impl Future<Output = Result<T, ProviderError>>,
    ) -> Result<T, ProviderError> {
        let shown = self.class.status.as_ref().and_then(|status| status.conditions.get(condition));
        if !shown.is_some_and(|it| it.status == Truth::True && it.observed_generation == self.class.metadata.generation)
        {
            return fresh.await;
        }
        let cause = match tokio::time::timeout(if self.is_first { PATIENCE } else { Duration::MAX }, fresh).await {
            Ok(Err(ProviderError::Uncertain(cause))) => cause,
            Ok(answer) => return answer,
            Err(elapsed) => elapsed.to_string(),
        };
        tracing::warn!(class = self.class.name_any(), "{condition} rests on what the status has: {cause}");
        Ok(stored)
    }
}

/// What an earlier process has noted on the class.
fn noted_placement(class: &EC2NodeClass, status: &Status) -> (Reservations, Option<Group>) {
    let noted = class.annotations().get(Placement::ANNOTATION).and_then(|text| serde_json::from_str(text).ok());
    let Placement { reservations: places, group } = noted.unwrap_or_default();
    (Reservations { listed: status.capacity_reservations.clone(), places, unselected: Default::default() }, group)
}

async fn status(provider: &AwsProvider, class: &EC2NodeClass) -> Result<Status, ProviderError> {
    let (account, spec, old) = (&*provider.account, &class.spec, class.status.clone().unwrap_or_default());
    let known = provider.memory.of(class, |known| known.placement.clone());
    let parts = Parts { class, is_first: known.is_none() };
    let (old_reservations, old_group) = known.unwrap_or_else(|| noted_placement(class, &old));
    let group = groups::resolve(provider, spec.placement_group_selector.as_ref());
    let group = async {
        match old_group {
            Some(_) => parts.resolve(Status::PLACEMENT_GROUP_READY, old_group, group).await,
            None => group.await,
        }
    };
    let reservations =
        reservations::resolve(provider, &spec.capacity_reservation_selector_terms, &old.capacity_reservations);
    let (subnets, security_groups, amis, instance_profile, reservations, group) = tokio::join!(
        parts.resolve(
            Status::SUBNETS_READY,
            old.subnets,
            network::subnets(account, &spec.subnet_selector_terms, &provider.addresses)
        ),
        parts.resolve(
            Status::SECURITY_GROUPS_READY,
            old.security_groups,
            network::security_groups(account, &spec.security_group_selector_terms)
        ),
        parts.resolve(Status::AMIS_READY, old.amis, images::resolve(provider, class)),
        parts.resolve(Status::INSTANCE_PROFILE_READY, old.instance_profile, provider.profiles.ensure(class)),
        parts.resolve(Status::RESERVATIONS_READY, old_reservations, reservations),
        group,
    );
    let mut status = Status {
        subnets: subnets?,
        security_groups: security_groups?,
        amis: amis?,
        instance_profile: instance_profile?,
        ..Default::default()
    };
    let (reservations, group) = (reservations?, group?);
    status.capacity_reservations.clone_from(&reservations.listed);
    provider.shifts.learn_names(&status.subnets);
    provider.memory.of(class, |known| known.placement = Some((reservations, group)));
    Ok(status)
}

pub async fn resolve(
    provider: &AwsProvider,
    class: &EC2NodeClass,
) -> Result<(ResolvedClass<Status>, Guesses), ProviderError> {
    let (spec, refused) = (&class.spec, |cause: &dyn ToString| ProviderError::Refused(cause.to_string()));
    if !provider.features.kubelet_expressions {
        kubelet_settings::refuse_expressions(spec).map_err(|error| refused(&error))?;
    }
    kubelet_settings::validate(spec).map_err(|error| refused(&error))?;
    let status = status(provider, class).await?;
    let priced = provider.catalog.current().await?;
    let mut resolved = tenon_ec2::resolved_class(&priced.catalog, spec, status, provider.estimates)?;
    let strategy = group_of(provider, class).and_then(|group| provider.groups.strategy(&group.id));
    resolved.instance_types.retain(|known| priced.suits(&known.name, spec, strategy.as_ref()));
    // The generated part counts towards the limit too. A pool's labels and profile come on top of this trial.
    if let Some(shape) = resolved.instance_types.first().and_then(|known| priced.catalog.shape(&known.name)) {
        let cluster = provider.cluster.info_for(&provider.account, spec.family()).await?;
        user_data::render(&cluster, spec, shape, provider.estimates, &LaunchRequest::default())
            .map_err(|it| refused(&it))?;
    }
    let mut guesses = priced.guesses(&resolved.instance_types);
    if spec.family().is_windows() {
        provider.catalog.price_windows(&mut resolved.instance_types, &mut guesses).await;
    }
    Ok((resolved, guesses))
}

pub fn group_of(provider: &AwsProvider, class: &EC2NodeClass) -> Option<Group> {
    provider.memory.of(class, |known| known.placement.as_ref()?.1.clone())
}

pub fn terms(provider: &AwsProvider, class: &EC2NodeClass) -> Terms {
    let mut terms = Terms::default();
    provider.memory.of(class, |known| {
        let (reservations, group) = known.placement.clone().unwrap_or_default();
        terms.placement = Placement { reservations: reservations.places, group };
        (terms.unselected_reservations, terms.refused) = (reservations.unselected, known.refused());
    });
    let subnets = class.status.as_ref().map(|status| status.subnets.as_slice()).unwrap_or_default();
    if let Some(group) = &terms.placement.group {
        terms.closed_zones = provider.groups.closed_zones(&group.id, subnets);
    }
    for zone in subnets.iter().map(|it| &it.zone).filter(|zone| provider.addresses.usable(subnets, zone).is_empty()) {
        terms.closed_zones.insert(zone.clone(), format!("its subnets in {zone} have no free addresses"));
    }
    terms.shifted_zones = provider.shifts.zones();
    terms.dedicated_prices = provider.catalog.dedicated_prices();
    // Under the Custom family a successor would trust what its user data says.
    if class.spec.family() != AmiFamily::Custom {
        terms.authorities.clone_from(&provider.cluster.authorities);
    }
    terms
}

/// The filters for one term. `None` if it has none, since that would select everything.
fn term_filters(fields: &[(&str, &Option<String>)], tags: &Option<TagSelector>) -> Option<Vec<Filter>> {
    let of_fields = fields.iter().filter_map(|(name, value)| Some(filter(name, [value.as_ref()?])));
    let of_tags = tags.iter().flat_map(|tags| &tags.0).map(|(key, value)| match value.as_str() {
        "*" => filter("tag-key", [key]),
        _ => filter(&format!("tag:{key}"), [value]),
    });
    Some(of_fields.chain(of_tags).collect::<Vec<_>>()).filter(|filters| !filters.is_empty())
}

fn some<T>(found: Vec<T>, condition: &'static str, message: &str) -> Result<Vec<T>, ProviderError> {
    if found.is_empty() { Err(ProviderError::NotFound { condition, message: message.to_owned() }) } else { Ok(found) }
}
