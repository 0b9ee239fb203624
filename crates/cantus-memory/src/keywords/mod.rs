//! Keyword search: the terms of a text, an index of them, and BM25.

mod fold;
mod index;
mod postings;
mod scorer;
mod segment;
mod stems;
mod stop_words;
mod stored;
mod tail;
mod terms;

pub(crate) use self::{
    index::Index,
    stems::Languages,
    terms::{Keyword, Terms},
};

/// BM25's term frequency saturation.
const K1: f32 = 0.9;
/// BM25's length normalisation. The usual 0.75 favours short turns with little content.
const B: f32 = 0.4;

/// BM25 by one scope's own statistics, so that other scopes have no effect on its ranking.
#[derive(Clone, Copy)]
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

    /// Gives each term of a query's `keywords` its keyword's IDF, scaled so that those sum to 1.
    ///
    /// The heaviest come first. Every store adds scores in this order, so that they round alike.
    pub(crate) fn weigh<T>(
        &self,
        keywords: Vec<Vec<T>>,
        doc_freq: impl Fn(&T) -> usize,
    ) -> Vec<(f32, T)> {
        // An entry has one language, so it holds at most one of a keyword's terms.
        let doc_freqs = keywords.iter().map(|terms| terms.iter().map(&doc_freq).sum::<usize>());
        let idf = |count| ((self.entries + 1.0) / (count as f32 + 0.5)).ln();
        let idfs = Vec::from_iter(doc_freqs.map(idf));
        let sum = idfs.iter().sum::<f32>().max(f32::MIN_POSITIVE);
        let weigh = |(idf, terms): (f32, Vec<T>)| terms.into_iter().map(move |it| (idf / sum, it));
        let mut terms = Vec::from_iter(idfs.into_iter().zip(keywords).flat_map(weigh));
        terms.sort_by(|a, b| b.0.total_cmp(&a.0));
        terms
    }

    /// The share of a term's weight that an entry of `length` earns by holding it `count` times.
    #[inline]
    pub(crate) fn tf_weight(&self, count: f32, length: f32) -> f32 {
        count / (count + K1 * (1.0 - B) + self.per_term * length)
    }
}
