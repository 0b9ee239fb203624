//! Files in the cache.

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

/// The size of a file, or 0 if there is none.
pub(crate) fn length(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |file| file.len())
}
