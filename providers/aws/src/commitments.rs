//! The account's Savings Plans and Reserved Instances, as Discount manifests.

use std::collections::BTreeMap;

use aws_sdk_ec2::types::{RecurringChargeFrequency, ReservedInstances, RiProductDescription, Scope, Tenancy};
use aws_sdk_savingsplans::types::{
    SavingsPlan, SavingsPlanRateFilter, SavingsPlanRateFilterName as Name, SavingsPlanRatePropertyKey,
    SavingsPlanState, SavingsPlanType,
};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tenon_ec2::catalog::Prices;
use tenon_provider::{Price, ProviderError, labels};

use crate::account::{Account, filter};
use crate::error::CallError;

/// Those that are active and could cover shared Linux instances in this region. Each has its whole commitment.
pub async fn discounts(account: &Account) -> Result<Vec<Value>, ProviderError> {
    let request = account.ec2.describe_reserved_instances().filters(filter("state", ["active"]));
    let reserved = account.call("DescribeReservedInstances", request.send()).await?.reserved_instances;
    let mut all: Vec<Value> = reserved.iter().flatten().filter_map(of_reserved).collect();
    for plan in plans(account).await? {
        let is_here = match plan.savings_plan_type() {
            Some(SavingsPlanType::Compute) => true,
            Some(SavingsPlanType::Ec2Instance) => plan.region() == Some(&account.region),
            _ => false,
        };
        if let Some(id) = plan.savings_plan_id().filter(|_| is_here) {
            all.extend(of_plan(&plan, rates(account, id).await?));
        }
    }
    Ok(all)
}

async fn plans(account: &Account) -> Result<Vec<SavingsPlan>, CallError> {
    let (mut all, mut token) = (Vec::new(), None);
    loop {
        let request = account.savings_plans.describe_savings_plans().states(SavingsPlanState::Active);
        let page = account.call("DescribeSavingsPlans", request.set_next_token(token).send()).await?;
        all.extend(page.savings_plans.unwrap_or_default());
        token = page.next_token.filter(|token| !token.is_empty());
        if token.is_none() {
            return Ok(all);
        }
    }
}

async fn rates(account: &Account, plan: &str) -> Result<BTreeMap<String, Price>, CallError> {
    let wanted = [
        (Name::Region, account.region.as_str()),
        (Name::ProductType, "EC2"),
        (Name::ProductDescription, "Linux/UNIX"),
        (Name::Tenancy, "shared"),
    ];
    let filters = wanted.map(|(name, value)| SavingsPlanRateFilter::builder().name(name).values(value).build());
    let (mut all, mut token) = (BTreeMap::new(), None);
    loop {
        let request = account.savings_plans.describe_savings_plan_rates().savings_plan_id(plan).max_results(1000);
        let request = request.set_filters(Some(filters.to_vec())).set_next_token(token);
        let page = account.call("DescribeSavingsPlanRates", request.send()).await?;
        all.extend(page.search_results().iter().filter_map(|rate| {
            let named = rate.properties().iter().find(|it| it.name == Some(SavingsPlanRatePropertyKey::InstanceType));
            Some((named?.value.clone()?, Prices::parse(rate.rate()?)?))
        }));
        token = page.next_token.filter(|token| !token.is_empty());
        if token.is_none() {
            return Ok(all);
        }
    }
}

fn manifest(kind: &str, id: &str, narrowed: &[(&str, Option<&str>)], mut spec: Value, end: Option<Timestamp>) -> Value {
    let shared_linux = [(labels::OS, Some("linux")), (labels::TENANCY, Some("default"))];
    let requirement =
        |(key, value): &(&str, Option<&str>)| Some(json!({"key": key, "operator": "In", "values": [(*value)?]}));
    spec["requirements"] = shared_linux.iter().chain(narrowed).filter_map(requirement).collect();
    end.into_iter().for_each(|end| spec["ends"] = json!(format!("{end:.0}")));
    let name = format!("{kind}-{}", id.to_lowercase());
    json!({"apiVersion": "tenon.sh/v1alpha1", "kind": "Discount", "metadata": {"name": name}, "spec": spec})
}

fn of_plan(plan: &SavingsPlan, rates: BTreeMap<String, Price>) -> Option<Value> {
    let commitment = json!({"dollarsPerHour": Prices::parse(plan.commitment()?)?});
    let spec = json!({"rates": Some(rates).filter(|rates| !rates.is_empty())?, "commitment": commitment});
    let family = ("karpenter.k8s.aws/instance-family", plan.ec2_instance_family().filter(|it| !it.is_empty()));
    Some(manifest(
        "savings-plan",
        plan.savings_plan_id()?,
        &[family],
        spec,
        plan.end().and_then(|end| end.parse().ok()),
    ))
}

fn of_reserved(reserved: &ReservedInstances) -> Option<Value> {
    let is_linux = matches!(
        reserved.product_description()?,
        RiProductDescription::LinuxUnix | RiProductDescription::LinuxUnixAmazonVpc
    );
    let name = reserved
        .instance_type()
        .filter(|_| is_linux && reserved.instance_tenancy != Some(Tenancy::Dedicated))?
        .as_str();
    let hourly =
        reserved.recurring_charges().iter().filter(|it| it.frequency == Some(RecurringChargeFrequency::Hourly));
    let rate = f64::from(reserved.fixed_price.unwrap_or(0.0)) * 3600.0 / reserved.duration?.max(1) as f64
        + f64::from(reserved.usage_price.unwrap_or(0.0))
        + hourly.filter_map(|charge| charge.amount).sum::<f64>();
    let mut spec = json!({"commitment": {"instances": reserved.instance_count?}});
    Prices::parse(&format!("{rate:.6}")).into_iter().for_each(|rate| spec["rates"] = json!({name: rate}));
    let zone = reserved.availability_zone().filter(|_| reserved.scope == Some(Scope::AvailabilityZone));
    let end = reserved.end.and_then(|end| Timestamp::from_second(end.secs()).ok());
    Some(manifest(
        "reserved",
        reserved.reserved_instances_id()?,
        &[(labels::INSTANCE_TYPE, Some(name)), (labels::ZONE, zone)],
        spec,
        end,
    ))
}
