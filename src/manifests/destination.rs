//! Where the objects that have been read are kept.

use serde_json::Value;
use tenon_cluster::{Cluster, Stored};
use tenon_model::FieldError;

use crate::typed::typed;
use crate::workloads::Declared;

#[derive(Default)]
pub struct Destination {
    pub cluster: Cluster,
    /// Workloads become pods once every file has been read.
    pub declared: Declared,
}

impl Destination {
    pub fn store<K: Stored>(
        &mut self,
        object: &Value,
        check: impl Fn(&K) -> Result<(), FieldError>,
    ) -> Result<(), FieldError> {
        self.store_edit(object, check, |_, _| ())
    }

    /// `inherit` gives it what it keeps of its namesake.
    pub fn store_edit<K: Stored>(
        &mut self,
        object: &Value,
        check: impl Fn(&K) -> Result<(), FieldError>,
        inherit: fn(&mut Cluster, &mut K),
    ) -> Result<(), FieldError> {
        let mut object: K = typed(object)?;
        check(&object)?;
        inherit(&mut self.cluster, &mut object);
        // Without this the cluster's pods would pass for the file's, and give the size of a DaemonSet that it edits.
        if !self.cluster.is_from_files {
            object.meta_mut().annotations.get_or_insert_default().remove("deprecated.daemonset.template.generation");
        }
        self.cluster.observe(object).map(drop)
    }
}
