//! Spaces out the evictions of each pod that the API server refuses, as every try goes through every webhook.

use std::collections::HashMap;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tenon_model::Pod;

const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// A pod that has not been tried for this long is no longer being evicted.
const MEMORY: Duration = Duration::from_secs(60);

/// By UID.
#[derive(Default)]
pub struct Refusals(HashMap<String, Refusal>);

struct Refusal {
    wait: Duration,
    until: Timestamp,
    words: String,
}

impl Refusals {
    /// The API server's last words, while it is too soon to ask again.
    pub fn standing(&self, pod: &Pod, now: Timestamp) -> Option<&str> {
        self.0.get(&pod.uid).filter(|refusal| now < refusal.until).map(|refusal| refusal.words.as_str())
    }

    pub fn record(&mut self, pod: &Pod, words: String, now: Timestamp) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, refusal| now < refusal.until + MEMORY);
        }
        let wait = self.0.get(&pod.uid).map_or(FIRST_WAIT, |last| LONGEST_WAIT.min(last.wait * 2));
        self.0.insert(pod.uid.clone(), Refusal { wait, until: now + wait, words });
    }
}
