//! Every setting that a decision depends on.

use std::time::Duration;

use crate::options::Options;
use crate::policy::Policy;

/// New settings go here. Callers build the older structs with literals, so those cannot gain a field.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    pub planner: Options,
    pub policy: Policy,
    /// A batch of pending pods closes after this long without a new one, and after `batch_max` at the latest.
    pub batch_idle: Duration,
    pub batch_max: Duration,
    /// How long a reason to disrupt must have stood before it is acted on.
    pub settle_time: Duration,
    /// How long a held node waits for a daemon's pod, once the node could run it.
    pub daemon_timeout: Duration,
    /// How long an instance has to join the cluster.
    pub registration_timeout: Duration,
    /// How long a node has from joining to passing its gates.
    pub initialization_timeout: Duration,
    /// How long the scheduler may leave a pod off an open node that seems to have room, before Tenon takes its word.
    pub binding_timeout: Duration,
    /// How long pods wait for a held node before capacity is found elsewhere.
    pub brief_hold: Duration,
    /// Whether a replacement stays closed until it is its pods' turn to move. That needs steering.
    pub holds_replacements: bool,
    /// What a move is charged, once, for each ordinary pod that it evicts. In dollars.
    pub eviction_price: f64,
    /// Whether nodes that demand can do without are left to empty by themselves.
    pub attrition: bool,
    /// Whether new nodes get room for the growth that is expected.
    pub look_ahead: bool,
}

impl Config {
    /// With the defaults of `tenon run`.
    pub fn new(planner: Options) -> Self {
        Self {
            planner,
            policy: Policy::default(),
            batch_idle: Duration::from_secs(1),
            batch_max: Duration::from_secs(10),
            settle_time: Duration::from_secs(10),
            daemon_timeout: Duration::from_secs(60),
            registration_timeout: Duration::from_secs(15 * 60),
            initialization_timeout: Duration::from_secs(15 * 60),
            binding_timeout: Duration::from_secs(5 * 60),
            brief_hold: Duration::from_secs(2 * 60),
            holds_replacements: true,
            eviction_price: 0.003,
            attrition: true,
            look_ahead: true,
        }
    }
}
