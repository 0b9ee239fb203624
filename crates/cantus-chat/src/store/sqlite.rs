use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use cantus_core::memory::MemoryErrorKind;
use cantus_memory::database::{LockedFile, open_sqlite};
use rusqlite::{
    Connection, ErrorCode,
    types::{ToSql, ValueRef},
};
use tokio::sync::Mutex;

use super::{
    Key, Pending, Store, Write,
    sql::{self, Cell, Database, Rows, Statement},
};
use crate::{ChatError, ChatErrorKind as Kind, Result};

/// "chat" in ASCII.
const APPLICATION_ID: i64 = 0x6368_6174;

/// Callers wait for the file in turn, and only then take a thread.
pub(crate) struct Sqlite(Arc<Mutex<File>>);

/// The fields are dropped in this order, so the lock outlasts the connection.
struct File {
    connection: Connection,
    _lock: LockedFile,
    path: PathBuf,
}

impl Sqlite {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        // To SQLite some relative names, such as `:memory:`, are not files.
        let path = std::path::absolute(path).map_err(ChatError::unavailable)?;
        let (lock, connection) = open_sqlite(&path).map_err(|error| match error.kind() {
            MemoryErrorKind::InUse => {
                at(&path, Kind::Unavailable, "it is in use, in this process or another")
            }
            MemoryErrorKind::Incompatible => at(&path, Kind::Incompatible, NO_CHATS),
            _ => ChatError::of_database(error),
        })?;
        let file = File { connection, _lock: lock, path };
        let version = file.set_up().map_err(|error| file.error(&error))?;
        sql::check_version(version.ok_or_else(|| at(&file.path, Kind::Incompatible, NO_CHATS))?)?;
        // A commit in the write-ahead log outlasts the process at once, and the machine once synced.
        let settings =
            "PRAGMA journal_mode = WAL; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY";
        file.connection.execute_batch(settings).map_err(|error| file.error(&error))?;
        Ok(Self(Arc::new(Mutex::new(file))))
    }

    fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Pending<'_, T> {
        Box::pin(async move {
            let mut file = self.0.clone().lock_owned().await;
            let work = move || work(&mut file.connection).map_err(|error| file.error(&error));
            tokio::task::spawn_blocking(work).await.map_err(ChatError::unavailable)?
        })
    }
}

const NO_CHATS: &str = "it is not a file of cantus chats";

fn at(path: &Path, kind: Kind, why: &str) -> ChatError {
    ChatError::new(kind, format!("{}: {why}", path.display()))
}

impl File {
    /// Gives the file's version, or `None` if it is someone else's, which is then left untouched.
    fn set_up(&self) -> rusqlite::Result<Option<i64>> {
        let pragma =
            |name| self.connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
        if pragma("page_count")? == 0 {
            self.connection.execute_batch(&format!(
                "BEGIN; {} PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {}; COMMIT",
                sql::TABLES,
                sql::VERSION
            ))?;
        }
        (pragma("application_id")? == APPLICATION_ID).then(|| pragma("user_version")).transpose()
    }

    fn error(&self, error: &rusqlite::Error) -> ChatError {
        match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase) => at(&self.path, Kind::Incompatible, NO_CHATS),
            Some(ErrorCode::DatabaseCorrupt) => at(&self.path, Kind::Incompatible, "it is damaged"),
            _ => at(&self.path, Kind::Unavailable, &error.to_string()),
        }
    }
}

fn query(connection: &Connection, statement: &Statement) -> rusqlite::Result<Rows> {
    let mut prepared = connection.prepare_cached(&statement.sql.replace('$', "?"))?;
    let parameters = statement.parameters.iter().map(|cell| -> &dyn ToSql {
        match cell {
            Cell::Text(text) => text,
            Cell::Integer(integer) => integer,
        }
    });
    let columns = prepared.column_count();
    let rows = prepared.query_map(rusqlite::params_from_iter(parameters), |row| {
        let cell = |at| match row.get_ref(at)? {
            ValueRef::Integer(integer) => Ok(Cell::Integer(integer)),
            _ => row.get(at).map(Cell::Text),
        };
        (0..columns).map(cell).collect()
    });
    rows?.collect()
}

fn commit(
    connection: &mut Connection,
    statements: &[Statement],
    durably: bool,
) -> rusqlite::Result<()> {
    connection.pragma_update(None, "synchronous", if durably { "FULL" } else { "NORMAL" })?;
    let transaction = connection.transaction()?;
    statements.iter().try_for_each(|statement| query(&transaction, statement).map(drop))?;
    transaction.commit()
}

impl Database for Sqlite {
    fn query(&self, statement: Statement) -> Pending<'_, Rows> {
        self.with(move |connection| query(connection, &statement))
    }
}

impl Store for Sqlite {
    fn delete(&self, key: &Key) -> Pending<'_, ()> {
        let statements = sql::deletes(key);
        self.with(move |connection| {
            commit(connection, &statements, true)?;
            // The log still holds the text.
            connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
        })
    }

    fn write(&self, key: &Key, write: Write) -> Pending<'_, ()> {
        let durably = write.durably;
        let statements = sql::inserts(key, write);
        self.with(move |connection| commit(connection, &statements, durably))
    }
}
