//! The store on a Postgres server, which many processes share. It caches no entries.
//!
//! Calls run on a small runtime of the store's own. There they end, and return their connections,
//! whatever the caller does, and copying a large row does not block the caller's runtime.

mod delete;
mod error;
mod order;
mod pool;
mod postings;
mod read;
mod schema;
mod search;
mod session;
mod sketches;
mod tls;
mod vectors;
mod write;

use std::sync::Arc;

use cantus_core::{
    BoxFuture,
    memory::{Entry, Hit, MemoryError, MemoryErrorKind, Scope},
};
use tokio::{
    runtime::{Builder, Handle, Runtime},
    sync::{mpsc, oneshot},
};

pub use self::{error::PostgresError, pool::Connections, session::Session};
use self::{order::Write, sketches::Sketches};
use super::{Backlog, Cursor, EncodedBatch, Key, Model, SearchRequest, Selection, Store};
use crate::{
    Result,
    tasks::{self, blocking},
};

pub(crate) struct PostgresStore {
    server: Arc<Server>,
    runtime: Handle,
    writes: mpsc::UnboundedSender<Write>,
}

/// Every call holds this, so the runtime stops once the memory is dropped and its calls have ended.
struct Server {
    connections: Connections,
    has_vectors: bool,
    sketches: Sketches,
    runtime: Option<Runtime>,
}

impl Drop for Server {
    fn drop(&mut self) {
        // A plain drop waits for the runtime's threads, which tokio forbids in async code.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl PostgresStore {
    /// Connects for the embedder named `embedder`, or for keywords alone.
    pub(crate) async fn connect(url: &str, embedder: Option<&str>) -> Result<Self> {
        let (url, embedder) = (url.to_owned(), embedder.map(str::to_owned));
        // This reads certificates from the disk.
        let has_vectors = embedder.is_some();
        let store = blocking(move || Self::new(&url, has_vectors)).await?;
        let set_up = store.spawn(|server| async move {
            server.connections.with(async |session| schema::set_up(session, embedder).await).await
        });
        set_up.await?;
        Ok(store)
    }

    fn new(url: &str, has_vectors: bool) -> Result<Self> {
        let connections = Connections::open(url)?;
        let mut builder = Builder::new_multi_thread();
        let owned = builder.worker_threads(2).thread_name("cantus-postgres").enable_all().build();
        let owned = owned.map_err(|error| {
            let message = format!("cannot start the threads for Postgres: {error}");
            MemoryError::new(MemoryErrorKind::Unavailable, message).with_source(error)
        })?;
        let (runtime, (writes, receiver)) = (owned.handle().clone(), mpsc::unbounded_channel());
        let sketches = Sketches::default();
        let server = Arc::new(Server { connections, has_vectors, sketches, runtime: Some(owned) });
        runtime.spawn(order::dispatch(server.clone(), receiver));
        Ok(Self { server, runtime, writes })
    }

    fn spawn<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        call: impl FnOnce(Arc<Server>) -> F,
    ) -> BoxFuture<'static, Result<T>> {
        let task = self.runtime.spawn(call(self.server.clone()));
        Box::pin(async { task.await.map_err(tasks::task_failed)? })
    }

    fn write<T: Send + 'static>(
        &self,
        write: impl FnOnce(oneshot::Sender<Result<T>>) -> Write,
    ) -> BoxFuture<'static, Result<T>> {
        let (sender, receiver) = oneshot::channel();
        // A write that cannot be sent is dropped, and its receiver reports that.
        self.writes.send(write(sender)).ok();
        Box::pin(tasks::reply(receiver))
    }
}

impl Store for PostgresStore {
    fn insert(&self, entries: Vec<Entry>) -> BoxFuture<'_, Result<()>> {
        self.write(|reply| Write::Insert(entries, reply))
    }

    fn delete(&self, scope: Scope, which: Selection) -> BoxFuture<'_, Result<u64>> {
        self.write(|reply| Write::Delete(scope, which, reply))
    }

    fn entry(&self, scope: Scope, id: String) -> BoxFuture<'_, Result<Option<Entry>>> {
        self.spawn(|server| async move {
            server.connections.with(async |session| read::entry(session, &scope, &id).await).await
        })
    }

    fn search(&self, request: SearchRequest) -> BoxFuture<'_, Result<Vec<Hit>>> {
        let (mut reply, receiver) = oneshot::channel();
        let server = self.server.clone();
        self.runtime.spawn(async move {
            let hits = async {
                let (keywords, request) = search::keywords(request).await?;
                let search = async |session: &Session| {
                    search::search(session, &server.sketches, request, keywords).await
                };
                // A search that nobody waits for must not go ahead of those that someone does.
                server.connections.with_unless(reply.closed(), search).await
            };
            let hits = hits.await;
            reply.send(hits).ok();
        });
        Box::pin(tasks::reply(receiver))
    }

    fn backlog(
        &self,
        scope: &Scope,
        after: Option<Cursor>,
        limit: usize,
    ) -> BoxFuture<'_, Result<Option<Backlog>>> {
        let scope = scope.clone();
        self.spawn(|server| async move {
            server
                .connections
                .with(async |session| read::backlog(session, scope, after, limit).await)
                .await
        })
    }

    fn store_vectors(&self, _: &Scope, encoded: EncodedBatch) -> BoxFuture<'_, Result<()>> {
        self.spawn(|server| async move {
            server.connections.with(async |session| vectors::store(session, encoded).await).await
        })
    }

    fn scopes(&self, after: Option<Scope>) -> BoxFuture<'_, Result<Vec<Scope>>> {
        self.spawn(|server| async move {
            server.connections.with(async |session| read::scopes(session, after).await).await
        })
    }

    fn page(&self, scope: &Scope, after: Key) -> BoxFuture<'_, Result<Vec<(Key, Entry)>>> {
        let scope = scope.clone();
        self.spawn(|server| async move {
            server.connections.with(async |session| read::page(session, &scope, after).await).await
        })
    }
}

async fn recorded_model(session: &Session) -> Result<Option<Model>, PostgresError> {
    let Some(row) = session.query("SELECT name, dimension FROM cantus_model", &[]).await?.pop()
    else {
        return Ok(None);
    };
    Ok(Some(Model { name: row.try_get(0)?, dimension: row.try_get::<_, i32>(1)? as usize }))
}

async fn check_model(session: &Session, model: &Model) -> Result<(), PostgresError> {
    Ok(recorded_model(session).await?.map_or(Ok(()), |recorded| recorded.accept(model))?)
}

/// A metadata key and its value as canonical JSON, so that filters can compare bytes.
fn facet((key, value): (&String, &serde_json::Value)) -> Vec<u8> {
    let mut pair = serde_json::json!([key, value]);
    pair.sort_all_objects();
    pair.to_string().into_bytes()
}
