//! Selectors over nodes and over pods, matched as kube-scheduler matches them.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};
use tenon_api::{Operator, Requirement};
use tenon_provider::{Labels, labels};

use crate::error::FieldError;

/// A node, real or planned, as a selector sees it.
pub trait NodeLabels {
    fn label(&self, key: &str) -> Option<&str>;

    fn satisfies(&self, requirement: &Requirement) -> bool {
        requirement.allows(self.label(&requirement.key))
    }
}

/// Holds when every clause does. A clause holds when all the requirements of any one term do.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeSelector {
    pub clauses: Vec<Vec<Vec<Requirement>>>,
}

impl NodeSelector {
    /// Stands for the `metadata.name` field. The space keeps it apart from every label.
    pub const NODE_NAME: &str = "node name";

    /// The name and hostname of a node that has yet to be launched. Nothing could have asked for it.
    pub const NEW_NODE: &str = "a new node";
    /// Stands where a local volume's pin to its host was, and must not exist.
    pub const LOCAL_DATA: &str = "local data";

    /// The name or hostname of the one node that it is pinned to.
    pub fn only_node(&self) -> Option<&str> {
        let required = self.clauses.iter().filter(|terms| terms.len() == 1).flatten().flatten();
        let mut pins = required.filter(|pin| pin.key == Self::NODE_NAME || pin.key == labels::HOSTNAME);
        pins.find(|pin| pin.operator == Operator::In && pin.values.len() == 1).map(|pin| pin.values[0].as_str())
    }

    pub fn matches(&self, node: &impl NodeLabels) -> bool {
        self.clauses
            .iter()
            .all(|terms| terms.iter().any(|term| term.iter().all(|requirement| node.satisfies(requirement))))
    }

    pub fn requirements(&self) -> impl Iterator<Item = &Requirement> {
        self.clauses.iter().flatten().flatten()
    }

    pub fn require(&mut self, requirement: Requirement) {
        self.clauses.push(vec![vec![requirement]]);
    }

    pub fn require_labels<'a>(&mut self, labels: impl IntoIterator<Item = (&'a String, &'a String)>) {
        for (key, value) in labels {
            self.require(Requirement::equals(key, value));
        }
    }

    pub fn require_any(&mut self, selector: &core::NodeSelector) -> Result<(), FieldError> {
        let mut terms = Vec::new();
        for (index, term) in selector.node_selector_terms.iter().enumerate() {
            let term = node_term(term).map_err(|error| error.under(&["nodeSelectorTerms", &index.to_string()]))?;
            // An empty term matches no node.
            terms.extend(Some(term).filter(|term| !term.is_empty()));
        }
        self.clauses.push(terms);
        Ok(())
    }
}

pub(crate) fn node_term(term: &core::NodeSelectorTerm) -> Result<Vec<Requirement>, FieldError> {
    let mut requirements = Vec::new();
    for (field, entries) in [("matchExpressions", &term.match_expressions), ("matchFields", &term.match_fields)] {
        for (index, entry) in entries.iter().flatten().enumerate() {
            let key = if field == "matchFields" { NodeSelector::NODE_NAME } else { &entry.key };
            let parsed = requirement(key, &entry.operator, &entry.values);
            requirements.push(parsed.map_err(|error| error.under(&[field, &index.to_string()]))?);
        }
    }
    Ok(requirements)
}

fn requirement(key: &str, operator: &str, values: &Option<Vec<String>>) -> Result<Requirement, FieldError> {
    let operator = Operator::deserialize(StrDeserializer::<Error>::new(operator))
        .map_err(|_| FieldError::new(&["operator"], format!("{operator:?} is not an operator")))?;
    Ok(Requirement::new(key, operator, values.iter().flatten()))
}

/// A selector over the labels of pods or namespaces. With no requirements it matches all.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LabelSelector(pub Vec<Requirement>);

impl LabelSelector {
    pub fn parse(selector: &meta::LabelSelector) -> Result<Self, FieldError> {
        let labels = selector.match_labels.iter().flat_map(BTreeMap::iter);
        let mut requirements: Vec<Requirement> = labels.map(|(key, value)| Requirement::equals(key, value)).collect();
        for (index, entry) in selector.match_expressions.iter().flatten().enumerate() {
            let parsed = requirement(&entry.key, &entry.operator, &entry.values);
            requirements.push(parsed.map_err(|error| error.under(&["matchExpressions", &index.to_string()]))?);
        }
        Ok(Self(requirements))
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.allows(labels.get(&requirement.key).map(String::as_str)))
    }
}
