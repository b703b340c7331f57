//! What this process has found out about each class. An edit of the class starts afresh.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::time::Duration;

use kube::ResourceExt;
use tenon_ec2::EC2NodeClass;
use tenon_ec2::node_class::Ami;
use tenon_provider::terms::Group;
use tenon_provider::{OfferingId, ProviderError};
use tokio::time::Instant;

use super::reservations::Reservations;
use crate::lock;

/// One refusal may be a passing fault. So many close an offering, for so long after the last.
const REFUSALS_TO_CLOSE: u32 = 2;
const CLOSED_FOR: Duration = Duration::from_secs(10 * 60);

#[derive(Default)]
pub struct Memory(Mutex<HashMap<String, Known>>);

#[derive(Default)]
pub struct Known {
    version: (Option<String>, Option<i64>),
    /// `None` until it has been resolved.
    pub placement: Option<(Reservations, Option<Group>)>,
    pub images: Option<(Vec<Ami>, Instant)>,
    /// Of the last dry run that gave one: what was tried, the answer, and until when that stands.
    pub verdict: Option<(String, Result<(), ProviderError>, Instant)>,
    refusals: HashMap<OfferingId, (u32, String, Instant)>,
}

impl Memory {
    pub fn of<T>(&self, class: &EC2NodeClass, look: impl FnOnce(&mut Known) -> T) -> T {
        let (mut all, version) = (lock(&self.0), (class.uid(), class.metadata.generation));
        let known = all.entry(class.name_any()).or_default();
        // A launch that began before an edit must not wipe what is known of the edited class.
        if known.version.0 == version.0 && known.version.1 > version.1 {
            return look(&mut Known::default());
        }
        if known.version != version {
            *known = Known { version, ..Known::default() };
        }
        look(known)
    }

    pub fn forget(&self, class: &EC2NodeClass) {
        lock(&self.0).remove(&class.name_any());
    }
}

impl Known {
    pub fn note_refusal(&mut self, offering: &OfferingId, message: &str) {
        self.refusals.retain(|_, (.., at)| at.elapsed() < CLOSED_FOR);
        let earlier = self.refusals.get(offering).map_or(0, |(count, ..)| *count);
        self.refusals.insert(offering.clone(), (earlier.saturating_add(1), message.to_owned(), Instant::now()));
    }

    pub fn refused(&self) -> BTreeMap<OfferingId, String> {
        let lasting =
            self.refusals.iter().filter(|(_, (count, _, at))| *count >= REFUSALS_TO_CLOSE && at.elapsed() < CLOSED_FOR);
        lasting.map(|(offering, (_, message, _))| (offering.clone(), message.clone())).collect()
    }
}
