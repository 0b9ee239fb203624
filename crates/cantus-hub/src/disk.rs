//! Writes to the cache.

use std::{fs, io, path::Path};

use crate::error::ErrorCause;

/// Creates the parent folder of `path`, and then calls `write` with `path`.
pub(crate) fn write_path<T>(
    path: &Path,
    write: impl FnOnce(&Path) -> io::Result<T>,
) -> Result<T, ErrorCause> {
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    made.and_then(|()| write(path)).map_err(|error| ErrorCause::Disk(path.to_owned(), error))
}
