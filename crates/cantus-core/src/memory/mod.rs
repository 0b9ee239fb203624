//! The traits that memories and embedders implement, and what passes through them.

mod embed;
mod entry;
mod error;
mod jsonl;
mod query;

use std::{path::Path, pin::Pin, sync::Arc};

use futures_core::Stream;

pub(crate) use self::entry::MAX_TEXT;
pub use self::{
    embed::{Embed, Purpose},
    entry::{Entry, Scope},
    error::{MemoryError, MemoryErrorKind},
    query::{Forget, Hit, Query},
};
use crate::BoxFuture;

/// What [`Memory::entries`] gives.
pub type Entries<'a> = Pin<Box<dyn Stream<Item = Result<Entry, MemoryError>> + Send + 'a>>;

/// Keeps entries, and finds them again. Back ends implement this; callers use [`MemoryExt`].
pub trait Memory: Send + Sync + 'static {
    /// Keeps `entry` as the newest of its scope, in place of any there with its id.
    fn insert(&self, entry: Entry) -> BoxFuture<'_, Result<(), MemoryError>>;

    /// The entries that the query [admits](Query::admits) and that answer it, best first.
    fn search(&self, query: Query) -> BoxFuture<'_, Result<Vec<Hit>, MemoryError>>;

    /// Removes an entry or a whole scope, and says how many entries went.
    fn delete(&self, what: Forget) -> BoxFuture<'_, Result<u64, MemoryError>>;

    /// Inserts `entries` in order. A store overrides this to write them in one transaction.
    fn insert_all(&self, entries: Vec<Entry>) -> BoxFuture<'_, Result<(), MemoryError>> {
        Box::pin(async move {
            for entry in entries {
                self.insert(entry).await?;
            }
            Ok(())
        })
    }

    /// Every entry, each scope's in the order that they were inserted. Only export needs it.
    fn entries(&self) -> Entries<'_> {
        let error = MemoryError::new(MemoryErrorKind::Unsupported, "it cannot list its entries");
        Box::pin(futures_util::stream::iter([Err(error)]))
    }
}

macro_rules! forward_memory {
    ($($pointer:ident),*) => {$(
        impl<M: Memory + ?Sized> Memory for $pointer<M> {
            fn insert(&self, entry: Entry) -> BoxFuture<'_, Result<(), MemoryError>> {
                (**self).insert(entry)
            }

            fn search(&self, query: Query) -> BoxFuture<'_, Result<Vec<Hit>, MemoryError>> {
                (**self).search(query)
            }

            fn delete(&self, what: Forget) -> BoxFuture<'_, Result<u64, MemoryError>> {
                (**self).delete(what)
            }

            fn insert_all(&self, entries: Vec<Entry>) -> BoxFuture<'_, Result<(), MemoryError>> {
                (**self).insert_all(entries)
            }

            fn entries(&self) -> Entries<'_> {
                (**self).entries()
            }
        }
    )*};
}

forward_memory!(Arc, Box);

/// The calls that every [`Memory`] has, `dyn` or not.
pub trait MemoryExt: Memory {
    /// Keeps a text or an [`Entry`], and gives its id.
    fn remember(&self, entry: impl Into<Entry>) -> BoxFuture<'_, Result<String, MemoryError>> {
        let entry = entry.into();
        Box::pin(async move {
            let id = entry.id().to_owned();
            self.insert(entry).await?;
            Ok(id)
        })
    }

    /// Keeps many texts or entries, in order. On a store this is far faster than one by one.
    fn remember_all(
        &self,
        entries: impl IntoIterator<Item: Into<Entry>>,
    ) -> BoxFuture<'_, Result<(), MemoryError>> {
        self.insert_all(entries.into_iter().map(Into::into).collect())
    }

    /// Finds what answers a text or a [`Query`], best first.
    fn recall(&self, query: impl Into<Query>) -> BoxFuture<'_, Result<Vec<Hit>, MemoryError>> {
        self.search(query.into())
    }

    /// Removes a [`Hit`], an [`Entry`], a whole [`Scope`] or what a [`Forget`] names, and says
    /// how many entries went.
    fn forget(&self, what: impl Into<Forget>) -> BoxFuture<'_, Result<u64, MemoryError>> {
        self.delete(what.into())
    }

    /// Writes every entry to a new JSONL file, and says how many. It never overwrites a file.
    fn export(&self, path: impl AsRef<Path>) -> BoxFuture<'_, Result<u64, MemoryError>> {
        Box::pin(jsonl::export(self.entries(), path.as_ref().to_owned()))
    }

    /// Remembers every entry of a JSONL file, and says how many. If a line is bad, the error
    /// names it and nothing is remembered.
    fn import(&self, path: impl AsRef<Path>) -> BoxFuture<'_, Result<u64, MemoryError>> {
        Box::pin(jsonl::import(self, path.as_ref().to_owned()))
    }
}

impl<M: Memory + ?Sized> MemoryExt for M {}
