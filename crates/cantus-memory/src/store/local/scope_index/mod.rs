//! One scope in RAM: its entries, its keyword index and its vectors.

mod load;
#[cfg(not(feature = "bm25"))]
mod no_keywords;
mod search;

use std::collections::BTreeSet;

use cantus_core::memory::Entry;

#[cfg(not(feature = "bm25"))]
use self::no_keywords::Index;
pub(super) use self::{load::Needs, search::Found};
#[cfg(feature = "bm25")]
use crate::keywords::Index;
use crate::{
    slots::Slots,
    store::{Backlog, Key, PAGE, PAGE_BYTES},
    vectors::Vectors,
};

#[derive(Default)]
pub(in crate::store) struct ScopeIndex {
    slots: Slots,
    /// The key of each slot.
    keys: Vec<Key>,
    keywords: Index,
    vectors: Vectors,
    /// The entries that are not encoded.
    backlog: BTreeSet<Key>,
    /// The highest key that it has had.
    last_key: Key,
    /// Whether the entries after `last_key` are still to be read from the disk.
    is_loading: bool,
    /// Whether loading has come to a stored segment, and goes on once all before it is indexed.
    awaits_keywords: bool,
    /// How many slots are empty only because a stored segment spared reading their entries.
    unread: usize,
    /// No entry up to this key is unread.
    read_through: Key,
}

impl ScopeIndex {
    /// An estimate of the RAM that it holds.
    pub(super) fn bytes(&self) -> usize {
        let keys = (self.keys.capacity() + 3 * self.backlog.len()) * size_of::<Key>();
        self.slots.bytes() + self.vectors.bytes() + self.keywords.bytes() + keys
    }

    pub(super) fn len(&self) -> usize {
        self.slots.occupied() + self.unread
    }

    /// The entry `id` and its key, if it is in RAM.
    pub(super) fn find(&self, id: &str) -> Option<(Key, &Entry)> {
        let slot = self.slots.slot_of(id)?;
        Some((self.keys[slot], self.slots.all()[slot].as_ref()?))
    }

    /// Applies an insert that is committed. On a disk, it took the place of the key `replaced`.
    pub(super) fn apply_insert(&mut self, key: Key, entry: Entry, replaced: Option<Key>) {
        if let Some(replaced) = replaced
            && (self.is_loading || self.find(entry.id()).is_none())
        {
            self.remove(replaced);
        }
        if !self.is_loading {
            self.insert(key, entry);
        }
    }

    fn insert(&mut self, key: Key, entry: Entry) {
        let slot = self.keys.len();
        self.last_key = key;
        self.keys.push(key);
        self.backlog.insert(key);
        let Some((old_slot, old)) = self.slots.push(entry) else { return };
        let is_same = self.slots.all()[slot].as_ref().is_some_and(|new| new.text() == old.text());
        if is_same && !self.backlog.contains(&self.keys[old_slot]) {
            self.backlog.remove(&key);
            self.vectors.hand_over(old_slot, slot);
        }
        self.unindex(old_slot);
    }

    /// Removes the entry that had `key` until now, unless loading has not come to it.
    pub(super) fn remove(&mut self, key: Key) {
        let Ok(slot) = self.keys.binary_search(&key) else { return };
        if self.slots.take(slot).is_none() {
            self.unread = self.unread.saturating_sub(1);
        }
        self.unindex(slot);
    }

    fn unindex(&mut self, slot: usize) {
        self.backlog.remove(&self.keys[slot]);
        self.keywords.remove(slot);
        match self.unread {
            _ if self.keys.len() <= 2 * self.len() => {}
            0 => self.compact(),
            _ => *self = Self::unloaded(),
        }
    }

    fn compact(&mut self) {
        let old_keys = std::mem::take(&mut self.keys);
        let mut moved = Vec::with_capacity(old_keys.len());
        for (key, slot) in old_keys.into_iter().zip(self.slots.all()) {
            moved.push(slot.as_ref().map(|_| self.keys.len() as u32));
            self.keys.extend(slot.as_ref().map(|_| key));
        }
        self.slots.compact();
        self.vectors.renumber(&moved);
        self.keywords = Index::default();
    }

    fn slot(&self, key: Key) -> usize {
        self.keys.partition_point(|&other| other < key)
    }

    /// Whether every entry that follows `after` is encoded.
    pub(super) fn is_encoded(&self, after: Key) -> bool {
        !self.is_loading
            && self.unread == 0
            && self.backlog.last().is_none_or(|&last| last <= after)
    }

    pub(super) fn backlog(&self, after: Key, limit: usize) -> Option<Backlog> {
        let entry = |&key| Some((key, self.slots.all()[self.slot(key)].as_ref()?));
        let entries = self.backlog.range(after + 1..).take(limit).filter_map(entry);
        let entries: Vec<_> = entries.take_while(fits_in_page()).collect();
        Some(Backlog {
            first_id: entries.first()?.1.id().to_owned(),
            keys: entries.iter().map(|&(key, _)| key).collect(),
            texts: entries.iter().map(|(_, entry)| entry.text().to_owned()).collect(),
            size: (self.backlog.len() - self.backlog.range(..=after).count()) as u64,
            last_key: *self.backlog.last()?,
            generation: 0,
        })
    }

    pub(super) fn store_vectors(&mut self, key: Key, chunks: &[Vec<f32>]) {
        if self.backlog.remove(&key) {
            let slot = self.slot(key);
            chunks.iter().for_each(|chunk| self.vectors.push(slot, chunk));
        }
    }

    pub(super) fn page(&self, after: Key) -> Vec<(Key, Entry)> {
        let slots = self.keys.iter().zip(self.slots.all()).skip(self.slot(after + 1));
        let entries = slots.filter_map(|(&key, slot)| Some((key, slot.as_ref()?)));
        let page = entries.take(PAGE).take_while(fits_in_page());
        page.map(|(key, entry)| (key, entry.clone())).collect()
    }
}

/// A predicate for `take_while` that takes entries until their texts pass [`PAGE_BYTES`].
fn fits_in_page() -> impl FnMut(&(Key, &Entry)) -> bool {
    let mut bytes = 0;
    move |(_, entry)| {
        let fits = bytes < PAGE_BYTES;
        bytes += entry.text().len();
        fits
    }
}
