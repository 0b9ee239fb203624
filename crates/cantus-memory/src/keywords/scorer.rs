//! Scores an index's entries for one query.

use std::ops::Range;

use super::{Bm25, postings::Postings};
use crate::rank::{self, BOOST_WINDOW, Scores};

/// So many slots are scored before the bar that an entry must clear is raised.
const WINDOW: usize = 2048;
/// A bound is raised by this factor, so that rounding cannot put a score above it.
const ROUNDING: f32 = 1.001;

#[derive(Clone)]
pub(crate) struct Scorer<'a> {
    pub(super) bm25: Bm25,
    pub(super) lengths: &'a [f32],
    /// The weight and the postings of each term, the heaviest first.
    pub(super) terms: Vec<(f32, Postings)>,
}

impl Scorer<'_> {
    /// The score of each slot.
    pub(crate) fn all(mut self) -> Vec<f32> {
        let mut scores = vec![0.0; self.lengths.len()];
        self.add_scores(0..scores.len(), &mut scores);
        scores
    }

    /// What [`Scores`] would give for [`all`](Self::all), without scoring them all.
    pub(crate) fn best(
        mut self,
        limit: usize,
        admits: impl Fn(usize) -> bool,
    ) -> Vec<(usize, f32)> {
        let (seeds, end) = (self.clone().top(limit, &admits), self.lengths.len());
        let around = |&(seed, _): &(usize, f32)| {
            seed.saturating_sub(BOOST_WINDOW)..end.min(seed + BOOST_WINDOW + 1)
        };
        let mut slots = Vec::from_iter(seeds.iter().flat_map(around));
        slots.sort_unstable();
        slots.dedup();
        let mut scores = vec![0.0; slots.len()];
        let mut done = 0;
        for run in slots.chunk_by(|a, b| a + 1 == *b) {
            self.add_scores(run[0]..run[0] + run.len(), &mut scores[done..]);
            done += run.len();
        }
        let ranking = Scores { keywords: Some(scores), meaning: None }.ranking();
        let best = ranking.best(limit, |index| admits(slots[index]));
        best.into_iter().map(|(index, score)| (slots[index], score)).collect()
    }

    fn add_scores(&mut self, slots: Range<usize>, scores: &mut [f32]) {
        for (weight, postings) in &mut self.terms {
            postings.for_each_in(slots.clone(), |slot, count| {
                scores[slot - slots.start] +=
                    *weight * self.bm25.tf_weight(count as f32, self.lengths[slot]);
            });
        }
    }

    /// The best `limit` slots before any boost, by MaxScore. Light terms that together cannot lift
    /// an entry to the top are looked up only for the entries that a heavier one found.
    fn top(self, limit: usize, admits: impl Fn(usize) -> bool) -> Vec<(usize, f32)> {
        let Self { bm25, lengths, mut terms } = self;
        // The most that each term and those after it can add.
        let mut reach = Vec::from_iter(terms.iter().rev().scan(0.0, |sum, (weight, _)| {
            *sum += ROUNDING * weight;
            Some(*sum)
        }));
        reach.reverse();
        let (mut best, mut bar) = (Vec::new(), f32::MIN_POSITIVE);
        let (mut sums, mut found) = (vec![0.0; WINDOW.min(lengths.len())], [0_u64; WINDOW / 64]);
        for start in (0..lengths.len()).step_by(WINDOW) {
            let heavy = reach.partition_point(|&reach| reach >= bar);
            let (heavy_terms, light_terms) = terms.split_at_mut(heavy);
            for (weight, postings) in heavy_terms {
                postings.for_each_in(start..start + WINDOW, |slot, count| {
                    let offset = slot - start;
                    sums[offset] += *weight * bm25.tf_weight(count as f32, lengths[slot]);
                    found[offset / 64] |= 1 << (offset % 64);
                });
            }
            'entries: for offset in take_set_bits(&mut found) {
                let (slot, mut score) = (start + offset, std::mem::take(&mut sums[offset]));
                for ((weight, postings), reach) in light_terms.iter_mut().zip(&reach[heavy..]) {
                    if ROUNDING * score + reach < bar {
                        continue 'entries;
                    }
                    score +=
                        *weight * bm25.tf_weight(postings.count_at(slot) as f32, lengths[slot]);
                }
                if score >= bar && admits(slot) {
                    best.push((slot, score));
                    if best.len() / 2 >= limit {
                        rank::keep_best(&mut best, limit);
                        bar = best.last().map_or(f32::INFINITY, |&(_, worst)| worst);
                    }
                }
            }
        }
        rank::keep_best(&mut best, limit);
        best
    }
}

/// The positions of the bits that are set, which it clears.
fn take_set_bits(words: &mut [u64]) -> impl Iterator<Item = usize> {
    words.iter_mut().enumerate().flat_map(|(index, word)| {
        std::iter::from_fn(move || {
            let bit = (*word != 0).then(|| word.trailing_zeros() as usize)?;
            *word &= *word - 1;
            Some(64 * index + bit)
        })
    })
}
