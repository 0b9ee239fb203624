//! The BM25, embedding and hybrid memories, each in RAM (`new`), in SQLite (`open`) or on
//! Postgres (`connect`).

#[cfg(feature = "sqlite")]
use std::path::Path;
use std::sync::Arc;

use cantus_core::{
    BoxFuture,
    memory::{Embed, Entries, Entry, Forget, Hit, Memory, Query},
};

use crate::{Progress, Result, encoder::Encoder, retriever::Retriever};

/// Recalls by keywords, in any script, and downloads nothing. Clones share the entries.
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
    /// # Errors
    /// If the file is in use, is not a cantus memory, or cannot be opened.
    #[cfg(feature = "sqlite")]
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::new().0.on_sqlite(path.as_ref()).map(Self)
    }

    /// A memory on the Postgres server at `url`, whose tables are created if they are missing.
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

/// Recalls by keywords and meaning together, which finds the most. Clones share the entries.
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
                Box::pin(self.0.delete(what))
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
