//! The store on a Postgres server, which many processes share. It keeps nothing between calls.

mod pool;
mod read;
mod schema;
mod tls;
mod write;

use cantus_core::{
    BoxFuture,
    memory::{Entry, Forget, Hit, MemoryError, MemoryErrorKind, Scope},
};
use deadpool_postgres::{GenericClient, Object, Pool, PoolError, Transaction};
use tokio_postgres::{IsolationLevel, Row, types::ToSql};

use super::{Backlog, Encoded, Key, Model, Probe, Store};
use crate::{Result, blocking};

pub(crate) struct Postgres {
    pool: Pool,
    /// Names the server in errors, without the password.
    place: String,
}

impl Postgres {
    /// Connects for the embedder named `embedder`, or for keywords alone.
    pub(crate) async fn connect(url: &str, embedder: Option<&str>) -> Result<Self> {
        let url = url.to_owned();
        // This reads certificates from the disk.
        let (pool, place) = blocking(move || pool::open(&url)).await?;
        let store = Self { pool, place };
        store.with(|client| schema::set_up(client, embedder)).await?;
        Ok(store)
    }

    fn with<'a, T, F: Future<Output = Result<T, Fault>> + Send>(
        &'a self,
        work: impl FnOnce(Object) -> F + Send + 'a,
    ) -> BoxFuture<'a, Result<T>> {
        Box::pin(async move {
            let client =
                self.pool.get().await.map_err(|error| Fault::from(error).at(&self.place))?;
            work(client).await.map_err(|fault| fault.at(&self.place))
        })
    }
}

impl Store for Postgres {
    fn insert(&self, entries: Vec<Entry>) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let batches = blocking(|| Ok(write::Batch::for_each_scope(entries))).await?;
            self.with(|client| write::insert(client, batches)).await
        })
    }

    fn delete(&self, what: Forget) -> BoxFuture<'_, Result<u64>> {
        self.with(|client| write::delete(client, what))
    }

    fn search(&self, probe: Probe) -> BoxFuture<'_, Result<Vec<Hit>>> {
        self.with(|client| read::search(client, probe))
    }

    fn backlog<'a>(
        &'a self,
        scope: &'a Scope,
        limit: usize,
    ) -> BoxFuture<'a, Result<Option<Backlog>>> {
        self.with(move |client| read::backlog(client, scope, limit))
    }

    fn keep_vectors(&self, _: &Scope, encoded: Encoded) -> BoxFuture<'_, Result<()>> {
        self.with(|client| write::keep_vectors(client, encoded))
    }

    fn scopes(&self) -> BoxFuture<'_, Result<Vec<Scope>>> {
        self.with(read::scopes)
    }

    fn page<'a>(
        &'a self,
        scope: &'a Scope,
        after: Key,
    ) -> BoxFuture<'a, Result<Vec<(Key, Entry)>>> {
        self.with(move |client| read::page(client, scope, after))
    }
}

async fn query(
    client: &impl GenericClient,
    sql: &str,
    parameters: &[&(dyn ToSql + Sync)],
) -> Result<Vec<Row>, Fault> {
    Ok(client.query(&client.prepare_cached(sql).await?, parameters).await?)
}

/// Writers wait for a lock and must then see what its holder did, whatever the server's default.
async fn begin_write(client: &mut Object) -> Result<Transaction<'_>, Fault> {
    let transaction =
        client.build_transaction().isolation_level(IsolationLevel::ReadCommitted).start().await?;
    // Or a machine that is lost in mid-write holds its lock for hours.
    transaction.batch_execute("SET LOCAL idle_in_transaction_session_timeout = '30s'").await?;
    Ok(transaction)
}

async fn recorded_model(client: &impl GenericClient) -> Result<Option<Model>, Fault> {
    let Some(row) = query(client, "SELECT name, dimension FROM cantus_model", &[]).await?.pop()
    else {
        return Ok(None);
    };
    Ok(Some(Model { name: row.try_get(0)?, dimension: row.try_get::<_, i32>(1)? as usize }))
}

async fn check_model(client: &impl GenericClient, model: &Model) -> Result<(), Fault> {
    Ok(recorded_model(client).await?.map_or(Ok(()), |recorded| recorded.accept(model))?)
}

/// One item of metadata, in a form that is equal exactly when the items are.
fn facet((key, value): (&String, &serde_json::Value)) -> Vec<u8> {
    let mut pair = serde_json::json!([key, value]);
    pair.sort_all_objects();
    pair.to_string().into_bytes()
}

/// An error that does not name the server yet.
struct Fault {
    kind: MemoryErrorKind,
    why: String,
    source: Option<tokio_postgres::Error>,
}

impl Fault {
    fn new(kind: MemoryErrorKind, why: String) -> Self {
        Self { kind, why, source: None }
    }

    fn at(self, place: &str) -> MemoryError {
        let error = MemoryError::new(self.kind, format!("{place}: {}", self.why));
        self.source.into_iter().fold(error, MemoryError::with_source)
    }
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        let why = match (error.as_db_error(), std::error::Error::source(&error)) {
            (Some(said), _) => said.message().to_owned(),
            (None, Some(cause)) => format!("{error}: {cause}"),
            (None, None) => error.to_string(),
        };
        // By the classes in the appendix "PostgreSQL Error Codes".
        let kind = match error.code().map_or("", |state| state.code()) {
            code if code.starts_with("28") || code == "42501" => MemoryErrorKind::Authentication,
            code if code.starts_with("3D") || code.starts_with("3F") => MemoryErrorKind::Invalid,
            code if code.starts_with("42") => MemoryErrorKind::Incompatible,
            _ if why.ends_with("password missing") => MemoryErrorKind::Authentication,
            _ => MemoryErrorKind::Unavailable,
        };
        Self { kind, why, source: Some(error) }
    }
}

impl From<PoolError> for Fault {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => error.into(),
            other => Self::new(MemoryErrorKind::Unavailable, other.to_string()),
        }
    }
}

impl From<MemoryError> for Fault {
    fn from(error: MemoryError) -> Self {
        Self::new(error.kind(), error.message().to_owned())
    }
}
