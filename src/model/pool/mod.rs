//! A NodePool joined with its class and profiles: everything that decides what its nodes are like.

pub mod budget;
pub mod class;
pub mod demand;
pub mod devices;
pub mod digests;
pub mod discount;
pub mod history;
pub mod karpenter_hash;
pub mod observed;
pub mod orders;
pub mod overlay;
pub mod profile;
pub mod runtime;
pub mod spec;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use tenon_api::{EC2NodeClass, NodePool, Requirement, keys};
use tenon_provider::{Guesses, InstanceType, Labels, Offering, OfferingId, Resources, Taint, Terms, labels, variant};

use crate::error::FieldError;
use crate::features::Features;
use crate::pod::moved::RecentEvictions;
use crate::pod::sysctls::AllowedSysctls;
use budget::Budget;
use class::{ClassFacts, ClassProblem, FactsCache};
use demand::Demand;
use devices::PoolDevices;
use discount::Discount;
use history::{LaunchBackoff, PoolHistory};
use orders::Orders;
use overlay::Overlaid;
use profile::Profile;
use runtime::Runtime;
use spec::{budgets, consolidate_after, limits, metadata, validate_launches};

/// The limit that counts nodes rather than a resource.
pub const NODES: &str = "nodes";

#[derive(Clone, Debug)]
pub struct Pool {
    pub source: Arc<NodePool>,
    pub name: String,
    pub weight: i32,
    /// Labels that every node gets, beside those of its machine.
    pub labels: Labels,
    pub requirements: Vec<Requirement>,
    pub limits: BTreeMap<String, i64>,
    /// For callers. Decisions read [`Self::class_facts`].
    pub class: Option<Arc<EC2NodeClass>>,
    pub instance_types: Arc<[InstanceType]>,
    pub profile: Option<Arc<Profile>>,
    /// What new nodes allow, through the profile or the class's own user data.
    pub sysctls: AllowedSysctls,
    class_facts: FactsCache,
    guesses: Arc<Guesses>,
    /// For callers, to stop all its launches. Tenon's own waits are for one workload each, in `history`.
    pub brake: Option<LaunchBackoff>,
    pub history: Arc<PoolHistory>,
    pub demand: Arc<Demand>,
    /// Those of the whole cluster, as a successor may land in any pool.
    pub evictions: Arc<RecentEvictions>,
    /// The extended resources that a DeviceClass supplies, and that its nodes therefore never advertise.
    pub dynamic_resources: BTreeSet<String>,
    pub devices: Arc<PoolDevices>,
    pub overlaid: Arc<Overlaid>,
    pub terms: Arc<Terms>,
    /// Those of the whole cluster that have a commitment and have not ended, in the order in which they apply.
    pub commitments: Arc<[Arc<Discount>]>,
    /// Those of the whole cluster.
    pub orders: Arc<Orders>,
    /// Karpenter's, of this generation's template, if that is known.
    pub hash: Option<Arc<str>>,
    /// How many nodes a static pool keeps. `None` also while the feature gate is off.
    pub replicas: Option<usize>,
    pub budgets: Vec<Budget>,
    /// Its `consolidateAfter`: how long a node stays empty or quiet before it may go, or `None` to keep it.
    pub empty_after: Option<Duration>,
    /// The first mistake in what its launches depend on. Such a pool launches nothing.
    pub invalid: Option<FieldError>,
    /// Why its class cannot launch.
    pub class_problem: Option<String>,
}

impl Pool {
    pub fn new(
        source: &Arc<NodePool>,
        class_facts: FactsCache,
        instance_types: Result<Arc<[InstanceType]>, ClassProblem>,
        guesses: Arc<Guesses>,
    ) -> Self {
        let (name, spec) = (source.name_any(), &source.spec);
        let class = &spec.template.spec.node_class_ref;
        // A template label that the machine decides can only be a requirement on the machine.
        let (selected, mut own): (Labels, Labels) =
            metadata(spec).labels.into_iter().partition(|(key, _)| labels::is_well_known(key));
        own.insert(labels::NODE_POOL.to_owned(), name.clone());
        own.insert(labels::NODE_CLASS.to_owned(), class.name.clone());
        let mut requirements = spec.template.spec.requirements.clone();
        requirements.extend(selected.iter().map(|(key, value)| Requirement::equals(key, value)));
        Self {
            class: class_facts.stored.as_ref().map(|(class, _)| class.clone()),
            source: source.clone(),
            brake: None,
            history: Arc::default(),
            demand: Arc::default(),
            evictions: Arc::default(),
            dynamic_resources: BTreeSet::new(),
            devices: Arc::default(),
            overlaid: Arc::default(),
            terms: Arc::default(),
            commitments: Arc::default(),
            orders: Arc::default(),
            hash: None,
            replicas: None,
            name,
            weight: spec.weight.unwrap_or(0),
            labels: own,
            requirements,
            limits: limits(spec).unwrap_or_default(),
            class_problem: instance_types.as_ref().err().map(|problem| problem.describe(&class.name)),
            instance_types: instance_types.unwrap_or_default(),
            profile: None,
            sysctls: AllowedSysctls::default(),
            class_facts,
            guesses,
            budgets: budgets(spec).ok().filter(|_| spec.replicas.is_none()).unwrap_or_else(|| vec![Budget::closed()]),
            empty_after: consolidate_after(spec).ok().flatten().filter(|_| spec.replicas.is_none()),
            invalid: validate_launches(spec).err(),
        }
    }

    /// Without this, a static pool is left as it is.
    pub fn keep_replicas(&mut self) {
        let spec = &self.source.spec;
        self.replicas = spec.replicas.map(|replicas| replicas.try_into().unwrap_or(0));
        self.budgets = budgets(spec).unwrap_or_else(|_| vec![Budget::closed()]);
    }

    /// Gives it its profiles, merged. `minor` is the version that its new kubelets will have.
    pub fn with_profile(self, profile: Option<Profile>, minor: Option<u32>) -> Self {
        let patterns = profile.iter().flat_map(|profile| profile.sysctls.clone()).chain(self.class_sysctls()).collect();
        Self { profile: profile.map(Arc::new), sysctls: AllowedSysctls { patterns, minor }, ..self }
    }

    pub fn class_facts(&self) -> Option<Arc<ClassFacts>> {
        self.class.as_ref().map(|class| self.class_facts.of(class))
    }

    /// What is not known for sure about its instance types.
    pub fn guesses(&self) -> &Guesses {
        &self.guesses
    }

    pub(crate) fn class_sysctls(&self) -> Vec<String> {
        self.class_facts().map(|class| class.sysctls.clone()).unwrap_or_default()
    }

    /// Whether its nodes could not carry this label.
    pub fn rules_out(&self, key: &str, value: &str) -> bool {
        self.labels.get(key).is_some_and(|ours| ours != value)
            || self.requirements.iter().any(|requirement| requirement.key == key && !requirement.allows(Some(value)))
    }

    /// Whether its requirements on the machine allow some offering of this type.
    pub fn allows_type(&self, instance_type: &InstanceType) -> bool {
        let of_machine = |requirement: &&Requirement| {
            labels::is_well_known(&requirement.key) && !self.labels.contains_key(&requirement.key)
        };
        instance_type.offerings.iter().any(|offering| {
            let label = |key: &str| instance_type.label(offering, labels::normalise(key));
            self.requirements.iter().filter(of_machine).all(|requirement| requirement.allows(label(&requirement.key)))
        })
    }

    pub fn runtimes(&self) -> &[Runtime] {
        self.profile.as_ref().map_or(&[], |profile| &profile.runtimes)
    }

    /// A label that something else will give each new node.
    pub fn expected_label(&self, key: &str) -> Option<&str> {
        self.profile.as_ref()?.expected_labels.get(key).map(String::as_str)
    }

    /// The room that each new node keeps free for daemons.
    pub fn headroom(&self) -> Resources {
        self.profile.as_ref().map(|profile| profile.headroom.clone()).unwrap_or_default()
    }

    pub fn repairs_daemons(&self) -> bool {
        self.profile.as_ref().is_none_or(|profile| profile.repairs_daemons)
    }

    /// What daemon repair has in place of its budgets, if it has its own.
    pub fn repair_budget(&self) -> Option<Result<Budget, FieldError>> {
        self.source.annotations().get(keys::REPAIR_BUDGET).map(|nodes| Budget::always(nodes.trim()))
    }

    /// A warning, if its nodes wait for an agent on their first boot and for nothing on later ones.
    pub fn unguarded_reboots(&self) -> Option<String> {
        let taint = self.source.spec.template.spec.startup_taints.first()?;
        self.profile.as_ref().is_none_or(|profile| !profile.has_checks()).then(|| {
            format!(
                "its startup taint {} is not put back after a reboot, so pods can start ahead of its agent: \
                 name the agent in a NodeProfile's gates",
                taint.key
            )
        })
    }

    /// Its settings that take no effect, each with what happens instead.
    pub fn ignored_fields(&self) -> Vec<String> {
        let spec = &self.source.spec;
        let is_left = spec.replicas.is_some() && self.replicas.is_none();
        let unreadable = [
            is_left.then(|| format!("spec.replicas: {}", Features::is_off(Features::STATIC_CAPACITY))),
            budgets(spec).err().map(|error| format!("it allows no disruption, as a budget cannot be read: {error}")),
            self.repair_budget().and_then(Result::err).map(|error| format!("{}: {}", keys::REPAIR_BUDGET, error.cause)),
            consolidate_after(spec).err().map(|error| format!("it is not consolidated: {error}")),
        ];
        unreadable.into_iter().flatten().collect()
    }

    /// Changes when it or its class is edited or made anew.
    pub fn version(&self) -> String {
        let class = self.class.as_ref().map(|class| (&class.metadata.uid, class.metadata.generation));
        format!("{:?}", (&self.source.metadata.uid, self.source.metadata.generation, class))
    }

    /// Whether the provider has yet to say what it can launch, as after a restart or an edit of its class.
    pub fn is_resolving(&self) -> bool {
        // Callers can set the field, so it is the only record. The words come from the type on both sides.
        let class = &self.source.spec.template.spec.node_class_ref.name;
        self.class_problem.as_ref().is_some_and(|problem| *problem == ClassProblem::Unresolved.describe(class))
    }

    /// Why it launches nothing for pods, if so.
    pub fn blocker(&self) -> Option<String> {
        self.source.spec.replicas.map(|_| "it is a static pool".to_owned()).or_else(|| self.fault())
    }

    /// Why it launches nothing at all, if so.
    pub fn fault(&self) -> Option<String> {
        if self.source.metadata.deletion_timestamp.is_some() {
            Some("it is being deleted".to_owned())
        } else if let Some(LaunchBackoff { until, cause, .. }) = &self.brake {
            Some(format!("it waits until {until} because its new nodes keep failing: {cause}"))
        } else {
            self.invalid.as_ref().map(FieldError::to_string).or_else(|| self.class_problem.clone())
        }
    }

    pub fn taints(&self) -> &[Taint] {
        &self.source.spec.template.spec.taints
    }

    pub fn instance_type(&self, name: &str) -> Option<&InstanceType> {
        let types = &self.instance_types;
        // A catalog is usually in name order.
        let sorted = types.binary_search_by(|known| known.name.as_str().cmp(name)).ok();
        types.get(sorted.or_else(|| types.iter().position(|known| known.name == name))?)
    }

    /// The named variant or, if the class no longer has that, the plainest one of the same machine.
    pub fn nearest_type(&self, name: &str) -> Option<&InstanceType> {
        let is_alike = |known: &&InstanceType| variant::hardware(&known.name) == variant::hardware(name);
        self.instance_type(name).or_else(|| self.instance_types.iter().find(is_alike))
    }

    /// What a running node is paid for as.
    pub fn nearest_offering(&self, id: &OfferingId) -> Option<(&InstanceType, &Offering)> {
        let known = self.nearest_type(&id.instance_type)?;
        Some((known, known.offerings.iter().find(|it| it.zone == id.zone && it.capacity_type == id.capacity_type)?))
    }

    /// Whether the cluster has been shifted away from this zone.
    pub fn is_shifted(&self, zone: Option<&str>) -> bool {
        zone.is_some_and(|zone| self.terms.shifted_zones.contains(zone))
    }
}
