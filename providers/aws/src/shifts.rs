//! The zones that Application Recovery Controller has shifted the cluster away from.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use aws_sdk_arczonalshift::types::AppliedStatus;
use k8s_openapi::jiff::Timestamp;
use tenon_ec2::node_class::Subnet;
use tenon_provider::ProviderError;
use tokio::sync::OnceCell;
use tokio::task::JoinSet;

use crate::account::Account;
use crate::error::CallError;
use crate::lock;

const POLL: Duration = Duration::from_secs(30);

/// Zone IDs, each with the second at which its shift ends.
type Away = Arc<Mutex<Vec<(String, i64)>>>;

#[derive(Default)]
pub struct Shifts {
    away: Away,
    /// By zone ID.
    names: Mutex<HashMap<String, String>>,
    _poller: JoinSet<()>,
}

struct Poller {
    account: Arc<Account>,
    cluster: String,
    arn: OnceCell<String>,
    away: Away,
}

impl Poller {
    /// A failure leaves the last answer.
    async fn poll(&self) -> Result<(), CallError> {
        let look_up = async || {
            let request = self.account.eks.describe_cluster().name(&self.cluster).send();
            Ok(self.account.call("DescribeCluster", request).await?.cluster.and_then(|it| it.arn).unwrap_or_default())
        };
        let arn = self.arn.get_or_try_init(look_up).await?;
        let request = self.account.zonal_shift.get_managed_resource().resource_identifier(arn);
        let shifts = self.account.call("GetManagedResource", request.send()).await?.zonal_shifts;
        let applied = shifts.into_iter().filter(|shift| shift.applied_status == AppliedStatus::Applied);
        *lock(&self.away) = applied.map(|shift| (shift.away_from, shift.expiry_time.secs())).collect();
        Ok(())
    }
}

impl Shifts {
    /// Fails if the cluster is not registered for zonal shift, or the role may not ask. An outage is waited out.
    pub async fn follow(account: Arc<Account>, cluster: String, interval: Duration) -> Result<Self, ProviderError> {
        let away = Away::default();
        let poller = Poller { account, cluster, arn: OnceCell::new(), away: away.clone() };
        if let Ok(Err(error)) = tokio::time::timeout(POLL / 3, poller.poll()).await
            && error.is_definite
        {
            let advice = "--enable-zonal-shift needs a cluster that has zonal shift turned on";
            return Err(ProviderError::Refused(format!("{advice}: {}", error.message)));
        }
        let mut tasks = JoinSet::new();
        tasks.spawn(async move {
            loop {
                tokio::time::sleep(interval.min(POLL)).await;
                if let Err(error) = poller.poll().await {
                    tracing::warn!("could not ask for zonal shifts, and will retry: {}", error.message);
                }
            }
        });
        Ok(Self { away, names: Mutex::default(), _poller: tasks })
    }

    pub fn learn_names(&self, subnets: &[Subnet]) {
        lock(&self.names).extend(subnets.iter().filter_map(|it| Some((it.zone_id.clone()?, it.zone.clone()))));
    }

    pub fn zones(&self) -> BTreeSet<String> {
        let (away, names, now) = (lock(&self.away), lock(&self.names), Timestamp::now().as_second());
        away.iter().filter(|(_, end)| now < *end).filter_map(|(id, _)| names.get(id).cloned()).collect()
    }

    /// What EC2 says of an impaired zone is not to be trusted, so its instances are left as they are.
    pub fn spare(&self, provider_id: &str) -> Result<(), ProviderError> {
        match self.zones().into_iter().find(|zone| provider_id.split('/').any(|part| part == zone)) {
            Some(zone) => Err(ProviderError::Uncertain(format!("the cluster is shifted away from {zone}"))),
            None => Ok(()),
        }
    }
}
