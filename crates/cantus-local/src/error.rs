use std::{fmt::Display, io, path::PathBuf};

use cantus_core::model::{ModelError, ModelErrorKind};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Hub(#[from] cantus_hub::HubError),
    #[error("cannot read {0}: {1}")]
    Read(PathBuf, String),
    #[error("cannot write {0}: {1}; set CANTUS_CACHE to a folder with room")]
    Write(PathBuf, io::Error),
    #[error("the model's files are not valid: {0}")]
    Invalid(String),
    #[error("a local model cannot take {0}")]
    Unsupported(String),
    #[error("{0}")]
    Request(String),
    #[error("the prompt has at least {tokens} tokens, and the context holds {context}")]
    TooLong { tokens: usize, context: usize },
    #[error("the model kept writing a call that fails its check: {0}")]
    BadCall(String),
    #[error("the caller went away")]
    Cancelled,
    #[error("the engine failed: {0}")]
    Internal(String),
}

impl Error {
    /// For `map_err`, where reading `path` failed.
    pub(crate) fn reading<E: Display>(path: impl Into<PathBuf>) -> impl Fn(E) -> Self {
        let path = path.into();
        move |error| Self::Read(path.clone(), first_line(error))
    }

    pub(crate) fn invalid(error: impl Display) -> Self {
        Self::Invalid(first_line(error))
    }

    pub(crate) fn internal(error: impl Display) -> Self {
        Self::Internal(first_line(error))
    }

    pub(crate) fn into_model_error(self, model: &str) -> ModelError {
        let kind = match &self {
            Self::Hub(error) if error.is_denied() => ModelErrorKind::Authentication,
            Self::Hub(error) if error.may_pass() => ModelErrorKind::Unavailable,
            Self::Unsupported(_) => ModelErrorKind::Unsupported,
            Self::Hub(_) | Self::Read(..) | Self::Invalid(_) | Self::Request(_) => {
                ModelErrorKind::InvalidRequest
            }
            Self::TooLong { .. } => ModelErrorKind::ContextTooLong,
            Self::BadCall(_) => ModelErrorKind::InvalidReply,
            Self::Write(..) | Self::Cancelled | Self::Internal(_) => ModelErrorKind::Unavailable,
        };
        ModelError::new(kind, format!("{model}: {self}"))
    }
}

/// candle and llguidance append backtraces and dumps to their messages.
pub(crate) fn first_line(error: impl Display) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}
