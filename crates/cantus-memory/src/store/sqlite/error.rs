use std::{io, path::Path};

use cantus_core::memory::{MemoryError, MemoryErrorKind};
use rusqlite::ErrorCode;

/// An error that does not name the file yet.
pub(super) enum SqliteError {
    Sqlite(rusqlite::Error),
    Content(MemoryError),
    CannotOpen(io::Error),
    Io(io::Error),
    InUse,
}

impl From<rusqlite::Error> for SqliteError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl From<MemoryError> for SqliteError {
    fn from(error: MemoryError) -> Self {
        Self::Content(error)
    }
}

impl From<io::Error> for SqliteError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl SqliteError {
    pub(super) fn at(self, path: &Path) -> MemoryError {
        use MemoryErrorKind::{InUse, Incompatible, Unavailable};
        let named = |kind, why: &str| MemoryError::new(kind, format!("{}: {why}", path.display()));
        let in_use = || named(InUse, "it is in use by another memory, in this process or another");
        let cannot_open =
            || named(Unavailable, "cannot open it as a file; is its folder there, and writable?");
        match self {
            Self::Content(error) => named(error.kind(), error.message()),
            Self::CannotOpen(error) => cannot_open().with_source(error),
            Self::Io(error) => named(Unavailable, &error.to_string()).with_source(error),
            Self::InUse => in_use(),
            Self::Sqlite(error) => match error.sqlite_error_code() {
                Some(ErrorCode::DatabaseBusy) => in_use(),
                Some(ErrorCode::NotADatabase) => named(Incompatible, "it is not a cantus memory"),
                Some(ErrorCode::CannotOpen) => cannot_open(),
                Some(ErrorCode::DatabaseCorrupt | ErrorCode::Unknown) | None => {
                    named(Incompatible, &format!("it is damaged: {error}"))
                }
                Some(_) => named(Unavailable, &error.to_string()),
            }
            .with_source(error),
        }
    }
}

/// Whether a write may have failed for lack of space. A quota or a size limit is an I/O error.
pub(super) fn may_be_disk_full(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure))
}
