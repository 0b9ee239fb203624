use std::collections::BTreeSet;

use cantus_core::memory::{Entry, Hit};

use super::Page;
#[cfg(feature = "bm25")]
use crate::keywords::{Index, Terms};
use crate::{
    Result,
    rank::Scores,
    slots::Slots,
    store::{Backlog, Key, PAGE, PAGE_BYTES, SearchRequest, has_filters},
    tasks::INLINE_BYTES,
    vectors::Vectors,
};

/// One scope in RAM: its entries, its keyword index and its vectors.
#[derive(Default)]
pub(super) struct ScopeIndex {
    slots: Slots,
    /// The key of each slot.
    keys: Vec<Key>,
    #[cfg(feature = "bm25")]
    keywords: Index,
    vectors: Vectors,
    /// The entries that are not encoded.
    backlog: BTreeSet<Key>,
    /// The highest key that it has had.
    last_key: Key,
    /// Whether the entries after `last_key` are still to be read from the disk.
    is_loading: bool,
}

impl ScopeIndex {
    pub(super) fn unloaded() -> Self {
        Self { is_loading: true, ..Self::default() }
    }

    /// The key after which the next page starts, unless all are loaded.
    pub(super) fn loading_after(&self) -> Option<Key> {
        self.is_loading.then_some(self.last_key)
    }

    pub(super) fn load(&mut self, page: Page) {
        self.slots.reserve(page.entries.len());
        self.keys.reserve(page.entries.len());
        page.entries.into_iter().for_each(|(key, entry)| self.insert(key, entry));
        page.vectors.iter().for_each(|(key, chunks)| self.store_vectors(*key, chunks));
        self.is_loading = !page.is_last;
    }

    /// An estimate of the RAM that it holds.
    pub(super) fn bytes(&self) -> usize {
        let keys = (self.keys.capacity() + 3 * self.backlog.len()) * size_of::<Key>();
        let bytes = self.slots.bytes() + self.vectors.bytes() + keys;
        #[cfg(feature = "bm25")]
        let bytes = bytes + self.keywords.bytes();
        bytes
    }

    pub(super) fn len(&self) -> usize {
        self.slots.occupied()
    }

    /// Applies an insert that is committed. A load may have read it already, or may do so later.
    pub(super) fn apply_insert(&mut self, key: Key, entry: Entry) {
        if key <= self.last_key {
            return;
        }
        if self.is_loading {
            self.remove(entry.id());
        } else {
            self.insert(key, entry);
        }
    }

    fn insert(&mut self, key: Key, entry: Entry) {
        self.last_key = key;
        self.keys.push(key);
        self.backlog.insert(key);
        if let Some(replaced) = self.slots.push(entry) {
            self.unindex(replaced);
        }
    }

    pub(super) fn remove(&mut self, id: &str) -> bool {
        self.slots.remove(id).map(|slot| self.unindex(slot)).is_some()
    }

    fn unindex(&mut self, slot: usize) {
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

    /// Whether every entry that follows `after` is encoded.
    pub(super) fn is_encoded(&self, after: Key) -> bool {
        !self.is_loading && self.backlog.last().is_none_or(|&last| last <= after)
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

    /// Whether it is loaded, and indexed if it is to be searched by `keywords`.
    pub(super) fn is_ready(&self, keywords: bool) -> bool {
        #[cfg(feature = "bm25")]
        let is_indexed = self.keywords.slots() == self.keys.len();
        #[cfg(not(feature = "bm25"))]
        let is_indexed = true;
        !self.is_loading && (is_indexed || !keywords)
    }

    /// Indexes the keywords of some or all of the new entries.
    #[cfg(feature = "bm25")]
    pub(super) fn index_keywords(&mut self) -> Result<()> {
        self.keywords.index_new(self.slots.all())
    }

    /// Whether a search would take little longer than a trip to another thread, which is 50 µs.
    pub(super) fn is_quick(&self, request: &SearchRequest) -> bool {
        /// So many bytes of vectors are scanned in 0.1 ms.
        const BUDGET: usize = 4 << 20;
        let query = &request.query;
        let copied = self.slots.largest_entry().saturating_mul(query.limit().min(self.len()));
        if !self.is_ready(request.keywords) || copied > INLINE_BYTES {
            return false;
        }
        let per_slot = if request.keywords { 4 * query.text().len() } else { 0 };
        // Cutting the query into terms costs about as much as a thousand slots.
        let slots = self.keys.len() + 1000;
        let scanned = if request.meaning.is_some() { self.vectors.scanned_bytes() } else { 0 };
        let work = per_slot.saturating_mul(slots).saturating_add(scanned);
        work <= BUDGET && query.limit() <= 50 && !has_filters(query)
    }

    /// It must be [ready](Self::is_ready).
    pub(super) fn search(&self, request: &SearchRequest) -> Result<Vec<Hit>> {
        let (query, slots) = (&request.query, self.slots.all());
        let (filtered, has_gaps) = (has_filters(query), self.len() < slots.len());
        // Looking at an entry is a cache miss, which most searches need not pay.
        let admits = |slot: usize| {
            !(filtered || has_gaps)
                || slots[slot].as_ref().is_some_and(|entry| !filtered || query.admits(entry))
        };
        let mut scores = Scores::default();
        #[cfg(feature = "bm25")]
        if request.keywords {
            scores.keywords = Some(self.keywords.scores(&Terms::of_query(query.text()))?);
        }
        if let Some((_, vector)) = &request.meaning {
            let mut cosines = self.vectors.similarities(vector, slots.len(), query.limit(), admits);
            if has_gaps {
                // The rows of removed entries stay until the index is compacted.
                let removed = cosines.iter_mut().zip(slots).filter(|(_, slot)| slot.is_none());
                removed.for_each(|(cosine, _)| *cosine = crate::rank::NO_HIT);
            }
            scores.meaning = Some(cosines);
        }
        let best = scores.best(query.limit(), admits).into_iter();
        Ok(best.filter_map(|(slot, score)| Some(Hit::new(slots[slot].clone()?, score))).collect())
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
