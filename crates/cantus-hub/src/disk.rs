//! Writes to the cache.

use std::{fs, io, path::Path};

use crate::error::Cause;

/// Makes the folder of `path`, and then writes there.
pub(crate) fn on_disk<T>(
    path: &Path,
    write: impl FnOnce(&Path) -> io::Result<T>,
) -> Result<T, Cause> {
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    made.and_then(|()| write(path)).map_err(|error| Cause::Disk(path.to_owned(), error))
}
