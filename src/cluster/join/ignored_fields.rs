//! Names the valid settings that would not take effect.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use tenon_api::{duration, keys};
use tenon_model::{Features, Pool};

use crate::store::Cluster;

const FIRST_STATUS: Duration = Duration::from_secs(30);

impl Cluster {
    /// The gates of the controller, as far as its objects show them. One that they say nothing of is taken to be on.
    pub fn likely_features(&self) -> Features {
        let off = Features::is_off(Features::STATIC_CAPACITY);
        let mut shown =
            self.pools.values().flat_map(|pool| &pool.status).filter_map(|it| it.conditions.get(keys::FIELDS_HONOURED));
        // Where a gate is on, an object that has been stored for a while has a status.
        let is_untended = |metadata: &ObjectMeta, has_status: bool| {
            !has_status
                && metadata
                    .creation_timestamp
                    .as_ref()
                    .is_some_and(|it| duration::has_passed(FIRST_STATUS, it.0, Timestamp::now()))
        };
        let mut features = Features::default();
        features.static_capacity = !shown.any(|condition| condition.message.contains(&off));
        features.capacity_buffer = !self.buffers.values().any(|it| is_untended(&it.metadata, it.status.is_some()));
        features.node_overlay =
            !self.overlays.values().any(|it| is_untended(&it.source.metadata, it.source.status.is_some()));
        features
    }

    /// Valid settings in pools, classes, profiles, buffers and overlays that would not take effect.
    pub fn unsupported(&self, pools: &[Pool]) -> Vec<String> {
        let about = |kind: &'static str, name: String| move |message: String| format!("{kind} {name}: {message}");
        let mut messages = Vec::new();
        for pool in pools {
            messages.extend(pool.ignored_fields().into_iter().map(about("NodePool", pool.name.clone())));
        }
        for pool in pools {
            messages.extend(pool.unguarded_reboots().map(about("NodePool", pool.name.clone())));
        }
        for class in self.classes.values() {
            let ignored = class.spec.launch_blocker().into_iter().chain(class.spec.ignored_fields());
            messages.extend(ignored.map(about("EC2NodeClass", class.name_any())));
        }
        for profile in self.profiles.values() {
            let ignored = self.profile_problems(profile, pools).into_iter().chain(self.profile_duties(profile, pools));
            messages.extend(ignored.map(about("NodeProfile", profile.name_any())));
        }
        for buffer in self.buffers.values() {
            let problem = match self.features.capacity_buffer {
                true => self.resolve_buffer(buffer).err().map(|it| format!("it keeps no room: {}", it.message)),
                false => Some(Features::is_off(Features::CAPACITY_BUFFER)),
            };
            let id = format!("{}/{}", buffer.namespace().unwrap_or_default(), buffer.name_any());
            messages.extend(problem.map(about("CapacityBuffer", id)));
        }
        let refused = self.refused_overlays();
        for name in self.overlays.values().map(|row| row.source.name_any()) {
            let problem = match self.features.node_overlay {
                true => refused.get(&name).map(|(_, why)| format!("it is left out: {why}")),
                false => Some(Features::is_off(Features::NODE_OVERLAY)),
            };
            messages.extend(problem.map(about("NodeOverlay", name)));
        }
        for (name, (_, why)) in self.refused_discounts(pools, Timestamp::now()) {
            messages.push(about("Discount", name)(format!("list prices apply: {why}")));
        }
        messages
    }
}
