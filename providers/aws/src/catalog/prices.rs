//! On-demand prices from the Pricing API, and spot prices from EC2.

use std::collections::{BTreeMap, HashMap};
use std::time::SystemTime;

use aws_sdk_pricing::types::{Filter, FilterType};
use serde_json::Value;
use tenon_ec2::catalog::Prices;
use tenon_provider::{Price, ProviderError};

use crate::account::Account;

/// Tenancies, each with a family of products. Bare metal is listed only as dedicated, and costs the same either way.
pub type Products = [(&'static str, &'static str); 2];
const METAL: (&str, &str) = ("Dedicated", "Compute Instance (bare metal)");
pub const SHARED: Products = [METAL, ("Shared", "Compute Instance")];
pub const DEDICATED: Products = [METAL, ("Dedicated", "Compute Instance")];

/// An operating system, as each API names it.
pub struct System {
    name: &'static str,
    /// This tells Windows with its licence from Windows without.
    operation: Option<&'static str>,
    spot_products: [&'static str; 2],
}

pub const LINUX: System =
    System { name: "Linux", operation: None, spot_products: ["Linux/UNIX", "Linux/UNIX (Amazon VPC)"] };
pub const WINDOWS: System = System {
    name: "Windows",
    operation: Some("RunInstances:0002"),
    spot_products: ["Windows", "Windows (Amazon VPC)"],
};

/// Empty where there is no price list to ask.
pub async fn on_demand(
    account: &Account,
    isolated_vpc: bool,
    system: &System,
    products: Products,
) -> Result<HashMap<String, Price>, ProviderError> {
    let Some(pricing) = account.pricing.as_ref().filter(|_| !isolated_vpc) else { return Ok(HashMap::new()) };
    let mut prices = HashMap::new();
    for (tenancy, family) in products {
        let terms = [
            ("regionCode", account.region.as_str()),
            ("operatingSystem", system.name),
            ("preInstalledSw", "NA"),
            ("capacitystatus", "Used"),
            ("marketoption", "OnDemand"),
            ("tenancy", tenancy),
            ("productFamily", family),
        ];
        let filters =
            terms.into_iter().chain(system.operation.map(|it| ("operation", it))).filter_map(|(field, value)| {
                Filter::builder().r#type(FilterType::TermMatch).field(field).value(value).build().ok()
            });
        let request = pricing.get_products().service_code("AmazonEC2").set_filters(Some(filters.collect()));
        let pages = request.into_paginator().page_size(100).send();
        let read = |texts: Vec<String>| texts.iter().filter_map(|text| product(text)).collect();
        prices.extend(account.list("GetProducts", pages, |page| page.price_list.map(read)).await?);
    }
    Ok(prices)
}

fn product(text: &str) -> Option<(String, Price)> {
    let product: Value = serde_json::from_str(text).ok()?;
    let terms = product["terms"]["OnDemand"].as_object()?.values();
    let mut dimensions = terms.filter_map(|term| term["priceDimensions"].as_object()).flat_map(|all| all.values());
    let price = dimensions.find_map(|dimension| {
        ["USD", "CNY"].into_iter().find_map(|currency| Prices::parse(dimension["pricePerUnit"][currency].as_str()?))
    })?;
    Some((product["product"]["attributes"]["instanceType"].as_str()?.to_owned(), price))
}

/// The price in force, by type and zone.
pub async fn spot(
    account: &Account,
    system: &System,
) -> Result<HashMap<String, BTreeMap<String, Price>>, ProviderError> {
    let request = account.ec2.describe_spot_price_history().start_time(SystemTime::now().into());
    let request = request.set_product_descriptions(Some(system.spot_products.map(str::to_owned).into()));
    let pages = request.into_paginator().page_size(1000).send();
    let mut rows = account.list("DescribeSpotPriceHistory", pages, |page| page.spot_price_history).await?;
    rows.sort_by_key(|row| row.timestamp.map(|time| time.secs()));
    let mut prices: HashMap<String, BTreeMap<String, Price>> = HashMap::new();
    for row in rows {
        let price = row.spot_price().and_then(Prices::parse);
        if let (Some(instance_type), Some(zone), Some(price)) = (row.instance_type, row.availability_zone, price) {
            prices.entry(instance_type.to_string()).or_default().insert(zone, price);
        }
    }
    Ok(prices)
}
