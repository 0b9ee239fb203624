use cantus_core::memory::{MemoryError, MemoryErrorKind};
use deadpool_postgres::PoolError;

/// An error that does not name the server yet.
pub struct PostgresError {
    pub(super) kind: MemoryErrorKind,
    pub(super) why: String,
    pub(super) source: Option<tokio_postgres::Error>,
}

impl PostgresError {
    pub(super) fn new(kind: MemoryErrorKind, why: String) -> Self {
        Self { kind, why, source: None }
    }

    pub(super) fn at(self, address: &str) -> MemoryError {
        let error = MemoryError::new(self.kind, format!("{address}: {}", self.why));
        self.source.into_iter().fold(error, MemoryError::with_source)
    }
}

impl From<tokio_postgres::Error> for PostgresError {
    fn from(error: tokio_postgres::Error) -> Self {
        let why = match (error.as_db_error(), std::error::Error::source(&error)) {
            (Some(reported), _) => reported.message().to_owned(),
            (None, Some(cause)) => format!("{error}: {cause}"),
            (None, None) => error.to_string(),
        };
        // By the classes in the appendix "PostgreSQL Error Codes".
        let kind = match error.code().map_or("", |state| state.code()) {
            code if code.starts_with("28") || code == "42501" => MemoryErrorKind::Authentication,
            code if code.starts_with("3D") || code.starts_with("3F") => MemoryErrorKind::Invalid,
            code if code.starts_with("42") => MemoryErrorKind::Incompatible,
            _ if why.ends_with("password missing") => MemoryErrorKind::Authentication,
            _ => MemoryErrorKind::Unavailable,
        };
        Self { kind, why, source: Some(error) }
    }
}

impl From<PoolError> for PostgresError {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => error.into(),
            other => Self::new(MemoryErrorKind::Unavailable, other.to_string()),
        }
    }
}

impl From<MemoryError> for PostgresError {
    fn from(error: MemoryError) -> Self {
        Self::new(error.kind(), error.message().to_owned())
    }
}
