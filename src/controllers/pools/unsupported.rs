//! Warns on each object of a kind that Tenon does not honour.

use std::sync::Arc;
use std::time::Duration;

use tenon_cluster::watch::unsupported::KINDS;

use crate::requests::timed;
use crate::shared::context::Context;

const INTERVAL: Duration = Duration::from_secs(5 * 60);

pub async fn run(context: Arc<Context>) {
    loop {
        for kind in &KINDS {
            match timed(kind.list(&context.client)).await {
                Ok(found) => found.into_iter().for_each(|one| context.events.warning(one, "Unsupported", kind.message)),
                Err(error) => tracing::warn!("could not look for {} objects: {error:#}", kind.name),
            }
        }
        tokio::time::sleep(INTERVAL).await;
    }
}
