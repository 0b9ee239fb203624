//! The postings of a scope's newest entries, which for a small scope are all of them.
//!
//! They are in one vector, under a keyed 64-bit hash of their term. A map from each term to its
//! own list takes seven times the RAM when most terms occur once.

use std::{
    hash::{BuildHasher, RandomState},
    sync::LazyLock,
};

use super::Terms;

/// New postings are scanned one by one until they pass this share of all, and are then sorted in.
const MAX_UNSORTED_SHARE: usize = 128;

#[derive(Clone, Copy)]
pub(super) struct Posting {
    term: u64,
    pub(super) slot: u32,
    pub(super) count: u32,
}

#[derive(Default)]
pub(super) struct Tail {
    postings: Vec<Posting>,
    /// How many of the first postings are sorted by term.
    sorted: usize,
}

impl Tail {
    pub(super) fn len(&self) -> usize {
        self.postings.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.postings.capacity() * size_of::<Posting>()
    }

    /// Adds the terms of the entry in each slot.
    pub(super) fn extend<'a>(&mut self, entries: impl Iterator<Item = (usize, &'a Terms)>) {
        let mut new = Vec::new();
        for (slot, terms) in entries {
            let posting = |term| Posting { term: hash(term), slot: slot as u32, count: 1 };
            new.extend(terms.iter().map(posting));
        }
        new.sort_unstable_by_key(|posting| {
            u128::from(posting.term) << 32 | u128::from(posting.slot)
        });
        new.dedup_by(|next, kept| {
            let repeats = (next.term, next.slot) == (kept.term, kept.slot);
            kept.count += u32::from(repeats);
            repeats
        });
        self.postings.extend_from_slice(&new);
        if self.len() - self.sorted > self.len() / MAX_UNSORTED_SHARE {
            // The stable sort merges sorted runs in linear time.
            self.postings.sort_by_key(|posting| posting.term);
            self.sorted = self.len();
        }
    }

    /// The postings of `term`, in the order of their slots.
    pub(super) fn get(&self, term: &str) -> Vec<Posting> {
        let (term, (sorted, unsorted)) = (hash(term), self.postings.split_at(self.sorted));
        let start = sorted.partition_point(|posting| posting.term < term);
        let end = sorted.partition_point(|posting| posting.term <= term);
        let unsorted = unsorted.iter().filter(|posting| posting.term == term);
        sorted[start..end].iter().chain(unsorted).copied().collect()
    }
}

fn hash(term: &str) -> u64 {
    static KEYS: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    KEYS.hash_one(term)
}
