//! Sorts SDK errors by whether the call may have taken effect.

use aws_sdk_ec2::error::{DisplayErrorContext, ProvideErrorMetadata, SdkError};
use tenon_provider::ProviderError;

pub fn classify<E>(action: &str, error: &SdkError<E>) -> ProviderError
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    let message = match error.code() {
        Some(code) => format!("{action}: {code}: {}", error.message().unwrap_or_default()),
        None => format!("{action}: {}", DisplayErrorContext(error)),
    };
    let rejected = error.raw_response().is_some_and(|response| response.status().is_client_error());
    // A throttled retry says nothing about the attempt before it.
    if rejected && error.code() != Some("RequestLimitExceeded") {
        ProviderError::Refused(message)
    } else {
        ProviderError::Uncertain(message)
    }
}
