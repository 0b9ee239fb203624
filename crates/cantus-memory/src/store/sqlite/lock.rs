//! Keeps every other connection out of the file.
//!
//! On Unix, SQLite takes POSIX locks, and a process loses those when it closes any descriptor of
//! the file, as a copy does. So there SQLite is told not to lock, and the file has a lock that
//! belongs to its one descriptor. That lock conflicts with POSIX locks, so it also keeps out
//! programs that use SQLite as it comes. Elsewhere, SQLite's own locks belong to their handle.

use std::{
    fs::{File, TryLockError},
    path::Path,
    time::{Duration, Instant},
};

use rusqlite::{Connection, OpenFlags};

use super::error::SqliteError;

/// Long enough for a process that is exiting to release the file.
const TIMEOUT: Duration = Duration::from_millis(250);

/// A file that no one else can open, until this is dropped.
pub struct LockedFile(pub(super) File);

/// Opens or creates the file at `path`. The connection must be closed before the lock is dropped.
pub(super) fn open(path: &Path) -> Result<(LockedFile, Connection), SqliteError> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o644);
    let file = options.read(true).write(true).create(true).truncate(false).open(path);
    let file = LockedFile(file.map_err(SqliteError::CannotOpen)?);
    let connection = if cfg!(unix) {
        file.lock()?;
        Connection::open_with_flags_and_vfs(path, OpenFlags::default(), "unix-none")?
    } else {
        Connection::open(path)?
    };
    connection.busy_timeout(TIMEOUT)?;
    connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    Ok((file, connection))
}

impl LockedFile {
    fn lock(&self) -> Result<(), SqliteError> {
        let start = Instant::now();
        loop {
            match set_locked(&self.0, true) {
                Ok(()) => return Ok(()),
                Err(TryLockError::Error(error)) => return Err(error.into()),
                Err(TryLockError::WouldBlock) if start.elapsed() > TIMEOUT => {
                    return Err(SqliteError::InUse);
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(TIMEOUT / 50),
            }
        }
    }
}

impl Drop for LockedFile {
    /// Closing is not enough while a child that was just forked still shares the descriptor.
    fn drop(&mut self) {
        set_locked(&self.0, false).ok();
    }
}

/// On Linux, `flock` does not conflict with POSIX locks, and an open file description lock does.
#[cfg(any(target_os = "linux", target_os = "android"))]
fn set_locked(file: &File, locked: bool) -> Result<(), TryLockError> {
    use nix::{
        errno::Errno,
        fcntl::{FcntlArg, fcntl},
        libc,
    };
    let l_type = if locked { libc::F_WRLCK } else { libc::F_UNLCK } as _;
    let whole = libc::flock { l_type, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    match fcntl(file, FcntlArg::F_OFD_SETLK(&whole)) {
        Ok(_) => Ok(()),
        Err(Errno::EAGAIN | Errno::EACCES) => Err(TryLockError::WouldBlock),
        Err(error) => Err(TryLockError::Error(error.into())),
    }
}

/// On macOS and the BSDs, `flock` conflicts with POSIX locks.
#[cfg(not(any(target_os = "linux", target_os = "android")))]
fn set_locked(file: &File, locked: bool) -> Result<(), TryLockError> {
    if locked { file.try_lock() } else { file.unlock().map_err(TryLockError::Error) }
}
