//! Karpenter's feature gates.

use kube::ResourceExt;
use tenon_model::Features;
use tenon_planner::disruption::Policy;

#[derive(clap::Args)]
pub struct FeatureArgs {
    /// Such as StaticCapacity=true,NodeRepair=true. The others are CapacityBuffer, NodeOverlay, ReservedCapacity and SpotToSpotConsolidation
    #[arg(long, env = "FEATURE_GATES", default_value = "", hide_default_value = true, num_args = 0..=1, default_missing_value = "", value_name = "GATES")]
    feature_gates: String,
    /// Whether pods with resource claims are left unplanned
    #[arg(long, env = "IGNORE_DRA_REQUESTS", default_value = "true", num_args = 0..=1, default_missing_value = "true", value_parser = parse_truth, action = clap::ArgAction::Set, value_name = "BOOL")]
    ignore_dra_requests: Truth,
}

/// `None` is a variable that is set and empty.
pub(super) type Truth = Option<bool>;

pub(super) fn parse_truth(text: &str) -> Result<Truth, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "t" | "1" => Ok(Some(true)),
        "false" | "f" | "0" => Ok(Some(false)),
        "" => Ok(None),
        _ => Err(format!("{text:?} is not true or false")),
    }
}

/// Reads `A=true,B=false`, and logs each item that is something else.
pub(super) fn gates<'a>(list: &'a str, flag: &'a str) -> impl Iterator<Item = (&'a str, bool)> {
    list.split(',').map(str::trim).filter(|gate| !gate.is_empty()).filter_map(move |gate| {
        let (name, value) = gate.split_once('=').unwrap_or((gate, ""));
        let is_on = parse_truth(value).ok().flatten();
        if is_on.is_none() {
            tracing::warn!("{gate:?} in {flag} is not NAME=true or NAME=false, and has no effect");
        }
        Some((name.trim(), is_on?))
    })
}

impl FeatureArgs {
    /// Sets the gates that are given, and logs each that has no effect.
    pub fn apply(&self, policy: &mut Policy, features: &mut Features) {
        features.resource_claims = self.ignore_dra_requests == Some(false);
        for (name, is_on) in gates(&self.feature_gates, "--feature-gates") {
            match (name, features.gate(name)) {
                (_, Some(feature)) => *feature = is_on,
                ("SpotToSpotConsolidation", _) => policy.spot_to_spot = is_on,
                ("ReservedCapacity", _) => features.without_reservations = !is_on,
                ("NodeRepair", _) => policy.node_repair = is_on,
                (other, _) if is_on => {
                    tracing::warn!("Karpenter's feature gate {other} is accepted, and has no effect")
                }
                _ => {}
            }
        }
    }

    /// For a command that is asked about objects. A gate that is not given is on, unless the controller's own
    /// conditions show that it is off there.
    pub fn assume(&self, cluster: &mut tenon_cluster::Cluster) -> Vec<String> {
        let mut given = Features::default();
        self.apply(&mut Policy::default(), &mut given);
        let mut assumed = cluster.likely_features();
        self.apply(&mut Policy::default(), &mut assumed);
        cluster.features = assumed;
        let pool = cluster.pools.values().find(|pool| pool.spec.replicas.is_some());
        let uses = [
            (Features::STATIC_CAPACITY, pool.map(|it| format!("spec.replicas of NodePool {}", it.name_any()))),
            (
                Features::CAPACITY_BUFFER,
                cluster.buffers.values().next().map(|it| format!("CapacityBuffer {}", it.name_any())),
            ),
            (
                Features::NODE_OVERLAY,
                cluster.overlays.values().next().map(|it| format!("NodeOverlay {}", it.source.name_any())),
            ),
        ];
        let guessed = uses.into_iter().filter(|(gate, _)| assumed.gate(gate) != given.gate(gate));
        let note = |(gate, user): (&str, Option<String>)| {
            Some(format!("{} needs the feature gate {gate}, which this plan takes to be on", user?))
        };
        guessed.filter_map(note).collect()
    }
}
