//! `tenon pause`, `tenon resume` and `tenon avoid`. They only create and delete objects, as kubectl could.

pub mod avoid;
pub mod pause;

use std::fmt::Debug;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tenon_api::orders::{IN_FORCE, OrderStatus};

use super::flags::options::parse_duration;
use super::live;
use super::progress::Progress;

const POLL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
struct Terms {
    /// How long it lasts, such as 2h
    #[arg(long = "for", value_parser = parse_length, value_name = "DURATION")]
    length: Duration,
    /// Why, for those who come upon it
    #[arg(long, default_value = "", hide_default_value = true)]
    reason: String,
    /// How long to wait for the controller to confirm it. 0s does not wait
    #[arg(long, default_value = "15s", value_parser = parse_duration, value_name = "DURATION")]
    timeout: Duration,
}

fn parse_length(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?).filter(|length| length.as_secs() > 0).ok_or("write at least 1s".to_owned())
}

impl Terms {
    fn until(&self) -> Result<Time> {
        Ok(Time(Timestamp::from_second(Timestamp::now().as_second())?.checked_add(self.length)?))
    }

    /// Each order is an object of its own, so a short one never cuts a long one short. Returns its name.
    async fn give<K>(&self, client: &Client, mut order: K, status: fn(K) -> Option<OrderStatus>) -> Result<String>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned,
    {
        let (api, kind, plural) = (Api::<K>::all(client.clone()), K::kind(&()), K::plural(&()));
        order.meta_mut().generate_name = order.meta_mut().name.take();
        let name = match api.create(&PostParams::default(), &order).await {
            Err(kube::Error::Api(status)) if status.code == 404 => {
                bail!(
                    "the cluster has no {plural} CRD: upgrade Tenon's chart, which also lets the controller read them"
                )
            }
            created => created.with_context(|| format!("creating a {kind}"))?.name_any(),
        };
        let (_progress, started) = (Progress::of("Waiting for the controller"), Instant::now());
        while !self.timeout.is_zero() {
            let shown = status(api.get(&name).await.with_context(|| format!("reading {kind} {name}"))?);
            if shown.is_some_and(|shown| shown.conditions.get(IN_FORCE).is_some()) {
                break;
            }
            if started.elapsed() >= self.timeout {
                let cause =
                    live::absence(client).await.unwrap_or(format!("Check that Tenon runs, and may watch {plural}."));
                return Err(anyhow!("{kind} {name} is stored, but no controller has confirmed it. {cause}"));
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(name)
    }
}
