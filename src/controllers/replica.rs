//! The life of one replica: fill the caches, stand by, lead, and stand by again if the Lease is lost.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use kube::api::ApiResource;
use kube::{Api, Client, Config};
use tenon_api::{Cloud, NodeClaim};
use tenon_cluster::Cache;
use tenon_cluster::watch::Watches;
use tenon_cluster::watch::raw::Raw;

use crate::clock::now;
use crate::endpoints::{self, Ports};
use crate::leader::supervisor::Supervisor;
use crate::leader::{Candidate, Election, Term};
use crate::loops;
use crate::metrics::{self, Metrics};
use crate::provisioning::daemon_sizes;
use crate::requests::timed;
use crate::shared::context::Context;
use crate::shared::events::Events;
use crate::shared::no_cloud::NoCloud;
use crate::shared::settings::Settings;
use crate::sysctls::webhook::{self, Webhook};

const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);
/// For the history of the last second.
const LAST_WRITE: Duration = Duration::from_secs(1);
const PRUNE_INTERVAL: Duration = Duration::from_secs(5);

pub struct Replica {
    pub config: Config,
    /// `None` launches nothing.
    pub provider: Option<Arc<Cloud>>,
    pub settings: Settings,
    /// `None` leads at once.
    pub election: Option<Election>,
    pub ports: Ports,
}

/// What outlasts a term.
struct Shared {
    client: Client,
    no_retry_client: Client,
    cache: Arc<Cache>,
    metrics: Arc<Metrics>,
    has_webhook: bool,
}

impl Replica {
    /// Runs until `stop` completes, or a loop or a watch fails.
    pub async fn run(self, webhook: Option<Webhook>, stop: impl Future<Output = ()>) -> Result<()> {
        let mut stop = std::pin::pin!(stop);
        let metrics = Arc::new(Metrics::new(
            self.election.as_ref().map_or(Election::KARPENTERS_LEASE, |election| &election.lease),
        ));
        tokio::spawn(endpoints::listen(self.ports, metrics.clone(), self.settings.watch_timeout).await?);
        let client = Client::try_from(self.config.clone())?;
        // An eviction that a PDB refuses is a 429, which the usual client would keep retrying.
        let mut no_retry_client = self.config.clone();
        no_retry_client.default_retry = false;
        let mut watches = tokio::select! {
            watches = Watches::start(client.clone(), true), if self.provider.is_some() => watches?,
            watches = Watches::start_without_pools(client.clone()), if self.provider.is_none() => watches?,
            () = &mut stop => return Ok(()),
        };
        let (cache, has_webhook) = (watches.cache(), webhook.is_some());
        cache.update(|cluster| {
            cluster.home_namespace = Some(client.default_namespace().to_owned());
            cluster.features = self.settings.features;
            true
        });
        metrics.set_filled(cache.clone());
        tokio::spawn(prune(cache.clone()));
        crate::versions::warn_if_unsupported(cache.read(|cluster| cluster.minor_version));
        tracing::info!("the caches are full");
        let shared =
            Shared { client, no_retry_client: Client::try_from(no_retry_client)?, cache, metrics, has_webhook };
        let candidate = self.election.as_ref().map(|election| Candidate::new(shared.no_retry_client.clone(), election));
        if let Some(webhook) = webhook {
            let other_leader = candidate.as_ref().map(Candidate::other_leader).unwrap_or_default();
            tokio::spawn(webhook.run(shared.client.clone(), shared.cache.clone(), other_leader));
        }
        let mut end = std::pin::pin!(async {
            tokio::select! {
                () = watches.ended() => bail!("a watch stopped"),
                () = stop => Ok(()),
            }
        });
        let Some(candidate) = candidate else { return self.lead(&shared, Term::unlimited(), end).await };
        loop {
            let term = tokio::select! {
                term = candidate.campaign() => term,
                outcome = &mut end => return outcome,
            };
            let end_or_loss = async {
                tokio::select! {
                    outcome = &mut end => outcome.map(|()| None),
                    reason = candidate.keep(&term) => Ok(Some(reason)),
                }
            };
            match self.lead(&shared, term.clone(), end_or_loss).await {
                Ok(Some(reason)) => tracing::warn!("lost the Lease, and stopped acting: {reason}"),
                outcome => {
                    if let Err(error) = candidate.resign().await {
                        tracing::warn!("could not give up the Lease, which will run out by itself: {error:#}");
                    }
                    return outcome.map(drop);
                }
            }
        }
    }

    /// The term has ended when this returns.
    async fn lead<T>(&self, shared: &Shared, term: Term, end: impl Future<Output = Result<T>>) -> Result<T> {
        let (events, publish_events) = Events::new(shared.client.clone(), shared.metrics.clone());
        let context = Arc::new(Context {
            client: shared.client.clone(),
            no_retry_client: shared.no_retry_client.clone(),
            cache: shared.cache.clone(),
            is_without_pools: self.provider.is_none(),
            provider: self.provider.clone().unwrap_or_else(|| Arc::new(NoCloud)),
            events,
            history: Default::default(),
            metrics: shared.metrics.clone(),
            settings: self.settings.clone(),
            evicting: Default::default(),
            refused_evictions: Default::default(),
            opening: Default::default(),
            launching: Default::default(),
            node_names: Default::default(),
        });
        let mut supervisor = Supervisor::new(term.clone(), shared.metrics.clone());
        let work = async {
            if !context.is_without_pools {
                catch_up(&context).await;
            }
            daemon_sizes::load(&context).await;
            tracing::info!("leading: starting the controllers");
            shared.metrics.lead(shared.cache.clone(), self.provider.as_ref().map(|_| self.settings.decisions.planner));
            supervisor.spawn("events", publish_events);
            if !context.is_without_pools {
                supervisor.spawn("metrics", metrics::transitions::run(shared.cache.clone(), shared.metrics.clone()));
            }
            if shared.has_webhook {
                supervisor.spawn("webhook", webhook::check::run(context.clone()));
            }
            loops::spawn(&context, &mut supervisor);
            supervisor.failure().await
        };
        let outcome = tokio::select! {
            failure = work => Err(anyhow::anyhow!(failure)),
            outcome = end => outcome,
        };
        // Every step is safe to cut short, but an eviction dropped halfway can use up its PDB for two minutes.
        let grace = if term.is_current() { SHUTDOWN_GRACE } else { Duration::ZERO };
        let _no_more = tokio::time::timeout(grace, context.evicting.write()).await;
        supervisor.stop().await;
        let grace = if term.is_current() { LAST_WRITE } else { Duration::ZERO };
        tokio::time::timeout(grace, context.history.flush(&context.client)).await.ok();
        shared.metrics.stand_by();
        outcome
    }
}

/// The watch may lag the last leader's claims, and their pods would then get nodes twice.
async fn catch_up(context: &Context) {
    let claims = Api::<Raw>::all_with(context.client.clone(), &ApiResource::erase::<NodeClaim>(&()));
    loop {
        match timed(claims.list(&Default::default())).await {
            Ok(listed) => {
                let readable = listed.into_iter().filter_map(|claim| claim.parse::<NodeClaim>().ok());
                return context
                    .cache
                    .update(|cluster| readable.fold(false, |changed, claim| cluster.written(claim) | changed));
            }
            Err(error) => tracing::warn!("could not list the claims, and will retry: {error:#}"),
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// A standby does this too: it keeps what it observed as the leader.
async fn prune(cache: Arc<Cache>) {
    loop {
        tokio::time::sleep(PRUNE_INTERVAL).await;
        cache.update(|cluster| {
            cluster.prune(now());
            false
        });
    }
}
