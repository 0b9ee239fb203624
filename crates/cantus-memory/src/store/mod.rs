//! Where entries and their vectors are kept and scored.

mod local;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
#[cfg(feature = "sqlite")]
pub(crate) mod sqlite;

use cantus_core::{
    BoxFuture,
    memory::{Entry, Filter, Hit, MemoryError, MemoryErrorKind, Query, Scope},
};

pub(crate) use self::local::{Lease, LocalStore};
#[cfg(feature = "postgres")]
pub(crate) use self::postgres::PostgresStore;
use crate::Result;

/// Names one version of an entry. A scope's keys are positive, and rise with each insert.
pub(crate) type Key = i64;

/// The most entries in one [`Store::page`], and scopes in one [`Store::scopes`].
const PAGE: usize = 1000;
/// A page or a backlog ends with the entry that takes its text past so many bytes.
const PAGE_BYTES: usize = 4 << 20;

/// Inserts and deletes are queued by the call itself, and end whether or not their futures are
/// polled. Those to one scope take effect in the order of the calls. No future holds a lock or a
/// connection between polls.
pub(crate) trait Store: Send + Sync {
    /// Checks `entries`, and keeps all of them or none. A search sees all those of its scope or
    /// none. An entry that replaces one of the same text takes over its vectors.
    fn insert(&self, entries: Vec<Entry>) -> BoxFuture<'_, Result<()>>;

    fn delete(&self, scope: Scope, which: Selection) -> BoxFuture<'_, Result<u64>>;

    fn entry(&self, scope: Scope, id: String) -> BoxFuture<'_, Result<Option<Entry>>>;

    fn search(&self, request: SearchRequest) -> BoxFuture<'_, Result<Vec<Hit>>>;

    /// Keeps `scope` from being evicted between the steps of a recall, in a store with a cache.
    fn pin(&self, _scope: &Scope) -> Option<Lease> {
        None
    }

    /// The oldest `limit` entries that follow `after` and are not encoded, if there are any.
    fn backlog(
        &self,
        scope: &Scope,
        after: Option<Cursor>,
        limit: usize,
    ) -> BoxFuture<'_, Result<Option<Backlog>>>;

    /// Keeps the vectors of those entries that are still there.
    fn store_vectors(&self, scope: &Scope, encoded: EncodedBatch) -> BoxFuture<'_, Result<()>>;

    /// The next scopes, in order.
    fn scopes(&self, after: Option<Scope>) -> BoxFuture<'_, Result<Vec<Scope>>>;

    /// The next entries of `scope`, in order.
    fn page(&self, scope: &Scope, after: Key) -> BoxFuture<'_, Result<Vec<(Key, Entry)>>>;

    #[cfg(feature = "sqlite")]
    fn set_cache_bytes(&self, _bytes: usize) {}

    #[cfg(feature = "sqlite")]
    fn backup(&self, _path: std::path::PathBuf) -> BoxFuture<'_, Result<()>> {
        Box::pin(async { Err(sqlite::backup::unsupported()) })
    }
}

/// Which entries of a scope to delete.
pub(crate) enum Selection {
    All,
    Id(String),
    Matching(Filter),
}

/// A position in a scope's backlog.
#[derive(Clone, Copy)]
pub(crate) struct Cursor {
    pub(crate) generation: i64,
    pub(crate) key: Key,
}

/// A query, and what to search it by.
#[derive(Clone)]
pub(crate) struct SearchRequest {
    pub(crate) query: Query,
    pub(crate) keywords: bool,
    /// The query's unit vector.
    pub(crate) meaning: Option<(Model, Vec<f32>)>,
    /// Whether a large scope may be searched through a sketch. If so, it is by meaning alone.
    pub(crate) is_approximate: bool,
}

pub(crate) fn has_filters(query: &Query) -> bool {
    !query.metadata().is_empty()
        || !query.filter().conditions().is_empty()
        || query.unix_micros() != (i64::MIN..i64::MAX)
}

/// The oldest of a scope's entries that are not encoded.
pub(crate) struct Backlog {
    pub(crate) keys: Vec<Key>,
    pub(crate) texts: Vec<String>,
    /// The id of the first of them, to name it if it is refused.
    pub(crate) first_id: String,
    /// An upper bound on the size of the whole backlog.
    pub(crate) size: u64,
    /// The last key of the whole backlog.
    pub(crate) last_key: Key,
    /// On Postgres, a scope that is forgotten and then written again restarts its keys at 1,
    /// under a new generation.
    pub(crate) generation: i64,
}

/// A [`Backlog`], encoded.
pub(crate) struct EncodedBatch {
    /// `None` if all the texts were blank.
    pub(crate) model: Option<Model>,
    #[cfg_attr(not(feature = "postgres"), expect(dead_code))]
    pub(crate) generation: i64,
    /// Whether an earlier entry was refused, and so is still in the backlog.
    #[cfg_attr(not(feature = "postgres"), expect(dead_code))]
    pub(crate) has_skipped: bool,
    /// The unit vectors of each entry's chunks.
    pub(crate) entries: Vec<(Key, Vec<Vec<f32>>)>,
}

/// The embedder that made a store's vectors. It is recorded with the first vector.
#[derive(Clone)]
pub(crate) struct Model {
    pub(crate) name: String,
    pub(crate) dimension: usize,
}

impl Model {
    /// Checks that the vectors of `other` can be compared with this model's.
    fn accept(&self, other: &Self) -> Result<()> {
        self.accept_name(&other.name)?;
        if other.dimension == self.dimension {
            return Ok(());
        }
        Err(self.refuse(&format!("`{}` ({} dimensions)", other.name, other.dimension)))
    }

    fn accept_name(&self, name: &str) -> Result<()> {
        if name == self.name { Ok(()) } else { Err(self.refuse(&format!("`{name}`"))) }
    }

    fn refuse(&self, other: &str) -> MemoryError {
        let Self { name, dimension } = self;
        let message = format!(
            "its vectors are from `{name}` ({dimension} dimensions), not from {other}; \
             to change models, export the entries and import them into a new store"
        );
        MemoryError::new(MemoryErrorKind::Incompatible, message)
    }
}

/// An entry from the columns that SQLite and Postgres keep.
#[cfg(any(feature = "sqlite", feature = "postgres"))]
fn entry_from_columns(
    scope: &Scope,
    id: String,
    text: String,
    unix_micros: i64,
    metadata: &str,
) -> Result<Entry> {
    let metadata: serde_json::Map<_, _> = serde_json::from_str(metadata).map_err(|error| {
        let message = format!("the metadata of the entry {id:?} is damaged: {error}");
        MemoryError::new(MemoryErrorKind::Incompatible, message)
    })?;
    let entry = Entry::new(text).with_id(id).with_scope(scope).with_unix_micros(unix_micros);
    Ok(metadata.into_iter().fold(entry, |entry, (key, value)| entry.with_metadata(key, value)))
}
