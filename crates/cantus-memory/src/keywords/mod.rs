//! Keyword search: the terms of a text, an index of them, and BM25.

mod index;
mod stop_words;
mod tail;
mod terms;

pub(crate) use self::{index::Index, terms::Terms};

/// BM25's term frequency saturation.
const K1: f32 = 0.9;
/// BM25's length normalisation. The usual 0.75 favours short turns with little content.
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

    /// The IDF of each term of a query, scaled so that they sum to 1.
    pub(crate) fn weights(&self, doc_freqs: &[usize]) -> Vec<f32> {
        let idf = |&count: &usize| ((self.entries + 1.0) / (count as f32 + 0.5)).ln();
        let sum: f32 = doc_freqs.iter().map(idf).sum();
        doc_freqs.iter().map(|count| idf(count) / sum.max(f32::MIN_POSITIVE)).collect()
    }

    /// The share of a term's weight that an entry of `length` earns by holding it `count` times.
    #[inline]
    pub(crate) fn tf_weight(&self, count: f32, length: f32) -> f32 {
        count / (count + K1 * (1.0 - B) + self.per_term * length)
    }
}
