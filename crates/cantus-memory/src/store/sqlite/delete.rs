//! Deletes entries and gives their space back, even on a full disk.

use cantus_core::memory::Scope;
use rusqlite::{Connection, Result, params};
use serde_json::Value;

use super::error::may_be_disk_full;
use crate::store::Key;

/// How many rows or pages a step takes at first, when they did not all fit in one.
const FIRST_STEP: i64 = 64;

/// Deletes those with `keys`, or else all of `scope`, in one transaction. If its journal does not
/// fit on the disk, deletes in smaller ones.
pub(super) fn entries(connection: &Connection, scope: &Scope, keys: Option<&[Key]>) -> Result<u64> {
    let delete = |done: usize, limit: i64| {
        let scope = scope.as_str();
        let count = match keys {
            Some(keys) => connection.execute(
                "DELETE FROM entries WHERE key IN (SELECT value FROM json_each(?))",
                [Value::from_iter(keys[done..].iter().take(limit as usize).copied()).to_string()],
            ),
            None => connection.execute(
                "DELETE FROM entries
                 WHERE key IN (SELECT key FROM entries WHERE scope = ? ORDER BY key LIMIT ?)",
                params![scope, limit],
            ),
        };
        Ok(count? as i64)
    };
    let mut deleted = 0;
    in_steps(|limit| {
        let count = match delete(deleted, limit) {
            // Overwriting a long text copies it to the journal first. `FAST` only unlinks its
            // pages, which `shrink` then removes from the file.
            Err(error) if limit == 1 && may_be_disk_full(&error) => {
                connection.execute_batch("PRAGMA secure_delete = FAST")?;
                let count = delete(deleted, 1);
                connection.execute_batch("PRAGMA secure_delete = ON").and(count)
            }
            count => count,
        }?;
        deleted += count as usize;
        Ok(count)
    })?;
    Ok(deleted as u64)
}

/// Gives free pages back to the file system. A file that was created without `auto_vacuum` keeps
/// them for later writes.
pub(super) fn shrink(connection: &Connection) -> Result<()> {
    in_steps(|limit| {
        let limit = limit.min(i32::MAX.into());
        let mut vacuum = connection.prepare(&format!("PRAGMA incremental_vacuum({limit})"))?;
        // It gives a row for each page.
        vacuum.query_map([], |_| Ok(()))?.try_fold(0, |pages, row| row.map(|()| pages + 1))
    })
}

/// Calls `step` with a limit until it does less than that. The first call has no limit to speak
/// of; the limit then halves when the disk is full, and doubles when it is not.
fn in_steps(mut step: impl FnMut(i64) -> Result<i64>) -> Result<()> {
    let mut limit = i64::MAX;
    loop {
        limit = match step(limit) {
            Ok(done) if done < limit => return Ok(()),
            Ok(_) => limit.saturating_mul(2),
            Err(error) if limit == 1 || !may_be_disk_full(&error) => return Err(error),
            Err(_) if limit == i64::MAX => FIRST_STEP,
            Err(_) => limit / 2,
        };
    }
}
