use std::{error::Error, fmt, sync::Arc};

use cantus_core::memory::{MemoryError, MemoryErrorKind};

/// Why a chat could not be read or changed.
#[derive(Clone, Debug)]
pub struct ChatError {
    kind: ChatErrorKind,
    message: String,
    source: Option<Arc<dyn Error + Send + Sync>>,
}

/// A [`ChatError`], by what a caller can do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChatErrorKind {
    /// Someone else has the chat's turn.
    Busy,
    /// There is no such chat or run.
    NotFound,
    /// An id, a title or a URL is malformed or too long.
    Invalid,
    /// The store cannot be reached or written, or another process holds its file.
    Unavailable,
    /// The store is damaged, holds something else, or was written by a newer release.
    Incompatible,
}

impl ChatError {
    pub(crate) fn new(kind: ChatErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string(), source: None }
    }

    pub(crate) fn busy() -> Self {
        Self::new(ChatErrorKind::Busy, "another message or approval has the chat's turn")
    }

    pub(crate) fn no_such(what: impl fmt::Display) -> Self {
        Self::new(ChatErrorKind::NotFound, format!("there is no {what}"))
    }

    pub(crate) fn damaged(why: impl fmt::Display) -> Self {
        Self::new(ChatErrorKind::Incompatible, format!("the stored chat is damaged: {why}"))
    }

    pub(crate) fn unavailable(error: impl Error + Send + Sync + 'static) -> Self {
        let base = Self::new(ChatErrorKind::Unavailable, &error);
        Self { source: Some(Arc::new(error)), ..base }
    }

    /// Files and servers are opened as a memory's are, and fail as those do.
    #[cfg_attr(not(any(feature = "postgres", feature = "sqlite")), expect(dead_code))]
    pub(crate) fn of_database(error: MemoryError) -> Self {
        let kind = match error.kind() {
            MemoryErrorKind::Invalid => ChatErrorKind::Invalid,
            MemoryErrorKind::Incompatible => ChatErrorKind::Incompatible,
            _ => ChatErrorKind::Unavailable,
        };
        Self { kind, message: error.message().to_owned(), source: Some(Arc::new(error)) }
    }

    /// What a caller can do about it.
    pub fn kind(&self) -> ChatErrorKind {
        self.kind
    }
}

impl fmt::Display for ChatError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for ChatError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.source.as_deref()?.source()
    }
}
