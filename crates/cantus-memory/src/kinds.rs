//! The BM25, embedding and hybrid memories, each in RAM (`new`), in SQLite (`open`) or on
//! Postgres (`connect`).

#[cfg(feature = "sqlite")]
use std::path::Path;
use std::sync::Arc;

use cantus_core::{
    BoxFuture,
    memory::{Condition, Embed, Entries, Entry, Filter, Forget, Hit, Memory, Query, Scope},
};

use crate::{Progress, Result, encoder::Encoder, retriever::Retriever, store::Selection};

/// Recalls by keywords, in any script, and downloads nothing. Clones share the entries.
///
/// Needs the feature `bm25`.
///
/// ```
/// # use cantus_core::memory::MemoryExt;
/// # use cantus_memory::{Bm25Memory};
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let memory = Bm25Memory::new();
/// memory.remember("我對花生過敏").await?;
/// assert_eq!(memory.recall("我對什麼過敏？").await?[0].text(), "我對花生過敏");
/// # Ok(()) }
/// ```
#[cfg(feature = "bm25")]
#[derive(Clone, Debug)]
pub struct Bm25Memory(Retriever);

#[cfg(feature = "bm25")]
impl Bm25Memory {
    /// An empty memory in RAM.
    pub fn new() -> Self {
        Self(Retriever::new(true, None))
    }

    /// A memory in the SQLite file at `path`, which is created if it is missing.
    ///
    /// Needs the feature `sqlite`.
    ///
    /// # Errors
    /// If the file is in use, is not a cantus memory, or cannot be opened.
    #[cfg(feature = "sqlite")]
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::new().0.on_sqlite(path.as_ref()).map(Self)
    }

    /// A memory on the Postgres server at `url`, whose tables are created if they are missing.
    ///
    /// Needs the feature `postgres`.
    ///
    /// # Errors
    /// If the server cannot be reached, refuses the login, or has tables of a newer format.
    #[cfg(feature = "postgres")]
    pub async fn connect(url: &str) -> Result<Self> {
        Self::new().0.on_postgres(url).await.map(Self)
    }
}

#[cfg(feature = "bm25")]
impl Default for Bm25Memory {
    fn default() -> Self {
        Self::new()
    }
}

/// Recalls by meaning; a hit's score is its cosine to the query. Clones share the entries.
///
/// Remembering encodes nothing. A recall encodes its query, and whatever in its scope is new.
#[derive(Clone, Debug)]
pub struct EmbeddingMemory(Retriever);

impl EmbeddingMemory {
    /// Makes recall in a scope of 20,000 entries or more several times as fast, at the risk of
    /// missing a hit. A first pass over one bit of each component picks the 1% that are scored.
    /// A recall with a filter stays exact.
    #[must_use]
    pub fn with_approximate_search(mut self) -> Self {
        self.0.is_approximate = true;
        self
    }
}

/// Recalls by keywords and meaning together, which finds the most. Clones share the entries.
///
/// Needs the feature `bm25`, and an embedder.
///
/// ```no_run
/// # use cantus_core::memory::MemoryExt;
/// # use cantus_memory::{Embedder, HybridMemory};
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let memory = HybridMemory::open("memory.db", Embedder::multilingual())?;
/// memory.remember("我對花生過敏").await?;
/// let hits = memory.recall("What must I not eat?").await?;
/// # Ok(()) }
/// ```
#[cfg(feature = "bm25")]
#[derive(Clone, Debug)]
pub struct HybridMemory(Retriever);

#[cfg(all(feature = "bm25", feature = "embedding"))]
impl HybridMemory {
    /// Has `reranker` read the best candidates beside the query, and put them in a better order.
    #[must_use]
    pub fn with_reranker(mut self, reranker: crate::Reranker) -> Self {
        self.0.reranker = Some(reranker);
        self
    }
}

macro_rules! with_an_embedder {
    ($kind:ident, keywords: $keywords:literal) => {
        impl $kind {
            /// An empty memory in RAM.
            pub fn new(embedder: impl Embed) -> Self {
                Self(Retriever::new($keywords, Some(Encoder::new(embedder))))
            }

            /// A memory in the SQLite file at `path`, which is created if it is missing.
            ///
            /// Needs the feature `sqlite`.
            ///
            /// # Errors
            /// If the file is in use, is not a cantus memory, holds another model's vectors, or
            /// cannot be opened.
            #[cfg(feature = "sqlite")]
            pub fn open(path: impl AsRef<Path>, embedder: impl Embed) -> Result<Self> {
                Self::new(embedder).0.on_sqlite(path.as_ref()).map(Self)
            }

            /// A memory on the Postgres server at `url`, whose tables are created if they are
            /// missing.
            ///
            /// Needs the feature `postgres`.
            ///
            /// # Errors
            /// If the server cannot be reached, refuses the login, lacks pgvector, or has another
            /// model's vectors or tables of a newer format.
            #[cfg(feature = "postgres")]
            pub async fn connect(url: &str, embedder: impl Embed) -> Result<Self> {
                Self::new(embedder).0.on_postgres(url).await.map(Self)
            }

            /// Has a recall call `report` after each batch of its backlog that it encodes.
            #[must_use]
            pub fn with_progress(
                mut self,
                report: impl Fn(Progress) + Send + Sync + 'static,
            ) -> Self {
                if let Some(encoder) = &mut self.0.encoder {
                    encoder.report = Arc::new(report);
                }
                self
            }
        }
    };
}

macro_rules! impl_memory {
    ($kind:ident) => {
        #[cfg(feature = "sqlite")]
        impl $kind {
            /// Sets how much RAM the idle scopes of a memory in SQLite may take, for its clones
            /// too. The default is 128 MiB. Past it, the least recently used scopes are evicted,
            /// and read from the file at their next recall. The last scope that was too large to
            /// fit is kept as well.
            ///
            /// It has no effect on a memory in RAM or on Postgres.
            #[must_use]
            pub fn with_cache_bytes(self, bytes: usize) -> Self {
                self.0.store.set_cache_bytes(bytes);
                self
            }

            /// Copies a memory in SQLite to a new file, which [`open`](Self::open) opens. The copy
            /// has every write that had returned, and no part of an unfinished one.
            ///
            /// # Errors
            /// `Invalid` if `path` exists or its folder does not, `Unavailable` if the disk fails,
            /// and `Unsupported` for a memory in RAM or on Postgres. No file is left behind.
            pub fn backup(&self, path: impl AsRef<Path>) -> BoxFuture<'_, Result<()>> {
                self.0.store.backup(path.as_ref().to_owned())
            }
        }

        impl Memory for $kind {
            fn insert(&self, entry: Entry) -> BoxFuture<'_, Result<()>> {
                self.insert_all(vec![entry])
            }

            fn insert_all(&self, entries: Vec<Entry>) -> BoxFuture<'_, Result<()>> {
                Box::pin(self.0.insert(entries))
            }

            fn search(&self, query: Query) -> BoxFuture<'_, Result<Vec<Hit>>> {
                Box::pin(self.0.search(query))
            }

            fn delete(&self, what: Forget) -> BoxFuture<'_, Result<u64>> {
                let which = what.id().map_or(Selection::All, |id| Selection::Id(id.to_owned()));
                Box::pin(self.0.delete(what.scope().clone(), which))
            }

            fn delete_matching(&self, scope: Scope, filter: Filter) -> BoxFuture<'_, Result<u64>> {
                Box::pin(self.0.delete(scope, Selection::Matching(filter)))
            }

            fn supports_condition(&self, _: &Condition) -> bool {
                true
            }

            fn entry_by_id(
                &self,
                scope: Scope,
                id: String,
            ) -> BoxFuture<'_, Result<Option<Entry>>> {
                Box::pin(async { self.0.store.entry(scope, id).await })
            }

            fn entries_in_scope(&self, scope: Scope) -> Entries<'_> {
                self.0.entries_in_scope(scope)
            }

            fn entries(&self) -> Entries<'_> {
                self.0.entries()
            }
        }
    };
}

with_an_embedder!(EmbeddingMemory, keywords: false);
impl_memory!(EmbeddingMemory);
#[cfg(feature = "bm25")]
with_an_embedder!(HybridMemory, keywords: true);
#[cfg(feature = "bm25")]
impl_memory!(HybridMemory);
#[cfg(feature = "bm25")]
impl_memory!(Bm25Memory);
