//! What a decision needs to know of a node class, in no cloud's own terms.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_api::EC2NodeClass;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClassFacts {
    pub name: String,
    pub generation: i64,
    /// Of the fields whose edits drift a node.
    pub digest: String,
    /// The annotations in which Karpenter keeps its own digest.
    pub karpenter_hashes: BTreeMap<String, String>,
    /// The IDs that its selectors found. Empty means unknown.
    pub images: BTreeSet<String>,
    pub subnets: BTreeSet<String>,
    pub security_groups: BTreeSet<String>,
    /// The patterns that its own user data allows.
    pub sysctls: Vec<String>,
    pub has_placement_group: bool,
    /// The capacity blocks that are about to end.
    pub expiring_reservations: BTreeSet<String>,
    /// Devices that an instance only gets if its claim asks for them.
    pub optional_devices: &'static [&'static str],
    /// The instance profile that is managed for it.
    pub instance_profile: Option<String>,
}

/// The facts of a pool's class. Callers can edit `Pool.class`, so the facts are derived again if they have.
#[derive(Clone, Debug)]
pub struct FactsCache {
    pub stored: Option<(Arc<EC2NodeClass>, Arc<ClassFacts>)>,
    pub derive: fn(&EC2NodeClass) -> ClassFacts,
}

impl FactsCache {
    pub(super) fn of(&self, class: &Arc<EC2NodeClass>) -> Arc<ClassFacts> {
        match &self.stored {
            Some((stored, facts)) if Arc::ptr_eq(stored, class) => facts.clone(),
            _ => Arc::new((self.derive)(class)),
        }
    }
}

/// Why a class cannot launch.
#[derive(Clone, Debug, PartialEq)]
pub enum ClassProblem {
    /// With the kind that is referred to.
    ForeignKind(String),
    Missing,
    Deleting,
    Unresolved,
    NotReady(String),
}

impl ClassProblem {
    pub fn describe(&self, class: &str) -> String {
        match self {
            Self::ForeignKind(kind) => format!("its nodeClassRef is a {kind}, not an EC2NodeClass"),
            Self::Missing => format!("EC2NodeClass {class} does not exist"),
            Self::Deleting => format!("EC2NodeClass {class} is being deleted"),
            Self::Unresolved => format!("EC2NodeClass {class} has yet to be resolved"),
            Self::NotReady(cause) => format!("EC2NodeClass {class} is not ready: {cause}"),
        }
    }
}
