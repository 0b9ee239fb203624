//! The SQLite file behind a local store.

pub(super) mod backup;
mod delete;
mod error;
mod journal;
mod lock;
mod schema;
mod segments;

use std::{
    fs::File,
    ops::Range,
    path::{Path, PathBuf},
};

use cantus_core::memory::{Entry, MemoryError, MemoryErrorKind, Scope};
use rusqlite::{Connection, OptionalExtension, Row, params};

pub use self::lock::LockedFile;
use self::{error::SqliteError, journal::Journal};
use super::{
    EncodedBatch, Key, LocalStore, Model, PAGE, PAGE_BYTES, entry_from_columns,
    local::{Disk, Page, StoredSegment},
};
use crate::Result;

/// Opens the store at `path`, for the embedder named `embedder`, for `keywords` or for both.
pub(crate) fn open(path: &Path, embedder: Option<&str>, keywords: bool) -> Result<LocalStore> {
    // To SQLite some relative names, such as `:memory:`, are not files.
    let path = std::path::absolute(path).map_err(|error| {
        MemoryError::new(MemoryErrorKind::Invalid, format!("cannot open {path:?}: {error}"))
    })?;
    open_absolute(&path, embedder, keywords).map_err(|error| error.at(&path))
}

/// Opens or creates the file at an absolute `path`, and keeps everyone else out of it.
pub fn open_locked(path: &Path) -> Result<(LockedFile, Connection)> {
    lock::open(path).map_err(|error| error.at(path))
}

fn open_absolute(
    path: &Path,
    embedder: Option<&str>,
    keywords: bool,
) -> Result<LocalStore, SqliteError> {
    let (file, connection) = lock::open(path)?;
    let has_segments = schema::set_up(&connection, &file.0)? >= schema::WITH_SEGMENTS;
    let sql = "SELECT coalesce(max(key), 0) FROM entries";
    let last_key = connection.query_one(sql, [], |row| row.get(0))?;
    let model = connection.query_one("SELECT name, dimension FROM model", [], |row| {
        Ok(Model { name: row.get(0)?, dimension: row.get::<_, u32>(1)? as usize })
    });
    let model = model.optional()?;
    if let Some((model, name)) = model.as_ref().zip(embedder) {
        model.accept_name(name)?;
    }
    let journal = Journal::of(path)?;
    if let Err(error) = journal.erase() {
        tracing::warn!(%error, "no space is reserved for the memory to forget on a full disk");
    }
    let (path, reads_vectors) = (path.to_owned(), embedder.is_some());
    let reads_segments = keywords && has_segments;
    let disk = Sqlite { connection, journal, file, path, reads_vectors, reads_segments };
    Ok(LocalStore::on(disk, last_key, model))
}

/// The fields are dropped in this order, so the lock outlasts the connection and its journal.
struct Sqlite {
    connection: Connection,
    journal: Journal,
    file: LockedFile,
    path: PathBuf,
    reads_vectors: bool,
    /// Whether the file has the table of segments, and the memory a use for them.
    reads_segments: bool,
}

impl Sqlite {
    fn with<T>(
        &mut self,
        work: impl FnOnce(&mut Connection) -> Result<T, SqliteError>,
    ) -> Result<T> {
        work(&mut self.connection).map_err(|error| error.at(&self.path))
    }
}

impl Disk for Sqlite {
    fn insert(&mut self, first_key: Key, entries: &[&Entry]) -> Result<Vec<Option<Key>>> {
        self.with(|connection| {
            let transaction = connection.transaction()?;
            let inserts = (first_key..).zip(entries).map(|(key, it)| insert(&transaction, key, it));
            let replaced = inserts.collect::<Result<_, _>>()?;
            transaction.commit()?;
            Ok(replaced)
        })
    }

    fn key_of(&mut self, scope: &Scope, id: &str) -> Result<Option<Key>> {
        self.with(|connection| {
            let sql = "SELECT key FROM entries WHERE scope = ? AND id = ?";
            let mut select = connection.prepare_cached(sql)?;
            Ok(select.query_one([scope.as_str(), id], |row| row.get(0)).optional()?)
        })
    }

    fn entry(&mut self, scope: &Scope, key: Key) -> Result<Option<Entry>> {
        Ok(self.page(scope, key..key + 1, None)?.entries.pop().map(|(_, entry)| entry))
    }

    fn delete(&mut self, scope: &Scope, keys: Option<&[Key]>) -> Result<u64> {
        let count = self.with(|connection| Ok(delete::entries(connection, scope, keys)?))?;
        // The entries are gone whether or not this works.
        let clean_up = || {
            delete::shrink(&self.connection)?;
            empty_log(&self.connection)?;
            Ok(self.journal.erase()?)
        };
        if count > 0
            && let Err::<(), SqliteError>(error) = clean_up()
        {
            let error = error.at(&self.path);
            tracing::warn!(%error, "forgotten text may stay on the disk until the next forget");
        }
        Ok(count)
    }

    fn store_vectors(&mut self, encoded: &EncodedBatch) -> Result<()> {
        self.with(|connection| {
            let transaction = connection.transaction()?;
            if let Some(Model { name, dimension }) = &encoded.model {
                let sql = "INSERT OR IGNORE INTO model VALUES (?, ?)";
                transaction.execute(sql, params![name, *dimension as u32])?;
            }
            for (key, chunks) in &encoded.entries {
                let bytes: Vec<u8> =
                    chunks.iter().flatten().flat_map(|x| x.to_le_bytes()).collect();
                let sql = "INSERT OR REPLACE INTO vectors SELECT key, ? FROM entries WHERE key = ?";
                transaction.prepare_cached(sql)?.execute(params![bytes, key])?;
            }
            Ok(transaction.commit()?)
        })
    }

    fn scopes(&mut self, after: Option<&Scope>) -> Result<Vec<Scope>> {
        self.with(|connection| {
            // The first name that sorts after another is that name and a NUL.
            let start = after.map_or_else(String::new, |after| format!("{after}\0"));
            let sql = "SELECT DISTINCT scope FROM entries WHERE scope >= ? ORDER BY 1 LIMIT ?";
            let mut select = connection.prepare_cached(sql)?;
            let scopes =
                select.query_map(params![start, PAGE as u32], |row| row.get::<_, String>(0))?;
            Ok(scopes.map(|name| name.map(Scope::new)).collect::<Result<_, _>>()?)
        })
    }

    fn page(&mut self, scope: &Scope, keys: Range<Key>, dimension: Option<usize>) -> Result<Page> {
        let dimension = dimension.filter(|_| self.reads_vectors);
        self.with(|connection| {
            let mut select = connection.prepare_cached(
                "SELECT key, id, text, unix_micros, metadata,
                        iif(?, (SELECT chunks FROM vectors WHERE vectors.key = entries.key), NULL)
                 FROM entries WHERE scope = ? AND key >= ? AND key < ? ORDER BY key",
            )?;
            let mut rows =
                select.query(params![dimension.is_some(), scope.as_str(), keys.start, keys.end])?;
            let (mut entries, mut vectors, mut bytes) = (Vec::new(), Vec::new(), 0);
            while entries.len() < PAGE && bytes < PAGE_BYTES {
                let Some(row) = rows.next()? else {
                    return Ok(Page { entries, vectors, is_last: true });
                };
                let (key, entry) = read_entry(scope, row)?;
                bytes += entry.text().len();
                entries.push((key, entry));
                // An entry whose vectors are damaged stays in the backlog, to be encoded again.
                if let Some((dimension, blob)) = dimension.zip(row.get_ref(5)?.as_blob().ok()) {
                    vectors.extend(read_chunks(blob, dimension).map(|chunks| (key, chunks)));
                }
            }
            Ok(Page { entries, vectors, is_last: false })
        })
    }

    fn next_segment(&mut self, scope: &Scope, after: Key) -> Result<Option<Key>> {
        match self.reads_segments {
            true => self.with(|connection| Ok(segments::next(connection, scope, after)?)),
            false => Ok(None),
        }
    }

    fn segment(&mut self, scope: &Scope, first_key: Key) -> Result<Option<StoredSegment>> {
        self.with(|connection| Ok(segments::read(connection, scope, first_key)?))
    }

    fn store_segment(&mut self, scope: &Scope, segment: &StoredSegment) -> Result<()> {
        let has_table = self.reads_segments;
        self.with(|connection| {
            let transaction = connection.transaction()?;
            if !has_table {
                schema::add_segments(&transaction)?;
            }
            segments::write(&transaction, scope, segment)?;
            Ok(transaction.commit()?)
        })?;
        self.reads_segments = true;
        Ok(())
    }

    fn copy_to(&mut self, file: &mut File) -> Result<()> {
        // After a write that failed, the next read completes its rollback.
        self.with(|connection| Ok(connection.query_one("PRAGMA user_version", [], |_| Ok(()))?))?;
        self.with(|connection| Ok(empty_log(connection)?))?;
        backup::copy(&self.file.0, file).map_err(|error| {
            MemoryError::new(MemoryErrorKind::Unavailable, error.to_string()).with_source(error)
        })
    }
}

/// Gives the key of the entry that `entry` replaces. If their texts are the same, the vectors stay.
fn insert(connection: &Connection, key: Key, entry: &Entry) -> rusqlite::Result<Option<Key>> {
    let metadata = serde_json::json!(entry.metadata()).to_string();
    let (scope, id, text) = (entry.scope().as_str(), entry.id(), entry.text());
    let columns = params![key, scope, id, text, entry.unix_micros(), metadata];
    let sql = "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (scope, id) DO NOTHING";
    let mut insert = connection.prepare_cached(sql)?;
    if insert.execute(columns)? > 0 {
        return Ok(None);
    }
    let sql = "SELECT key, iif(text = ?, (SELECT chunks FROM vectors WHERE key = e.key), NULL)
               FROM entries AS e WHERE scope = ? AND id = ?";
    let (old_key, vectors): (Key, Option<Vec<u8>>) =
        connection.prepare_cached(sql)?.query_one([text, scope, id], |row| row.try_into())?;
    connection.prepare_cached("DELETE FROM entries WHERE key = ?")?.execute([old_key])?;
    insert.execute(columns)?;
    if let Some(vectors) = vectors {
        let sql = "INSERT INTO vectors VALUES (?, ?)";
        connection.prepare_cached(sql)?.execute(params![key, vectors])?;
    }
    Ok(Some(old_key))
}

/// Only a file of release 0.1 that was opened on a full disk has a write-ahead log.
fn empty_log(connection: &Connection) -> rusqlite::Result<()> {
    connection.query_one("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))
}

fn read_entry(scope: &Scope, row: &Row<'_>) -> Result<(Key, Entry), SqliteError> {
    let metadata: String = row.get(4)?;
    Ok((row.get(0)?, entry_from_columns(scope, row.get(1)?, row.get(2)?, row.get(3)?, &metadata)?))
}

/// The vectors in `bytes`, if they are whole and of unit length.
fn read_chunks(bytes: &[u8], dimension: usize) -> Option<Vec<Vec<f32>>> {
    let read = |chunk: &[u8]| {
        let vector: Vec<f32> = chunk.as_chunks().0.iter().map(|&x| f32::from_le_bytes(x)).collect();
        let square: f32 = vector.iter().map(|x| x * x).sum();
        (chunk.len() == 4 * dimension && (square - 1.0).abs() < 0.01).then_some(vector)
    };
    bytes.chunks(4 * dimension.max(1)).map(read).collect()
}
