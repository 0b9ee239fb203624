//! Where entries and their vectors are kept and scored.

mod embedded;
#[cfg(feature = "postgres")]
mod postgres;
mod shelf;
#[cfg(feature = "sqlite")]
pub(crate) mod sqlite;

use cantus_core::{
    BoxFuture,
    memory::{Entry, Forget, Hit, MemoryError, MemoryErrorKind, Query, Scope},
};

pub(crate) use self::embedded::Embedded;
#[cfg(feature = "postgres")]
pub(crate) use self::postgres::Postgres;
use crate::Result;

/// Names one version of an entry. A scope's keys are positive, and rise with each insert.
pub(crate) type Key = i64;

/// The most entries in one [`Store::page`].
const PAGE: usize = 1000;

pub(crate) trait Store: Send + Sync {
    /// Keeps all of `entries`, or none.
    fn insert(&self, entries: Vec<Entry>) -> BoxFuture<'_, Result<()>>;

    fn delete(&self, what: Forget) -> BoxFuture<'_, Result<u64>>;

    fn search(&self, probe: Probe) -> BoxFuture<'_, Result<Vec<Hit>>>;

    /// The oldest `limit` entries that are not encoded, unless all are.
    fn backlog<'a>(
        &'a self,
        scope: &'a Scope,
        limit: usize,
    ) -> BoxFuture<'a, Result<Option<Backlog>>>;

    /// Keeps the vectors of those entries that are still there.
    fn keep_vectors<'a>(&'a self, scope: &'a Scope, encoded: Encoded) -> BoxFuture<'a, Result<()>>;

    fn scopes(&self) -> BoxFuture<'_, Result<Vec<Scope>>>;

    /// The next entries of `scope`, in order.
    fn page<'a>(&'a self, scope: &'a Scope, after: Key)
    -> BoxFuture<'a, Result<Vec<(Key, Entry)>>>;
}

/// A query, and what to search it by.
pub(crate) struct Probe {
    pub(crate) query: Query,
    pub(crate) keywords: bool,
    /// The query's unit vector.
    pub(crate) meaning: Option<(Model, Vec<f32>)>,
}

fn has_filters(query: &Query) -> bool {
    !query.metadata().is_empty() || query.unix_micros() != (i64::MIN..i64::MAX)
}

/// The start of a scope's entries that are not encoded.
pub(crate) struct Backlog {
    pub(crate) keys: Vec<Key>,
    pub(crate) texts: Vec<String>,
    /// How many there are in all, at most.
    pub(crate) size: u64,
    /// The key of the last of them all.
    pub(crate) last_key: Key,
    /// Changes when the keys start again, after the scope was forgotten.
    pub(crate) era: i64,
}

/// A [`Backlog`], encoded.
pub(crate) struct Encoded {
    /// `None` if all the texts were blank.
    pub(crate) model: Option<Model>,
    #[cfg_attr(not(feature = "postgres"), expect(dead_code))]
    pub(crate) era: i64,
    /// The unit vectors of each entry's chunks.
    pub(crate) entries: Vec<(Key, Vec<Vec<f32>>)>,
}

/// What made a store's vectors. It is recorded with the first of them.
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
