//! Copies an open database to a new file.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::Path,
};

use cantus_core::memory::{MemoryError, MemoryErrorKind};

use crate::Result;

/// The bytes on which SQLite takes its locks. They hold no data, and Windows refuses to read them.
const LOCK_BYTES: std::ops::Range<u64> = 1 << 30..(1 << 30) + 512;

pub(crate) fn unsupported() -> MemoryError {
    let message = "only a memory in a SQLite file has a backup; use `export`, or `pg_dump`";
    MemoryError::new(MemoryErrorKind::Unsupported, message)
}

/// Has `fill` write a temporary file, and names it `path` once it is whole and synced.
pub(crate) fn write(path: &Path, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let failed = |error: io::Error| {
        let kind = match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::AlreadyExists => MemoryErrorKind::Invalid,
            _ => MemoryErrorKind::Unavailable,
        };
        let message = format!("cannot write the backup {}: {error}", path.display());
        MemoryError::new(kind, message).with_source(error)
    };
    if path.symlink_metadata().is_ok() {
        return Err(failed(io::ErrorKind::AlreadyExists.into()));
    }
    let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
    let mut file = tempfile::NamedTempFile::new_in(folder).map_err(failed)?;
    fill(file.as_file_mut()).map_err(|error| {
        let message = format!("cannot write the backup {}: {}", path.display(), error.message());
        MemoryError::new(error.kind(), message).with_source(error)
    })?;
    file.as_file().sync_all().map_err(failed)?;
    file.persist_noclobber(path).map_err(|error| failed(error.error))?;
    #[cfg(unix)]
    File::open(folder).and_then(|folder| folder.sync_all()).map_err(failed)?;
    Ok(())
}

/// Copies a database that is not in a transaction.
pub(super) fn copy(mut database: &File, to: &mut File) -> io::Result<()> {
    database.rewind()?;
    io::copy(&mut database.take(LOCK_BYTES.start), to)?;
    database.seek(SeekFrom::Start(LOCK_BYTES.end))?;
    to.seek(SeekFrom::Start(LOCK_BYTES.end))?;
    io::copy(&mut database, to).map(drop)
}
