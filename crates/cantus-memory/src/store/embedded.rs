//! The store in this process: a shelf for each scope, and perhaps a disk behind them.

use std::{
    collections::BTreeMap,
    future::ready,
    sync::{Arc, Mutex, RwLock},
};

use cantus_core::{
    BoxFuture,
    memory::{Entry, Forget, Hit, Scope},
};

use super::{Backlog, Encoded, Key, Model, Probe, Store, shelf::Shelf};
use crate::{Result, blocking, held};

/// What makes the store durable. Each write is whole and lasting when it returns.
pub(super) trait Disk: Send {
    /// Gives the entries the keys from `first_key` on.
    fn insert(&mut self, first_key: Key, entries: &[Entry]) -> Result<()>;
    fn delete(&mut self, what: &Forget) -> Result<u64>;
    fn keep_vectors(&mut self, encoded: &Encoded) -> Result<()>;
    fn load(&mut self, scope: &Scope, model: Option<&Model>) -> Result<Shelf>;
    fn scopes(&mut self) -> Result<Vec<Scope>>;
    fn page(&mut self, scope: &Scope, after: Key) -> Result<Vec<(Key, Entry)>>;
}

#[derive(Default)]
pub(crate) struct Embedded(Arc<Shared>);

/// Locks are taken in this order: the writer, a shelf, and last and briefly the other two.
#[derive(Default)]
struct Shared {
    /// Held for the whole of a write, so that the disk and the shelves change in one order.
    writer: Mutex<Writer>,
    model: Mutex<Option<Model>>,
    /// With a disk, these are only the scopes that were searched since it was opened.
    shelves: Mutex<BTreeMap<Scope, Arc<RwLock<Shelf>>>>,
}

#[derive(Default)]
struct Writer {
    disk: Option<Box<dyn Disk>>,
    last_key: Key,
}

impl Embedded {
    #[cfg(feature = "sqlite")]
    pub(super) fn on(disk: impl Disk + 'static, last_key: Key, model: Option<Model>) -> Self {
        let writer = Mutex::new(Writer { disk: Some(Box::new(disk)), last_key });
        Self(Arc::new(Shared { writer, model: Mutex::new(model), shelves: Mutex::default() }))
    }

    fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Shared) -> Result<T> + Send + 'static,
    ) -> BoxFuture<'_, Result<T>> {
        let shared = self.0.clone();
        Box::pin(blocking(move || work(&shared)))
    }
}

impl Store for Embedded {
    fn insert(&self, entries: Vec<Entry>) -> BoxFuture<'_, Result<()>> {
        self.run(|shared| shared.insert(entries))
    }

    fn delete(&self, what: Forget) -> BoxFuture<'_, Result<u64>> {
        self.run(move |shared| shared.delete(&what))
    }

    fn search(&self, probe: Probe) -> BoxFuture<'_, Result<Vec<Hit>>> {
        if let Some(shelf) = self.0.loaded(probe.query.scope())
            && let Ok(shelf) = shelf.try_read()
            && shelf.is_quick(&probe)
        {
            return Box::pin(ready(self.0.search_ready(&shelf, &probe)));
        }
        self.run(move |shared| shared.search(&probe))
    }

    fn backlog(&self, scope: &Scope, limit: usize) -> BoxFuture<'_, Result<Option<Backlog>>> {
        // A warm recall is spared a trip to another thread.
        if let Some(shelf) = self.0.loaded(scope)
            && shelf.try_read().is_ok_and(|shelf| shelf.is_encoded())
        {
            return Box::pin(ready(Ok(None)));
        }
        let scope = scope.clone();
        self.run(move |shared| Ok(held(shared.load(&scope)?.read()).backlog(limit)))
    }

    fn keep_vectors(&self, scope: &Scope, encoded: Encoded) -> BoxFuture<'_, Result<()>> {
        let scope = scope.clone();
        self.run(move |shared| shared.keep_vectors(&scope, encoded))
    }

    fn scopes(&self) -> BoxFuture<'_, Result<Vec<Scope>>> {
        self.run(|shared| match &mut held(shared.writer.lock()).disk {
            Some(disk) => disk.scopes(),
            None => Ok(held(shared.shelves.lock()).keys().cloned().collect()),
        })
    }

    fn page(&self, scope: &Scope, after: Key) -> BoxFuture<'_, Result<Vec<(Key, Entry)>>> {
        let scope = scope.clone();
        self.run(move |shared| match &mut held(shared.writer.lock()).disk {
            Some(disk) => disk.page(&scope, after),
            None => Ok(held(shared.loaded(&scope).unwrap_or_default().read()).page(after)),
        })
    }
}

impl Shared {
    fn loaded(&self, scope: &Scope) -> Option<Arc<RwLock<Shelf>>> {
        held(self.shelves.lock()).get(scope).cloned()
    }

    fn load(&self, scope: &Scope) -> Result<Arc<RwLock<Shelf>>> {
        if let Some(shelf) = self.loaded(scope) {
            return Ok(shelf);
        }
        let mut writer = held(self.writer.lock());
        let (None, Some(disk)) = (self.loaded(scope), &mut writer.disk) else {
            return Ok(self.loaded(scope).unwrap_or_default());
        };
        let model = held(self.model.lock()).clone();
        let shelf = disk.load(scope, model.as_ref())?;
        // Searching a scope that does not exist must leave nothing behind.
        let exists = shelf.len() > 0;
        let shelf = Arc::new(RwLock::new(shelf));
        if exists {
            held(self.shelves.lock()).insert(scope.clone(), shelf.clone());
        }
        Ok(shelf)
    }

    fn insert(&self, entries: Vec<Entry>) -> Result<()> {
        let mut writer = held(self.writer.lock());
        let first_key = writer.last_key + 1;
        writer.last_key += entries.len() as Key;
        if let Some(disk) = &mut writer.disk {
            disk.insert(first_key, &entries)?;
        }
        for (key, entry) in (first_key..).zip(entries) {
            let shelf = match self.loaded(entry.scope()) {
                Some(shelf) => shelf,
                None if writer.disk.is_some() => continue,
                None => held(self.shelves.lock()).entry(entry.scope().clone()).or_default().clone(),
            };
            held(shelf.write()).insert(key, entry);
        }
        Ok(())
    }

    fn delete(&self, what: &Forget) -> Result<u64> {
        let mut writer = held(self.writer.lock());
        let on_disk = writer.disk.as_mut().map(|disk| disk.delete(what)).transpose()?;
        let shelf = self.loaded(what.scope()).unwrap_or_default();
        let mut shelf = held(shelf.write());
        let in_ram = match what.id() {
            Some(id) => usize::from(shelf.remove(id)),
            None => std::mem::take(&mut *shelf).len(),
        };
        if shelf.len() == 0 {
            held(self.shelves.lock()).remove(what.scope());
        }
        Ok(on_disk.unwrap_or(in_ram as u64))
    }

    fn check(&self, model: &Model) -> Result<()> {
        held(self.model.lock()).as_ref().map_or(Ok(()), |recorded| recorded.accept(model))
    }

    fn keep_vectors(&self, scope: &Scope, encoded: Encoded) -> Result<()> {
        let mut writer = held(self.writer.lock());
        encoded.model.iter().try_for_each(|model| self.check(model))?;
        if let Some(disk) = &mut writer.disk {
            disk.keep_vectors(&encoded)?;
        }
        if encoded.model.is_some() {
            *held(self.model.lock()) = encoded.model;
        }
        let shelf = self.loaded(scope).unwrap_or_default();
        let mut shelf = held(shelf.write());
        encoded.entries.iter().for_each(|(key, chunks)| shelf.keep_vectors(*key, chunks));
        Ok(())
    }

    fn search(&self, probe: &Probe) -> Result<Vec<Hit>> {
        let shelf = self.load(probe.query.scope())?;
        #[cfg_attr(not(feature = "bm25"), expect(unused_mut))]
        let mut ready = held(shelf.read());
        // The lock is let go between steps, so that a long backlog does not hold up writers.
        #[cfg(feature = "bm25")]
        while probe.keywords && !ready.is_indexed() {
            drop(ready);
            let mut indexing = held(shelf.write());
            indexing.index()?;
            ready = std::sync::RwLockWriteGuard::downgrade(indexing);
        }
        self.search_ready(&ready, probe)
    }

    fn search_ready(&self, shelf: &Shelf, probe: &Probe) -> Result<Vec<Hit>> {
        probe.meaning.iter().try_for_each(|(model, _)| self.check(model))?;
        shelf.search(probe)
    }
}
