//! The traits that memories and embedders implement, and what passes through them.

mod embed;
mod entry;
mod error;
mod filter;
mod jsonl;
mod query;

use std::{path::Path, pin::Pin, sync::Arc};

use futures_core::Stream;
use futures_util::{TryFutureExt, TryStreamExt, future::ready};

pub(crate) use self::entry::MAX_TEXT;
#[doc(hidden)]
pub use self::entry::utc_text;
pub use self::{
    embed::{Embed, Purpose},
    entry::{Entry, Scope},
    error::{MemoryError, MemoryErrorKind},
    filter::{Condition, Filter},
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
        Box::pin(futures_util::stream::iter([Err(unsupported("list its entries"))]))
    }

    /// The entries of one scope, in order. By default they are picked out of all the entries.
    fn entries_in_scope(&self, scope: Scope) -> Entries<'_> {
        Box::pin(self.entries().try_filter(move |entry| ready(*entry.scope() == scope)))
    }

    /// The entry with this id in `scope`. By default it is picked out of that scope's entries.
    fn entry_by_id(
        &self,
        scope: Scope,
        id: String,
    ) -> BoxFuture<'_, Result<Option<Entry>, MemoryError>> {
        let mut found = self.entries_in_scope(scope).try_filter(move |it| ready(it.id() == id));
        Box::pin(async move { found.try_next().await })
    }

    /// Whether [`search`](Self::search) applies this part of a query's [filter](Query::filter).
    /// [`MemoryExt`] refuses any other, since a filter that is ignored would show too much.
    fn supports_condition(&self, _condition: &Condition) -> bool {
        false
    }

    /// Removes the entries of `scope` that `filter` admits, and says how many went.
    fn delete_matching(
        &self,
        _scope: Scope,
        _filter: Filter,
    ) -> BoxFuture<'_, Result<u64, MemoryError>> {
        Box::pin(ready(Err(unsupported("forget by a filter"))))
    }
}

fn unsupported(what: &str) -> MemoryError {
    MemoryError::new(MemoryErrorKind::Unsupported, format!("it cannot {what}"))
}

fn check_filter<M: Memory + ?Sized>(memory: &M, filter: &Filter) -> Result<(), MemoryError> {
    let refused = filter.conditions().iter().find(|it| !memory.supports_condition(it));
    refused.map_or(Ok(()), |condition| {
        Err(unsupported(match condition {
            Condition::AnyOf(..) => "apply `Filter::any_of`",
            Condition::ContainsAny(..) => "apply `Filter::contains_any`",
            Condition::Range(..) => "apply `Filter::range`",
            Condition::Time(_) => "apply `Filter::since` or `Filter::until`",
        }))
    })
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

            fn entries_in_scope(&self, scope: Scope) -> Entries<'_> {
                (**self).entries_in_scope(scope)
            }

            fn entry_by_id(
                &self,
                scope: Scope,
                id: String,
            ) -> BoxFuture<'_, Result<Option<Entry>, MemoryError>> {
                (**self).entry_by_id(scope, id)
            }

            fn supports_condition(&self, condition: &Condition) -> bool {
                (**self).supports_condition(condition)
            }

            fn delete_matching(
                &self,
                scope: Scope,
                filter: Filter,
            ) -> BoxFuture<'_, Result<u64, MemoryError>> {
                (**self).delete_matching(scope, filter)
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
        let query = query.into();
        if let Err(error) = check_filter(self, query.filter()) {
            return Box::pin(ready(Err(error)));
        }
        match query.is_distinct() {
            true => Box::pin(self.search(query).map_ok(Hit::distinct)),
            false => self.search(query),
        }
    }

    /// The entry with this id in `scope`, if there is one.
    fn recall_by_id(
        &self,
        scope: impl Into<Scope>,
        id: impl Into<String>,
    ) -> BoxFuture<'_, Result<Option<Entry>, MemoryError>> {
        self.entry_by_id(scope.into(), id.into())
    }

    /// Removes a [`Hit`], an [`Entry`], a whole [`Scope`] or what a [`Forget`] names, and says
    /// how many entries went.
    fn forget(&self, what: impl Into<Forget>) -> BoxFuture<'_, Result<u64, MemoryError>> {
        self.delete(what.into())
    }

    /// Removes the entries of `scope` that `filter` admits, and says how many went.
    fn forget_matching(
        &self,
        scope: impl Into<Scope>,
        filter: Filter,
    ) -> BoxFuture<'_, Result<u64, MemoryError>> {
        match check_filter(self, &filter) {
            Ok(()) => self.delete_matching(scope.into(), filter),
            Err(error) => Box::pin(ready(Err(error))),
        }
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
