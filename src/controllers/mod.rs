//! Loops that carry plans out. Each pass starts from a snapshot, and each step is safe to repeat,
//! so a restart loses nothing but timers.

mod claims;
mod classes;
mod context;
mod daemon_sizes;
mod disruption;
mod drain;
mod events;
mod hold;
mod launch;
mod lifecycle;
mod orphans;
mod provisioner;
mod registration;
mod status;
mod steering;
mod tasks;
mod termination;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use kube::{Client, Config};
use tenon_ec2::Ec2Provider;
use tokio::task::JoinSet;

use crate::cluster::watch::Watches;
use crate::planner;
use context::Context;
use events::Events;
pub use steering::Steering;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub batch_idle: Duration,
    pub batch_max: Duration,
    pub planner: planner::Options,
    /// How long a held node waits for a daemon's pod, once the node could run it.
    pub daemon_timeout: Duration,
    pub registration_timeout: Duration,
    pub settle_time: Duration,
    pub steering: Steering,
    pub dry_run_daemons: bool,
    /// How often instances are compared with claims.
    pub sweep_interval: Duration,
}

const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

/// Runs until `stop` completes, or a loop fails.
pub async fn run(
    config: Config,
    provider: Arc<Ec2Provider>,
    settings: Settings,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let mut stop = std::pin::pin!(stop);
    let client = Client::try_from(config.clone())?;
    // An eviction that a PDB refuses is a 429, which the usual client would keep retrying.
    let mut impatient = config;
    impatient.default_retry = false;
    let mut watches = tokio::select! {
        watches = Watches::start(client.clone(), true) => watches?,
        () = &mut stop => return Ok(()),
    };
    let (events, publish_events) = Events::new(client.clone());
    let context = Arc::new(Context {
        client,
        impatient: Client::try_from(impatient)?,
        cache: watches.cache(),
        provider,
        events,
        settings,
        evicting: Default::default(),
        opening: Default::default(),
    });
    daemon_sizes::load(&context).await;
    tracing::info!("the caches are full: starting the controllers");

    let mut loops = JoinSet::new();
    loops.spawn(publish_events);
    loops.spawn(classes::run(context.clone()));
    loops.spawn(status::run(context.clone()));
    loops.spawn(provisioner::run(context.clone()));
    loops.spawn(daemon_sizes::run(context.clone()));
    loops.spawn(steering::withdraw_stale(context.clone()));
    loops.spawn(lifecycle::run(context.clone()));
    loops.spawn(disruption::run(context.clone()));
    loops.spawn(orphans::run(context.clone()));
    tokio::select! {
        () = watches.ended() => bail!("a watch stopped"),
        ended = loops.join_next() => bail!("a controller stopped: {ended:?}"),
        () = stop => {}
    }
    // Every step is safe to cut short, but an eviction dropped halfway can use up its PDB for two minutes.
    let _no_more = tokio::time::timeout(SHUTDOWN_GRACE, context.evicting.write()).await;
    loops.shutdown().await;
    Ok(())
}
