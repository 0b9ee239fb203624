//! The store in this process: an index in RAM for each scope, and perhaps a disk behind them.

mod cache;
mod prepare;
mod scope_index;
mod write;

use std::{
    future::ready,
    ops::Range,
    sync::{Arc, Mutex, atomic::AtomicI64},
};

use cantus_core::{
    BoxFuture,
    memory::{Entry, Hit, MemoryErrorKind, Scope},
};
use tokio::sync::oneshot;

pub(crate) use self::cache::Lease;
use self::{
    cache::Cache,
    scope_index::{Found, Needs, ScopeIndex},
    write::{Change, Insert, Write},
};
use super::{Backlog, Cursor, EncodedBatch, Key, Model, SearchRequest, Selection, Store};
use crate::{
    Result,
    queue::Queue,
    tasks::{self, blocking},
    unpoisoned,
};

/// The bytes of idle scopes that stay in RAM, unless the user sets another number.
#[cfg(feature = "sqlite")]
const CACHE_BYTES: usize = 128 << 20;

/// What makes the store durable. A write is on the disk when it returns.
pub(super) trait Disk: Send {
    /// Keeps all of the entries or none, under the keys from `first_key` on. For each, it
    /// gives the key of the entry that it replaced.
    fn insert(&mut self, first_key: Key, entries: &[&Entry]) -> Result<Vec<Option<Key>>>;
    /// Deletes the entries with these keys, which it has, or else the whole scope.
    fn delete(&mut self, scope: &Scope, keys: Option<&[Key]>) -> Result<u64>;
    fn key_of(&mut self, scope: &Scope, id: &str) -> Result<Option<Key>>;
    fn entry(&mut self, scope: &Scope, key: Key) -> Result<Option<Entry>>;
    fn store_vectors(&mut self, encoded: &EncodedBatch) -> Result<()>;
    /// A page of the scopes that follow `after`.
    fn scopes(&mut self, after: Option<&Scope>) -> Result<Vec<Scope>>;
    /// The first entries in `keys`, with their vectors if `dimension` is given.
    fn page(&mut self, scope: &Scope, keys: Range<Key>, dimension: Option<usize>) -> Result<Page>;
    /// The first key of the first segment that begins past `after`.
    fn next_segment(&mut self, scope: &Scope, after: Key) -> Result<Option<Key>>;
    /// The segment that begins at `first_key`, unless it is damaged.
    fn segment(&mut self, scope: &Scope, first_key: Key) -> Result<Option<StoredSegment>>;
    /// Keeps `segment` in place of any that it overlaps, until one of its entries goes.
    fn store_segment(&mut self, scope: &Scope, segment: &StoredSegment) -> Result<()>;
    #[cfg(feature = "sqlite")]
    fn copy_to(&mut self, file: &mut std::fs::File) -> Result<()>;
}

pub(super) struct Page {
    pub(super) entries: Vec<(Key, Entry)>,
    /// The chunks of those entries that are encoded.
    pub(super) vectors: Vec<(Key, Vec<Vec<f32>>)>,
    pub(super) is_last: bool,
}

/// The keyword index of some entries that follow each other.
pub(super) struct StoredSegment {
    pub(super) keys: Vec<Key>,
    pub(super) bytes: Vec<u8>,
}

pub(crate) struct LocalStore {
    shared: Arc<Shared>,
    writes: Queue<Write>,
}

/// The disk's lock is taken before a scope's. A write holds it until the cache has the change too,
/// so under that lock the two agree.
struct Shared {
    /// Tokio's mutex is fair, so a stream of writes cannot starve a read.
    disk: Option<tokio::sync::Mutex<Box<dyn Disk>>>,
    last_key: AtomicI64,
    model: Mutex<Option<Model>>,
    cache: Arc<Cache>,
}

impl Default for LocalStore {
    fn default() -> Self {
        let (last_key, model) = Default::default();
        let shared = Shared { disk: None, last_key, model, cache: Cache::new(None) };
        Self { shared: Arc::new(shared), writes: Queue::default() }
    }
}

impl LocalStore {
    #[cfg(feature = "sqlite")]
    pub(super) fn on(disk: impl Disk + 'static, last_key: Key, model: Option<Model>) -> Self {
        let shared = Shared {
            disk: Some(tokio::sync::Mutex::new(Box::new(disk))),
            last_key: last_key.into(),
            model: Mutex::new(model),
            cache: Cache::new(Some(CACHE_BYTES)),
        };
        Self { shared: Arc::new(shared), writes: Queue::default() }
    }

    fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Shared) -> Result<T> + Send + 'static,
    ) -> BoxFuture<'_, Result<T>> {
        let shared = self.shared.clone();
        Box::pin(blocking(move || work(&shared)))
    }

    fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(oneshot::Sender<Result<T>>) -> Change,
    ) -> BoxFuture<'_, Result<T>> {
        let (sender, receiver) = oneshot::channel();
        self.writes.push(Write { shared: self.shared.clone(), change: change(sender) });
        Box::pin(tasks::reply(receiver))
    }
}

impl Store for LocalStore {
    fn insert(&self, entries: Vec<Entry>) -> BoxFuture<'_, Result<()>> {
        self.write(|reply| Change::Insert(Insert { entries, reply }))
    }

    fn delete(&self, scope: Scope, which: Selection) -> BoxFuture<'_, Result<u64>> {
        self.write(|reply| Change::Delete(scope, which, reply))
    }

    fn entry(&self, scope: Scope, id: String) -> BoxFuture<'_, Result<Option<Entry>>> {
        self.run(move |shared| match &shared.disk {
            Some(disk) => {
                let mut disk = disk.blocking_lock();
                disk.key_of(&scope, &id)?.map_or(Ok(None), |key| disk.entry(&scope, key))
            }
            None => {
                let lease = shared.cache.get_or_add(&scope);
                let index = unpoisoned(lease.index().read());
                Ok(index.find(&id).map(|(_, entry)| entry.clone()))
            }
        })
    }

    fn search(&self, request: SearchRequest) -> BoxFuture<'_, Result<Vec<Hit>>> {
        let lease = self.shared.cache.get_or_add(request.query.scope());
        if let Ok(index) = lease.index().try_read()
            && index.is_quick(&request)
        {
            let hits = |found: Vec<Found>| found.into_iter().filter_map(Found::hit).collect();
            return Box::pin(ready(self.shared.find(&index, &request).map(hits)));
        }
        self.run(move |shared| shared.search(&lease, &request))
    }

    fn pin(&self, scope: &Scope) -> Option<Lease> {
        Some(self.shared.cache.get_or_add(scope))
    }

    fn backlog(
        &self,
        scope: &Scope,
        after: Option<Cursor>,
        limit: usize,
    ) -> BoxFuture<'_, Result<Option<Backlog>>> {
        let (lease, after) = (self.shared.cache.get_or_add(scope), after.map_or(0, |it| it.key));
        // A warm recall is spared a trip to another thread.
        if lease.index().try_read().is_ok_and(|index| index.is_encoded(after)) {
            return Box::pin(ready(Ok(None)));
        }
        self.run(move |shared| Ok(shared.prepare(&lease, Needs::ENTRIES)?.backlog(after, limit)))
    }

    fn store_vectors(&self, scope: &Scope, encoded: EncodedBatch) -> BoxFuture<'_, Result<()>> {
        let lease = self.shared.cache.get_or_add(scope);
        self.run(move |shared| shared.store_vectors(&lease, &encoded))
    }

    fn scopes(&self, after: Option<Scope>) -> BoxFuture<'_, Result<Vec<Scope>>> {
        self.run(move |shared| match &shared.disk {
            Some(disk) => disk.blocking_lock().scopes(after.as_ref()),
            None => Ok(shared.cache.scopes(after.as_ref())),
        })
    }

    fn page(&self, scope: &Scope, after: Key) -> BoxFuture<'_, Result<Vec<(Key, Entry)>>> {
        let scope = scope.clone();
        self.run(move |shared| shared.page(&scope, after))
    }

    #[cfg(feature = "sqlite")]
    fn set_cache_bytes(&self, bytes: usize) {
        self.shared.cache.set_budget(bytes);
    }

    #[cfg(feature = "sqlite")]
    fn backup(&self, path: std::path::PathBuf) -> BoxFuture<'_, Result<()>> {
        use super::sqlite::backup;
        self.run(move |shared| {
            let disk = shared.disk.as_ref().ok_or_else(backup::unsupported)?;
            backup::write(&path, |file| disk.blocking_lock().copy_to(file))
        })
    }
}

impl Shared {
    fn page(&self, scope: &Scope, after: Key) -> Result<Vec<(Key, Entry)>> {
        match &self.disk {
            Some(disk) => Ok(disk.blocking_lock().page(scope, after + 1..Key::MAX, None)?.entries),
            None => Ok(unpoisoned(self.cache.get_or_add(scope).index().read()).page(after)),
        }
    }

    fn store_vectors(&self, lease: &Lease, encoded: &EncodedBatch) -> Result<()> {
        if let Some(model) = &encoded.model {
            unpoisoned(self.model.lock()).get_or_insert_with(|| model.clone()).accept(model)?;
        }
        match self.disk.as_ref().map(|disk| disk.blocking_lock().store_vectors(encoded)) {
            // Vectors can be encoded again, so a full disk need not fail the recall.
            Some(Err(error)) if error.kind() == MemoryErrorKind::Unavailable => {
                tracing::warn!(%error, "the memory's new vectors are kept only in RAM");
            }
            stored => stored.unwrap_or(Ok(()))?,
        }
        let mut index = unpoisoned(lease.index().write());
        encoded.entries.iter().for_each(|(key, chunks)| index.store_vectors(*key, chunks));
        Ok(())
    }

    fn search(&self, lease: &Lease, request: &SearchRequest) -> Result<Vec<Hit>> {
        let needs = Needs::of(request);
        let mut found = self.find(&*self.prepare(lease, needs)?, request)?;
        if let Some(disk) = self.disk.as_ref().filter(|_| found.iter().any(|it| it.entry.is_none()))
        {
            let mut disk = disk.blocking_lock();
            for Found { key, entry, .. } in found.iter_mut().filter(|it| it.entry.is_none()) {
                *entry = disk.entry(lease.scope(), *key)?;
            }
        }
        // A write came between the search and the reading, and only half of it would show.
        if found.iter().any(|found| found.entry.is_none()) {
            found = self.find(&*self.prepare(lease, Needs { entries: true, ..needs })?, request)?;
        }
        Ok(found.into_iter().filter_map(Found::hit).collect())
    }

    fn find(&self, index: &ScopeIndex, request: &SearchRequest) -> Result<Vec<Found>> {
        if let Some((model, _)) = &request.meaning
            && let Some(recorded) = &*unpoisoned(self.model.lock())
        {
            recorded.accept(model)?;
        }
        index.search(request)
    }
}
