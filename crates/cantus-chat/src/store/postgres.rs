//! Chats on Postgres. A turn is a lease, which its process renews. Every write checks that lease, so
//! a process that stalled and lost it can record nothing, and so can start no call.

use std::{sync::Arc, time::Duration};

use cantus_memory::database::{Connections, PostgresError, Session};
use tokio_postgres::types::{ToSql, Type};

use super::{
    Key, Pending, Store, Write,
    sql::{self, Cell, Database, Rows, Statement},
};
use crate::{ChatError, ChatErrorKind, Result};

pub(crate) const RENEW_INTERVAL: Duration = Duration::from_secs(1);
const LEASE_SECONDS: i64 = 10;
/// The advisory lock under which processes take turns to set up: "chats" in ASCII.
const SET_UP_LOCK: i64 = 0x63_6861_7473;
const RELEASE: &str = "DELETE FROM cantus_chat_leases WHERE token = $1";

#[derive(Clone)]
pub(crate) struct Postgres(Arc<Connections>);

impl Postgres {
    pub(crate) async fn connect(url: &str) -> Result<Self> {
        let url = url.to_owned();
        // This reads certificates from the disk.
        let opened = tokio::task::spawn_blocking(move || Connections::open(&url)).await;
        let connections =
            opened.map_err(ChatError::unavailable)?.map_err(ChatError::of_database)?;
        let postgres = Self(Arc::new(connections));
        sql::check_version(postgres.spawn(|it| async move { it.with(set_up).await }).await?)?;
        Ok(postgres)
    }

    /// A task ends its transaction whether or not its caller still waits.
    fn spawn<T: Send + 'static, F>(
        &self,
        work: impl FnOnce(Arc<Connections>) -> F,
    ) -> Pending<'static, T>
    where
        F: Future<Output = Result<T, cantus_core::memory::MemoryError>> + Send + 'static,
    {
        let task = tokio::spawn(work(self.0.clone()));
        Box::pin(async {
            task.await.map_err(ChatError::unavailable)?.map_err(ChatError::of_database)
        })
    }

    /// Runs `statements` in one transaction, unless `guard` finds no row. Tells whether it did.
    fn commit(
        &self,
        guard: Option<Statement>,
        statements: Vec<Statement>,
    ) -> Pending<'static, bool> {
        self.spawn(|connections| async move {
            let transaction = async move |session: &Session| {
                session.begin_write().await?;
                if let Some(guard) = guard
                    && query(session, &guard).await?.is_empty()
                {
                    return session.execute("ROLLBACK").await.map(|()| false);
                }
                for statement in statements {
                    query(session, &statement).await?;
                }
                session.execute("COMMIT").await.map(|()| true)
            };
            connections.with(transaction).await
        })
    }

    /// Gives those of the leases whose runs are to stop.
    pub(crate) async fn renew(&self, tokens: Vec<i64>) -> Result<Vec<i64>> {
        let sql = "UPDATE cantus_chat_leases SET expires = now() + $2::int8 * interval '1 s'
            WHERE token = ANY($1) RETURNING token, is_stopping";
        let renew = async move |session: &Session| {
            let mut stopping = Vec::new();
            for row in session.query(sql, &[&tokens, &LEASE_SECONDS]).await? {
                stopping.extend(row.try_get::<_, bool>(1)?.then_some(row.try_get::<_, i64>(0)?));
            }
            Ok(stopping)
        };
        self.spawn(|connections| async move { connections.with(renew).await }).await
    }

    fn execute(&self, statement: Statement) -> Pending<'_, ()> {
        let rows = self.query(statement);
        Box::pin(async { rows.await.map(drop) })
    }
}

/// Gives the tables' version. If they are there, this needs no right to create anything.
async fn set_up(session: &Session) -> Result<i64, PostgresError> {
    session.begin_write().await?;
    session.query("SELECT pg_advisory_xact_lock($1)", &[&SET_UP_LOCK]).await?;
    if !session.has_table("cantus_chat_format").await? {
        session.execute(&[sql::TABLES, include_str!("1-postgres.sql")].concat()).await?;
    }
    let version = session.query("SELECT version FROM cantus_chat_format", &[]).await?.pop();
    session.execute("COMMIT").await?;
    Ok(version.map_or(Ok(0), |row| row.try_get(0))?)
}

async fn query(session: &Session, statement: &Statement) -> Result<Rows, PostgresError> {
    let mut parameters: Vec<&(dyn ToSql + Sync)> = Vec::new();
    for cell in &statement.parameters {
        parameters.push(match cell {
            Cell::Text(text) => text,
            Cell::Integer(integer) => integer,
        });
    }
    let rows = session.query(statement.sql, &parameters).await?;
    let cells = rows.iter().map(|row| {
        let cell =
            |(at, column): (usize, &tokio_postgres::Column)| match *column.type_() == Type::INT8 {
                true => row.try_get(at).map(Cell::Integer),
                false => row.try_get(at).map(Cell::Text),
            };
        row.columns().iter().enumerate().map(cell).collect()
    });
    Ok(cells.collect::<Result<_, _>>()?)
}

fn by_token(sql: &'static str, token: i64) -> Statement {
    Statement { sql, parameters: vec![Cell::Integer(token)] }
}

impl Database for Postgres {
    fn query(&self, statement: Statement) -> Pending<'_, Rows> {
        self.spawn(|connections| async move {
            connections.with(async move |session| query(session, &statement).await).await
        })
    }
}

impl Store for Postgres {
    fn delete(&self, key: &Key) -> Pending<'_, ()> {
        let committed = self.commit(None, sql::deletes(key));
        Box::pin(async { committed.await.map(drop) })
    }

    fn write(&self, key: &Key, write: Write) -> Pending<'_, ()> {
        // This lock holds up a takeover, which changes the token, and not a renewal.
        let guard = by_token(
            "SELECT token FROM cantus_chat_leases WHERE token = $1 FOR KEY SHARE",
            write.token,
        );
        let release = write.releases.then(|| by_token(RELEASE, write.token));
        let committed =
            self.commit(Some(guard), sql::inserts(key, write).into_iter().chain(release).collect());
        let lost =
            || ChatError::new(ChatErrorKind::Busy, "another process has taken the chat over");
        Box::pin(async move { committed.await?.then_some(()).ok_or_else(lost) })
    }

    fn lease(&self, key: &Key, token: i64) -> Pending<'_, bool> {
        let sql = "INSERT INTO cantus_chat_leases AS held
            VALUES ($1, $2, $3, now() + $4::int8 * interval '1 s')
            ON CONFLICT (owner, chat) DO UPDATE
            SET token = excluded.token, expires = excluded.expires, is_stopping = false
            WHERE held.expires < now() RETURNING token";
        // In a transaction of ours, since a stricter default isolation would make the loser fail.
        let lease = Statement::on(key, sql, [token, LEASE_SECONDS].map(Cell::Integer));
        self.commit(Some(lease), Vec::new())
    }

    fn release(&self, token: i64) -> Pending<'_, ()> {
        self.execute(by_token(RELEASE, token))
    }

    fn is_leased(&self, key: &Key) -> Pending<'_, bool> {
        let sql = "SELECT token FROM cantus_chat_leases WHERE owner = $1 AND chat = $2 AND expires >= now()";
        self.finds(Statement::on(key, sql, []))
    }

    fn request_stop(&self, key: &Key) -> Pending<'_, ()> {
        let sql = "UPDATE cantus_chat_leases SET is_stopping = true WHERE owner = $1 AND chat = $2";
        self.execute(Statement::on(key, sql, []))
    }
}
