//! Leader election on a Lease, by client-go's rules and timings, so that Tenon and Karpenter can
//! compete for the same one.
//!
//! No clock is compared with another machine's. A candidate waits until the Lease has stood
//! unchanged for its duration, and a leader stops acting well before that unless a renewal is
//! confirmed.

pub mod supervisor;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::time::{Instant, sleep, sleep_until, timeout};

const LEASE_DURATION: Duration = Duration::from_secs(15);
/// How long a leader may act after sending a renewal that was confirmed.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_INTERVAL: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// In the identity of each of Tenon's replicas.
const MARK: &str = "_tenon-";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Election {
    pub lease: String,
    /// `None` is the pod's own, or kube-system outside a pod.
    pub namespace: Option<String>,
}

impl Election {
    pub const KARPENTERS_LEASE: &str = "karpenter-leader-election";
}

/// Whether a Lease's holder is a replica of Tenon.
pub fn is_tenons(holder: &str) -> bool {
    holder.contains(MARK)
}

/// The right to act. Once it has lapsed it never returns.
#[derive(Clone)]
pub struct Term(Arc<Mutex<Option<Instant>>>);

impl Term {
    /// For a controller that has no rival.
    pub fn unlimited() -> Self {
        Self(Arc::default())
    }

    fn deadline(&self) -> MutexGuard<'_, Option<Instant>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_current(&self) -> bool {
        self.deadline().is_none_or(|deadline| Instant::now() < deadline)
    }

    pub fn end(&self) {
        *self.deadline() = Some(Instant::now());
    }

    fn extend(&self, until: Instant) {
        let mut deadline = self.deadline();
        if deadline.is_some_and(|deadline| Instant::now() < deadline) {
            *deadline = Some(until);
        }
    }

    async fn lapsed(&self) {
        while self.is_current() {
            let deadline = *self.deadline();
            sleep_until(deadline.unwrap_or_else(|| Instant::now() + RENEW_DEADLINE)).await;
        }
    }

    /// Runs `work` only while the term lasts. Aborting it would be too late for a process that has
    /// been frozen, whose tasks all wake at once.
    pub async fn confine<T>(self, work: impl Future<Output = T>) -> T {
        let mut work = Box::pin(work);
        std::future::poll_fn(|waker| if self.is_current() { work.as_mut().poll(waker) } else { Poll::Pending }).await
    }
}

/// Whether the Lease may be held by something other than Tenon, such as Karpenter.
#[derive(Clone, Default)]
pub struct OtherLeader(Arc<AtomicBool>);

impl OtherLeader {
    pub fn leads(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

pub struct Candidate {
    leases: Api<Lease>,
    name: String,
    identity: String,
    other_leader: OtherLeader,
}

/// The Lease as last read, and since when it has been so.
struct Sighting {
    spec: Option<LeaseSpec>,
    since: Instant,
    /// How long it must stay so before it may be taken.
    wait: Duration,
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

async fn promptly<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    Ok(timeout(REQUEST_TIMEOUT, request).await.context("the API server did not answer in time")??)
}

impl Candidate {
    /// `client` must not retry by itself.
    pub fn new(client: Client, election: &Election) -> Self {
        // A kubeconfig's namespace differs from one person to the next, and two Leases would mean two leaders.
        let is_in_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        let usual = if is_in_pod { client.default_namespace() } else { "kube-system" };
        let namespace = election.namespace.clone().unwrap_or_else(|| usual.to_owned());
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "tenon".to_owned());
        let identity = format!("{host}{MARK}{:016x}", fastrand::u64(..));
        tracing::info!(identity, "standing for the Lease {namespace}/{}", election.lease);
        let other_leader = OtherLeader(Arc::new(true.into()));
        Self { leases: Api::namespaced(client, &namespace), name: election.lease.clone(), identity, other_leader }
    }

    pub fn other_leader(&self) -> OtherLeader {
        self.other_leader.clone()
    }

    async fn read(&self) -> Result<Option<Lease>> {
        let lease = promptly(self.leases.get_opt(&self.name)).await?;
        // Between two holders, the last one's kind is the best guess at the next.
        if let Some(holder) = lease.as_ref().and_then(holder) {
            self.other_leader.0.store(!is_tenons(holder), Ordering::Relaxed);
        }
        Ok(lease)
    }

    /// Waits until the Lease is ours.
    pub async fn campaign(&self) -> Term {
        let (mut sighting, mut last_error) = (None, String::new());
        loop {
            match self.try_to_take(&mut sighting).await.map_err(|error| format!("{error:#}")) {
                Ok(Some(until)) => return Term(Arc::new(Mutex::new(Some(until)))),
                Ok(None) => last_error.clear(),
                Err(error) if error == last_error => {}
                Err(error) => {
                    tracing::warn!("could not take the Lease {}, and will retry: {error}", self.name);
                    last_error = error;
                }
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn try_to_take(&self, last: &mut Option<Sighting>) -> Result<Option<Instant>> {
        let lease = self.read().await?;
        let spec = lease.as_ref().and_then(|lease| lease.spec.clone());
        if last.as_ref().is_none_or(|last| last.spec != spec) {
            let rival = lease.as_ref().and_then(holder).filter(|holder| *holder != self.identity);
            let previous = last.as_ref().and_then(|last| last.spec.as_ref()?.holder_identity.as_deref());
            if let Some(rival) = rival.filter(|_| rival != previous) {
                tracing::info!(holder = rival, "standing by: another controller leads");
            }
            let stated = spec.as_ref().and_then(|spec| u64::try_from(spec.lease_duration_seconds?).ok());
            let wait = match (&lease, rival) {
                // Its holder may not know yet that it was deleted.
                (None, _) => last.as_ref().map_or(Duration::ZERO, |last| last.wait),
                (Some(_), None) => Duration::ZERO,
                (Some(_), Some(_)) => stated.map_or(LEASE_DURATION, Duration::from_secs),
            };
            *last = Some(Sighting { spec, since: Instant::now(), wait });
        }
        if last.as_ref().is_some_and(|last| last.since.elapsed() < last.wait) {
            return Ok(None);
        }
        self.hold(lease).await.map(Some)
    }

    /// Writes our name over the Lease as it was read, and returns until when we may act.
    async fn hold(&self, lease: Option<Lease>) -> Result<Instant> {
        let (until, now) = (Instant::now() + RENEW_DEADLINE, MicroTime(Timestamp::now()));
        let exists = lease.is_some();
        let metadata = ObjectMeta { name: Some(self.name.clone()), ..Default::default() };
        let mut lease = lease.unwrap_or(Lease { metadata, spec: None });
        let is_renewal = holder(&lease) == Some(&self.identity);
        let spec = lease.spec.get_or_insert_default();
        if !is_renewal {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.lease_duration_seconds = Some(LEASE_DURATION.as_secs() as i32);
        spec.renew_time = Some(now);
        match exists {
            true => promptly(self.leases.replace(&self.name, &PostParams::default(), &lease)).await?,
            false => promptly(self.leases.create(&PostParams::default(), &lease)).await?,
        };
        self.other_leader.0.store(false, Ordering::Relaxed);
        Ok(until)
    }

    /// Renews the Lease for as long as it can. The term has ended when this returns, with the reason.
    pub async fn keep(&self, term: &Term) -> String {
        let renew = async {
            let mut pause = RENEW_INTERVAL;
            loop {
                sleep(pause).await;
                let renewed = match self.read().await {
                    Ok(Some(lease)) if holder(&lease) != Some(&self.identity) => {
                        return format!("it is held by {}", holder(&lease).unwrap_or("no one"));
                    }
                    Ok(lease) => self.hold(lease).await,
                    Err(error) => Err(error),
                };
                pause = if renewed.is_ok() { RENEW_INTERVAL } else { POLL_INTERVAL };
                match renewed {
                    Ok(until) => term.extend(until),
                    Err(error) => tracing::warn!("could not renew the Lease {}: {error:#}", self.name),
                }
            }
        };
        let reason = tokio::select! {
            biased;
            () = term.lapsed() => format!("no renewal was confirmed in {RENEW_DEADLINE:?}"),
            reason = renew => reason,
        };
        term.end();
        reason
    }

    /// Lets a standby take over at once. The term must have ended.
    pub async fn resign(&self) -> Result<()> {
        // A renewal that was cut short may still land, and make the first try conflict.
        for _ in 0..2 {
            let read = self.read().await?;
            let Some(mut lease) = read.filter(|lease| holder(lease) == Some(&self.identity)) else { return Ok(()) };
            let spec = lease.spec.get_or_insert_default();
            (spec.holder_identity, spec.lease_duration_seconds) = (Some(String::new()), Some(1));
            match promptly(self.leases.replace(&self.name, &PostParams::default(), &lease)).await {
                Err(error) if crate::requests::status_code(&error) == Some(409) => {}
                outcome => return outcome.map(drop),
            }
        }
        bail!("it kept changing")
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn work_stops_with_its_term_and_a_late_renewal_does_not_revive_it() {
        let later = Instant::now() + Duration::from_secs(3600);
        let term = Term(Arc::new(Mutex::new(Some(later))));
        assert_eq!(term.clone().confine(async { 1 }).now_or_never(), Some(1));
        term.end();
        term.extend(later);
        assert_eq!(term.confine(async { 1 }).now_or_never(), None);
    }
}
