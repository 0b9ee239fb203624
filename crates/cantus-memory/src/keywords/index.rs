//! One scope's inverted index.
//!
//! Writing a tantivy segment takes milliseconds however little it holds, so the newest entries
//! wait in a [`Tail`], and are searched with the segments by the same statistics.

use std::{collections::BTreeSet, ops::Range};

use cantus_core::memory::{Entry, MemoryError, MemoryErrorKind};

use super::{
    Bm25, Keyword, Languages, Terms, postings::Postings, scorer::Scorer, segment::Segment, stored,
    tail::Tail,
};
use crate::Result;

/// The tail becomes a segment when it holds this many entries, or about this many postings.
const TAIL: usize = 2048;
const TAIL_POSTINGS: usize = 200_000;
/// The most entries that one [`Index::index_new`] takes, which bounds how long writers wait.
const STEP: usize = 32_768;
/// Segments merge up to so many slots, which bounds what a disk loses when one entry is forgotten.
const MAX_MERGED: usize = 262_144;
/// A segment of fewer bytes is built again in a moment, so no disk keeps it.
const MIN_STORED: usize = 128 << 10;
/// The length of a removed entry. It makes the score zero with no branch in the inner loop.
const REMOVED: f32 = f32::INFINITY;

#[derive(Default)]
pub(crate) struct Index {
    /// Each covers the next range of slots.
    segments: Vec<Segment>,
    /// The slots after the segments'.
    tail: Tail,
    /// The length of each slot that is indexed.
    lengths: Vec<f32>,
    removed: BTreeSet<usize>,
    total_length: u64,
    languages: Languages,
}

impl Index {
    /// How many slots are indexed.
    pub(crate) fn slots(&self) -> usize {
        self.lengths.len()
    }

    /// An estimate of the RAM that it holds.
    pub(crate) fn bytes(&self) -> usize {
        let segments: usize = self.segments.iter().map(|segment| segment.bytes).sum();
        segments + self.tail.bytes() + 4 * self.lengths.capacity() + 16 * self.removed.len()
    }

    fn sealed_slots(&self) -> usize {
        self.segments.iter().map(|segment| segment.slots).sum()
    }

    /// Indexes some or all of the `slots` that are new.
    pub(crate) fn index_new(&mut self, slots: &[Option<Entry>]) -> Result<()> {
        let (start, end) = (self.slots(), slots.len().min(self.slots() + STEP));
        if start == end {
            return Ok(());
        }
        let new = terms_of(&slots[start..end]);
        let postings = new.iter().map(|terms| terms.length() as usize).sum::<usize>();
        if end - self.sealed_slots() >= TAIL || self.tail.len() + postings > TAIL_POSTINGS {
            self.seal(slots, &new)?;
        } else {
            self.tail.extend((start..).zip(&new));
        }
        self.lengths.reserve(new.len());
        for (slot, terms) in (start..).zip(&new) {
            self.lengths.push(terms.length() as f32);
            self.total_length += u64::from(terms.length());
            self.languages.add(terms.languages());
            if slots[slot].is_none() {
                self.remove(slot);
            }
        }
        Ok(())
    }

    /// Makes a segment of the tail and `new`, merged with those that are not far larger.
    fn seal(&mut self, slots: &[Option<Entry>], new: &[Terms]) -> Result<()> {
        let waiting = terms_of(&slots[self.sealed_slots()..self.slots()]);
        let mut segment = Segment::write(waiting.iter().chain(new)).map_err(failed)?;
        let (mut kept, mut slots) = (self.segments.len(), segment.slots);
        while let Some(before) = self.segments[..kept].last()
            && before.slots <= 4 * slots
            && before.slots + slots <= MAX_MERGED
        {
            kept -= 1;
            slots += before.slots;
        }
        if kept < self.segments.len() {
            let parts = self.segments[kept..].iter().chain([&segment]);
            segment = Segment::merge(parts).map_err(failed)?;
        }
        self.segments.truncate(kept);
        self.segments.push(segment);
        self.tail = Tail::default();
        Ok(())
    }

    /// Takes an entry out of the statistics and of every search.
    pub(crate) fn remove(&mut self, slot: usize) {
        if let Some(length) = self.lengths.get_mut(slot) {
            self.removed.insert(slot);
            self.total_length = self.total_length.saturating_sub(*length as u64);
            *length = REMOVED;
        }
    }

    /// Whether [`next_to_store`](Self::next_to_store) may give anything.
    pub(crate) fn has_unstored(&self) -> bool {
        self.segments.iter().any(|segment| !segment.is_stored && segment.bytes >= MIN_STORED)
    }

    /// The slots and the bytes of a segment for a disk to keep. One that still has the terms of a
    /// removed entry is never given.
    pub(crate) fn next_to_store(&mut self) -> Option<(Range<usize>, Vec<u8>)> {
        let mut slots = 0..0;
        self.segments.iter_mut().find_map(|segment| {
            slots = slots.end..slots.end + segment.slots;
            let was_stored = std::mem::replace(&mut segment.is_stored, true);
            let has_removed = self.removed.range(slots.clone()).next().is_some();
            if was_stored || has_removed || segment.bytes < MIN_STORED {
                return None;
            }
            let bytes = stored::write(segment, &self.lengths[slots.clone()], self.languages)?;
            Some((slots.clone(), bytes))
        })
    }

    /// Adds a stored segment of `count` slots after `slots`, which are all indexed. It says whether
    /// the bytes could be read.
    pub(crate) fn attach(
        &mut self,
        slots: &[Option<Entry>],
        count: usize,
        bytes: &[u8],
    ) -> Result<bool> {
        let read = stored::read(bytes).filter(|(segment, ..)| segment.slots == count);
        let Some((segment, lengths, languages)) = read else { return Ok(false) };
        if self.sealed_slots() < self.slots() {
            self.seal(slots, &[])?;
        }
        self.total_length += lengths.iter().map(|&length| length as u64).sum::<u64>();
        self.lengths.extend(lengths);
        self.languages.add(languages);
        self.segments.push(segment);
        Ok(true)
    }

    pub(crate) fn scorer(&self, query: &str) -> Result<Scorer<'_>> {
        let bm25 = Bm25::new((self.slots() - self.removed.len()) as u64, self.total_length);
        let postings_of = |keyword: &Keyword| {
            let terms = keyword.terms(self.languages).into_iter();
            terms.map(|term| Postings::of(&term, &self.segments, &self.tail)).collect()
        };
        let keywords = Keyword::all_in(query);
        let postings: std::io::Result<Vec<Vec<_>>> = keywords.iter().map(postings_of).collect();
        let terms = bm25.weigh(postings.map_err(failed)?, |postings| self.doc_freq(postings));
        Ok(Scorer { bm25, lengths: &self.lengths, terms })
    }

    /// How many entries hold the term, counted from whichever side has fewer to look at.
    fn doc_freq(&self, postings: &Postings) -> usize {
        let (all, mut gone) = (postings.len(), 0);
        match self.removed.len() {
            0 => {}
            removed if removed < all / 8 => {
                let mut postings = postings.clone();
                gone = self.removed.iter().filter(|&&slot| postings.count_at(slot) > 0).count();
            }
            _ => postings.clone().for_each_in(0..self.slots(), |slot, _| {
                gone += usize::from(self.lengths[slot] == REMOVED);
            }),
        }
        all - gone
    }
}

fn terms_of(slots: &[Option<Entry>]) -> Vec<Terms> {
    slots.iter().map(|slot| Terms::of_entry(slot.as_ref().map_or("", Entry::text))).collect()
}

fn failed(error: impl std::error::Error + Send + Sync + 'static) -> MemoryError {
    let message = format!("the keyword index failed: {error}");
    MemoryError::new(MemoryErrorKind::Unavailable, message).with_source(error)
}
