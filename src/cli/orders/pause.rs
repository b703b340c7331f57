//! `tenon pause` and `tenon resume`. Neither reads the whole cluster, so both are quick in any size of it.

use std::fmt::Debug;

use anyhow::{Context, Result, bail};
use k8s_openapi::jiff::Timestamp;
use kube::api::DeleteParams;
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tenon_api::orders::PauseSpec;
use tenon_api::{NodePool, Pause, ZoneAvoidance};
use tenon_model::pool::orders::{describe_avoidance, describe_pause};

use super::Terms;
use crate::cli::flags::options::KubeArgs;
use crate::cli::print;
use crate::cli::words::{lines, sentence};

#[derive(clap::Args)]
pub struct Args {
    /// Only this NodePool. It may be given more than once [default: all]
    #[arg(long = "pool", value_name = "NAME")]
    pools: Vec<String>,
    #[command(flatten)]
    terms: Terms,
    #[command(flatten)]
    kube: KubeArgs,
}

#[derive(clap::Args)]
pub struct ResumeArgs {
    /// End only the pauses that name this NodePool alone
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,
    /// Stop avoiding this zone, and leave the pauses
    #[arg(long, conflicts_with = "pool")]
    zone: Option<String>,
    #[command(flatten)]
    kube: KubeArgs,
}

fn scope(pause: &Pause) -> String {
    if pause.spec.node_pools.is_empty() {
        "every pool".to_owned()
    } else {
        format!("NodePool {}", pause.spec.node_pools.join(", "))
    }
}

pub async fn pause(args: Args) -> Result<()> {
    let client = Client::try_from(args.kube.config().await?)?;
    for pool in &args.pools {
        // One who may pause need not be allowed to read pools.
        if let Ok(None) = Api::<NodePool>::all(client.clone()).get_metadata_opt(pool).await {
            bail!("there is no NodePool {pool}, so nothing is paused");
        }
    }
    let spec = PauseSpec { until: args.terms.until()?, node_pools: args.pools, reason: args.terms.reason.clone() };
    let pause = Pause::new("pause-", spec);
    let name = args.terms.give(&client, pause.clone(), |pause| pause.status).await?;
    print(&lines([
        format!("In {}, {}. That is Pause {name}.", scope(&pause), describe_pause(&pause)),
        "Moves under way are called off. Launches, interruptions and the drains of deleted nodes go on.".to_owned(),
    ]))
}

pub async fn resume(args: ResumeArgs) -> Result<()> {
    let (client, now) = (Client::try_from(args.kube.config().await?)?, Timestamp::now());
    let ends_pause = |pause: &Pause| {
        args.zone.is_none()
            && args.pool.as_ref().is_none_or(|pool| pause.spec.node_pools.as_slice() == std::slice::from_ref(pool))
    };
    let (mut said, pauses) = end(&client, ends_pause).await?;
    let avoidances = match &args.zone {
        Some(zone) => end(&client, |it: &ZoneAvoidance| it.spec.zone == *zone).await.map(|(ended, left)| {
            said.extend(ended);
            left
        })?,
        None => Api::all(client.clone()).list(&Default::default()).await.map(|list| list.items).unwrap_or_default(),
    };
    said.extend(said.is_empty().then(|| "There was nothing to end.".to_owned()));
    let pauses = pauses.iter().filter(|it| now < it.spec.until.0);
    said.extend(pauses.map(|it| format!("In {}, {}, by Pause {}.", scope(it), describe_pause(it), it.name_any())));
    let avoidances = avoidances.iter().filter(|it| now < it.spec.until.0);
    said.extend(
        avoidances.map(|it| {
            format!("{} `tenon resume --zone {}` ends that.", sentence(&describe_avoidance(it)), it.spec.zone)
        }),
    );
    print(&lines(said))
}

/// Returns a line for each that it has deleted, and the others.
async fn end<K>(client: &Client, ends: impl Fn(&K) -> bool) -> Result<(Vec<String>, Vec<K>)>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let (api, kind, mut said) = (Api::<K>::all(client.clone()), K::kind(&()), Vec::new());
    let all = api.list(&Default::default()).await.with_context(|| format!("listing {}", K::plural(&())))?;
    let (ended, left): (Vec<K>, Vec<K>) = all.into_iter().partition(ends);
    for name in ended.iter().map(ResourceExt::name_any) {
        api.delete_opt(&name, &DeleteParams::default()).await.with_context(|| format!("deleting {kind} {name}"))?;
        said.push(format!("{kind} {name} has ended."));
    }
    Ok((said, left))
}
