use std::{error::Error, fmt, sync::Arc};

/// Why a memory could not remember, recall or forget.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{kind}: {message}")]
pub struct MemoryError {
    kind: MemoryErrorKind,
    message: String,
    source: Option<Arc<dyn Error + Send + Sync>>,
}

impl MemoryError {
    /// An error whose message names the cause. It must hold no password.
    pub fn new(kind: MemoryErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), source: None }
    }

    /// Adds the cause.
    #[must_use]
    pub fn with_source(self, source: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self { source: Some(source.into().into()), ..self }
    }

    /// What a caller can do about it.
    pub fn kind(&self) -> MemoryErrorKind {
        self.kind
    }

    /// What went wrong, without the kind.
    pub fn message(&self) -> &str {
        &self.message
    }
}

/// A [`MemoryError`], by what a caller can do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryErrorKind {
    /// An entry, a line to import or a setting is wrong: mend it.
    Invalid,
    /// Another memory holds the store: close that one, or share it.
    InUse,
    /// The store is not ours, is damaged, is of a newer format or holds another model's vectors:
    /// open another.
    Incompatible,
    /// The server refused the user or password: mend them.
    Authentication,
    /// The disk or the server failed: try again later.
    Unavailable,
    /// The embedder or the reranker could not load or run. No entry is lost: try again.
    Model,
    /// This memory, or its server, lacks something that the call needs.
    Unsupported,
}

impl fmt::Display for MemoryErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Invalid => "invalid input to memory",
            Self::InUse => "memory in use",
            Self::Incompatible => "incompatible memory store",
            Self::Authentication => "memory store refused the login",
            Self::Unavailable => "memory store unavailable",
            Self::Model => "memory's model failed",
            Self::Unsupported => "unsupported by this memory",
        })
    }
}
