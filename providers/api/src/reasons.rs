//! Karpenter's reasons for a class that fails validation. A message carries its reason at its end.

use std::fmt::Display;

pub const INVALID_KUBELET: &str = "InvalidKubeletConfiguration";
pub const UNSUPPORTED_KUBELET: &str = "UnsupportedKubeletConfiguration";
pub const EXPRESSIONS_DISABLED: &str = "KubeletExpressionsDisabled";
pub const INVALID_EXPRESSION: &str = "KubeletExpressionInvalid";
pub const FAILED_EXPRESSION: &str = "KubeletExpressionEvaluationFailed";
pub const USER_DATA_TOO_LARGE: &str = "UserDataSizeLimitExceeded";
pub const NO_PROFILE: &str = "InstanceProfileNotFound";
pub const NO_PLACEMENT_GROUP: &str = "PlacementGroupNotFound";
pub const UNRESOLVED_PLACEMENT_GROUP: &str = "PlacementGroupResolutionFailed";

pub fn with_reason(reason: &str, message: impl Display) -> String {
    format!("{message} [{reason}]")
}

pub fn reason_of(message: &str) -> Option<&str> {
    let (_, reason) = message.strip_suffix(']')?.rsplit_once(" [")?;
    (reason.starts_with(|c: char| c.is_ascii_uppercase()) && reason.chars().all(|c| c.is_ascii_alphabetic()))
        .then_some(reason)
}
