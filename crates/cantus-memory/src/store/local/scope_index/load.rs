//! What a scope needs before a search, and how it takes that from a disk.

use super::ScopeIndex;
use crate::{
    Result,
    store::{
        Key, SearchRequest, has_filters,
        local::{Page, StoredSegment},
    },
};

/// What must be in RAM, besides each entry's key.
#[derive(Clone, Copy)]
pub(in crate::store) struct Needs {
    pub(in crate::store) entries: bool,
    pub(in crate::store) keywords: bool,
    pub(in crate::store) sketch: bool,
}

impl Needs {
    pub(in crate::store) const ENTRIES: Self =
        Self { entries: true, keywords: false, sketch: false };

    pub(in crate::store) fn of(request: &SearchRequest) -> Self {
        let entries = request.meaning.is_some() || has_filters(&request.query);
        Self { entries, keywords: request.keywords, sketch: request.is_approximate }
    }
}

impl ScopeIndex {
    pub(in crate::store) fn unloaded() -> Self {
        Self { is_loading: true, ..Self::default() }
    }

    pub(in crate::store) fn is_ready(&self, needs: Needs) -> bool {
        !self.is_loading
            && !self.needs_disk(needs)
            && (!needs.keywords || self.is_indexed())
            && (!needs.sketch || self.vectors.is_sketched())
    }

    pub(in crate::store) fn is_indexed(&self) -> bool {
        self.keywords.slots() == self.keys.len()
    }

    /// Whether the next step reads from the disk. Otherwise it is to [build](Self::build).
    pub(in crate::store) fn needs_disk(&self, needs: Needs) -> bool {
        if self.is_loading { !self.awaits_keywords } else { needs.entries && self.unread > 0 }
    }

    /// Indexes or sketches some or all of the new entries.
    pub(in crate::store) fn build(&mut self, needs: Needs) -> Result<()> {
        if needs.keywords || self.awaits_keywords {
            self.keywords.index_new(self.slots.all())?;
            self.awaits_keywords &= !self.is_indexed();
        }
        if needs.sketch && !self.vectors.is_sketched() {
            self.vectors.extend_sketch();
        }
        Ok(())
    }

    pub(in crate::store) fn await_keywords(&mut self) {
        self.awaits_keywords = true;
    }

    /// The key after which the next page or segment starts, unless all are loaded.
    pub(in crate::store) fn loading_after(&self) -> Option<Key> {
        self.is_loading.then_some(self.last_key)
    }

    pub(in crate::store) fn load(&mut self, page: Page, segment_follows: bool) {
        self.slots.reserve(page.entries.len());
        self.keys.reserve(page.entries.len());
        page.entries.into_iter().for_each(|(key, entry)| self.insert(key, entry));
        page.vectors.iter().for_each(|(key, chunks)| self.store_vectors(*key, chunks));
        self.is_loading = !page.is_last || segment_follows;
    }

    /// Loads the next entries' index and not the entries, and says whether `segment` allowed that.
    pub(in crate::store) fn attach(&mut self, segment: Option<StoredSegment>) -> Result<bool> {
        let Some(StoredSegment { keys, bytes }) = segment else { return Ok(false) };
        let is_attached = self.keywords.attach(self.slots.all(), keys.len(), &bytes)?;
        if is_attached && let [first, .., last] | [first @ last] = keys[..] {
            if self.unread == 0 {
                self.read_through = first - 1;
            }
            self.slots.add_empty(keys.len());
            self.unread += keys.len();
            self.last_key = last;
            self.keys.extend(keys);
        }
        Ok(is_attached)
    }

    /// The key after which there are entries that are indexed and not read, if there are any.
    pub(in crate::store) fn unread_after(&self) -> Option<Key> {
        (self.unread > 0).then_some(self.read_through)
    }

    /// Puts the unread entries of `page` in their slots.
    pub(in crate::store) fn read(&mut self, page: Page) {
        for (key, entry) in page.entries {
            self.read_through = key;
            if let Ok(slot) = self.keys.binary_search(&key)
                && self.slots.all()[slot].is_none()
            {
                self.slots.fill(slot, entry);
                self.backlog.insert(key);
                self.unread = self.unread.saturating_sub(1);
            }
        }
        page.vectors.iter().for_each(|(key, chunks)| self.store_vectors(*key, chunks));
        if page.is_last {
            self.unread = 0;
        }
    }

    pub(in crate::store) fn has_unstored(&self) -> bool {
        self.keywords.has_unstored()
    }

    pub(in crate::store) fn next_to_store(&mut self) -> Option<StoredSegment> {
        let (slots, bytes) = self.keywords.next_to_store()?;
        Some(StoredSegment { keys: self.keys[slots].to_vec(), bytes })
    }
}
