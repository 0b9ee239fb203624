//! Memory for cantus agents: a ring buffer, BM25, embeddings and both together.
//!
//! ```
//! use cantus_core::memory::MemoryExt;
//! use cantus_memory::ShortTermMemory;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), cantus_core::memory::MemoryError> {
//! let memory = ShortTermMemory::new(20);
//! memory.remember("我對花生過敏").await?;
//! assert_eq!(memory.recall("dinner").await?[0].text(), "我對花生過敏");
//! # Ok(())
//! # }
//! ```
//!
//! The BM25, embedding and hybrid memories are each a retriever over a store. The retriever
//! encodes new entries and reranks. The store, in this process or on Postgres, keeps the entries
//! and scores them. All stores share the ranking code, so they give the same hits.

mod encoder;
#[cfg(feature = "bm25")]
mod keywords;
mod kinds;
#[cfg(feature = "embedding")]
mod model;
mod queue;
mod rank;
mod retriever;
mod scan;
mod short_term;
mod simd;
mod sketch;
mod skills;
mod slots;
mod store;
mod tasks;
mod vectors;

use cantus_core::memory::MemoryError;

#[cfg(feature = "bm25")]
pub use self::kinds::{Bm25Memory, HybridMemory};
#[cfg(feature = "embedding")]
pub use self::model::{Embedder, Reranker};
pub use self::{
    encoder::Progress, kinds::EmbeddingMemory, short_term::ShortTermMemory, skills::skills,
};

/// How a file or a server is opened, which stored chats share.
#[doc(hidden)]
pub mod database {
    #[cfg(feature = "postgres")]
    pub use crate::store::postgres::{Connections, PostgresError, Session};
    #[cfg(feature = "sqlite")]
    pub use crate::store::sqlite::{LockedFile, open_locked as open_sqlite};
}

type BoxError = Box<dyn std::error::Error + Send + Sync>;
type Result<T, E = MemoryError> = std::result::Result<T, E>;

/// Gives a lock's guard even if the lock is poisoned.
fn unpoisoned<G>(lock: std::sync::LockResult<G>) -> G {
    lock.unwrap_or_else(std::sync::PoisonError::into_inner)
}
