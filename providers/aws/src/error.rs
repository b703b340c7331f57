//! Sorts SDK errors by whether the call may have taken effect.

use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use tenon_provider::ProviderError;

pub const FORBIDDEN: &str = "UnauthorizedOperation";
pub const THROTTLING: [&str; 4] = ["RequestLimitExceeded", "Throttling", "ThrottlingException", "RequestThrottled"];

#[derive(Clone, Debug)]
pub struct CallError {
    /// Empty when AWS did not answer.
    pub code: String,
    pub message: String,
    pub is_definite: bool,
}

impl CallError {
    pub fn new<E>(action: &str, error: &SdkError<E>) -> Self
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let code = error.code().unwrap_or_default().to_owned();
        let message = if code.is_empty() {
            let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
            causes.fold(action.to_owned(), |text, cause| format!("{text}: {cause}"))
        } else {
            format!("{action}: {code}: {}", error.message().unwrap_or_default())
        };
        let is_rejected = error.raw_response().is_some_and(|response| response.status().is_client_error());
        // A retry that is throttled, or that finds the first attempt still at work, says nothing of how that ends.
        let is_open = THROTTLING.contains(&code.as_str()) || code == "IdempotentCallInProgress";
        Self { is_definite: is_rejected && !is_open, code, message }
    }
}

impl From<CallError> for ProviderError {
    fn from(error: CallError) -> Self {
        if error.is_definite { Self::Refused(error.message) } else { Self::Uncertain(error.message) }
    }
}

/// Turns the errors that have one of these codes into `None`.
pub fn unless<T>(codes: &[&str], result: Result<T, CallError>) -> Result<Option<T>, CallError> {
    match result {
        Err(error) if codes.contains(&error.code.as_str()) => Ok(None),
        other => other.map(Some),
    }
}
