//! What the controller has noticed for itself, which no object records.

/// What a kubelet's lease says of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LeaseState {
    /// It has not been watched for long enough, or has only just come back.
    #[default]
    Unproven,
    Steady,
    Stale,
}

/// Where the cloud says that an instance is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Network {
    pub subnet: Option<String>,
    pub security_groups: Vec<String>,
}
