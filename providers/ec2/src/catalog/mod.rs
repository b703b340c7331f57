//! EC2 instance shapes and their prices.

mod csv_file;
mod csv_output;
mod network;
mod prices;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tenon_provider::{Price, variant};

pub use csv_file::CatalogError;
pub use network::{branch_interfaces, network_cards};
pub use prices::Prices;

/// One row of a catalog.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub name: String,
    /// `amd64` or `arm64`.
    pub arch: String,
    pub vcpu: i64,
    pub memory_mib: i64,
    pub gpus: i64,
    pub gpu_manufacturer: String,
    pub gpu_name: String,
    /// Network interfaces on the default card.
    pub max_enis: i64,
    pub ipv4_per_eni: i64,
    pub on_demand: Price,
    /// For zones that have no price of their own.
    pub spot: Option<Price>,
    pub spot_by_zone: BTreeMap<String, Price>,
    /// Empty means every zone.
    pub zones: Vec<String>,
    pub details: Details,
}

impl Shape {
    pub fn is_metal(&self) -> bool {
        self.name.contains("metal")
    }

    /// An unknown spot price is taken to be the most that EC2 would charge.
    pub fn spot_in(&self, zone: &str) -> Price {
        self.spot_by_zone.get(zone).copied().or(self.spot).unwrap_or(self.on_demand)
    }

    /// Once spot is priced by zone, a zone with no price does not sell it.
    pub fn sells_spot_in(&self, zone: &str) -> bool {
        !self.details.on_demand_only
            && (self.spot.is_some() || self.spot_by_zone.is_empty() || self.spot_by_zone.contains_key(zone))
    }

    /// Names the account's vCPU quota that this type counts against, one for each capacity type.
    pub fn quota(&self) -> &str {
        match self.name.split(|c: char| !c.is_ascii_lowercase()).next().unwrap_or_default() {
            "a" | "c" | "d" | "h" | "i" | "im" | "is" | "m" | "r" | "t" | "z" => "standard",
            "g" | "gr" | "vt" => "g",
            other => other,
        }
    }
}

/// Facts from optional columns. Zero or empty means none, or not known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Details {
    pub cpu_manufacturer: String,
    pub cpu_mhz: i64,
    pub hypervisor: String,
    pub encryption_in_transit: String,
    pub gpu_memory_mib: i64,
    pub accelerator_name: String,
    pub accelerator_manufacturer: String,
    pub accelerators: i64,
    pub neuron_cores: i64,
    pub local_nvme_gb: i64,
    pub ebs_mbps: i64,
    pub network_mbps: i64,
    pub branch_enis: i64,
    pub efa_interfaces: i64,
    pub nested_virtualization: bool,
    pub on_demand_only: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    pub shapes: Vec<Shape>,
}

const DEFAULT_ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];

impl Catalog {
    /// What users must be told whenever they see a built-in price.
    pub const BUILT_IN_NOTICE: &str =
        "prices are estimates from us-east-1 per-family rates of 2026-07-20; pass --catalog for your own";

    pub fn built_in() -> Result<Self, CatalogError> {
        let mut catalog = csv_file::read(include_str!("../../data/catalog.csv"), None)?;
        catalog.shapes.iter_mut().for_each(|shape| shape.details.branch_enis = branch_interfaces(shape));
        Ok(catalog)
    }

    /// Reads a catalog CSV. For an optional column that the file lacks, a type that the built-in
    /// catalog knows takes the built-in fact, so that its nodes carry their usual labels.
    pub fn parse(text: &str) -> Result<Self, CatalogError> {
        csv_file::read(text, Some(&Self::built_in()?))
    }

    /// Takes the name of any variant of the machine.
    pub fn shape(&self, name: &str) -> Option<&Shape> {
        let name = variant::hardware(name);
        self.shapes.iter().find(|shape| shape.name == name)
    }

    /// The zones to assume when there are no subnets to ask.
    pub fn zones(&self) -> Vec<String> {
        let mut zones: Vec<String> = self.shapes.iter().flat_map(|shape| shape.zones.clone()).collect();
        if zones.is_empty() {
            zones.extend(DEFAULT_ZONES.map(str::to_owned));
        }
        zones.sort();
        zones.dedup();
        zones
    }
}
