//! What the flags of `tenon run` decide.

use std::time::Duration;

use tenon_model::Features;
use tenon_planner::Config;

#[derive(Clone, Debug)]
pub struct Settings {
    pub decisions: Config,
    pub features: Features,
    pub steering: Steering,
    pub dry_run_daemons: bool,
    /// How often instances are compared with claims.
    pub sweep_interval: Duration,
    /// How long a watch may keep failing before its table is no longer trusted.
    pub watch_timeout: Duration,
    pub lease_timeout: Duration,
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
