/// Why a connection could not be made, or a registry could not be served.
///
/// It holds its causes as text, since the errors of the HTTP client may show a URL's secrets.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct McpError {
    kind: McpErrorKind,
    message: String,
}

impl McpError {
    pub(crate) fn new(kind: McpErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// What a caller can do about it.
    pub fn kind(&self) -> McpErrorKind {
        self.kind
    }
}

/// An [`McpError`], by what a caller can do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum McpErrorKind {
    /// A URL, a header, a name in the allow-list or the registry is wrong, so a retry will not
    /// help.
    Invalid,
    /// The server wants a token, or another one.
    Authentication,
    /// The server cannot be started or reached, or the port cannot be bound.
    Unavailable,
    /// The server did not answer in time.
    Timeout,
    /// The peer broke the protocol, or shares no version of it.
    Protocol,
}
