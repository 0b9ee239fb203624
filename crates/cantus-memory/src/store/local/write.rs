//! Inserts and deletes, which one worker commits to the disk and then applies to the cache.

use std::sync::{Arc, atomic::Ordering};

use cantus_core::memory::{Entry, Forget};
use tokio::sync::oneshot::Sender;

use super::{Shared, scope_index::ScopeIndex};
use crate::{Result, queue::Job, store::Key, unpoisoned};

/// Inserts that wait side by side share a commit, up to so many entries.
const MAX_GROUP: usize = 1000;

pub(super) struct Write {
    pub(super) shared: Arc<Shared>,
    pub(super) change: Change,
}

pub(super) enum Change {
    Insert(Insert),
    Delete(Forget, Sender<Result<u64>>),
}

pub(super) struct Insert {
    pub(super) entries: Vec<Entry>,
    pub(super) reply: Sender<Result<()>>,
}

impl Job for Write {
    /// Each write lets go of the store before it replies, so that a caller who then drops the
    /// memory closes its file at once.
    fn run_all(writes: Vec<Self>) {
        let mut writes = writes.into_iter().peekable();
        while let Some(Self { shared, change }) = writes.next() {
            match change {
                Change::Delete(what, reply) => {
                    let result = shared.delete(&what);
                    drop(shared);
                    reply.send(result).ok();
                }
                Change::Insert(first) => {
                    let mut size = first.entries.len();
                    let mut group = vec![first];
                    while let Some(Self { change: Change::Insert(next), .. }) =
                        writes.next_if(|next| next.is_insert_of_at_most(MAX_GROUP, size))
                    {
                        size += next.entries.len();
                        group.push(next);
                    }
                    let results = shared.insert_group(&mut group);
                    drop(shared);
                    for (insert, result) in group.into_iter().zip(results) {
                        insert.reply.send(result).ok();
                    }
                }
            }
        }
    }
}

impl Write {
    fn is_insert_of_at_most(&self, limit: usize, taken: usize) -> bool {
        matches!(&self.change, Change::Insert(insert) if taken + insert.entries.len() <= limit)
    }
}

impl Shared {
    /// If one commit for them all fails, each gets its own, so that a bad one fails alone.
    fn insert_group(&self, group: &mut [Insert]) -> Vec<Result<()>> {
        if group.len() > 1 && self.insert(group).is_ok() {
            return vec![Ok(()); group.len()];
        }
        group.chunks_mut(1).map(|one| self.insert(one)).collect()
    }

    /// Takes the entries out of `inserts`, unless it fails.
    fn insert(&self, inserts: &mut [Insert]) -> Result<()> {
        let entries: Vec<&Entry> = inserts.iter().flat_map(|insert| &insert.entries).collect();
        entries.iter().try_for_each(|entry| entry.check())?;
        let first_key = self.last_key.fetch_add(entries.len() as Key, Ordering::Relaxed) + 1;
        if let Some(disk) = &self.disk {
            disk.blocking_lock().insert(first_key, &entries)?;
        }
        let entries = inserts.iter_mut().flat_map(|insert| std::mem::take(&mut insert.entries));
        for (key, entry) in (first_key..).zip(entries) {
            let lease = match self.disk {
                Some(_) => self.cache.get(entry.scope()),
                None => Some(self.cache.get_or_add(entry.scope())),
            };
            if let Some(lease) = &lease {
                unpoisoned(lease.index().write()).apply_insert(key, entry);
            }
        }
        Ok(())
    }

    fn delete(&self, what: &Forget) -> Result<u64> {
        let on_disk = self.disk.as_ref().map(|disk| disk.blocking_lock().delete(what));
        let Some(lease) = self.cache.get(what.scope()) else { return on_disk.unwrap_or(Ok(0)) };
        let mut index = unpoisoned(lease.index().write());
        let in_ram = match (&on_disk, what.id()) {
            // On a full disk, a delete can fail after some of its steps.
            (Some(Err(_)), _) => std::mem::replace(&mut *index, ScopeIndex::unloaded()).len(),
            (_, Some(id)) => usize::from(index.remove(id)),
            (_, None) => std::mem::take(&mut *index).len(),
        };
        on_disk.unwrap_or(Ok(in_ram as u64))
    }
}
