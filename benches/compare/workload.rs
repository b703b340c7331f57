//! The manifests of a run, and the instance types that both controllers may choose from.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tenon::cluster::files::{self, Source};
use tenon::cluster::{Cluster, Snapshot};
use tenon::planner::{self, Options};
use tenon_ec2::Catalog;
use tenon_provider::{CapacityType, InstanceType, Resources, labels};

use super::Args;

/// Millicores and MiB. Together they take 1195m and 1280Mi of every node.
const DAEMONS: [(i64, i64); 7] = [(35, 30), (90, 70), (280, 330), (440, 410), (210, 240), (80, 120), (60, 80)];
const MOST_APART: u32 = 20;

#[derive(Clone, Deserialize)]
struct Row {
    name: String,
    cpu_milli: i64,
    memory_mib: i64,
    gpus: i64,
    replicas: u32,
}

#[derive(Clone)]
pub struct Workload {
    rows: Vec<Row>,
    is_spread: bool,
    catalog: Catalog,
    pub pool: Value,
    pub daemons: Vec<Value>,
}

pub fn class() -> Value {
    let any = json!([{"tags": {"karpenter.sh/discovery": "sandbox"}}]);
    json!({
        "apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": "default"},
        "spec": {"role": "node", "amiSelectorTerms": [{"alias": "al2023@latest"}], "subnetSelectorTerms": any, "securityGroupSelectorTerms": any},
    })
}

pub fn controller(kind: &str, name: &str, millicores: i64, mib: i64) -> Value {
    let resources = json!({"requests": {"cpu": format!("{millicores}m"), "memory": format!("{mib}Mi")}});
    let pod = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": "pause", "resources": resources}]}});
    json!({
        "apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name, "namespace": "default"},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": pod},
    })
}

fn requirement(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": operator, "values": values})
}

impl Workload {
    pub fn read(args: &Args) -> Result<Self> {
        let mut rows: Vec<Row> = Vec::new();
        if let Some(path) = &args.table {
            let mut table = csv::Reader::from_path(path).with_context(|| format!("reading {}", path.display()))?;
            rows = table.deserialize().collect::<Result<_, _>>()?;
        }
        let categories: &[&str] =
            if rows.iter().any(|row| row.gpus > 0) { &["c", "m", "r", "g", "p"] } else { &["c", "m", "r"] };
        let mut requirements = vec![
            requirement(labels::ARCH, "In", &["amd64"]),
            requirement(labels::CAPACITY_TYPE, "In", &["on-demand"]),
            requirement("karpenter.k8s.aws/instance-category", "In", categories),
            requirement("karpenter.k8s.aws/instance-generation", "Gt", &["2"]),
        ];
        requirements.extend(
            args.max_cpus.map(|most| requirement("karpenter.k8s.aws/instance-cpu", "Lt", &[&(most + 1).to_string()])),
        );
        let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
        let pool = json!({
            "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "default"},
            "spec": {
                "disruption": {"consolidateAfter": args.consolidate_after, "budgets": [{"nodes": args.budget}]},
                "template": {"spec": {"requirements": requirements, "nodeClassRef": class}},
            },
        });
        let daemon = |(index, (millicores, mib)): (usize, (i64, i64))| {
            let mut daemon = controller("DaemonSet", &format!("agent-{index}"), millicores, mib);
            // Over a day, a controller that loses daemons would otherwise get their room for nothing.
            if args.day.is_some() {
                daemon["spec"]["template"]["spec"]["priorityClassName"] = json!("system-node-critical");
            }
            daemon
        };
        let daemons = DAEMONS.into_iter().enumerate().map(daemon).collect();
        Ok(Self { rows, is_spread: args.spread, catalog: files::read_catalog(&args.catalog)?, pool, daemons })
    }

    pub fn pods(&self) -> usize {
        self.rows.iter().map(|row| row.replicas as usize).sum()
    }

    pub fn scaled(&self, parts: u32, whole: u32) -> Self {
        let rows = self.rows.iter().map(|row| Row { replicas: (row.replicas * parts).div_ceil(whole), ..row.clone() });
        Self { rows: rows.collect(), ..self.clone() }
    }

    pub fn deployments(&self) -> Vec<Value> {
        let deployment = |(index, row): (usize, &Row)| {
            let mut deployment = controller("Deployment", &row.name, row.cpu_milli, row.memory_mib);
            deployment["spec"]["replicas"] = json!(row.replicas);
            let pod = &mut deployment["spec"]["template"]["spec"];
            if row.gpus > 0 {
                pod["containers"][0]["resources"]["limits"] = json!({"nvidia.com/gpu": row.gpus.to_string()});
            }
            let mut term =
                json!({"topologyKey": labels::HOSTNAME, "labelSelector": {"matchLabels": {"app": row.name}}});
            if self.is_spread && index % 2 == 0 {
                (term["maxSkew"], term["whenUnsatisfiable"]) = (json!(2), json!("DoNotSchedule"));
                pod["topologySpreadConstraints"] = json!([term]);
            } else if self.is_spread && row.replicas <= MOST_APART {
                pod["affinity"] =
                    json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
            }
            deployment
        };
        self.rows.iter().enumerate().map(deployment).collect()
    }

    /// The whole workload pending, on no nodes.
    pub fn snapshot(&self) -> Result<Snapshot> {
        Ok(self.cluster()?.snapshot(Timestamp::now()))
    }

    pub fn cluster(&self) -> Result<Cluster> {
        let objects = [vec![class(), self.pool.clone()], self.daemons.clone(), self.deployments()].concat();
        let loaded = files::load(
            &[Source { name: "workload".to_owned(), text: json!(objects).to_string() }],
            &self.catalog,
            Default::default(),
        );
        ensure!(loaded.errors.is_empty(), "{:?}", loaded.errors);
        Ok(loaded.cluster)
    }

    pub fn fresh_price(&self) -> Result<f64> {
        Ok(planner::plan(&self.snapshot()?, Options::DEFAULT).price().into())
    }

    /// From the snapshot of the whole burst to the first plan that the checker has passed.
    pub fn first_plan_seconds(&self) -> Result<f64> {
        let (snapshot, started) = (self.snapshot()?, Instant::now());
        let plan = planner::plan(&snapshot, Options::DEFAULT.greedy());
        ensure!(plan.unplaced.is_empty(), "some pods fit no node: {:?}", plan.unplaced);
        Ok(started.elapsed().as_secs_f64())
    }

    /// The types that the pool allows, with their on-demand offerings.
    pub fn instance_types(&self) -> Result<Vec<InstanceType>> {
        let pool = self.snapshot()?.pools.remove(0);
        let mut types = pool.instance_types.to_vec();
        for known in &mut types {
            let described = known.clone();
            known.offerings.retain(|offering| {
                pool.requirements.iter().all(|rule| rule.allows(described.label(offering, &rule.key)))
            });
        }
        types.retain(|known| !known.offerings.is_empty());
        Ok(types)
    }

    pub fn prices(&self) -> Result<BTreeMap<String, f64>> {
        Ok(self.instance_types()?.into_iter().map(|known| (known.name, known.offerings[0].price.into())).collect())
    }

    /// The same types in the kwok provider's format. It takes 100m and 10Mi off each.
    pub fn kwok_types(&self) -> Result<Value> {
        let describe = |known: InstanceType| {
            let mut resources = known.allocatable.clone();
            resources.add(&Resources::new(100, 10 << 20, 0, 0));
            let offerings = known.offerings.iter().map(|offering| {
                let requirements = [
                    requirement(labels::CAPACITY_TYPE, "In", &[CapacityType::OnDemand.as_str()]),
                    requirement(labels::ZONE, "In", &[&offering.zone]),
                ];
                json!({"Price": offering.price, "Available": true, "Requirements": requirements})
            });
            json!({
                "name": known.name, "architecture": "amd64", "operatingSystems": ["linux"],
                "resources": resources.to_quantities(), "offerings": offerings.collect::<Value>(),
            })
        };
        Ok(self.instance_types()?.into_iter().map(describe).collect())
    }

    /// A claim for one node of a plan. `replica_sets` has the name of each Deployment's ReplicaSet.
    pub fn claim(&self, index: usize, node: &Value, replica_sets: &BTreeMap<String, String>) -> Value {
        let groups = node["pods"].as_array().into_iter().flatten();
        let planned: BTreeMap<String, &Value> = groups
            .filter_map(|group| {
                Some((format!("default/{}", replica_sets.get(group["name"].as_str()?)?), &group["count"]))
            })
            .collect();
        let instance_type = node["instanceType"].as_str().unwrap_or_default();
        let mut spec = self.pool["spec"]["template"]["spec"].clone();
        spec["requirements"] = json!([
            requirement(labels::INSTANCE_TYPE, "In", &[instance_type]),
            requirement(labels::CAPACITY_TYPE, "In", &["on-demand"])
        ]);
        let labels =
            json!({labels::NODE_POOL: "default", labels::NODE_CLASS: "default", labels::INSTANCE_TYPE: instance_type});
        json!({
            "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "spec": spec,
            "metadata": {"name": format!("start-{index}"), "labels": labels, "annotations": {"tenon.sh/planned-pods": json!(planned).to_string()}},
        })
    }
}
