//! Keyword search: the terms of a text, an index of them, and BM25.

mod index;
mod stop_words;
mod tail;
mod terms;

pub(crate) use self::{index::Index, terms::Terms};

/// How slowly a term's repeats stop counting.
const K1: f32 = 0.9;
/// How much length counts against an entry. The usual 0.75 favours short turns that say nothing.
const B: f32 = 0.4;

/// BM25 by one scope's own statistics, so that other scopes have no effect on its ranking.
pub(crate) struct Bm25 {
    entries: f32,
    per_term: f32,
}

impl Bm25 {
    /// For a scope of `entries` whose lengths sum to `length`.
    pub(crate) fn new(entries: u64, length: u64) -> Self {
        let entries = entries as f32;
        Self { entries, per_term: K1 * B * entries / length.max(1) as f32 }
    }

    /// The weight of each term of a query, from how many entries hold it. The weights sum to 1.
    pub(crate) fn weights(&self, holders: &[usize]) -> Vec<f32> {
        let rarity = |&count: &usize| ((self.entries + 1.0) / (count as f32 + 0.5)).ln();
        let sum: f32 = holders.iter().map(rarity).sum();
        holders.iter().map(|count| rarity(count) / sum.max(f32::MIN_POSITIVE)).collect()
    }

    /// The share of a term's weight that an entry of `length` earns by holding it `count` times.
    #[inline]
    pub(crate) fn share(&self, count: f32, length: f32) -> f32 {
        count / (count + K1 * (1.0 - B) + self.per_term * length)
    }
}
