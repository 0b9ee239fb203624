//! The stored segments of keyword indexes.

use cantus_core::memory::Scope;
use rusqlite::{Connection, OptionalExtension, Result, params};
use twox_hash::XxHash3_64;

use crate::store::{Key, local::StoredSegment};

pub(super) fn next(connection: &Connection, scope: &Scope, after: Key) -> Result<Option<Key>> {
    let sql = "SELECT min(first_key) FROM segments WHERE scope = ? AND first_key > ?";
    connection.prepare_cached(sql)?.query_one(params![scope.as_str(), after], |row| row.get(0))
}

pub(super) fn read(
    connection: &Connection,
    scope: &Scope,
    first_key: Key,
) -> Result<Option<StoredSegment>> {
    let sql = "SELECT checksum, keys, bytes FROM segments WHERE scope = ? AND first_key = ?";
    let row = connection.query_row(sql, params![scope.as_str(), first_key], |row| row.try_into());
    let whole = row
        .optional()?
        .filter(|(sum, keys, bytes): &(i64, Vec<u8>, Vec<u8>)| *sum == checksum(keys, bytes));
    Ok(whole.map(|(_, keys, bytes)| {
        let keys = keys.as_chunks().0.iter().map(|&key| Key::from_le_bytes(key)).collect();
        StoredSegment { keys, bytes }
    }))
}

pub(super) fn write(connection: &Connection, scope: &Scope, segment: &StoredSegment) -> Result<()> {
    let StoredSegment { keys, bytes } = segment;
    let (scope, first, last) = (scope.as_str(), keys.first(), keys.last());
    let sql = "DELETE FROM segments WHERE scope = ? AND last_key >= ? AND first_key <= ?";
    connection.execute(sql, params![scope, first, last])?;
    let keys = Vec::from_iter(keys.iter().flat_map(|key| key.to_le_bytes()));
    let columns = params![scope, first, last, checksum(&keys, bytes), keys, bytes];
    connection.execute("INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?)", columns).map(drop)
}

fn checksum(keys: &[u8], bytes: &[u8]) -> i64 {
    XxHash3_64::oneshot_with_seed(XxHash3_64::oneshot(keys), bytes).cast_signed()
}
