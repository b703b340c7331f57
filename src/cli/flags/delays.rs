//! How long things take in a replay or a rehearsal.

use std::time::Duration;

use tenon_replay::Delays;

use super::options::parse_duration;

#[derive(clap::Args)]
pub struct DelayArgs {
    /// From a launch until the node joins
    #[arg(long, default_value = "45s", value_parser = parse_duration, value_name = "DURATION")]
    boot_time: Duration,
    /// From a pod's binding until it is Ready
    #[arg(long, default_value = "10s", value_parser = parse_duration, value_name = "DURATION")]
    pod_start_time: Duration,
}

impl DelayArgs {
    pub fn delays(&self) -> Delays {
        Delays { boot: self.boot_time, pod_start: self.pod_start_time }
    }
}
