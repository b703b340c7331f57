//! The releases of Kubernetes that Tenon is tested on.

use std::ops::RangeInclusive;

const SUPPORTED_MINORS: RangeInclusive<u32> = 30..=34;

/// Only a warning: a cluster that was upgraded under Tenon still needs nodes.
pub fn warn_if_unsupported(minor: Option<u32>) {
    if !minor.is_some_and(|minor| SUPPORTED_MINORS.contains(&minor)) {
        let found = minor.map_or_else(|| "an unknown release".to_owned(), |minor| format!("1.{minor}"));
        let (oldest, newest) = SUPPORTED_MINORS.into_inner();
        tracing::warn!("this release supports Kubernetes 1.{oldest} to 1.{newest}, and the cluster runs {found}");
    }
}
