use std::{error::Error, fmt, sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Why a model gave no reply.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{kind}: {message}")]
pub struct ModelError {
    kind: ModelErrorKind,
    message: String,
    status: Option<u16>,
    retry_after: Option<Duration>,
    source: Option<Arc<dyn Error + Send + Sync>>,
}

impl ModelError {
    /// An error with the server's own words, or ours. They must hold no key.
    pub fn new(kind: ModelErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), status: None, retry_after: None, source: None }
    }

    /// Adds the HTTP status.
    #[must_use]
    pub fn with_status(self, status: u16) -> Self {
        Self { status: Some(status), ..self }
    }

    /// Adds how long the server asked callers to wait.
    #[must_use]
    pub fn with_retry_after(self, delay: Duration) -> Self {
        Self { retry_after: Some(delay), ..self }
    }

    /// Adds the cause.
    #[must_use]
    pub fn with_source(self, source: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self { source: Some(source.into().into()), ..self }
    }

    /// What a caller can do about it.
    pub fn kind(&self) -> ModelErrorKind {
        self.kind
    }

    /// The server's own words, or ours.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The HTTP status, if there was one.
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    /// How long the server asked callers to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }
}

/// A [`ModelError`], by what a caller can do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ModelErrorKind {
    /// The key is missing, wrong or not allowed: mend it.
    Authentication,
    /// Too many requests: wait.
    Rate,
    /// The account's allowance is spent: waiting a little will not help.
    Quota,
    /// The prompt is past the model's context: shorten it.
    ContextTooLong,
    /// The model or a filter declined the request: ask something else.
    Refused,
    /// The model cannot be reached or loaded: try later, or another model.
    Unavailable,
    /// The model cannot take something in the request, such as an image: leave it out.
    Unsupported,
    /// The request or a setting is wrong: mend it.
    InvalidRequest,
    /// The reply broke the protocol.
    InvalidReply,
}

impl fmt::Display for ModelErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Authentication => "authentication failed",
            Self::Rate => "rate limit reached",
            Self::Quota => "quota spent",
            Self::ContextTooLong => "context too long",
            Self::Refused => "refused",
            Self::Unavailable => "model unavailable",
            Self::Unsupported => "unsupported",
            Self::InvalidRequest => "invalid request",
            Self::InvalidReply => "invalid reply",
        })
    }
}
