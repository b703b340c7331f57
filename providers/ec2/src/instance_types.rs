//! Turns catalog rows into the labelled, sized and priced types that one class can launch.

use tenon_provider::{CapacityType, InstanceType, Offering, Price, ProviderError, ResolvedClass, labels};

use crate::allocatable::{self, Estimates, SettingError};
use crate::node_class::EC2NodeClassSpec;
use crate::{Catalog, EC2NodeClassStatus, Shape, tags, user_data};

#[derive(Clone, Debug)]
pub struct Zone {
    pub name: String,
    pub id: Option<String>,
}

/// What AWS lists for a Windows Server licence on most families, in dollars an hour for each vCPU.
const WINDOWS_LICENCE: f64 = 0.046;

/// The types that a class can launch, given the subnets and images that its selectors found.
pub fn resolved_class(
    catalog: &Catalog,
    class: &EC2NodeClassSpec,
    status: EC2NodeClassStatus,
    estimates: Estimates,
) -> Result<ResolvedClass<EC2NodeClassStatus>, ProviderError> {
    if let Some(reason) = class.launch_blocker() {
        return Err(ProviderError::Refused(reason));
    }
    tags::validate(&class.tags).map_err(ProviderError::Refused)?;
    user_data::validate(class).map_err(|error| ProviderError::Refused(error.to_string()))?;
    let mut zones: Vec<Zone> =
        status.subnets.iter().map(|subnet| Zone { name: subnet.zone.clone(), id: subnet.zone_id.clone() }).collect();
    zones.sort_by(|a, b| a.name.cmp(&b.name));
    zones.dedup_by(|a, b| a.name == b.name);
    let shapes = catalog.shapes.iter().filter(|shape| status.image_for(&class.labels_on(shape)).is_some());
    let instance_types =
        instance_types(shapes, class, &zones, estimates).map_err(|error| ProviderError::Refused(error.to_string()))?;
    if instance_types.iter().all(|instance_type| instance_type.offerings.is_empty()) {
        return Err(ProviderError::Refused(
            "the catalog has no type for the class's images in its subnets' zones".to_owned(),
        ));
    }
    Ok(ResolvedClass { instance_types, status })
}

pub fn instance_types<'a>(
    shapes: impl IntoIterator<Item = &'a Shape>,
    class: &EC2NodeClassSpec,
    zones: &[Zone],
    estimates: Estimates,
) -> Result<Vec<InstanceType>, SettingError> {
    let region = zones.first().map_or("", |zone| region_of(&zone.name));
    let class = &user_data::with_own_reserves(class);
    let licence = if class.family().is_windows() { WINDOWS_LICENCE } else { 0.0 };
    let mut types = Vec::new();
    for shape in shapes.into_iter().filter(|shape| class.can_run_on(shape)) {
        let sizing = allocatable::size(shape, class, estimates)?;
        let mut labels = class.labels_on(shape);
        labels.insert(labels::REGION.to_owned(), region.to_owned());
        types.push(InstanceType {
            name: shape.name.clone(),
            labels,
            capacity: sizing.capacity,
            allocatable: sizing.allocatable,
            specialised: shape.is_metal() || !shape.gpu_name.is_empty() || shape.details.accelerators > 0,
            virtualises: shape.is_metal() || shape.details.nested_virtualization,
            offerings: offerings(shape, zones, (licence * shape.vcpu as f64).into()),
        });
    }
    Ok(types)
}

/// `us-east-1a` and the local zone `us-east-1-bos-1a` are both in `us-east-1`.
pub fn region_of(zone: &str) -> &str {
    let digits = zone.find(|c: char| c.is_ascii_digit()).unwrap_or(zone.len());
    let end = zone[digits..].find(|c: char| !c.is_ascii_digit()).map_or(zone.len(), |length| digits + length);
    &zone[..end]
}

fn offerings(shape: &Shape, zones: &[Zone], licence: Price) -> Vec<Offering> {
    let offered = zones.iter().filter(|zone| shape.zones.is_empty() || shape.zones.contains(&zone.name));
    let offering = |zone: &Zone, capacity_type, price| Offering {
        zone: zone.name.clone(),
        zone_id: zone.id.clone(),
        capacity_type,
        price: [price, licence].into_iter().sum(),
    };
    let spot = offered.clone().filter(|zone| shape.sells_spot_in(&zone.name));
    spot.map(|zone| offering(zone, CapacityType::Spot, shape.spot_in(&zone.name)))
        .chain(offered.map(|zone| offering(zone, CapacityType::OnDemand, shape.on_demand)))
        .collect()
}
