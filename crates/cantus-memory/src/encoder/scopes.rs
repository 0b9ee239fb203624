//! What the encoder keeps for each scope: a lock while it encodes, and a backoff after a refusal.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use cantus_core::memory::Scope;
use tokio::time::Instant;

use crate::{store::Cursor, unpoisoned};

const FIRST_DELAY: Duration = Duration::from_secs(60);
const MAX_DELAY: Duration = Duration::from_secs(3600);
/// Past so many scopes a backoff is dropped, and its entries are tried again early.
const MAX_BACKOFFS: usize = 10_000;

/// A lock for each scope that a recall is encoding or waiting for.
#[derive(Default)]
pub(super) struct ScopeLocks(Mutex<HashMap<Scope, Arc<tokio::sync::Mutex<()>>>>);

pub(super) struct ScopeLock<'a> {
    locks: &'a ScopeLocks,
    scope: &'a Scope,
    pub(super) mutex: Arc<tokio::sync::Mutex<()>>,
}

impl ScopeLocks {
    pub(super) fn get<'a>(&'a self, scope: &'a Scope) -> ScopeLock<'a> {
        let mutex = unpoisoned(self.0.lock()).entry(scope.clone()).or_default().clone();
        ScopeLock { locks: self, scope, mutex }
    }
}

impl Drop for ScopeLock<'_> {
    fn drop(&mut self) {
        let mut locks = unpoisoned(self.locks.0.lock());
        // Released under the map's lock, so that the last of two users sees that it is the last.
        self.mutex = Arc::default();
        if locks.get(self.scope).is_some_and(|mutex| Arc::strong_count(mutex) == 1) {
            locks.remove(self.scope);
        }
    }
}

/// The scopes in which the embedder refused an entry.
#[derive(Default)]
pub(super) struct Backoffs(Mutex<BTreeMap<Scope, Backoff>>);

struct Backoff {
    /// The entries up to this one were encoded or refused.
    cursor: Cursor,
    retry_at: Instant,
    delay: Duration,
}

impl Backoffs {
    /// The entry up to which a recall that began at `start` skips the scope's backlog.
    pub(super) fn cursor(&self, scope: &Scope, start: Instant) -> Option<Cursor> {
        let backoffs = unpoisoned(self.0.lock());
        backoffs.get(scope).filter(|backoff| start < backoff.retry_at).map(|it| it.cursor)
    }

    /// Skips the backlog up to `cursor`, until the scope's next retry.
    pub(super) fn skip_to(&self, scope: &Scope, cursor: Cursor, start: Instant) {
        let mut backoffs = unpoisoned(self.0.lock());
        let after = |delay| Backoff { cursor, retry_at: Instant::now() + delay, delay };
        let backoff = match backoffs.remove(scope) {
            Some(backoff) if start < backoff.retry_at => Backoff { cursor, ..backoff },
            Some(backoff) => after(MAX_DELAY.min(2 * backoff.delay)),
            None => after(FIRST_DELAY),
        };
        if backoffs.len() >= MAX_BACKOFFS {
            backoffs.pop_first();
        }
        backoffs.insert(scope.clone(), backoff);
    }

    pub(super) fn end(&self, scope: &Scope) {
        unpoisoned(self.0.lock()).remove(scope);
    }

    /// Ends the backoff of a scope whose retry met no refusal.
    pub(super) fn end_if_due(&self, scope: &Scope, start: Instant) {
        let mut backoffs = unpoisoned(self.0.lock());
        if backoffs.get(scope).is_some_and(|backoff| backoff.retry_at <= start) {
            backoffs.remove(scope);
        }
    }
}
