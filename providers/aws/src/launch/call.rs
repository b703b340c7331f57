//! One CreateFleet request: a template, subnet and image for each offering.

use std::collections::{BTreeMap, HashMap};

use aws_sdk_ec2::operation::create_fleet::builders::CreateFleetFluentBuilder;
use aws_sdk_ec2::types::{
    FleetLaunchTemplateConfigRequest, FleetLaunchTemplateOverridesRequest, FleetLaunchTemplateSpecificationRequest,
    FleetOnDemandAllocationStrategy, FleetReservationType, FleetType, OnDemandOptionsRequest,
    ReservedCapacityOptionsRequest, ResourceType, SpotAllocationStrategy, SpotOptionsRequest, TagSpecification,
    TargetCapacitySpecificationRequest,
};
use tenon_ec2::allocatable::{self, EFA};
use tenon_ec2::node_class::{EC2NodeClassSpec, Switch};
use tenon_ec2::tags::{self, Tags};
use tenon_ec2::{Catalog, EC2NodeClass, EC2NodeClassStatus, user_data};
use tenon_provider::{Batch, LaunchRequest, OfferingId, ProviderError};
use tokio::time::Instant;

use super::contents::Contents;
use super::interfaces;
use super::purchase::{Market, Purchase};
use crate::AwsProvider;
use crate::account::{Account, sdk_tags};
use crate::class::{group_of, groups};

#[derive(Clone, Debug)]
pub struct Choice {
    pub offering: OfferingId,
    pub template: String,
    pub subnet: String,
    pub image: String,
}

pub struct Call {
    pub batch: String,
    /// Best first.
    pub choices: Vec<Choice>,
    pub purchase: Purchase,
    /// May be short of the batch, to leave the rest to another subnet.
    pub count: usize,
    pub tags: Tags,
    pub context: Option<String>,
    pub security_group_ids: Vec<String>,
    pub prepared_at: Instant,
}

impl Call {
    /// Creates the templates that the call needs. A batch of none is for a dry run.
    pub async fn prepare(
        provider: &AwsProvider,
        catalog: &Catalog,
        class: &EC2NodeClass,
        status: &EC2NodeClassStatus,
        request: &LaunchRequest,
        batch: &Batch,
    ) -> Result<Self, ProviderError> {
        let none_left = || ProviderError::NoCapacity {
            offerings: Vec::new(),
            message: "no offering of the claim has an image, and a subnet with free addresses in an open zone"
                .to_owned(),
        };
        let wanted = request.offerings.first().ok_or_else(none_left)?;
        let group = match (group_of(provider, class), &class.spec.placement_group_selector) {
            (None, Some(selector)) => groups::resolve(provider, Some(selector)).await?,
            (known, _) => known,
        };
        let purchase = Purchase::new(wanted, status, group.map(|group| group.id), provider.features.reserved_capacity);
        let choices = choices(provider, catalog, class, status, request, &purchase, batch.size == 0).await?;
        let first = choices.first().ok_or_else(none_left)?;
        let sized = catalog.shape(&first.offering.instance_type);
        let sized = sized.and_then(|shape| allocatable::size(shape, &class.spec, provider.estimates).ok());
        let pods = sized.map_or(1, |sizing| sizing.capacity.pods.max(1));
        let count = provider.addresses.share(&status.subnets, &first.offering.zone, batch.size, pods);
        provider.addresses.promise(&first.subnet, count as i64 * pods);

        let cluster = &provider.cluster.identity;
        let mut tags = match batch.size {
            1 => tags::for_instance(&cluster.name, class, request),
            _ => tags::shared(&cluster.name, class, &request.node_pool),
        };
        tags.insert(tags::BATCH.to_owned(), batch.id.clone());
        tags.extend(cluster.uid_tag());
        Ok(Self {
            batch: batch.id.clone(),
            purchase,
            choices,
            count,
            tags,
            context: class.spec.context.clone(),
            security_group_ids: status.security_groups.iter().map(|group| group.id.clone()).collect(),
            prepared_at: Instant::now(),
        })
    }

    pub fn request(&self, account: &Account) -> CreateFleetFluentBuilder {
        let target = TargetCapacitySpecificationRequest::builder()
            .total_target_capacity(self.count.max(1) as i32)
            .default_target_capacity_type(self.purchase.target());
        let request = account
            .ec2
            .create_fleet()
            .r#type(FleetType::Instant)
            .client_token(&self.batch)
            .set_context(self.context.clone())
            .target_capacity_specification(target.build())
            .set_launch_template_configs(Some(self.configs()))
            .set_tag_specifications(Some(self.tags_on(&[
                ResourceType::Instance,
                ResourceType::Volume,
                ResourceType::Fleet,
            ])));
        match self.purchase.market {
            Market::Block => request,
            Market::Interruptible => {
                let kind = FleetReservationType::InterruptibleCapacityReservation;
                request.reserved_capacity_options(
                    ReservedCapacityOptionsRequest::builder().reservation_types(kind).build(),
                )
            }
            Market::Spot => {
                let strategy = SpotAllocationStrategy::PriceCapacityOptimized;
                request.spot_options(SpotOptionsRequest::builder().allocation_strategy(strategy).build())
            }
            // The planner has already ordered them by price, and has chosen the zone among equals.
            Market::OnDemand => {
                let strategy = FleetOnDemandAllocationStrategy::Prioritized;
                request.on_demand_options(OnDemandOptionsRequest::builder().allocation_strategy(strategy).build())
            }
        }
    }

    pub fn tags_on(&self, resources: &[ResourceType]) -> Vec<TagSpecification> {
        let tagged = |resource: &ResourceType| {
            TagSpecification::builder().resource_type(resource.clone()).set_tags(Some(sdk_tags(&self.tags))).build()
        };
        resources.iter().map(tagged).collect()
    }

    fn configs(&self) -> Vec<FleetLaunchTemplateConfigRequest> {
        let mut by_template: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for (rank, choice) in self.choices.iter().enumerate() {
            let entry = FleetLaunchTemplateOverridesRequest::builder()
                .instance_type(choice.offering.hardware().into())
                .availability_zone(&choice.offering.zone)
                .subnet_id(&choice.subnet)
                .image_id(&choice.image)
                .set_priority((self.purchase.market == Market::OnDemand).then_some(rank as f64));
            by_template.entry(&choice.template).or_default().push(entry.build());
        }
        let config = |(name, overrides): (&str, _)| {
            let template = FleetLaunchTemplateSpecificationRequest::builder().launch_template_name(name);
            FleetLaunchTemplateConfigRequest::builder()
                .launch_template_specification(template.version("$Latest").build())
                .set_overrides(Some(overrides))
                .build()
        };
        by_template.into_iter().map(config).collect()
    }
}

async fn choices(
    provider: &AwsProvider,
    catalog: &Catalog,
    class: &EC2NodeClass,
    status: &EC2NodeClassStatus,
    request: &LaunchRequest,
    purchase: &Purchase,
    is_trial: bool,
) -> Result<Vec<Choice>, ProviderError> {
    let (cluster, spec) = (&provider.cluster, with_dns(&class.spec, provider.cluster.dns.as_ref()));
    let mut tags = tags::shared(&cluster.identity.name, class, &request.node_pool);
    tags.extend(cluster.identity.uid_tag());
    let mut templates: HashMap<&str, String> = HashMap::new();
    let mut choices = Vec::new();
    let info = cluster.info_for(&provider.account, spec.family()).await?;
    let first_zone = request.offerings.first().filter(|_| !is_trial).map(|first| &first.zone);
    let only_zone = purchase.group.as_ref().zip(first_zone).and_then(|(id, zone)| provider.groups.confine(id, zone));
    for offering in request.offerings.iter().filter(|it| only_zone.as_ref().is_none_or(|only| *only == it.zone)) {
        let shape = catalog.shape(&offering.instance_type);
        let Some((shape, image)) = shape.and_then(|shape| Some((shape, status.image_for(&spec.labels_on(shape))?)))
        else {
            provider.memory.of(class, |known| known.note_refusal(offering, "the class has no image for it"));
            continue;
        };
        // One subnet for each zone: a repeated pair of type and zone fails the whole call.
        let Some((subnet, _)) = provider.addresses.usable(&status.subnets, &offering.zone).into_iter().next() else {
            continue;
        };
        let template = match templates.get(shape.name.as_str()) {
            Some(name) => name.clone(),
            None => {
                let needs_nesting = request.setup.needs_virtualization() && !shape.is_metal();
                let contents = Contents {
                    class: &spec,
                    security_groups: &status.security_groups,
                    instance_profile: &status.instance_profile,
                    user_data: user_data::render(&info, &spec, shape, provider.estimates, request)
                        .map_err(|error| ProviderError::Refused(error.to_string()))?,
                    tags: &tags,
                    purchase,
                    region: &provider.account.region,
                    is_trial,
                    is_ipv6: cluster.is_ipv6(),
                    is_nested: needs_nesting || spec.nested_virtualization() == Some(Switch::Enabled),
                    interfaces: interfaces::layout(&spec, shape, request.devices.iter().any(|it| it == EFA)),
                };
                provider.templates.ensure(&contents).await?
            }
        };
        templates.insert(&shape.name, template.clone());
        choices.push(Choice {
            offering: offering.clone(),
            template,
            subnet: subnet.id.clone(),
            image: image.id.clone(),
        });
    }
    Ok(choices)
}

fn with_dns(class: &EC2NodeClassSpec, dns: Option<&String>) -> EC2NodeClassSpec {
    let mut class = class.clone();
    let servers = &mut class.kubelet.get_or_insert_default().cluster_dns;
    if servers.is_empty() {
        servers.extend(dns.cloned());
    }
    class
}
