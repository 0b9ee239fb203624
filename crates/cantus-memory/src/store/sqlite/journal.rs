//! SQLite's rollback journal, which is kept at a fixed size between transactions.
//!
//! Even a delete must write to the journal first, so on a full disk it needs space that the
//! journal already owns. SQLite ignores a journal that starts with a zero byte.

use std::{
    fs::{self, File, Permissions},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

/// Room for 63 pages, which is more than it takes to delete one entry.
pub(super) const RESERVED_BYTES: usize = 256 << 10;

pub(super) struct Journal {
    path: PathBuf,
    permissions: Permissions,
}

impl Journal {
    pub(super) fn of(database: &Path) -> io::Result<Self> {
        // SQLite puts it beside the target of a symbolic link.
        let mut path = database.canonicalize()?.into_os_string();
        path.push("-journal");
        Ok(Self { path: path.into(), permissions: database.metadata()?.permissions() })
    }

    /// Fills the journal with zeros, which reserves its space and erases the old pages in it.
    /// Call it only straight after a commit: at other times a rollback may need those pages.
    pub(super) fn erase(&self) -> io::Result<()> {
        let mut options = File::options();
        #[cfg(unix)]
        {
            use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
            options.mode(self.permissions.mode());
        }
        let mut file = options.write(true).create(true).truncate(false).open(&self.path)?;
        file.write_all(&vec![0; RESERVED_BYTES])
    }
}

impl Drop for Journal {
    /// SQLite removes the journal only if it wrote to it. One that holds a transaction must stay.
    fn drop(&mut self) {
        let first_byte = File::open(&self.path).and_then(|file| {
            let mut byte = [0];
            file.take(1).read(&mut byte).map(|_| byte[0])
        });
        if first_byte.is_ok_and(|byte| byte == 0) {
            fs::remove_file(&self.path).ok();
        }
    }
}
