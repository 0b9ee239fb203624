use std::{fmt::Display, io, path::PathBuf};

/// Why a model's file could not be found or downloaded. The message names the model, the file and
/// the cause.
#[derive(Debug, thiserror::Error)]
#[error("cannot get {file} of {model}: {cause}")]
pub struct HubError {
    model: String,
    file: String,
    cause: ErrorCause,
}

impl HubError {
    pub(crate) fn new(model: &impl Display, file: &str, cause: ErrorCause) -> Self {
        Self { model: model.to_string(), file: file.to_owned(), cause }
    }

    /// Whether the network, the hub or the disk failed, so that a later attempt may succeed.
    pub fn may_pass(&self) -> bool {
        self.cause.is_transient() || matches!(self.cause, ErrorCause::Disk(..))
    }

    /// Whether the hub wants a token, or another one.
    pub fn is_denied(&self) -> bool {
        matches!(self.cause, ErrorCause::Denied(_))
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ErrorCause {
    #[error("there is no such file")]
    NotFound,
    #[error("there is no such folder")]
    NoFolder,
    #[error("the hub has no such repository or revision")]
    NoRepository,
    #[error("it is not cached, and HF_HUB_OFFLINE is set")]
    Offline,
    #[error("{0:?} is no valid name on the hub, where a model is owner/name")]
    BadName(String),
    #[error("the hub refused (HTTP {0}): check the name, and set HF_TOKEN for a gated model")]
    Denied(u16),
    #[error("the hub answered HTTP {0}")]
    Status(u16),
    #[error("the server named no commit, so it is no model hub: check HF_ENDPOINT")]
    NoCommit,
    #[error("the connection failed ({0}): check the network, or set HF_ENDPOINT to a mirror")]
    Network(#[from] ureq::Error),
    #[error("cannot write {0}: {1}")]
    Disk(PathBuf, io::Error),
}

impl ErrorCause {
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Self::Network(_) | Self::Status(408 | 429 | 500..))
    }

    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self, Self::Denied(_) | Self::Status(400..)) && !self.is_transient()
    }
}
