use std::collections::BTreeSet;

use cantus_core::memory::{Entry, Hit};

use super::{Backlog, Key, PAGE, Probe, has_filters};
#[cfg(feature = "bm25")]
use crate::keywords::{Index, Terms};
use crate::{Result, rank::Scores, slots::Slots, vectors::Vectors};

/// One scope in RAM: its entries, and the indexes that are derived from them.
#[derive(Default)]
pub(super) struct Shelf {
    slots: Slots,
    /// The key of each slot.
    keys: Vec<Key>,
    #[cfg(feature = "bm25")]
    keywords: Index,
    vectors: Vectors,
    /// The entries that are not encoded.
    backlog: BTreeSet<Key>,
}

impl Shelf {
    pub(super) fn len(&self) -> usize {
        self.slots.occupied()
    }

    pub(super) fn insert(&mut self, key: Key, entry: Entry) {
        self.keys.push(key);
        self.backlog.insert(key);
        if let Some(replaced) = self.slots.push(entry) {
            self.vacate(replaced);
        }
    }

    pub(super) fn remove(&mut self, id: &str) -> bool {
        self.slots.remove(id).map(|slot| self.vacate(slot)).is_some()
    }

    fn vacate(&mut self, slot: usize) {
        self.backlog.remove(&self.keys[slot]);
        #[cfg(feature = "bm25")]
        self.keywords.remove(slot);
        if self.slots.is_sparse() {
            self.compact();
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
        #[cfg(feature = "bm25")]
        {
            self.keywords = Index::default();
        }
    }

    fn slot(&self, key: Key) -> usize {
        self.keys.partition_point(|&other| other < key)
    }

    pub(super) fn is_encoded(&self) -> bool {
        self.backlog.is_empty()
    }

    pub(super) fn backlog(&self, limit: usize) -> Option<Backlog> {
        let entry = |&key| Some((key, self.slots.all()[self.slot(key)].as_ref()?.text().into()));
        let (keys, texts) = self.backlog.iter().take(limit).filter_map(entry).unzip();
        let size = self.backlog.len() as u64;
        Some(Backlog { keys, texts, size, last_key: *self.backlog.last()?, era: 0 })
    }

    pub(super) fn keep_vectors(&mut self, key: Key, chunks: &[Vec<f32>]) {
        if self.backlog.remove(&key) {
            let slot = self.slot(key);
            chunks.iter().for_each(|chunk| self.vectors.push(slot, chunk));
        }
    }

    pub(super) fn page(&self, after: Key) -> Vec<(Key, Entry)> {
        let slots = self.keys.iter().zip(self.slots.all()).skip(self.slot(after + 1));
        slots.filter_map(|(&key, slot)| Some((key, slot.clone()?))).take(PAGE).collect()
    }

    #[cfg(feature = "bm25")]
    pub(super) fn is_indexed(&self) -> bool {
        self.keywords.slots() == self.keys.len()
    }

    /// Indexes the keywords of some or all of the new entries.
    #[cfg(feature = "bm25")]
    pub(super) fn index(&mut self) -> Result<()> {
        self.keywords.catch_up(self.slots.all())
    }

    /// Whether a search would take little longer than a trip to another thread, which is 50 µs.
    pub(super) fn is_quick(&self, probe: &Probe) -> bool {
        /// So many bytes of vectors are scanned in 0.1 ms.
        const BUDGET: usize = 4 << 20;
        #[cfg(feature = "bm25")]
        if probe.keywords && !self.is_indexed() {
            return false;
        }
        let query = &probe.query;
        let per_slot = if probe.keywords { 4 * query.text().len() } else { 0 };
        // Cutting the query into terms costs about as much as a thousand slots.
        let slots = self.keys.len() + 1000;
        let scanned = if probe.meaning.is_some() { self.vectors.scanned_bytes() } else { 0 };
        let work = per_slot.saturating_mul(slots).saturating_add(scanned);
        work <= BUDGET && query.limit() <= 50 && !has_filters(query)
    }

    /// A search by keywords needs the shelf to be [indexed](Self::is_indexed).
    pub(super) fn search(&self, probe: &Probe) -> Result<Vec<Hit>> {
        let (query, slots) = (&probe.query, self.slots.all());
        let (filtered, has_gaps) = (has_filters(query), self.len() < slots.len());
        // Looking at an entry is a cache miss, which most searches need not pay.
        let admits = |slot: usize| {
            !(filtered || has_gaps)
                || slots[slot].as_ref().is_some_and(|entry| !filtered || query.admits(entry))
        };
        let mut scores = Scores::default();
        #[cfg(feature = "bm25")]
        if probe.keywords {
            scores.keywords = Some(self.keywords.scores(&Terms::of_query(query.text()))?);
        }
        if let Some((_, vector)) = &probe.meaning {
            let mut cosines = self.vectors.similarities(vector, slots.len(), query.limit(), admits);
            if has_gaps {
                // The rows of removed entries stay until the shelf is compacted.
                let removed = cosines.iter_mut().zip(slots).filter(|(_, slot)| slot.is_none());
                removed.for_each(|(cosine, _)| *cosine = crate::rank::ABSENT);
            }
            scores.meaning = Some(cosines);
        }
        let best = scores.best(query.limit(), admits).into_iter();
        Ok(best.filter_map(|(slot, score)| Some(Hit::new(slots[slot].clone()?, score))).collect())
    }
}
