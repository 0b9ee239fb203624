//! The statements that SQLite and Postgres share.

use std::{
    ops::RangeInclusive,
    time::{Duration, UNIX_EPOCH},
};

use super::{Catalog, Key, Pending, Record, Write};
use crate::{ChatError, ChatErrorKind, ChatInfo, Result};

/// It holds the events of the journal's version 2, and rises when that does.
pub(super) const VERSION: i64 = 1;
pub(super) const TABLES: &str = include_str!("1.sql");

pub(super) fn check_version(version: i64) -> Result<()> {
    let why = || format!("the chats' format is version {version}, and this reads {VERSION}");
    (version == VERSION)
        .then_some(())
        .ok_or_else(|| ChatError::new(ChatErrorKind::Incompatible, why()))
}

pub(super) enum Cell {
    Text(String),
    Integer(i64),
}

pub(super) type Rows = Vec<Vec<Cell>>;

pub(super) struct Statement {
    pub(super) sql: &'static str,
    pub(super) parameters: Vec<Cell>,
}

impl Statement {
    /// The chat's user and id are `$1` and `$2`.
    pub(super) fn on(key: &Key, sql: &'static str, more: impl IntoIterator<Item = Cell>) -> Self {
        let ids = [Cell::Text(key.user.clone()), Cell::Text(key.chat.clone())];
        Self { sql, parameters: ids.into_iter().chain(more).collect() }
    }
}

/// Runs a statement, and reads each of its rows.
fn select<'a, T: Send + 'a>(
    rows: Pending<'a, Rows>,
    read: fn(&mut [Cell]) -> Option<T>,
) -> Pending<'a, Vec<T>> {
    Box::pin(async move {
        let read = rows.await?.iter_mut().map(|row| read(row)).collect::<Option<_>>();
        read.ok_or_else(|| ChatError::damaged("a column has the wrong type"))
    })
}

pub(super) trait Database: Sync {
    fn query(&self, statement: Statement) -> Pending<'_, Rows>;

    fn finds(&self, statement: Statement) -> Pending<'_, bool> {
        let rows = self.query(statement);
        Box::pin(async { Ok(!rows.await?.is_empty()) })
    }
}

impl<D: Database> Catalog for D {
    fn list(&self, user: &str) -> Pending<'_, Vec<ChatInfo>> {
        let sql =
            "SELECT chat, title, updated FROM cantus_chats WHERE owner = $1 ORDER BY updated DESC";
        select(self.query(Statement { sql, parameters: vec![Cell::Text(user.into())] }), |row| {
            let [Cell::Text(id), Cell::Text(title), Cell::Integer(micros)] = row else {
                return None;
            };
            let updated =
                UNIX_EPOCH.checked_add(Duration::from_micros((*micros).try_into().ok()?))?;
            Some(ChatInfo { id: id.clone(), title: title.clone(), updated })
        })
    }

    fn rename(&self, key: &Key, title: &str) -> Pending<'_, bool> {
        let sql =
            "UPDATE cantus_chats SET title = $3 WHERE owner = $1 AND chat = $2 RETURNING updated";
        self.finds(Statement::on(key, sql, [Cell::Text(title.into())]))
    }

    fn newest(&self, key: &Key, message_id: Option<&str>) -> Pending<'_, u32> {
        let sql = match message_id {
            None => {
                "SELECT run FROM cantus_chat_records WHERE owner = $1 AND chat = $2
                 ORDER BY run DESC LIMIT 1"
            }
            Some(_) => {
                "SELECT run FROM cantus_chat_records
                 WHERE owner = $1 AND chat = $2 AND message_id = $3 AND batch = 0
                 ORDER BY run DESC LIMIT 1"
            }
        };
        let statement = Statement::on(key, sql, message_id.map(|id| Cell::Text(id.into())));
        let numbers = select(self.query(statement), |row| {
            let [Cell::Integer(run)] = row else { return None };
            u32::try_from(*run).ok()
        });
        Box::pin(async { Ok(numbers.await?.pop().unwrap_or(0)) })
    }

    fn read(
        &self,
        key: &Key,
        runs: RangeInclusive<u32>,
        batches: RangeInclusive<u32>,
    ) -> Pending<'_, Vec<Record>> {
        let sql = "SELECT run, batch, message_id, data FROM cantus_chat_records
            WHERE owner = $1 AND chat = $2 AND run BETWEEN $3 AND $4 AND batch BETWEEN $5 AND $6
            ORDER BY run, batch";
        let bounds = [runs.start(), runs.end(), batches.start(), batches.end()];
        select(
            self.query(Statement::on(key, sql, bounds.map(|it| Cell::Integer((*it).into())))),
            |row| {
                let [Cell::Integer(run), Cell::Integer(batch), Cell::Text(id), Cell::Text(data)] =
                    row
                else {
                    return None;
                };
                let (run, batch) = ((*run).try_into().ok()?, (*batch).try_into().ok()?);
                Some(Record { run, batch, message_id: id.clone(), data: std::mem::take(data) })
            },
        )
    }
}

pub(super) fn deletes(key: &Key) -> Vec<Statement> {
    let each = [
        "DELETE FROM cantus_chat_records WHERE owner = $1 AND chat = $2",
        "DELETE FROM cantus_chats WHERE owner = $1 AND chat = $2",
    ];
    each.map(|sql| Statement::on(key, sql, [])).into()
}

pub(super) fn inserts(key: &Key, write: Write) -> Vec<Statement> {
    let micros = write.time.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
    let sql = "INSERT INTO cantus_chats VALUES ($1, $2, $3, $4)
        ON CONFLICT (owner, chat) DO UPDATE SET updated = excluded.updated";
    let chat = Statement::on(key, sql, [Cell::Text(write.title), Cell::Integer(micros as i64)]);
    let records = write.records.into_iter().map(|Record { run, batch, message_id, data }| {
        let (run, batch) = (Cell::Integer(run.into()), Cell::Integer(batch.into()));
        let sql = "INSERT INTO cantus_chat_records VALUES ($1, $2, $3, $4, $5, $6)";
        Statement::on(key, sql, [run, batch, Cell::Text(message_id), Cell::Text(data)])
    });
    records.chain([chat]).collect()
}
