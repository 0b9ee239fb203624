use cantus_core::memory::{Entry, Hit};

use super::{Needs, ScopeIndex};
use crate::{
    Result,
    rank::{NO_HIT, Scores},
    store::{Key, SearchRequest, has_filters},
    tasks::INLINE_BYTES,
};

/// A hit, whose entry may still be on the disk alone.
pub(in crate::store) struct Found {
    pub(in crate::store) key: Key,
    pub(in crate::store) entry: Option<Entry>,
    score: f32,
}

impl Found {
    pub(in crate::store) fn hit(self) -> Option<Hit> {
        Some(Hit::new(self.entry?, self.score))
    }
}

impl ScopeIndex {
    /// Whether a search would take little longer than a trip to another thread, which is 50 µs.
    pub(in crate::store) fn is_quick(&self, request: &SearchRequest) -> bool {
        /// So many bytes of vectors are scanned in 0.1 ms.
        const BUDGET: usize = 4 << 20;
        let query = &request.query;
        let copied = self.slots.largest_entry().saturating_mul(query.limit().min(self.len()));
        if !self.is_ready(Needs { entries: true, ..Needs::of(request) }) || copied > INLINE_BYTES {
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
    pub(in crate::store) fn search(&self, request: &SearchRequest) -> Result<Vec<Found>> {
        let found = |(slot, score): (usize, f32)| Found {
            key: self.keys[slot],
            entry: self.slots.all()[slot].clone(),
            score,
        };
        Ok(self.best(request)?.into_iter().map(found).collect())
    }

    fn best(&self, request: &SearchRequest) -> Result<Vec<(usize, f32)>> {
        let (query, slots) = (&request.query, self.slots.all());
        let (limit, filtered) = (query.limit(), has_filters(query));
        // The rows of removed entries stay until the index is compacted. Their keywords score 0.
        let has_gaps = request.meaning.is_some() && self.len() < slots.len();
        // Looking at an entry is a cache miss, which most searches need not pay.
        let admits = |slot: usize| {
            !(filtered || has_gaps)
                || slots[slot].as_ref().is_some_and(|entry| !filtered || query.admits(entry))
        };
        let mut scores = Scores::default();
        #[cfg(feature = "bm25")]
        if request.keywords {
            let scorer = self.keywords.scorer(query.text())?;
            if request.meaning.is_none() {
                return Ok(scorer.best(limit, admits));
            }
            scores.keywords = Some(scorer.all());
        }
        if let Some((_, vector)) = &request.meaning {
            if request.is_approximate
                && let Some(best) = self.vectors.approximate_best(vector, limit, admits)
            {
                return Ok(best);
            }
            let mut cosines = self.vectors.similarities(vector, slots.len(), limit, admits);
            if has_gaps {
                let removed = cosines.iter_mut().zip(slots).filter(|(_, slot)| slot.is_none());
                removed.for_each(|(cosine, _)| *cosine = NO_HIT);
            }
            scores.meaning = Some(cosines);
        }
        Ok(scores.ranking().best(limit, admits))
    }
}
