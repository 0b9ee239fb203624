//! The SQLite file behind an embedded store.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use cantus_core::memory::{Entry, Forget, MemoryError, MemoryErrorKind, Scope};
use rusqlite::{Connection, ErrorCode, OptionalExtension, Row, params};

use super::{
    Embedded, Encoded, Key, Model, PAGE, embedded::Disk, entry_from_columns, shelf::Shelf,
};
use crate::Result;

const APPLICATION_ID: i64 = 0x6361_6e74;
const VERSION: i64 = 1;

/// Opens the store at `path`, for the embedder named `embedder` or for keywords alone.
pub(crate) fn open(path: &Path, embedder: Option<&str>) -> Result<Embedded> {
    // To SQLite some relative names, such as `:memory:`, are not files.
    let path = std::path::absolute(path).map_err(|error| {
        MemoryError::new(MemoryErrorKind::Invalid, format!("cannot open {path:?}: {error}"))
    })?;
    let connection = Connection::open(&path).map_err(|error| Fault::from(error).at(&path))?;
    let mut sqlite = Sqlite { connection, path: path.clone(), reads_vectors: embedder.is_some() };
    let (last_key, model) = sqlite.with(|connection| {
        claim(connection, &path)?;
        let last_key = connection.query_one("SELECT max(key) FROM entries", [], |row| row.get(0));
        let model = connection.query_one("SELECT name, dimension FROM model", [], |row| {
            Ok(Model { name: row.get(0)?, dimension: row.get::<_, u32>(1)? as usize })
        });
        let model = model.optional()?;
        if let Some((model, name)) = model.as_ref().zip(embedder) {
            model.accept_name(name)?;
        }
        Ok((last_key.map(Option::unwrap_or_default)?, model))
    })?;
    Ok(Embedded::on(sqlite, last_key, model))
}

/// Locks the file until it is closed, and sets it up if it is new. Nothing is written to a file
/// before it is known to be empty or ours.
fn claim(connection: &Connection, path: &Path) -> Result<(), Fault> {
    // Long enough for a process that is on its way out.
    connection.busy_timeout(Duration::from_millis(250))?;
    connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    let refuse = |why: String| Err(MemoryError::new(MemoryErrorKind::Incompatible, why).into());
    match (pragma("application_id")?, pragma("user_version")?) {
        (APPLICATION_ID, VERSION) => {}
        (APPLICATION_ID, version) => {
            return refuse(format!("its format is version {version}, and this reads {VERSION}"));
        }
        _ if std::fs::metadata(path).is_ok_and(|file| file.len() == 0) => {
            connection.execute_batch(concat!("BEGIN;", include_str!("sqlite.sql"), "COMMIT;"))?;
        }
        _ => return refuse("it is not a cantus memory".to_owned()),
    }
    Ok(connection.execute_batch(
        "PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL;
         PRAGMA foreign_keys = ON;
         PRAGMA secure_delete = ON;
         BEGIN EXCLUSIVE; COMMIT;",
    )?)
}

struct Sqlite {
    connection: Connection,
    path: PathBuf,
    reads_vectors: bool,
}

impl Sqlite {
    fn with<T>(&mut self, work: impl FnOnce(&mut Connection) -> Result<T, Fault>) -> Result<T> {
        work(&mut self.connection).map_err(|fault| fault.at(&self.path))
    }
}

impl Disk for Sqlite {
    fn insert(&mut self, first_key: Key, entries: &[Entry]) -> Result<()> {
        self.with(|connection| {
            let transaction = connection.transaction()?;
            for (key, entry) in (first_key..).zip(entries) {
                let metadata = serde_json::json!(entry.metadata()).to_string();
                let (scope, time) = (entry.scope().as_str(), entry.unix_micros());
                transaction
                    .prepare_cached("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?)")?
                    .execute(params![key, scope, entry.id(), entry.text(), time, metadata])?;
            }
            Ok(transaction.commit()?)
        })
    }

    fn delete(&mut self, what: &Forget) -> Result<u64> {
        self.with(|connection| {
            let scope = what.scope().as_str();
            let count = match what.id() {
                Some(id) => connection
                    .execute("DELETE FROM entries WHERE scope = ? AND id = ?", [scope, id])?,
                None => connection.execute("DELETE FROM entries WHERE scope = ?", [scope])?,
            };
            // The log still holds the text. The entries are gone whether or not it can be emptied.
            if let Err(error) = connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)") {
                tracing::warn!(%error, "forgotten text stays in the memory's log for now");
            }
            Ok(count as u64)
        })
    }

    fn keep_vectors(&mut self, encoded: &Encoded) -> Result<()> {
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

    fn load(&mut self, scope: &Scope, model: Option<&Model>) -> Result<Shelf> {
        let model = model.filter(|_| self.reads_vectors);
        self.with(|connection| {
            let mut shelf = Shelf::default();
            let mut select = connection.prepare_cached(
                "SELECT key, id, text, unix_micros, metadata,
                        iif(?, (SELECT chunks FROM vectors WHERE vectors.key = entries.key), NULL)
                 FROM entries WHERE scope = ? ORDER BY key",
            )?;
            let mut rows = select.query(params![model.is_some(), scope.as_str()])?;
            while let Some(row) = rows.next()? {
                let (key, entry) = read_entry(scope, row)?;
                shelf.insert(key, entry);
                // Vectors that are damaged stay in the backlog, to be encoded again.
                if let Some((model, bytes)) = model.zip(row.get_ref(5)?.as_blob().ok())
                    && let Some(chunks) = read_chunks(bytes, model.dimension)
                {
                    shelf.keep_vectors(key, &chunks);
                }
            }
            Ok(shelf)
        })
    }

    fn scopes(&mut self) -> Result<Vec<Scope>> {
        self.with(|connection| {
            let mut select = connection.prepare("SELECT DISTINCT scope FROM entries ORDER BY 1")?;
            let scopes = select.query_map([], |row| row.get::<_, String>(0).map(Scope::new))?;
            Ok(scopes.collect::<Result<_, _>>()?)
        })
    }

    fn page(&mut self, scope: &Scope, after: Key) -> Result<Vec<(Key, Entry)>> {
        self.with(|connection| {
            let mut select = connection.prepare_cached(
                "SELECT key, id, text, unix_micros, metadata FROM entries
                 WHERE scope = ? AND key > ? ORDER BY key LIMIT ?",
            )?;
            let parameters = params![scope.as_str(), after, PAGE as u32];
            select.query_and_then(parameters, |row| read_entry(scope, row))?.collect()
        })
    }
}

fn read_entry(scope: &Scope, row: &Row<'_>) -> Result<(Key, Entry), Fault> {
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

/// An error that does not name the file yet.
enum Fault {
    Sqlite(rusqlite::Error),
    Content(MemoryError),
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl From<MemoryError> for Fault {
    fn from(error: MemoryError) -> Self {
        Self::Content(error)
    }
}

impl Fault {
    fn at(self, path: &Path) -> MemoryError {
        use MemoryErrorKind::{InUse, Incompatible, Unavailable};
        let named = |kind, why: &str| MemoryError::new(kind, format!("{}: {why}", path.display()));
        let error = match self {
            Self::Content(error) => return named(error.kind(), error.message()),
            Self::Sqlite(error) => error,
        };
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy) => {
                named(InUse, "it is in use by another memory, in this process or another")
            }
            Some(ErrorCode::NotADatabase) => named(Incompatible, "it is not a cantus memory"),
            Some(ErrorCode::CannotOpen) => {
                named(Unavailable, "cannot open it as a file; is its folder there, and writable?")
            }
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::Unknown) | None => {
                named(Incompatible, &format!("it is damaged: {error}"))
            }
            Some(_) => named(Unavailable, &error.to_string()),
        }
        .with_source(error)
    }
}
