//! Notices about instances, from the interruption queue and from EC2's status checks.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use aws_sdk_ec2::types::{InstanceStatus, StatusType};
use k8s_openapi::jiff::Timestamp;
use tenon_ec2::interruption;
use tenon_provider::{Delivery, Message, Notice, NoticeKind, ProviderError};
use tokio::sync::OnceCell;
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::account::{Account, LONG_POLL, filter};
use crate::error::CallError;
use crate::lock;

/// A check that has failed for less may be a reboot.
const IMPAIRED_SECONDS: i64 = 120;
const EVENT_CODES: [&str; 5] =
    ["instance-reboot", "instance-retirement", "instance-stop", "system-maintenance", "system-reboot"];

pub struct Notices {
    account: Arc<Account>,
    queue: Option<String>,
    queue_url: OnceCell<String>,
    status_poll: Duration,
    next_status_poll: Mutex<Instant>,
    /// The poll that is under way. EC2 may be slow, and the queue cannot wait for it.
    polling: tokio::sync::Mutex<JoinSet<Result<Vec<Notice>, CallError>>>,
    /// Of the last messages that were read, by receipt.
    deliveries: Mutex<HashMap<String, Delivery>>,
}

impl Notices {
    pub fn new(account: Arc<Account>, queue: Option<String>, status_poll: Duration) -> Self {
        Self {
            account,
            queue,
            queue_url: OnceCell::new(),
            status_poll,
            next_status_poll: Mutex::new(Instant::now()),
            polling: Default::default(),
            deliveries: Mutex::default(),
        }
    }

    pub async fn receive(&self) -> Result<Vec<Message>, ProviderError> {
        let mut polling = self.polling.lock().await;
        let due = *lock(&self.next_status_poll);
        if self.queue.is_none() {
            tokio::time::sleep_until(due).await;
        }
        if polling.is_empty() && Instant::now() >= due {
            polling.spawn(poll_status(self.account.clone()));
        }
        let polled = if self.queue.is_some() { polling.try_join_next() } else { polling.join_next().await };
        let Some(polled) = polled else {
            return self
                .read_queue(due.saturating_duration_since(Instant::now()).clamp(Duration::from_secs(1), LONG_POLL))
                .await;
        };
        *lock(&self.next_status_poll) = Instant::now() + self.status_poll;
        let notices = polled.map_err(|error| ProviderError::Uncertain(error.to_string()))??;
        Ok(vec![Message { receipt: String::new(), notices }])
    }

    pub async fn acknowledge(&self, receipt: &str) -> Result<(), ProviderError> {
        if !receipt.is_empty() {
            let request = self.account.sqs.delete_message().queue_url(self.queue_url().await?).receipt_handle(receipt);
            self.account.call("DeleteMessage", request.send()).await?;
        }
        Ok(())
    }

    pub fn delivery(&self, receipt: &str) -> Option<Delivery> {
        lock(&self.deliveries).get(receipt).copied()
    }

    async fn queue_url(&self) -> Result<&String, CallError> {
        let look_up = || async {
            let request = self.account.sqs.get_queue_url().set_queue_name(self.queue.clone());
            Ok(self.account.call("GetQueueUrl", request.send()).await?.queue_url.unwrap_or_default())
        };
        self.queue_url.get_or_try_init(look_up).await
    }

    async fn read_queue(&self, wait: Duration) -> Result<Vec<Message>, ProviderError> {
        let request = self.account.sqs.receive_message().queue_url(self.queue_url().await?);
        let request =
            request.max_number_of_messages(10).wait_time_seconds(wait.as_secs() as i32).visibility_timeout(20);
        let received = self.account.call("ReceiveMessage", request.send()).await?.messages.unwrap_or_default();
        let deliveries =
            received.iter().filter_map(|it| Some((it.receipt_handle.clone()?, interruption::delivery(it.body()?))));
        *lock(&self.deliveries) = deliveries.collect();
        let read = |message: aws_sdk_sqs::types::Message| {
            let notices = interruption::notices(message.body().unwrap_or_default());
            Some(Message { receipt: message.receipt_handle?, notices })
        };
        Ok(received.into_iter().filter_map(read).collect())
    }
}

/// Filters are ANDed, so each kind of trouble takes a request of its own.
async fn poll_status(account: Arc<Account>) -> Result<Vec<Notice>, CallError> {
    let mut notices = Vec::new();
    for trouble in [
        filter("instance-status.status", ["impaired"]),
        filter("system-status.status", ["impaired"]),
        filter("event.code", EVENT_CODES),
    ] {
        let pages = account.ec2.describe_instance_status().filters(trouble).into_paginator().page_size(1000);
        let found = account.list("DescribeInstanceStatus", pages.send(), |page| page.instance_statuses).await?;
        notices.extend(found.iter().filter_map(notice));
    }
    Ok(notices)
}

fn notice(status: &InstanceStatus) -> Option<Notice> {
    let mut checks =
        [status.instance_status(), status.system_status()].into_iter().flatten().flat_map(|it| it.details());
    let is_impaired = checks.any(|check| {
        let since = check.impaired_since().map(|since| since.secs());
        check.status() == Some(&StatusType::Failed)
            && since.is_some_and(|since| since <= Timestamp::now().as_second() - IMPAIRED_SECONDS)
    });
    // An event stays listed for a while after it is over, with such a prefix.
    let is_over = |text: &str| text.starts_with("[Completed]") || text.starts_with("[Canceled]");
    let is_scheduled = status.events().iter().any(|event| !event.description().is_some_and(is_over));
    let kind = match (is_impaired, is_scheduled) {
        (true, _) => NoticeKind::Impaired,
        (false, true) => NoticeKind::ScheduledChange,
        (false, false) => return None,
    };
    Some(Notice { instance_id: status.instance_id.clone()?, kind })
}
