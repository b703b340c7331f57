//! What kube-scheduler says of a pod that can only run on one node. It has only words for this.

/// The first filter that the node failed. Taints and ports come before room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SchedulerRefusal {
    NoRoom,
    Taint,
    Unknown,
}

impl SchedulerRefusal {
    pub fn parse(message: &str) -> Self {
        // What follows is about the pods that it could not preempt.
        let filters = message.split("preemption:").next().unwrap_or_default();
        if filters.contains("Insufficient ") || filters.contains("Too many pods") {
            Self::NoRoom
        } else if filters.contains("taint") {
            Self::Taint
        } else {
            Self::Unknown
        }
    }
}
