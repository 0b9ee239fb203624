//! A pooled connection on which every query has a deadline.

use std::time::Duration;

use cantus_core::memory::MemoryErrorKind;
use deadpool_postgres::Object;
use tokio_postgres::{Row, types::ToSql};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::PostgresError;

/// Plans are cached, and one that was made for an empty table, or for any parameters, would scan
/// the whole table to find a few rows.
const USE_INDEXES: &str = "SET LOCAL enable_seqscan = off; SET LOCAL jit = off";

/// A connection from the pool.
pub struct Session {
    client: Object,
    timeout: Duration,
}

impl Session {
    pub(super) fn new(client: Object, timeout: Duration) -> Self {
        Self { client, timeout }
    }

    /// Closes the connection and keeps it out of the pool. The server rolls back its transaction.
    /// One that waits for a lock does not notice the closing, so its statement is cancelled too.
    pub(super) fn discard(self, tls: MakeRustlsConnect) {
        let token = self.client.cancel_token();
        drop(Object::take(self.client));
        let cancel = async move { token.cancel_query(tls).await };
        tokio::spawn(tokio::time::timeout(self.timeout, cancel));
    }

    /// Runs one statement.
    pub async fn query(
        &self,
        sql: &str,
        parameters: &[&(dyn ToSql + Sync)],
    ) -> Result<Vec<Row>, PostgresError> {
        let client = &self.client;
        self.timed(async { client.query(&client.prepare_cached(sql).await?, parameters).await })
            .await
    }

    /// Runs statements that have no parameters.
    pub async fn execute(&self, sql: &str) -> Result<(), PostgresError> {
        self.timed(self.client.batch_execute(sql)).await
    }

    /// Looks only where new tables go: one further along the search path is another store's.
    pub async fn has_table(&self, name: &str) -> Result<bool, PostgresError> {
        let sql =
            "SELECT to_regclass(quote_ident(current_schema()) || '.' || $1::text) IS NOT NULL";
        Ok(self.query(sql, &[&name]).await?.pop().map_or(Ok(false), |row| row.try_get(0))?)
    }

    /// Begins a transaction whose reads all see one snapshot.
    pub async fn begin_read(&self) -> Result<(), PostgresError> {
        self.execute(&format!("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {USE_INDEXES}"))
            .await
    }

    /// Begins a transaction that will write.
    pub async fn begin_write(&self) -> Result<(), PostgresError> {
        let server_timeout = (self.timeout + Duration::from_secs(1)).as_millis();
        // - A writer waits for a lock, and must then see what the lock's holder did.
        // - A machine that is lost in mid-write would otherwise hold its locks for hours.
        // - The server should not go on with a statement that we gave up on.
        let begin = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED;
             SET LOCAL idle_in_transaction_session_timeout = '30s';
             SELECT set_config('statement_timeout', '{server_timeout}', true)
             WHERE current_setting('statement_timeout') = '0';
             {USE_INDEXES}"
        );
        self.execute(&begin).await
    }

    async fn timed<T>(
        &self,
        query: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, PostgresError> {
        let answer = tokio::time::timeout(self.timeout, query).await;
        Ok(answer.map_err(|_| timed_out("the server did not answer", self.timeout))??)
    }
}

pub(super) fn timed_out(what: &str, timeout: Duration) -> PostgresError {
    let why = format!("{what} within the query_timeout of {} s", timeout.as_secs());
    PostgresError::new(MemoryErrorKind::Unavailable, why)
}
