//! Reads the events that EventBridge puts on the interruption queue.

use serde_json::Value;
use tenon_provider::{Delivery, Notice, NoticeKind};

/// Empty for an event that asks nothing of a node, and for text that is no event.
pub fn notices(body: &str) -> Vec<Notice> {
    let event: Value = serde_json::from_str(body).unwrap_or_default();
    let detail = &event["detail"];
    let notice = |id: &Value, kind| Some(Notice { instance_id: id.as_str()?.to_owned(), kind });
    let kind = match (text(&event["source"]), text(&event["detail-type"])) {
        ("aws.ec2", "EC2 Spot Instance Interruption Warning") => NoticeKind::SpotInterruption,
        ("aws.ec2", "EC2 Instance Rebalance Recommendation") => NoticeKind::RebalanceRecommendation,
        ("aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning") => NoticeKind::ScheduledChange,
        ("aws.ec2", "EC2 Instance State-change Notification")
            if ["stopping", "stopped", "shutting-down", "terminated"].contains(&text(&detail["state"])) =>
        {
            NoticeKind::Stopping
        }
        ("aws.health", "AWS Health Event")
            if detail["service"] == "EC2" && detail["eventTypeCategory"] == "scheduledChange" =>
        {
            let entities = detail["affectedEntities"].as_array().into_iter().flatten();
            return entities.filter_map(|entity| notice(&entity["entityValue"], NoticeKind::ScheduledChange)).collect();
        }
        _ => return Vec::new(),
    };
    notice(&detail["instance-id"], kind).into_iter().collect()
}

pub fn delivery(body: &str) -> Delivery {
    let event: Value = serde_json::from_str(body).unwrap_or_default();
    let message_type = match notices(body).first().map(|notice| notice.kind) {
        Some(NoticeKind::Stopping) if !text(&event["detail"]["state"]).starts_with("stop") => "instance_terminated",
        Some(NoticeKind::ScheduledChange) if event["source"] == "aws.ec2" => "capacity_reservation_interrupted",
        kind => kind.map_or("no_op", NoticeKind::message_type),
    };
    Delivery { message_type, sent: text(&event["time"]).parse().ok() }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
