//! The flags that decide when nodes come and go.

use std::time::Duration;

use tenon_model::Features;
use tenon_planner::disruption::Reason;
use tenon_planner::{Config, Options};

use super::features::FeatureArgs;
use super::options::{parse_dollars, parse_duration};

#[derive(clap::Args)]
pub struct DisruptionArgs {
    /// Only report disruptions for these reasons: all, or any of Empty, Underutilized, Drifted, Expired, DaemonRepair and Rebooted
    #[arg(long, env = "TENON_REPORT_ONLY", default_value = "", hide_default_value = true, value_parser = parse_reasons, value_name = "REASONS")]
    report_only: Reasons,
    #[command(flatten)]
    pub features: FeatureArgs,
    /// A batch closes after this long without a new pod
    #[arg(long, env = "BATCH_IDLE_DURATION", default_value = "1s", value_parser = parse_duration, value_name = "DURATION")]
    batch_idle_duration: Duration,
    /// A batch closes after this long at the latest
    #[arg(long, env = "BATCH_MAX_DURATION", default_value = "10s", value_parser = parse_duration, value_name = "DURATION")]
    batch_max_duration: Duration,
    /// How long a reason to disrupt a node must have stood before it is acted on
    #[arg(long, env = "TENON_SETTLE_TIME", default_value = "10s", value_parser = parse_duration, value_name = "DURATION")]
    settle_time: Duration,
    /// What a consolidation is charged for each pod that it evicts. More is calmer, and less is cheaper
    #[arg(long, env = "TENON_EVICTION_PRICE", default_value = "0.003", value_parser = parse_dollars, value_name = "DOLLARS")]
    eviction_price: f64,
    /// Keep new pods off the nodes that demand can do without, and have scale-downs take their pods first
    #[arg(long, env = "TENON_ATTRITION", default_value = "on")]
    attrition: Switch,
    /// While a pool's demand is rising, buy nodes with room for it
    #[arg(long, env = "TENON_LOOK_AHEAD", default_value = "on")]
    look_ahead: Switch,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Switch {
    #[value(alias = "true")]
    On,
    #[value(alias = "false")]
    Off,
}

#[derive(Clone)]
struct Reasons(Vec<Reason>);

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn parse_reasons(list: &str) -> Result<Reasons, String> {
    let mut reasons = Vec::new();
    for item in items(list) {
        match Reason::parse(item) {
            Some(reason) => reasons.push(reason),
            None if item.eq_ignore_ascii_case("all") => reasons.extend(Reason::ALL),
            None => {
                return Err(format!("{item:?} is not all, or one of {}", Reason::ALL.map(Reason::as_str).join(", ")));
            }
        }
    }
    Ok(Reasons(reasons))
}

impl DisruptionArgs {
    pub fn config(&self, planner: Options) -> (Config, Features) {
        let mut config = Config::new(planner);
        let mut features = Features::default();
        config.policy.report_only.clone_from(&self.report_only.0);
        self.features.apply(&mut config.policy, &mut features);
        config.batch_idle = self.batch_idle_duration;
        config.batch_max = self.batch_max_duration;
        config.settle_time = self.settle_time;
        config.eviction_price = self.eviction_price;
        config.attrition = self.attrition == Switch::On;
        config.look_ahead = self.look_ahead == Switch::On;
        (config, features)
    }
}
