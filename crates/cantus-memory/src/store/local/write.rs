//! Inserts and deletes, which one worker commits to the disk and then applies to the cache.

use std::sync::{Arc, atomic::Ordering};

use cantus_core::memory::{Entry, Scope};
use tokio::sync::oneshot::Sender;

use super::{Shared, scope_index::ScopeIndex};
use crate::{
    Result,
    queue::Job,
    store::{Key, Selection},
    unpoisoned,
};

/// Inserts that wait side by side share a commit, up to so many entries.
const MAX_GROUP: usize = 1000;

pub(super) struct Write {
    pub(super) shared: Arc<Shared>,
    pub(super) change: Change,
}

pub(super) enum Change {
    Insert(Insert),
    Delete(Scope, Selection, Sender<Result<u64>>),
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
                Change::Delete(scope, which, reply) => {
                    let result = shared.delete(&scope, &which);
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
        let mut disk = self.disk.as_ref().map(|disk| disk.blocking_lock());
        let replaced = disk.as_mut().map(|disk| disk.insert(first_key, &entries)).transpose()?;
        let replaced = replaced.into_iter().flatten().chain(std::iter::repeat(None));

        let entries = inserts.iter_mut().flat_map(|insert| std::mem::take(&mut insert.entries));
        let mut entries = Vec::from_iter(entries.zip((first_key..).zip(replaced)));
        // Each scope is locked once, so that no search sees part of the insert.
        entries.sort_by(|(a, _), (b, _)| a.scope().cmp(b.scope()));
        let mut entries = entries.into_iter().peekable();
        while let Some(scope) = entries.peek().map(|(entry, _)| entry.scope().clone()) {
            let lease = match disk {
                Some(_) => self.cache.get(&scope),
                None => Some(self.cache.get_or_add(&scope)),
            };
            let mut index = lease.as_ref().map(|lease| unpoisoned(lease.index().write()));
            while let Some((entry, (key, replaced))) = entries.next_if(|it| *it.0.scope() == scope)
            {
                if let Some(index) = &mut index {
                    index.apply_insert(key, entry, replaced);
                }
            }
        }
        Ok(())
    }

    fn delete(&self, scope: &Scope, which: &Selection) -> Result<u64> {
        let keys = self.select(scope, which)?;
        let mut disk = self.disk.as_ref().map(|disk| disk.blocking_lock());
        let on_disk = disk.as_mut().map(|disk| disk.delete(scope, keys.as_deref()));
        let Some(lease) = self.cache.get(scope) else { return on_disk.unwrap_or(Ok(0)) };
        let mut index = unpoisoned(lease.index().write());
        let before = index.len();
        match (&on_disk, keys) {
            // On a full disk, a delete can fail after some of its steps.
            (Some(Err(_)), _) => *index = ScopeIndex::unloaded(),
            (_, Some(keys)) => keys.into_iter().for_each(|key| index.remove(key)),
            (_, None) => *index = ScopeIndex::default(),
        }
        on_disk.unwrap_or(Ok((before - index.len()) as u64))
    }

    /// The keys of the entries, or `None` for all. Only this worker writes, so they stay valid.
    fn select(&self, scope: &Scope, which: &Selection) -> Result<Option<Vec<Key>>> {
        let mut keys = Vec::new();
        match (which, &self.disk) {
            (Selection::All, _) => return Ok(None),
            (Selection::Id(id), Some(disk)) => keys.extend(disk.blocking_lock().key_of(scope, id)?),
            (Selection::Id(id), None) => {
                let lease = self.cache.get_or_add(scope);
                keys.extend(unpoisoned(lease.index().read()).find(id).map(|(key, _)| key));
            }
            (Selection::Matching(filter), _) => {
                let mut after = 0;
                while let page @ [.., (last, _)] = &self.page(scope, after)?[..] {
                    keys.extend(page.iter().filter(|it| filter.admits(&it.1)).map(|it| it.0));
                    after = *last;
                }
            }
        }
        Ok(Some(keys))
    }
}
