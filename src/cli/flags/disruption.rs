//! The flags that turn kinds of disruption on and off.

use tenon_planner::disruption::{Policy, Reason};

#[derive(clap::Args)]
pub struct DisruptionArgs {
    /// Only report disruptions for these reasons: all, or any of Empty, Underutilized, Drifted, Expired, DaemonRepair and Rebooted
    #[arg(long, env = "TENON_REPORT_ONLY", default_value = "", hide_default_value = true, value_parser = parse_reasons, value_name = "REASONS")]
    report_only: Reasons,
    /// Such as SpotToSpotConsolidation=true,NodeRepair=true
    #[arg(long, env = "FEATURE_GATES", default_value = "", hide_default_value = true, num_args = 0..=1, default_missing_value = "", value_name = "GATES")]
    feature_gates: String,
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
    /// Logs each gate that has no effect.
    pub fn policy(&self) -> Policy {
        let mut policy = Policy { report_only: self.report_only.0.clone(), ..Policy::default() };
        for gate in items(&self.feature_gates) {
            let (name, value) = gate.split_once('=').unwrap_or((gate, ""));
            let is_on = match value.trim().to_ascii_lowercase().as_str() {
                "true" | "t" | "1" => true,
                "false" | "f" | "0" => false,
                _ => {
                    tracing::warn!("{gate:?} in --feature-gates is not NAME=true or NAME=false, and has no effect");
                    continue;
                }
            };
            match name.trim() {
                "SpotToSpotConsolidation" => policy.spot_to_spot = is_on,
                "NodeRepair" => policy.node_repair = is_on,
                other if is_on => tracing::warn!("Karpenter's feature gate {other} is accepted, and has no effect"),
                _ => {}
            }
        }
        policy
    }
}
