//! The postings of a scope's newest entries, which for a small scope are all of them.
//!
//! They are in one vector, under a keyed 64-bit hash of their term. A map from each term to its
//! own list takes seven times the RAM when most terms occur once.

use std::{
    hash::{BuildHasher, RandomState},
    sync::LazyLock,
};

use super::Terms;

/// So many postings are scanned one by one before they are sorted in among the others.
const MAX_UNSORTED: usize = 512;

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
        let (mut new, mut hashes) = (Vec::new(), Vec::new());
        for (slot, terms) in entries {
            hashes.clear();
            hashes.extend(terms.iter().map(hash));
            hashes.sort_unstable();
            new.extend(hashes.chunk_by(u64::eq).map(|repeats| Posting {
                term: repeats[0],
                slot: slot as u32,
                count: repeats.len() as u32,
            }));
        }
        self.postings.extend_from_slice(&new);
        if self.len() - self.sorted > MAX_UNSORTED {
            // The stable sort merges with the sorted start in linear time.
            self.postings.sort_by_key(|posting| posting.term);
            self.sorted = self.len();
        }
    }

    pub(super) fn get(&self, term: &str) -> Vec<Posting> {
        let (term, (sorted, unsorted)) = (hash(term), self.postings.split_at(self.sorted));
        let sorted = &sorted[sorted.partition_point(|posting| posting.term < term)..];
        let mut found = sorted[..sorted.partition_point(|posting| posting.term == term)].to_vec();
        found.extend(unsorted.iter().filter(|posting| posting.term == term));
        found
    }
}

fn hash(term: &str) -> u64 {
    static KEYS: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    KEYS.hash_one(term)
}
