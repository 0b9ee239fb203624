use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use cantus_core::{
    BoxFuture,
    memory::{Entries, Entry, Forget, Hit, Memory, Query, Scope},
};

use crate::{Result, held, slots::Slots};

/// Keeps the latest entries of each scope, and recalls them newest first, whatever the query's
/// text. Clones share the entries.
#[derive(Clone, Debug)]
pub struct ShortTermMemory {
    capacity: usize,
    rings: Arc<Mutex<BTreeMap<Scope, Ring>>>,
}

/// Unlike a plain ring buffer, this replaces and forgets by id in O(1) too.
#[derive(Debug, Default)]
struct Ring {
    slots: Slots,
    /// Every slot before this one is empty.
    oldest: usize,
}

impl Ring {
    fn trim(&mut self, capacity: usize) {
        while self.slots.occupied() > capacity {
            if let Some(entry) = &self.slots.all()[self.oldest] {
                let id = entry.id().to_owned();
                self.slots.remove(&id);
            }
            self.oldest += 1;
        }
        if self.slots.is_sparse() {
            self.slots.compact();
            self.oldest = 0;
        }
    }

    fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.slots.all().iter().flatten()
    }
}

impl ShortTermMemory {
    /// A memory of the latest `capacity` entries of each scope.
    pub fn new(capacity: usize) -> Self {
        Self { capacity, rings: Arc::default() }
    }
}

impl Memory for ShortTermMemory {
    fn insert(&self, entry: Entry) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            entry.check()?;
            let mut rings = held(self.rings.lock());
            let ring = rings.entry(entry.scope().clone()).or_default();
            ring.slots.push(entry);
            ring.trim(self.capacity);
            Ok(())
        })
    }

    fn search(&self, query: Query) -> BoxFuture<'_, Result<Vec<Hit>>> {
        Box::pin(async move {
            let rings = held(self.rings.lock());
            let entries = rings.get(query.scope()).into_iter().flat_map(Ring::entries);
            let latest = entries.rev().filter(|entry| query.admits(entry)).take(query.limit());
            let hit = |(age, entry): (_, &Entry)| Hit::new(entry.clone(), 1.0 / (1 + age) as f32);
            Ok(latest.enumerate().map(hit).collect())
        })
    }

    fn delete(&self, what: Forget) -> BoxFuture<'_, Result<u64>> {
        Box::pin(async move {
            let mut rings = held(self.rings.lock());
            let count = match what.id() {
                None => rings.remove(what.scope()).map_or(0, |ring| ring.slots.occupied()),
                Some(id) => {
                    let ring = rings.get_mut(what.scope());
                    usize::from(ring.and_then(|ring| ring.slots.remove(id)).is_some())
                }
            };
            Ok(count as u64)
        })
    }

    fn entries(&self) -> Entries<'_> {
        let rings = held(self.rings.lock());
        let entries: Vec<_> = rings.values().flat_map(Ring::entries).cloned().map(Ok).collect();
        Box::pin(futures_util::stream::iter(entries))
    }
}
