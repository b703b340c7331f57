//! Placement groups: which one a class selects, and the zones that are closed to each.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::time::Duration;

use aws_sdk_ec2::types::PlacementStrategy;
use tenon_ec2::EC2NodeClassStatus as Status;
use tenon_ec2::node_class::{PlacementGroupSelector, Subnet};
use tenon_provider::ProviderError;
use tenon_provider::reasons::{self, with_reason};
use tenon_provider::terms::Group;
use tokio::time::Instant;

use crate::account::filter;
use crate::error::unless;
use crate::{AwsProvider, lock};

const NOT_FOUND: [&str; 2] = ["InvalidPlacementGroup.Unknown", "InvalidPlacementGroupId.Unknown"];
/// How long a full zone stays closed, and how long EC2 may take to list a new instance.
const REMEMBER_FOR: Duration = Duration::from_secs(3 * 60);

/// By ID.
#[derive(Default)]
pub struct Groups(Mutex<HashMap<String, State>>);

#[derive(Default)]
struct State {
    strategy: Option<PlacementStrategy>,
    /// Of a cluster group: where its instances are.
    zone: Option<String>,
    /// Where its first launch is going, and since when.
    promised: Option<(String, Instant)>,
    /// Of a spread group: when each zone was found to be full.
    full: HashMap<String, Instant>,
}

impl State {
    fn only_zone(&self) -> Option<&String> {
        let promised = self.promised.as_ref().filter(|(_, at)| at.elapsed() < REMEMBER_FOR);
        self.zone.as_ref().or(promised.map(|(zone, _)| zone))
    }
}

pub async fn resolve(
    provider: &AwsProvider,
    selector: Option<&PlacementGroupSelector>,
) -> Result<Option<Group>, ProviderError> {
    let (account, Some(PlacementGroupSelector { id, name })) = (&provider.account, selector) else { return Ok(None) };
    let not_ready = |reason, message: String| ProviderError::NotFound {
        condition: Status::PLACEMENT_GROUP_READY,
        message: with_reason(reason, format!("spec.placementGroupSelector {message}")),
    };
    let request = account.ec2.describe_placement_groups().filters(filter("state", ["available"]));
    let request = request.set_group_ids(id.clone().map(|id| vec![id])).set_group_names(name.clone().map(|it| vec![it]));
    let reply = match unless(&NOT_FOUND, account.call("DescribePlacementGroups", request.send()).await) {
        Err(error) if error.is_definite => {
            return Err(not_ready(
                reasons::UNRESOLVED_PLACEMENT_GROUP,
                format!("cannot be looked up: {}", error.message),
            ));
        }
        reply => reply?,
    };
    let found = reply.and_then(|reply| reply.placement_groups?.into_iter().next());
    let Some((id, found)) = found.and_then(|group| Some((group.group_id.clone()?, group))) else {
        return Err(not_ready(reasons::NO_PLACEMENT_GROUP, "matches no available group".to_owned()));
    };
    let zone = match (found.group_name(), found.strategy()) {
        (Some(name), Some(PlacementStrategy::Cluster)) => provider.instances.zone_of_group(name).await?,
        _ => None,
    };
    let partitions = found.partition_count.filter(|_| found.strategy == Some(PlacementStrategy::Partition));
    let mut groups = lock(&provider.groups.0);
    let state = groups.entry(id.clone()).or_default();
    (state.strategy, state.zone) = (found.strategy, zone);
    Ok(Some(Group { id, partitions: partitions.and_then(|count| count.try_into().ok()).unwrap_or(0) }))
}

impl Groups {
    pub fn strategy(&self, id: &str) -> Option<PlacementStrategy> {
        lock(&self.0).get(id)?.strategy.clone()
    }

    /// The one zone that a cluster group takes. The first launch into an empty one chooses it.
    pub fn confine(&self, id: &str, wanted: &str) -> Option<String> {
        let mut groups = lock(&self.0);
        let state = groups.get_mut(id).filter(|state| state.strategy == Some(PlacementStrategy::Cluster))?;
        if state.only_zone().is_none() {
            state.promised = Some((wanted.to_owned(), Instant::now()));
        }
        state.only_zone().cloned()
    }

    /// After a call that launched into this zone, or into none.
    pub fn launched(&self, id: &str, zone: Option<&String>) {
        if let Some(state) = lock(&self.0).get_mut(id).filter(|it| it.strategy == Some(PlacementStrategy::Cluster)) {
            state.promised = zone.map(|zone| (zone.clone(), Instant::now()));
            state.zone = zone.cloned().or(state.zone.take());
        }
    }

    pub fn filled(&self, id: &str, zone: &str) {
        lock(&self.0).entry(id.to_owned()).or_default().full.insert(zone.to_owned(), Instant::now());
    }

    pub fn closed_zones(&self, id: &str, subnets: &[Subnet]) -> BTreeMap<String, String> {
        let groups = lock(&self.0);
        let Some(state) = groups.get(id) else { return BTreeMap::new() };
        let cause = |zone: &String| match state.only_zone() {
            Some(only) if only != zone => Some(format!("its cluster placement group is in {only}")),
            _ => (state.full.get(zone)?.elapsed() < REMEMBER_FOR)
                .then(|| format!("its spread placement group is full in {zone}")),
        };
        subnets.iter().filter_map(|subnet| Some((subnet.zone.clone(), cause(&subnet.zone)?))).collect()
    }
}
