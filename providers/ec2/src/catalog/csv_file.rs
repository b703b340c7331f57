//! Reads a catalog from CSV, as written by a program or saved by a spreadsheet.

use std::collections::{BTreeMap, HashMap, HashSet};

use tenon_provider::{Price, labels};

use super::{Catalog, Details, Shape};
use crate::sheet::{Row, Sheet};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct CatalogError {
    pub line: u64,
    pub cause: String,
}

const ON_DEMAND: &str = "on_demand_usd_per_hour";
const REQUIRED: [&str; 10] = [
    "name",
    "arch",
    "vcpu",
    "memory_mib",
    "gpus",
    "gpu_manufacturer",
    "gpu_name",
    "max_enis",
    "ipv4_per_eni",
    ON_DEMAND,
];
/// Far above any real price, and far below what could overflow a sum.
const LARGEST_PRICE: f64 = 100_000.0;

pub(super) fn read(text: &str, known: Option<&Catalog>) -> Result<Catalog, CatalogError> {
    let known: HashMap<&str, &Details> =
        known.iter().flat_map(|catalog| &catalog.shapes).map(|shape| (shape.name.as_str(), &shape.details)).collect();
    let sheet = Sheet::find(text, "catalog", &REQUIRED).map_err(|(line, cause)| CatalogError { line, cause })?;
    let mut shapes = Vec::new();
    let mut names = HashSet::new();
    for row in sheet.rows() {
        let line = row.line;
        let shape = row.shape(&known).map_err(|cause| CatalogError { line, cause })?;
        if !names.insert(shape.name.clone()) {
            return Err(CatalogError { line, cause: format!("{} is listed twice", shape.name) });
        }
        shapes.push(shape);
    }
    if shapes.is_empty() {
        return Err(CatalogError {
            line: sheet.header_line(),
            cause: "no instance type follows the header".to_owned(),
        });
    }
    Ok(Catalog { shapes })
}

impl Row<'_> {
    fn shape(&self, known: &HashMap<&str, &Details>) -> Result<Shape, String> {
        self.check_width()?;
        let name = self.word("name", "")?;
        if name.is_empty() {
            return Err("name is empty".to_owned());
        }
        let arch = match self.word("arch", "")?.as_str() {
            "amd64" | "x86_64" => "amd64",
            "arm64" | "aarch64" => "arm64",
            other => return Err(format!("arch: {other:?} is neither amd64 nor arm64")),
        };
        let zones = self.cell("zones").unwrap_or_default().split([' ', ',', ';']);
        Ok(Shape {
            arch: arch.to_owned(),
            vcpu: self.positive("vcpu")?,
            memory_mib: self.positive("memory_mib")?,
            gpus: self.count("gpus", 0)?,
            gpu_manufacturer: self.word("gpu_manufacturer", "")?,
            gpu_name: self.word("gpu_name", "")?,
            max_enis: self.positive("max_enis")?,
            ipv4_per_eni: self.positive("ipv4_per_eni")?,
            on_demand: self.price(ON_DEMAND)?.ok_or_else(|| format!("{ON_DEMAND} is empty"))?,
            spot: self.price("spot_usd_per_hour")?,
            spot_by_zone: self.prices_by_zone("spot_usd_per_hour_by_zone")?,
            zones: zones.filter(|zone| !zone.is_empty()).map(str::to_owned).collect(),
            details: self.details(known.get(name.as_str()).copied().unwrap_or(&Details::default()))?,
            name,
        })
    }

    fn details(&self, known: &Details) -> Result<Details, String> {
        Ok(Details {
            cpu_manufacturer: self.word("cpu_manufacturer", &known.cpu_manufacturer)?,
            cpu_mhz: self.count("cpu_mhz", known.cpu_mhz)?,
            hypervisor: self.word("hypervisor", &known.hypervisor)?,
            encryption_in_transit: self.word("encryption_in_transit", &known.encryption_in_transit)?,
            gpu_memory_mib: self.count("gpu_memory_mib", known.gpu_memory_mib)?,
            accelerator_name: self.word("accelerator_name", &known.accelerator_name)?,
            accelerator_manufacturer: self.word("accelerator_manufacturer", &known.accelerator_manufacturer)?,
            accelerators: self.count("accelerators", known.accelerators)?,
            neuron_cores: self.count("neuron_cores", known.neuron_cores)?,
            local_nvme_gb: self.count("local_nvme_gb", known.local_nvme_gb)?,
            ebs_mbps: self.count("ebs_mbps", known.ebs_mbps)?,
            network_mbps: self.count("network_mbps", known.network_mbps)?,
            branch_enis: self.count("branch_enis", known.branch_enis)?,
            efa_interfaces: self.count("efa_interfaces", known.efa_interfaces)?,
            on_demand_only: self.flag("on_demand_only", known.on_demand_only)?,
            nested_virtualization: self.flag("nested_virtualization", known.nested_virtualization)?,
        })
    }

    /// Text that ends up as a label value.
    fn word(&self, column: &str, without_column: &str) -> Result<String, String> {
        let word = self.cell(column).unwrap_or(without_column).to_lowercase().replace(' ', "-");
        if labels::is_valid_value(&word) {
            Ok(word)
        } else {
            Err(format!("{column}: {word:?} cannot be a label value"))
        }
    }

    fn positive(&self, column: &str) -> Result<i64, String> {
        Some(self.count(column, 0)?).filter(|count| *count > 0).ok_or_else(|| format!("{column} must be 1 or more"))
    }

    fn price(&self, column: &str) -> Result<Option<Price>, String> {
        self.cell(column).filter(|text| !text.is_empty()).map(|text| dollars(column, text)).transpose()
    }

    fn prices_by_zone(&self, column: &str) -> Result<BTreeMap<String, Price>, String> {
        let pair = |entry: &str| {
            let (zone, text) = entry.split_once('=').ok_or_else(|| format!("{column}: {entry:?} is not zone=price"))?;
            Ok((zone.to_owned(), dollars(column, text)?))
        };
        self.cell(column).unwrap_or_default().split_whitespace().map(pair).collect()
    }
}

/// No instance costs thousands an hour, so a comma can only be a decimal mark.
fn dollars(column: &str, text: &str) -> Result<Price, String> {
    match text.trim_matches('$').trim().replace(',', ".").parse::<f64>() {
        Ok(dollars) if (1e-9..=LARGEST_PRICE).contains(&dollars) => Ok(dollars.into()),
        _ => Err(format!("{column}: {text:?} is not a price above 0 and up to {LARGEST_PRICE} dollars")),
    }
}
