//! A NodePool joined with its class and profiles: everything that decides what its nodes are like.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use tenon_ec2::user_data;
use tenon_provider::{InstanceType, Labels, Resources, Taint, labels};

use super::store::UNRESOLVED;
use super::sysctls::Allowance;
use super::{Brake, Budget, Cluster, FieldError, Profile, Runtime};
use crate::api::node_pool::{NodePoolSpec, TemplateMetadata};
use crate::api::{EC2NodeClass, NodePool, Operator, Requirement, duration};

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
    pub class: Option<Arc<EC2NodeClass>>,
    pub instance_types: Arc<[InstanceType]>,
    pub profile: Option<Arc<Profile>>,
    /// What new nodes allow, through the profile or the class's own user data.
    pub sysctls: Allowance,
    /// Those of the patterns that come from the class.
    pub(super) class_sysctls: Vec<String>,
    /// Set while it waits after nodes that failed to start.
    pub brake: Option<Brake>,
    pub budgets: Vec<Budget>,
    /// Its `consolidateAfter`: how long a node stays empty or quiet before it may go, or `None` to keep it.
    pub empty_after: Option<Duration>,
    /// The first mistake in its spec. Such a pool launches and disrupts nothing.
    pub invalid: Option<FieldError>,
    /// Why its class cannot launch.
    pub class_problem: Option<String>,
}

impl Pool {
    pub(super) fn new(source: &Arc<NodePool>, cluster: &Cluster, now: Timestamp) -> Self {
        let (name, spec) = (source.name_any(), &source.spec);
        let class = &spec.template.spec.node_class_ref;
        let instance_types = match class.is_ec2() {
            true => cluster.instance_types(&class.name),
            false => Err(format!("its nodeClassRef is a {}, not an EC2NodeClass", class.kind)),
        };
        // A template label that the machine decides can only be a requirement on the machine.
        let (selected, mut own): (Labels, Labels) =
            metadata(spec).labels.into_iter().partition(|(key, _)| labels::is_well_known(key));
        own.insert(labels::NODE_POOL.to_owned(), name.clone());
        own.insert(labels::NODE_CLASS.to_owned(), class.name.clone());
        let mut requirements = spec.template.spec.requirements.clone();
        requirements.extend(selected.iter().map(|(key, value)| Requirement::equals(key, value)));
        let invalid = validate(spec).err();
        let stored_class = cluster.classes.named(&class.name);
        let class = stored_class.map(|class| &class.spec);
        let mut pool = Self {
            class: stored_class.cloned(),
            source: source.clone(),
            brake: cluster.brakes.get(&name).filter(|brake| now < brake.until).cloned(),
            name,
            weight: spec.weight.unwrap_or(0),
            labels: own,
            requirements,
            limits: limits(spec).unwrap_or_default(),
            class_problem: instance_types.as_ref().err().cloned(),
            instance_types: instance_types.unwrap_or_default(),
            profile: None,
            sysctls: Allowance::default(),
            class_sysctls: class.map(user_data::allowed_sysctls).unwrap_or_default(),
            budgets: budgets(spec)
                .ok()
                .filter(|_| invalid.is_none() && spec.replicas.is_none())
                .unwrap_or_else(|| vec![Budget::closed()]),
            empty_after: duration::parse_or_never(&spec.disruption.consolidate_after).ok().flatten(),
            invalid,
        };
        let profiles = cluster.profiles.values().filter(|profile| profile.spec.node_pools.contains(&source.name_any()));
        let profile = Profile::merge(profiles.map(|profile| &**profile), cluster, |runtime| {
            runtime.admit(&pool, class, cluster).map(|written| pool.labels.extend(written))
        });
        let patterns =
            profile.iter().flat_map(|profile| &profile.sysctls).chain(&pool.class_sysctls).cloned().collect();
        Self { profile: profile.map(Arc::new), sysctls: Allowance { patterns, minor: cluster.minor_version }, ..pool }
    }

    /// Whether its nodes could not carry this label.
    pub(super) fn rules_out(&self, key: &str, value: &str) -> bool {
        self.labels.get(key).is_some_and(|ours| ours != value)
            || self.requirements.iter().any(|requirement| requirement.key == key && !requirement.allows(Some(value)))
    }

    /// Whether its requirements on the machine allow some offering of this type.
    pub(super) fn allows_type(&self, instance_type: &InstanceType) -> bool {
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

    /// Whether the provider has yet to say what it can launch, as after a restart or an edit of its class.
    pub fn is_resolving(&self) -> bool {
        self.class_problem.as_ref().is_some_and(|problem| problem.ends_with(UNRESOLVED))
    }

    /// Why it launches nothing, if so.
    pub fn blocker(&self) -> Option<String> {
        if self.source.metadata.deletion_timestamp.is_some() {
            Some("it is being deleted".to_owned())
        } else if self.source.spec.replicas.is_some() {
            Some("it is a static pool".to_owned())
        } else if let Some(Brake { until, cause, .. }) = &self.brake {
            Some(format!("it waits until {until} because its new nodes keep failing: {cause}"))
        } else {
            self.invalid.as_ref().map(FieldError::to_string).or_else(|| self.class_problem.clone())
        }
    }

    pub fn taints(&self) -> &[Taint] {
        &self.source.spec.template.spec.taints
    }

    pub fn instance_type(&self, name: &str) -> Option<&InstanceType> {
        self.instance_types.iter().find(|instance_type| instance_type.name == name)
    }
}

fn metadata(spec: &NodePoolSpec) -> TemplateMetadata {
    spec.template.metadata.clone().unwrap_or_default()
}

fn limits(spec: &NodePoolSpec) -> Result<BTreeMap<String, i64>, FieldError> {
    let parse = |(name, text): (&String, &k8s_openapi::apimachinery::pkg::api::resource::Quantity)| {
        let amount = Resources::parse_amount(name, &text.0)
            .map_err(|cause| FieldError::new(&["spec", "limits", name], cause))?;
        Ok((name.clone(), amount))
    };
    spec.limits.iter().map(parse).collect()
}

fn budgets(spec: &NodePoolSpec) -> Result<Vec<Budget>, FieldError> {
    let parse = |(index, budget): (usize, _)| {
        Budget::parse(budget).map_err(|error| error.under(&["spec", "disruption", "budgets", &index.to_string()]))
    };
    spec.disruption.budgets.iter().enumerate().map(parse).collect()
}

/// Checks what the CRD cannot, and for files, which no API server has seen, what it would have.
pub(super) fn validate(spec: &NodePoolSpec) -> Result<(), FieldError> {
    limits(spec)?;
    budgets(spec)?;
    duration::parse_or_never(&spec.disruption.consolidate_after)
        .map_err(|cause| FieldError::new(&["spec", "disruption", "consolidateAfter"], cause))?;
    for (key, value) in &metadata(spec).labels {
        check_syntax(key, value)
            .map_err(|cause| FieldError::new(&["spec", "template", "metadata", "labels", key], cause))?;
    }
    let template = &spec.template.spec;
    let in_template = |path: &[&str], cause: String| FieldError::new(path, cause).under(&["spec", "template", "spec"]);
    duration::parse_or_never(&template.expire_after).map_err(|cause| in_template(&["expireAfter"], cause))?;
    let grace_period = template.termination_grace_period.as_deref().map(duration::parse).transpose();
    grace_period.map_err(|cause| in_template(&["terminationGracePeriod"], cause))?;
    for (index, requirement) in template.requirements.iter().enumerate() {
        check_requirement(requirement).map_err(|cause| in_template(&["requirements", &index.to_string()], cause))?;
    }
    let mut seen: Vec<&Taint> = Vec::new();
    for (list, taints) in [("taints", &template.taints), ("startupTaints", &template.startup_taints)] {
        for (index, taint) in taints.iter().enumerate() {
            let at_taint = |cause: String| in_template(&[list, &index.to_string()], cause);
            check_syntax(&taint.key, &taint.value).map_err(at_taint)?;
            if seen.iter().any(|earlier| earlier.same_slot(taint)) {
                return Err(at_taint(format!("{taint} repeats the key and effect of another taint")));
            }
            seen.push(taint);
        }
    }
    Ok(())
}

fn check_syntax(key: &str, value: &str) -> Result<(), String> {
    if !labels::is_valid_key(key) {
        return Err(format!("{key:?} is not a valid key"));
    }
    if labels::is_valid_value(value) { Ok(()) } else { Err(format!("{value:?} is not a valid value")) }
}

fn check_requirement(requirement: &Requirement) -> Result<(), String> {
    let Requirement { key, operator, values, .. } = requirement;
    check_syntax(key, "")?;
    values.iter().try_for_each(|value| check_syntax(key, value))?;
    let known_capacity_type = ["spot", "on-demand", "reserved"].iter().any(|known| requirement.allows(Some(known)));
    if *operator == Operator::In && values.is_empty() {
        Err("In needs at least one value".to_owned())
    } else if requirement.is_comparison() && requirement.bound().is_none() {
        Err(format!("{operator:?} needs one whole number"))
    } else if key == labels::CAPACITY_TYPE && !known_capacity_type {
        Err(format!("{requirement} allows neither spot nor on-demand"))
    } else {
        Ok(())
    }
}
