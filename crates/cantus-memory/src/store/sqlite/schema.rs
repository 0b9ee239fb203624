//! Creates or migrates the tables, and sets how the file is written.

use std::fs::File;

use cantus_core::memory::{MemoryError, MemoryErrorKind};
use rusqlite::Connection;

use super::{
    error::{SqliteError, may_be_disk_full},
    journal::RESERVED_BYTES,
};

const APPLICATION_ID: i64 = 0x6361_6e74;

/// The format of a file that has stored part of a keyword index. Until then it stays at version 1,
/// so that opening one needs no space on the disk.
pub(super) const WITH_SEGMENTS: i64 = 2;

pub(super) fn add_segments(transaction: &Connection) -> rusqlite::Result<()> {
    transaction.execute_batch(include_str!("2.sql"))
}

/// Gives the file's version. Nothing is written to a file before it is known to be empty, or ours
/// and not newer.
pub(super) fn set_up(connection: &Connection, file: &File) -> Result<i64, SqliteError> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    let refuse = |why: String| Err(MemoryError::new(MemoryErrorKind::Incompatible, why).into());
    let version = match (pragma("application_id")?, pragma("user_version")?) {
        (APPLICATION_ID, version @ 1..=WITH_SEGMENTS) => version,
        (APPLICATION_ID, version) => {
            return refuse(format!(
                "its format is version {version}, and this reads {WITH_SEGMENTS}"
            ));
        }
        _ if file.metadata()?.len() == 0 => {
            let script = include_str!("1.sql");
            connection
                .execute_batch(&format!("BEGIN; {script} PRAGMA user_version = 1; COMMIT;"))?;
            1
        }
        _ => return refuse("it is not a cantus memory".to_owned()),
    };
    // With a rollback journal, unlike a write-ahead log, a commit is in the one file when it
    // returns. In exclusive locking mode, `DELETE` keeps the journal until the file is closed.
    match connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA journal_mode = DELETE") {
        Err(error) if may_be_disk_full(&error) => {
            tracing::warn!(%error, "the memory keeps its write-ahead log until it is next opened");
        }
        switched => switched?,
    }
    connection.execute_batch(&format!(
        "PRAGMA journal_size_limit = {RESERVED_BYTES};
         PRAGMA temp_store = MEMORY;
         PRAGMA foreign_keys = ON;
         PRAGMA secure_delete = ON;
         BEGIN EXCLUSIVE; COMMIT;"
    ))?;
    Ok(version)
}
