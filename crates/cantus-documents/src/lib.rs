//! Documents that a cantus agent answers from and cites, kept in any memory.
//!
//! A file is read into sections, one for each heading and page, and a section is cut into chunks.
//! Each chunk is an entry of the memory. So is a record of each document, by which the next sync
//! knows what has changed.

mod chunk;
mod documents;
mod outline;
mod read;
mod report;
mod store;
mod sync;

use cantus_core::memory::{MemoryError, MemoryErrorKind};

pub use self::{
    documents::{Documents, NewText},
    report::{SkipCause, Skipped, SyncProgress, SyncReport},
    sync::FolderSync,
};

type Result<T, E = MemoryError> = std::result::Result<T, E>;

fn invalid(message: String) -> MemoryError {
    MemoryError::new(MemoryErrorKind::Invalid, message)
}

/// Does `work` off the async runtime.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| {
        MemoryError::new(MemoryErrorKind::Unavailable, error.to_string()).with_source(error)
    })?
}
