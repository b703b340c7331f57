//! Names the valid settings that would not take effect.

use kube::ResourceExt;
use tenon_model::Pool;

use crate::store::Cluster;

impl Cluster {
    /// Valid settings in pools, classes and profiles that would not take effect.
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
        messages
    }
}
