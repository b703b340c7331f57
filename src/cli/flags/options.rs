//! Flags that several commands share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};
use tenon_api::duration;
use tenon_ec2::{Catalog, Estimates};
use tenon_manifests as manifests;
use tenon_planner as planner;

/// A duration that is safe to add to a clock.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let parsed = duration::parse(text)?;
    if parsed > Duration::from_secs(365 * 86_400) { Err(format!("{text:?} is more than a year")) } else { Ok(parsed) }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
}

#[derive(clap::Args)]
pub struct CatalogArgs {
    /// Instance types and prices, as CSV [default: built-in estimates]
    #[arg(long, env = "TENON_CATALOG", value_name = "CSV")]
    pub catalog: Option<PathBuf>,
}

impl CatalogArgs {
    pub fn load(&self) -> Result<Catalog> {
        Ok(match &self.catalog {
            Some(path) => manifests::read_catalog(path)?,
            None => Catalog::built_in()?,
        })
    }

    pub fn notice(&self) -> Option<&'static str> {
        self.catalog.is_none().then_some(Catalog::BUILT_IN_NOTICE)
    }
}

#[derive(clap::Args)]
pub struct PlannerArgs {
    /// How long to look for a cheaper plan; 0s gives the greedy answer
    #[arg(long, env = "TENON_TIME_LIMIT", default_value = "1s", value_parser = parse_duration, value_name = "DURATION")]
    time_limit: Duration,
    /// Whether pods' preferences shape new nodes
    #[arg(long, env = "PREFERENCE_POLICY", default_value = "Respect", ignore_case = true, value_name = "POLICY")]
    preference_policy: PreferencePolicy,
    /// Whether a pod waits rather than get a claim that falls short of minValues
    #[arg(long, env = "MIN_VALUES_POLICY", default_value = "Strict", ignore_case = true, value_name = "POLICY")]
    min_values_policy: MinValuesPolicy,
    /// What each node costs an hour on top of its instance, such as a licence for each host
    #[arg(long, env = "TENON_NODE_COST", default_value = "0", value_parser = parse_dollars, value_name = "DOLLARS")]
    node_cost: f64,
    /// The share of an instance's memory that is lost to the hypervisor and the kernel
    #[arg(long, env = "VM_MEMORY_OVERHEAD_PERCENT", default_value = "0.075", value_parser = parse_share, value_name = "SHARE")]
    vm_memory_overhead_percent: f64,
    /// Network interfaces that pods cannot use
    #[arg(long, env = "RESERVED_ENIS", default_value = "0", value_name = "COUNT")]
    reserved_enis: u16,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
#[value(rename_all = "verbatim")]
enum PreferencePolicy {
    Respect,
    Ignore,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
#[value(rename_all = "verbatim")]
enum MinValuesPolicy {
    Strict,
    BestEffort,
}

pub fn parse_dollars(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|dollars| (0.0..=10_000.0).contains(dollars))
        .ok_or_else(|| "write dollars from 0 to 10000, such as 0.02".to_owned())
}

fn parse_share(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|share| (0.0..1.0).contains(share))
        .ok_or_else(|| "write a share from 0 to 1, such as 0.075".to_owned())
}

impl PlannerArgs {
    pub fn options(&self) -> planner::Options {
        planner::Options {
            time_limit: self.time_limit,
            respect_preferences: self.preference_policy == PreferencePolicy::Respect,
            strict_min_values: self.min_values_policy == MinValuesPolicy::Strict,
            node_cost: self.node_cost.into(),
            ..planner::Options::DEFAULT
        }
    }

    pub fn estimates(&self) -> Estimates {
        Estimates { vm_memory_overhead: self.vm_memory_overhead_percent, reserved_enis: self.reserved_enis.into() }
    }
}

#[derive(clap::Args)]
pub struct KubeArgs {
    /// The kubeconfig to use [default: KUBECONFIG, ~/.kube/config, then the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl KubeArgs {
    #[cfg(feature = "sandbox")]
    pub fn path(&self) -> Option<PathBuf> {
        self.kubeconfig.clone().or_else(|| std::env::var_os("KUBECONFIG").map(PathBuf::from))
    }

    pub async fn config(&self) -> Result<Config> {
        let kubeconfig = match (&self.kubeconfig, &self.context) {
            // The library's error repeats each of its causes.
            (None, None) => {
                return Config::infer().await.map_err(|error| {
                    let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
                    anyhow::anyhow!("found no cluster, so set KUBECONFIG or pass --kubeconfig: {cause}")
                });
            }
            (None, Some(_)) => Kubeconfig::read().context("reading the kubeconfig")?,
            (Some(path), _) => Kubeconfig::read_from(path).with_context(|| format!("reading {}", path.display()))?,
        };
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        Ok(Config::from_custom_kubeconfig(kubeconfig, &options).await?)
    }
}
