//! What the flags of `tenon run` decide.

use std::time::Duration;

use tenon_planner as planner;

#[derive(Clone, Debug)]
pub struct Settings {
    pub batch_idle: Duration,
    pub batch_max: Duration,
    pub planner: planner::Options,
    /// How long a held node waits for a daemon's pod, once the node could run it.
    pub daemon_timeout: Duration,
    pub registration_timeout: Duration,
    pub settle_time: Duration,
    pub policy: planner::disruption::Policy,
    pub steering: Steering,
    pub dry_run_daemons: bool,
    /// How often instances are compared with claims.
    pub sweep_interval: Duration,
    pub gates: GateSettings,
}

#[derive(Clone, Debug)]
pub struct GateSettings {
    /// How long a node has from joining to passing its gates.
    pub initialization_timeout: Duration,
    pub lease_timeout: Duration,
    /// How long pods wait for a held node before capacity is found elsewhere.
    pub brief_hold: Duration,
    pub pause_image: String,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Steering {
    /// Leave every choice to the scheduler
    Off,
    /// Set status.nominatedNodeName, as a hint
    Nominate,
    /// Also bind simple pods directly, which needs the permission in deploy/optional
    Bind,
}
