//! The scopes that are in RAM. With a disk behind them, idle ones are evicted, the least recently
//! used first.

use std::{
    collections::BTreeMap,
    ops::Bound,
    sync::{Arc, Mutex, RwLock},
};

use cantus_core::memory::Scope;

use super::scope_index::ScopeIndex;
use crate::{store::PAGE, tasks::drop_off_runtime, unpoisoned};

/// What a scope costs in the cache's maps, apart from its name.
const OVERHEAD: usize = size_of::<Cached>() + 200;

pub(super) struct Cache(Mutex<State>);

#[derive(Default)]
struct State {
    scopes: BTreeMap<Scope, Usage>,
    /// The most bytes of idle scopes. `None` if there is no disk, so that nothing can be evicted.
    budget: Option<usize>,
    /// The idle scopes by when they were released, if there is a budget.
    idle: BTreeMap<u64, Arc<Cached>>,
    idle_bytes: usize,
    /// The last idle scope that was larger than the whole budget. It is kept outside the budget,
    /// or each of its recalls would read it again.
    oversized: Option<(Arc<Cached>, usize)>,
    clock: u64,
}

struct Usage {
    cached: Arc<Cached>,
    leases: usize,
    /// Its key in `idle`, and what it added to `idle_bytes`.
    idle: Option<(u64, usize)>,
}

struct Cached {
    scope: Scope,
    index: RwLock<ScopeIndex>,
}

/// Keeps a scope in RAM.
pub(crate) struct Lease {
    cache: Arc<Cache>,
    cached: Arc<Cached>,
}

/// Scopes that left the cache, to be freed once its lock is released.
#[derive(Default)]
struct Evicted {
    scopes: Vec<Arc<Cached>>,
    bytes: usize,
}

impl Cache {
    pub(super) fn new(budget: Option<usize>) -> Arc<Self> {
        Arc::new(Self(Mutex::new(State { budget, ..State::default() })))
    }

    #[cfg(feature = "sqlite")]
    pub(super) fn set_budget(&self, bytes: usize) {
        let mut evicted = Evicted::default();
        let mut state = unpoisoned(self.0.lock());
        state.budget = state.budget.map(|_| bytes);
        state.trim(&mut evicted);
    }

    /// Leases `scope` if it is in the cache.
    pub(super) fn get(self: &Arc<Self>, scope: &Scope) -> Option<Lease> {
        let cached = unpoisoned(self.0.lock()).acquire(scope)?;
        Some(Lease { cache: self.clone(), cached })
    }

    /// Leases `scope`, which is added if it is not in the cache.
    pub(super) fn get_or_add(self: &Arc<Self>, scope: &Scope) -> Lease {
        let mut state = unpoisoned(self.0.lock());
        let cached = state.acquire(scope).unwrap_or_else(|| {
            let index =
                if state.budget.is_some() { ScopeIndex::unloaded() } else { ScopeIndex::default() };
            let cached = Arc::new(Cached { scope: scope.clone(), index: RwLock::new(index) });
            let usage = Usage { cached: cached.clone(), leases: 1, idle: None };
            state.scopes.insert(scope.clone(), usage);
            cached
        });
        Lease { cache: self.clone(), cached }
    }

    /// A page of the scopes that follow `after`.
    pub(super) fn scopes(&self, after: Option<&Scope>) -> Vec<Scope> {
        let start = after.map_or(Bound::Unbounded, Bound::Excluded);
        let state = unpoisoned(self.0.lock());
        let scopes = state.scopes.range((start, Bound::Unbounded));
        scopes.take(PAGE).map(|(scope, _)| scope.clone()).collect()
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        let state = std::mem::take(unpoisoned(self.0.get_mut()));
        let oversized = state.oversized.as_ref().map_or(0, |(_, bytes)| *bytes);
        drop_off_runtime(state.idle_bytes + oversized, state);
    }
}

impl State {
    fn acquire(&mut self, scope: &Scope) -> Option<Arc<Cached>> {
        let usage = self.scopes.get_mut(scope)?;
        usage.leases += 1;
        if let Some((released, bytes)) = usage.idle.take() {
            self.idle.remove(&released);
            self.idle_bytes -= bytes;
        }
        self.oversized.take_if(|(oversized, _)| Arc::ptr_eq(oversized, &usage.cached));
        Some(usage.cached.clone())
    }

    fn release(&mut self, cached: &Arc<Cached>, evicted: &mut Evicted) {
        let Some(usage) = self.scopes.get_mut(&cached.scope) else { return };
        usage.leases -= 1;
        if usage.leases > 0 {
            return;
        }
        // This does not wait: only a lease can lock the index.
        let index = unpoisoned(cached.index.read());
        let bytes = index.bytes() + 2 * cached.scope.as_str().len() + OVERHEAD;
        if index.len() == 0 {
            self.scopes.remove(&cached.scope);
        } else if self.budget.is_some_and(|budget| bytes > budget) {
            if let Some((previous, bytes)) = self.oversized.replace((cached.clone(), bytes)) {
                self.scopes.remove(&previous.scope);
                evicted.add(previous, bytes);
            }
        } else {
            self.clock += 1;
            usage.idle = Some((self.clock, bytes));
            self.idle_bytes += bytes;
            if self.budget.is_some() {
                self.idle.insert(self.clock, cached.clone());
                self.trim(evicted);
            }
        }
    }

    fn trim(&mut self, evicted: &mut Evicted) {
        while self.budget.is_some_and(|budget| self.idle_bytes > budget)
            && let Some((_, cached)) = self.idle.pop_first()
        {
            let idle = self.scopes.remove(&cached.scope).and_then(|usage| usage.idle);
            let bytes = idle.map_or(0, |(_, bytes)| bytes);
            self.idle_bytes -= bytes;
            evicted.add(cached, bytes);
        }
    }
}

impl Lease {
    /// Whether the scope is known, without waiting, to have no backlog.
    pub(crate) fn is_encoded(&self) -> bool {
        self.index().try_read().is_ok_and(|index| index.is_encoded(0))
    }

    pub(super) fn scope(&self) -> &Scope {
        &self.cached.scope
    }

    pub(super) fn index(&self) -> &RwLock<ScopeIndex> {
        &self.cached.index
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut evicted = Evicted::default();
        unpoisoned(self.cache.0.lock()).release(&self.cached, &mut evicted);
    }
}

impl Evicted {
    fn add(&mut self, cached: Arc<Cached>, bytes: usize) {
        self.scopes.push(cached);
        self.bytes += bytes;
    }
}

impl Drop for Evicted {
    fn drop(&mut self) {
        drop_off_runtime(self.bytes, std::mem::take(&mut self.scopes));
    }
}
