//! The calls that the controller makes to a cloud.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;

use crate::setup::NodeSetup;
use crate::{Instance, InstanceType, Labels, Message, OfferingId, Taint, Terms};

#[async_trait]
pub trait Provider: Send + Sync {
    /// The custom resource that configures this cloud's nodes.
    type Class: Sync;
    /// What that resource's status records of the things its selectors found.
    type ClassStatus;

    async fn resolve(&self, class: &Self::Class) -> Result<ResolvedClass<Self::ClassStatus>, ProviderError>;

    /// The same, with what in the answer is only a guess.
    async fn resolve_with_guesses(
        &self,
        class: &Self::Class,
    ) -> Result<(ResolvedClass<Self::ClassStatus>, Guesses), ProviderError> {
        Ok((self.resolve(class).await?, Guesses::default()))
    }

    /// What the last `resolve` and the launches since have shown. It asks the cloud nothing.
    fn terms(&self, _class: &Self::Class) -> Terms {
        Terms::default()
    }

    /// Asks whether a launch would be taken, and launches nothing. Only a definite refusal is an error.
    async fn try_out(&self, _class: &Self::Class, _request: &LaunchRequest) -> Result<(), ProviderError> {
        Ok(())
    }

    /// How long an answer from `resolve` stays good.
    fn refresh_interval(&self) -> Duration {
        Duration::from_secs(60)
    }

    /// Removes what was created for a class that is being deleted, and has no instance left.
    async fn release(&self, _class: &Self::Class) -> Result<(), ProviderError> {
        Ok(())
    }

    /// Launches one instance. Repeating a request must return the same instance, not a second one.
    async fn launch(&self, class: &Self::Class, request: &LaunchRequest) -> Result<Instance, ProviderError>;

    /// Whether a batch may have more than one claim.
    fn merges_launches(&self) -> bool {
        false
    }

    /// Launches up to `batch.size` instances. Repeating a batch must return the same instances, not more.
    async fn launch_batch(&self, class: &Self::Class, request: &LaunchRequest, _batch: &Batch) -> Launched {
        self.launch(class, request).await.map_or_else(Launched::from, Launched::from)
    }

    /// Gives a nameless instance its claim's name.
    async fn name(&self, _provider_id: &str, _claim_name: &str) -> Result<(), ProviderError> {
        Ok(())
    }

    /// Removes what past launches needed and no longer do.
    async fn tidy(&self) -> Result<(), ProviderError> {
        Ok(())
    }

    /// Every instance that was launched for a claim of this cluster and that is not yet terminated.
    /// A new instance may be missing for a few minutes.
    async fn list(&self) -> Result<Vec<Instance>, ProviderError>;

    /// `None` means that the cloud does not know the instance, which may be true of a new one.
    async fn get(&self, provider_id: &str) -> Result<Option<Instance>, ProviderError>;

    /// Starts termination. Safe to repeat, and not an error for an unknown instance.
    async fn terminate(&self, provider_id: &str) -> Result<(), ProviderError>;

    /// Waits a while for messages about instances. Never returns where there is no queue.
    async fn receive(&self) -> Result<Vec<Message>, ProviderError> {
        std::future::pending().await
    }

    /// Says that a message has been acted on.
    async fn acknowledge(&self, _receipt: &str) -> Result<(), ProviderError> {
        Ok(())
    }

    /// Of a message that the last call to `receive` returned.
    fn delivery(&self, _receipt: &str) -> Option<crate::Delivery> {
        None
    }
}

#[derive(Clone, Debug)]
pub struct ResolvedClass<Status> {
    pub instance_types: Vec<InstanceType>,
    pub status: Status,
}

/// What the cloud has not told. A guess is good enough to launch by, and not to evict by.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Guesses {
    /// The cloud may offer types that the list lacks.
    pub may_lack_types: bool,
    /// The offerings whose prices are estimates, where real ones are to be expected.
    pub prices: BTreeSet<OfferingId>,
}

/// In a merged launch, the claim is the first of the batch.
#[derive(Clone, Debug, Default)]
pub struct LaunchRequest {
    pub claim_name: String,
    pub claim_uid: String,
    /// Counts definite failures, each of which spends the idempotency token.
    pub attempt: u32,
    pub node_pool: String,
    /// Acceptable offerings, best first, all of one capacity type. Never empty.
    pub offerings: Vec<OfferingId>,
    /// Labels that hold whichever offering is launched.
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub setup: NodeSetup,
    /// The extended resources that its pods ask for, some of which must be attached at launch.
    pub devices: Vec<String>,
}

/// Identical claims that are launched by one call.
#[derive(Clone, Debug)]
pub struct Batch {
    /// At most 64 ASCII characters. A definite failure spends it.
    pub id: String,
    pub size: usize,
    /// Whether the cloud may have seen this batch before.
    pub is_repeat: bool,
}

impl Batch {
    /// Named for the attempt of its first claim.
    pub fn new(claim_uid: &str, attempt: u32, size: usize) -> Self {
        Self { id: format!("{claim_uid}-{attempt}"), size, is_repeat: false }
    }
}

/// A launch can succeed and fail at once.
#[derive(Clone, Debug, Default)]
pub struct Launched {
    pub instances: Vec<Instance>,
    /// What went wrong on the way, and so why there may be fewer instances than claims.
    pub problem: Option<ProviderError>,
}

impl From<ProviderError> for Launched {
    fn from(problem: ProviderError) -> Self {
        Self { instances: Vec::new(), problem: Some(problem) }
    }
}

impl From<Instance> for Launched {
    fn from(instance: Instance) -> Self {
        Self { instances: vec![instance], problem: None }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ProviderError {
    /// These offerings should be avoided for a while. Any others are worth trying at once.
    #[error("no capacity: {message}")]
    NoCapacity { offerings: Vec<OfferingId>, message: String },
    /// Something that a class names does not exist. `condition` is the one that this makes False.
    #[error("{message}")]
    NotFound { condition: &'static str, message: String },
    /// The call definitely did nothing.
    #[error("{0}")]
    Refused(String),
    /// The call may have taken effect. Only an identical request is safe to send next.
    #[error("{0}")]
    Uncertain(String),
}
