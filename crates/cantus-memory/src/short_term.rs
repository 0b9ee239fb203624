use std::{
    collections::BTreeMap,
    fmt,
    future::ready,
    sync::{Arc, Mutex},
};

use cantus_core::{
    BoxFuture,
    memory::{Condition, Entries, Entry, Filter, Forget, Hit, Memory, Query, Scope},
};
use futures_util::{FutureExt, TryFutureExt, stream};
use tokio::sync::oneshot;

use crate::{
    Result,
    queue::{Job, Queue},
    slots::{Slots, heap_bytes},
    store::has_filters,
    tasks::{self, INLINE_BYTES},
    unpoisoned,
};

/// Keeps the latest entries of each scope, and recalls them newest first, whatever the query's
/// text. Clones share the entries.
#[derive(Clone)]
pub struct ShortTermMemory {
    capacity: usize,
    rings: Arc<Mutex<Rings>>,
    /// Calls that are too large for the runtime, and those that came while one of them ran.
    queue: Arc<Queue<Call>>,
}

type Call = Box<dyn FnOnce() + Send>;

impl Job for Call {
    fn run_all(calls: Vec<Self>) {
        calls.into_iter().for_each(|call| call());
    }
}

/// A ring for each scope that has entries.
#[derive(Default)]
struct Rings {
    by_scope: BTreeMap<Scope, Ring>,
    /// The sum of the rings' sizes.
    bytes: usize,
}

impl Rings {
    fn bytes_of(&self, scope: &Scope) -> usize {
        self.by_scope.get(scope).map_or(0, |ring| ring.slots.bytes())
    }

    fn change<T>(&mut self, scope: Scope, change: impl FnOnce(&mut Ring) -> T) -> T {
        let ring = self.by_scope.entry(scope.clone()).or_default();
        self.bytes -= ring.slots.bytes();
        let output = change(ring);
        match ring.slots.occupied() {
            0 => drop(self.by_scope.remove(&scope)),
            _ => self.bytes += ring.slots.bytes(),
        }
        output
    }
}

impl Drop for Rings {
    fn drop(&mut self) {
        tasks::drop_off_runtime(self.bytes, std::mem::take(&mut self.by_scope));
    }
}

/// Unlike a plain ring buffer, this replaces and forgets by id in O(1) too.
#[derive(Default)]
struct Ring {
    slots: Slots,
    /// Every slot before this one is empty.
    oldest: usize,
}

impl Ring {
    fn push(&mut self, entry: Entry, capacity: usize) {
        self.slots.push(entry);
        while self.slots.occupied() > capacity {
            self.slots.take(self.oldest);
            self.oldest += 1;
        }
        if self.slots.is_sparse() {
            self.slots.compact();
            self.oldest = 0;
        }
    }

    /// A query with no filters passes over the empty slots and copies its hits.
    fn bytes_to_search(&self, query: &Query) -> usize {
        if has_filters(query) || query.is_distinct() {
            return self.slots.bytes();
        }
        let hits = query.limit().min(self.slots.occupied());
        hits.saturating_mul(self.slots.largest_entry()).saturating_add(self.slots.all().len())
    }

    fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.slots.all().iter().flatten()
    }
}

impl ShortTermMemory {
    /// A memory of the latest `capacity` entries of each scope.
    pub fn new(capacity: usize) -> Self {
        Self { capacity, rings: Arc::default(), queue: Arc::default() }
    }

    /// Does `work` on `input` at once if `bytes` says that it handles few and no call is queued.
    async fn call<I: Send + 'static, T: Send + 'static>(
        &self,
        input: I,
        bytes: impl FnOnce(&Rings, &I) -> usize,
        work: impl FnOnce(&mut Rings, I) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if self.queue.is_idle()
            && let Ok(mut rings) = self.rings.try_lock()
            && bytes(&rings, &input) <= INLINE_BYTES
        {
            return work(&mut rings, input);
        }
        let (rings, (sender, receiver)) = (self.rings.clone(), oneshot::channel());
        self.queue.push(Box::new(move || {
            let mut rings = unpoisoned(rings.lock());
            let output = work(&mut rings, input);
            drop(rings);
            sender.send(output).ok();
        }));
        tasks::reply(receiver).await
    }
}

impl Memory for ShortTermMemory {
    fn insert(&self, entry: Entry) -> BoxFuture<'_, Result<()>> {
        self.insert_all(vec![entry])
    }

    fn insert_all(&self, entries: Vec<Entry>) -> BoxFuture<'_, Result<()>> {
        let bytes = |rings: &Rings, entries: &Vec<Entry>| match &entries[..] {
            [entry] => heap_bytes(entry) + rings.bytes_of(entry.scope()),
            _ => usize::MAX,
        };
        let capacity = self.capacity;
        Box::pin(self.call(entries, bytes, move |rings, entries| {
            entries.into_iter().try_for_each(|entry| {
                entry.check()?;
                rings.change(entry.scope().clone(), |ring| ring.push(entry, capacity));
                Ok(())
            })
        }))
    }

    fn search(&self, query: Query) -> BoxFuture<'_, Result<Vec<Hit>>> {
        let bytes = |rings: &Rings, query: &Query| {
            rings.by_scope.get(query.scope()).map_or(0, |ring| ring.bytes_to_search(query))
        };
        Box::pin(self.call(query, bytes, |rings, query| {
            let entries = rings.by_scope.get(query.scope()).into_iter().flat_map(Ring::entries);
            let latest = entries.rev().filter(|entry| query.admits(entry));
            let hit = |(age, entry): (_, &Entry)| Hit::new(entry.clone(), 1.0 / (1 + age) as f32);
            let mut hits = latest.enumerate().map(hit);
            let mut best = Vec::from_iter(hits.by_ref().take(query.limit()));
            if query.is_distinct() {
                best = Hit::distinct(best);
                while best.len() < query.limit()
                    && let more @ [_, ..] = &Vec::from_iter(hits.by_ref().take(query.limit()))[..]
                {
                    best = Hit::distinct([&best, more].concat());
                }
                best.truncate(query.limit());
            }
            Ok(best)
        }))
    }

    fn delete(&self, what: Forget) -> BoxFuture<'_, Result<u64>> {
        let bytes = |rings: &Rings, what: &Forget| rings.bytes_of(what.scope());
        Box::pin(self.call(what, bytes, |rings, what| {
            Ok(rings.change(what.scope().clone(), |ring| match what.id() {
                Some(id) => u64::from(ring.slots.remove(id).is_some()),
                None => std::mem::take(ring).slots.occupied() as u64,
            }))
        }))
    }

    fn entry_by_id(&self, scope: Scope, id: String) -> BoxFuture<'_, Result<Option<Entry>>> {
        let bytes = |rings: &Rings, scope: &Scope| {
            rings.by_scope.get(scope).map_or(0, |ring| ring.slots.largest_entry())
        };
        Box::pin(self.call(scope, bytes, move |rings, scope| {
            let slots = rings.by_scope.get(&scope).map(|ring| &ring.slots);
            Ok(slots.and_then(|slots| slots.all()[slots.slot_of(&id)?].clone()))
        }))
    }

    fn supports_condition(&self, _: &Condition) -> bool {
        true
    }

    fn delete_matching(&self, scope: Scope, filter: Filter) -> BoxFuture<'_, Result<u64>> {
        Box::pin(self.call(scope, Rings::bytes_of, move |rings, scope| {
            Ok(rings.change(scope, |Ring { slots, .. }| {
                let matches = |&slot: &usize| slots.all()[slot].iter().any(|it| filter.admits(it));
                let doomed = Vec::from_iter((0..slots.all().len()).filter(matches));
                doomed.into_iter().filter_map(|slot| slots.take(slot)).count() as u64
            }))
        }))
    }

    fn entries(&self) -> Entries<'_> {
        let copy = |rings: &mut Rings, ()| {
            let entries = rings.by_scope.values().flat_map(Ring::entries);
            Ok(stream::iter(Vec::from_iter(entries.cloned().map(Ok))))
        };
        // It is begun now, so that no later call changes it.
        let mut snapshot = self.call((), |rings, ()| rings.bytes, copy).boxed();
        let snapshot = (&mut snapshot).now_or_never().map_or(snapshot, |done| ready(done).boxed());
        Box::pin(snapshot.try_flatten_stream())
    }
}

impl fmt::Debug for ShortTermMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShortTermMemory").field("capacity", &self.capacity).finish_non_exhaustive()
    }
}
