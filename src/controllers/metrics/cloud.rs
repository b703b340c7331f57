//! Counts the calls to the cloud, and the notices that come from it.

use std::time::Instant;

use k8s_openapi::jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use tenon_provider::{Delivery, Message, NoticeKind, ProviderError};

use super::{Counters, Histograms, add, histogram, histograms, labels};

pub struct CloudMetrics {
    errors: Counters,
    call_time: Histograms,
    received: Counters,
    deleted: Counter,
    queue_time: Histogram,
    unhealthy: Counters,
}

impl CloudMetrics {
    pub(super) fn new(registry: &mut Registry) -> Self {
        let mut counters = |name: &str, help: &str| add(registry, name, help, Counters::default());
        Self {
            errors: counters("karpenter_cloudprovider_errors", "Calls to the cloud that failed"),
            received: counters("karpenter_interruption_received_messages", "Messages from the interruption queue"),
            unhealthy: counters("karpenter_interruption_instance_status_unhealthy", "Notices from EC2's status checks"),
            deleted: add(
                registry,
                "karpenter_interruption_deleted_messages",
                "Messages acted on and deleted",
                Counter::default(),
            ),
            call_time: add(
                registry,
                "karpenter_cloudprovider_duration_seconds",
                "How long calls to the cloud took",
                histograms(),
            ),
            queue_time: add(
                registry,
                "karpenter_interruption_message_queue_duration_seconds",
                "From an event to its handling",
                histogram(),
            ),
        }
    }

    /// `method` is what Karpenter calls it.
    pub async fn call<T>(
        &self,
        method: &str,
        call: impl Future<Output = Result<T, ProviderError>>,
    ) -> Result<T, ProviderError> {
        let (started, outcome) = (Instant::now(), call.await);
        self.count_call(method, started, outcome.as_ref().err());
        outcome
    }

    pub fn count_call(&self, method: &str, started: Instant, problem: Option<&ProviderError>) {
        let mut call = labels([("method", method), ("provider", "aws")]);
        self.call_time.get_or_create(&call).observe(started.elapsed().as_secs_f64());
        let error = match problem {
            Some(ProviderError::NoCapacity { .. }) => "InsufficientCapacityError",
            Some(ProviderError::NotFound { .. }) => "NodeClassNotReadyError",
            _ => "",
        };
        call.push(("error", error.to_owned()));
        self.errors.get_or_create(&call).inc_by(problem.is_some().into());
    }

    /// A message with no receipt is from the status checks.
    pub fn count_message(&self, message: &Message, delivery: Option<Delivery>) {
        if message.receipt.is_empty() {
            for notice in &message.notices {
                let category = if notice.kind == NoticeKind::Impaired { "InstanceStatus" } else { "EventStatus" };
                self.unhealthy.get_or_create(&labels([("category", category)])).inc();
            }
            return;
        }
        let of_notice = || message.notices.first().map_or("no_op", |notice| notice.kind.message_type());
        let message_type = delivery.map_or_else(of_notice, |delivery| delivery.message_type);
        self.received.get_or_create(&labels([("message_type", message_type)])).inc();
        if let Some(sent) = delivery.and_then(|delivery| delivery.sent) {
            self.queue_time.observe(Timestamp::now().duration_since(sent).as_secs_f64().max(0.0));
        }
    }

    pub fn count_deletion(&self, message: &Message) {
        self.deleted.inc_by((!message.receipt.is_empty()).into());
    }
}
