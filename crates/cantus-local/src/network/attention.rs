//! One head's attention over the paged KV cache.

use super::kv_cache::{KvCache, PAGE_TOKENS};
use crate::kernel::{HalfLanes, Isa, LANES, Lanes, math};

pub(super) struct AttentionHead<'a> {
    pub(super) kv_cache: &'a KvCache,
    pub(super) slot: usize,
    pub(super) size: usize,
}

impl AttentionHead<'_> {
    /// Replaces the scaled query of each of the last tokens in the KV cache with its attention
    /// output.
    pub(super) fn attend(&self, isa: impl Isa, mut queries: &mut [f32]) {
        let mut scores = Vec::new();
        // Several queries share each load of a key or value.
        while !queries.is_empty() {
            let left = queries.len() / self.size;
            let position = self.kv_cache.len() - left;
            let taken = match left {
                5.. => self.attend_some::<8>(isa, position, queries, &mut scores),
                2.. => self.attend_some::<4>(isa, position, queries, &mut scores),
                _ => self.attend_some::<1>(isa, position, queries, &mut scores),
            };
            queries = &mut queries[taken * self.size..];
        }
    }

    /// Attends for up to `N` queries from `position` on, and returns how many there were.
    fn attend_some<const N: usize>(
        &self,
        isa: impl Isa,
        position: usize,
        queries: &mut [f32],
        scores: &mut Vec<Lanes>,
    ) -> usize {
        let (size, count) = (self.size, N.min(queries.len() / self.size));
        let pages = (position + count).div_ceil(PAGE_TOKENS);
        let query_of = |index: usize| index.min(count - 1);
        scores.resize(count * pages, [0.0; LANES]);
        isa.run(
            #[inline(always)]
            || {
                let rows = std::array::from_fn(|i| queries[query_of(i) * size..].as_chunks().0);
                for page in 0..pages {
                    let [keys, _] = self.kv_cache.head(self.slot, size, page);
                    let mut sums = [[0.0; LANES]; N];
                    for (part, keys) in keys.as_chunks().0.iter().enumerate() {
                        add_weighted(isa, &rows, part, keys, &mut sums);
                    }
                    for (index, sums) in sums.into_iter().enumerate().take(count) {
                        scores[index * pages + page] = sums;
                    }
                }

                let mut factors = [0.0; N];
                for (index, scores) in scores.chunks_mut(pages).enumerate() {
                    scores.as_flattened_mut()[position + index + 1..].fill(f32::NEG_INFINITY);
                    factors[index] = math::softmax(scores);
                }

                let rows = std::array::from_fn(|index| &scores[query_of(index) * pages..]);
                for part in 0..size / LANES {
                    let mut sums = [[0.0; LANES]; N];
                    for page in 0..pages {
                        let [_, values] = self.kv_cache.head(self.slot, size, page);
                        add_weighted(isa, &rows, page, &values.as_chunks().0[part], &mut sums);
                    }
                    for (index, sums) in sums.into_iter().enumerate().take(count) {
                        let output = &mut queries[index * size..].as_chunks_mut().0[part];
                        *output = isa.mul_add(factors[index], sums, [0.0; LANES]);
                    }
                }
            },
        );
        count
    }
}

/// Adds 16 `vectors` to each of `sums`, weighted by the lanes at `at` in that sum's row.
#[inline(always)]
fn add_weighted<const N: usize>(
    isa: impl Isa,
    rows: &[&[Lanes]; N],
    at: usize,
    vectors: &[HalfLanes; LANES],
    sums: &mut [Lanes; N],
) {
    let mut weights = [&rows[0][at]; N];
    for (weights, row) in weights.iter_mut().zip(rows) {
        *weights = &row[at];
    }
    for (lane, vector) in vectors.iter().enumerate() {
        let vector = isa.widen(vector);
        for index in 0..N {
            sums[index] = isa.mul_add(weights[index][lane], vector, sums[index]);
        }
    }
}
