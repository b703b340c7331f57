//! Lays the NodeOverlays over each pool's instance types, and finds those that conflict.

use std::collections::BTreeMap;
use std::sync::Arc;

use ahash::{HashMap, HashMapExt};
use kube::ResourceExt;
use tenon_api::Requirement;
use tenon_model::{Overlaid, Overlay, Pool};
use tenon_provider::{InstanceType, Offering, labels};

use crate::store::Cluster;
use crate::store::memo::Same;

/// Why an overlay is left out: the reason of its condition, and the message.
pub type Refusal = (&'static str, String);

/// Instance types, with the overlays whose requirements on a pool are met. Pools that are alike in both share one.
#[derive(PartialEq)]
struct Base {
    types: Same<[InstanceType]>,
    overlays: Vec<Arc<Overlay>>,
}

#[derive(Default)]
pub(crate) struct Outcome {
    /// For each base.
    results: Vec<(Arc<[InstanceType]>, Arc<Overlaid>)>,
    conflicts: BTreeMap<String, String>,
}

/// What an overlay can set, by the position of its type.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Target<'a> {
    Price { of_type: usize, offering: usize },
    Resource { of_type: usize, name: &'a str },
}

fn is_of_machine(requirement: &Requirement) -> bool {
    labels::is_of_machine(&requirement.key)
}

fn targets<'a>(overlay: &'a Overlay, types: &[InstanceType]) -> Vec<Target<'a>> {
    let of_machine = overlay.requirements.iter().filter(|requirement| is_of_machine(requirement));
    let requirements: Vec<(&str, &Requirement)> = of_machine.map(|it| (labels::normalise(&it.key), it)).collect();
    let mut targets = Vec::new();
    for (of_type, known) in types.iter().enumerate() {
        let matches = |offering: &Offering| requirements.iter().all(|(key, it)| it.allows(known.label(offering, key)));
        let offerings: Vec<usize> = (0..known.offerings.len()).filter(|at| matches(&known.offerings[*at])).collect();
        if !offerings.is_empty() {
            targets.extend(overlay.capacity.iter().map(|(name, _)| Target::Resource { of_type, name }));
        }
        let priced = offerings.into_iter().filter(|_| overlay.price.is_some());
        targets.extend(priced.map(|offering| Target::Price { of_type, offering }));
    }
    targets
}

impl Target<'_> {
    fn describe(self, types: &[InstanceType]) -> String {
        match self {
            Self::Price { of_type, offering } => {
                format!("the price of {}", types[of_type].offering_id(&types[of_type].offerings[offering]))
            }
            Self::Resource { of_type, name } => format!("{name} for {}", types[of_type].name),
        }
    }

    fn set(self, overlay: &Overlay, types: &mut [InstanceType], overlaid: &mut Overlaid) {
        match self {
            Self::Price { of_type, offering } => {
                overlaid.prices.insert(types[of_type].name.clone());
                let price = &mut types[of_type].offerings[offering].price;
                *price = overlay.price.map_or(*price, |change| change.apply(*price));
            }
            Self::Resource { of_type, name } => {
                let known = &mut types[of_type];
                let amount = overlay.capacity.iter().find(|(its, _)| its == name).map_or(0, |(_, amount)| *amount);
                if name.starts_with("hugepages-") {
                    let taken = amount.saturating_sub(known.capacity.get(name));
                    known.allocatable.memory = known.allocatable.memory.saturating_sub(taken).max(0);
                }
                known.capacity.set(name, amount);
                known.allocatable.set(name, amount);
                overlaid.capacities.insert(known.name.clone());
            }
        }
    }
}

impl Outcome {
    fn new(bases: &[Base]) -> Self {
        let all: BTreeMap<_, &Arc<Overlay>> =
            bases.iter().flat_map(|base| &base.overlays).map(|it| ((it.weight, &it.name), it)).collect();
        // For each target, the overlay that counts and the lightest so far.
        let mut setters: Vec<HashMap<Target, (&Overlay, &Overlay)>> = bases.iter().map(|_| HashMap::new()).collect();
        let mut conflicts = BTreeMap::new();
        for overlay in all.into_values().rev() {
            let applied =
                bases.iter().enumerate().filter(|(_, base)| base.overlays.iter().any(|it| Arc::ptr_eq(it, overlay)));
            let set: Vec<(usize, Target)> = applied
                .flat_map(|(at, base)| targets(overlay, &base.types).into_iter().map(move |it| (at, it)))
                .collect();
            let conflict = set.iter().find_map(|(at, target)| {
                let (_, rival) = setters[*at].get(target).filter(|(_, lightest)| lightest.weight == overlay.weight)?;
                let what = target.describe(&bases[*at].types);
                Some(format!("NodeOverlay {} has the same weight, and sets {what} too", rival.name))
            });
            match conflict {
                Some(conflict) => drop(conflicts.insert(overlay.name.clone(), conflict)),
                None => {
                    set.into_iter().for_each(|(at, it)| setters[at].entry(it).or_insert((overlay, overlay)).1 = overlay)
                }
            }
        }
        let result = |(base, setters): (&Base, HashMap<Target, (&Overlay, &Overlay)>)| {
            if setters.is_empty() {
                return (base.types.0.clone(), Arc::default());
            }
            let (mut types, mut overlaid) = (base.types.to_vec(), Overlaid::default());
            setters.into_iter().for_each(|(target, (overlay, _))| target.set(overlay, &mut types, &mut overlaid));
            (types.into(), Arc::new(overlaid))
        };
        Self { results: bases.iter().zip(setters).map(result).collect(), conflicts }
    }
}

/// Returns what came of it, unless there was nothing to apply.
pub(super) fn apply(pools: &mut [Pool], cluster: &Cluster) -> Option<Arc<Outcome>> {
    let overlays = || cluster.overlays.values().filter_map(|row| row.overlay.as_ref().ok());
    overlays().next().filter(|_| cluster.features.node_overlay)?;
    let (mut bases, mut positions) = (Vec::new(), Vec::new());
    for pool in &*pools {
        let is_met = |it: &Requirement| is_of_machine(it) || it.allows(pool.labels.get(&it.key).map(String::as_str));
        let overlays = overlays().filter(|overlay| overlay.requirements.iter().all(is_met)).cloned().collect();
        let base = Base { types: Same(pool.instance_types.clone()), overlays };
        let position = bases.iter().position(|known| *known == base);
        positions.push(position.unwrap_or(bases.len()));
        bases.extend(position.is_none().then_some(base));
    }
    let outcome = cluster.memos.get(bases, |bases| Arc::new(Outcome::new(bases)));
    for (pool, position) in pools.iter_mut().zip(positions) {
        (pool.instance_types, pool.overlaid) = outcome.results[position].clone();
    }
    Some(outcome)
}

impl Cluster {
    /// The overlays that are left out, by name.
    pub fn refused_overlays(&self) -> BTreeMap<String, Refusal> {
        let outcome = apply(&mut super::pools::bare(self), self).unwrap_or_default();
        let conflicts = outcome.conflicts.iter().map(|(name, why)| (name.clone(), ("Conflict", why.clone())));
        let mistakes = self.overlays.values().filter_map(|row| {
            Some((row.source.name_any(), ("RuntimeValidation", row.overlay.as_ref().err()?.to_string())))
        });
        conflicts.chain(mistakes).collect()
    }
}
