//! Workloads, and how they change over time.

mod days;
mod table;

use std::time::Duration;

use serde_json::{Value, json};
use tenon_api::keys;
use tenon_provider::labels;

pub use days::Days;

pub const NAMESPACE: &str = "default";
/// A workload that ever has several replicas gets a PDB that lets this share of them be down.
pub const MAX_UNAVAILABLE_PERCENT: u32 = 25;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Load {
    pub length: Duration,
    pub apps: Vec<App>,
    /// In the order of their times.
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct App {
    pub name: String,
    pub millicores: i64,
    pub mib: i64,
    pub gpus: i64,
    pub spread: Option<Spread>,
    /// For a Job: how long its pods run once they are bound. They ask not to be disrupted.
    pub runs_for: Option<Duration>,
    pub has_pdb: bool,
    /// Whether a lone replica asks for its successor to be Ready first.
    pub surges: bool,
}

/// Over the zones, with a skew of one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spread {
    Required,
    Preferred,
}

/// What one app is to be from some time on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    pub at: Duration,
    pub app: usize,
    pub replicas: u32,
    /// A new one is rolled out.
    pub version: u32,
}

impl App {
    pub fn pod_template(&self, version: u32) -> Value {
        let requests = json!({"cpu": format!("{}m", self.millicores), "memory": format!("{}Mi", self.mib)});
        let mut container = json!({"name": "main", "image": "pause", "resources": {"requests": requests}});
        if self.gpus > 0 {
            for list in ["requests", "limits"] {
                container["resources"][list]["nvidia.com/gpu"] = json!(self.gpus.to_string());
            }
        }
        let mut template = json!({
            "metadata": {"labels": {"app": self.name}, "annotations": {"version": version.to_string()}},
            "spec": {"containers": [container]},
        });
        if let Some(spread) = self.spread {
            let otherwise = if spread == Spread::Required { "DoNotSchedule" } else { "ScheduleAnyway" };
            template["spec"]["topologySpreadConstraints"] = json!([{
                "maxSkew": 1, "topologyKey": labels::ZONE, "whenUnsatisfiable": otherwise,
                "labelSelector": {"matchLabels": {"app": self.name}},
            }]);
        }
        if self.surges {
            template["metadata"]["labels"][keys::SURGE] = json!("true");
        }
        if self.runs_for.is_some() {
            template["metadata"]["annotations"][keys::DO_NOT_DISRUPT] = json!("true");
            template["spec"]["restartPolicy"] = json!("Never");
        }
        template
    }

    pub fn pdb(&self) -> Option<Value> {
        let spec = json!({
            "maxUnavailable": format!("{MAX_UNAVAILABLE_PERCENT}%"), "selector": {"matchLabels": {"app": self.name}},
        });
        self.has_pdb.then(|| {
            json!({
                "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
                "metadata": {"name": self.name, "namespace": NAMESPACE}, "spec": spec,
            })
        })
    }
}

impl Load {
    /// Drops the changes that change nothing, and gives PDBs to the apps that need one.
    fn new(length: Duration, mut apps: Vec<App>, mut changes: Vec<Change>) -> Self {
        changes.sort_by_key(|change| (change.app, change.at));
        changes.dedup_by_key(|change| (change.app, change.replicas, change.version));
        changes.sort_by_key(|change| change.at);
        for change in changes.iter().filter(|change| change.replicas > 1) {
            apps[change.app].has_pdb = apps[change.app].runs_for.is_none();
        }
        Self { length, apps, changes }
    }
}
