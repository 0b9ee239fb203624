//! Creates or migrates the tables, and sets how the file is written.

use std::fs::File;

use cantus_core::memory::{MemoryError, MemoryErrorKind};
use rusqlite::Connection;

use super::{
    error::{SqliteError, may_be_disk_full},
    journal::RESERVED_BYTES,
};

const APPLICATION_ID: i64 = 0x6361_6e74;

/// The script at index `n` takes a file from version `n` to `n + 1`; an empty file is version 0.
/// To change the format, add a script here and leave the earlier ones as they are.
const MIGRATIONS: &[&str] = &[include_str!("1.sql")];

/// Nothing is written to a file before it is known to be empty, or ours and not newer.
pub(super) fn set_up(connection: &Connection, file: &File) -> Result<(), SqliteError> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    let refuse = |why: String| Err(MemoryError::new(MemoryErrorKind::Incompatible, why).into());
    let latest = MIGRATIONS.len() as i64;
    let version = match (pragma("application_id")?, pragma("user_version")?) {
        (APPLICATION_ID, version) if (1..=latest).contains(&version) => version,
        (APPLICATION_ID, version) => {
            return refuse(format!("its format is version {version}, and this reads {latest}"));
        }
        _ if file.metadata()?.len() == 0 => 0,
        _ => return refuse("it is not a cantus memory".to_owned()),
    };
    if version < latest {
        let scripts = MIGRATIONS[version as usize..].concat();
        let migrate = format!("BEGIN; {scripts} PRAGMA user_version = {latest}; COMMIT;");
        connection.execute_batch(&migrate)?;
    }
    // With a rollback journal, unlike a write-ahead log, a commit is in the one file when it
    // returns. In exclusive locking mode, `DELETE` keeps the journal until the file is closed.
    match connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA journal_mode = DELETE") {
        Err(error) if may_be_disk_full(&error) => {
            tracing::warn!(%error, "the memory keeps its write-ahead log until it is next opened");
        }
        switched => switched?,
    }
    Ok(connection.execute_batch(&format!(
        "PRAGMA journal_size_limit = {RESERVED_BYTES};
         PRAGMA temp_store = MEMORY;
         PRAGMA foreign_keys = ON;
         PRAGMA secure_delete = ON;
         BEGIN EXCLUSIVE; COMMIT;"
    ))?)
}
