//! Attention over one head of the paged KV cache.

use std::array;

use super::kv_cache::{KvCache, PAGE_TOKENS};
use crate::kernel::{HalfLanes, Isa, LANES, Lanes, math};

/// The most queries that share each load of a key or a value.
pub(super) const MAX_QUERIES: usize = 8;
/// Pages lie apart in memory, so the CPU cannot tell by itself what is read next.
const PREFETCH_PAGES: usize = 2;

pub(super) struct AttentionHead<'a> {
    pub(super) kv_cache: &'a KvCache,
    pub(super) slot: usize,
    pub(super) size: usize,
    pub(super) window: Option<usize>,
}

/// A token's position, and the features of one of its heads.
type Query<'a> = (usize, &'a mut [f32]);

impl AttentionHead<'_> {
    /// Replaces each of the scaled `queries`, which are in order of position, with its output.
    /// `scores` is room to work in.
    pub(super) fn attend(&self, isa: impl Isa, queries: &mut [Query], scores: &mut Vec<Lanes>) {
        match queries.len() {
            5.. => self.attend_up_to::<MAX_QUERIES>(isa, queries, scores),
            2.. => self.attend_up_to::<4>(isa, queries, scores),
            _ => self.attend_up_to::<1>(isa, queries, scores),
        }
    }

    fn attend_up_to<const N: usize>(
        &self,
        isa: impl Isa,
        queries: &mut [Query],
        scores: &mut Vec<Lanes>,
    ) {
        let (last, parts) = (queries.len() - 1, self.size / LANES);
        let oldest =
            |position: usize| self.window.map_or(0, |it| (position + 1).saturating_sub(it));
        let pages = oldest(queries[0].0) / PAGE_TOKENS..queries[last].0 / PAGE_TOKENS + 1;
        scores.resize(queries.len() * pages.len() + parts * N, [0.0; LANES]);
        let (scores, sums) = scores.split_at_mut(queries.len() * pages.len());
        let sums = sums.as_chunks_mut::<N>().0;
        isa.run(
            #[inline(always)]
            || {
                let rows = array::from_fn(|index| queries[index.min(last)].1.as_chunks().0);
                for (at, page) in pages.clone().enumerate() {
                    let mut sums = [[0.0; LANES]; N];
                    for (part, (keys, ahead)) in self.parts(page, 0).enumerate() {
                        add_weighted(isa, &rows, part, keys, ahead, &mut sums);
                    }
                    for (index, sums) in sums.into_iter().enumerate().take(last + 1) {
                        scores[index * pages.len() + at] = sums;
                    }
                }

                let (mut factors, start) = ([0.0; N], pages.start * PAGE_TOKENS);
                for (index, scores) in scores.chunks_mut(pages.len()).enumerate() {
                    let (position, flat) = (queries[index].0, scores.as_flattened_mut());
                    flat[..oldest(position) - start].fill(f32::NEG_INFINITY);
                    flat[position + 1 - start..].fill(f32::NEG_INFINITY);
                    factors[index] = math::softmax(scores);
                }

                let rows = array::from_fn(|index| &scores[index.min(last) * pages.len()..]);
                sums.fill([[0.0; LANES]; N]);
                for (at, page) in pages.clone().enumerate() {
                    for (sums, (values, ahead)) in sums.iter_mut().zip(self.parts(page, 1)) {
                        let mut in_registers = *sums;
                        add_weighted(isa, &rows, at, values, ahead, &mut in_registers);
                        *sums = in_registers;
                    }
                }
                for (index, (_, output)) in queries.iter_mut().enumerate() {
                    for (output, sums) in output.as_chunks_mut().0.iter_mut().zip(&*sums) {
                        *output = isa.mul_add(factors[index], sums[index], [0.0; LANES]);
                    }
                }
            },
        );
    }

    /// A page's keys (`half` 0) or values, 16 vectors at a time, each with the same part of a later
    /// page.
    #[inline(always)]
    fn parts(&self, page: usize, half: usize) -> impl Iterator<Item = (&Square, &Square)> {
        let later = (page + PREFETCH_PAGES).min(self.kv_cache.pages.len() - 1);
        let [now, later] =
            [page, later].map(|it| self.kv_cache.head(self.slot, self.size, it)[half]);
        now.as_chunks().0.iter().zip(later.as_chunks().0)
    }
}

type Square = [HalfLanes; LANES];

/// Adds 16 `vectors` to each of `sums`, weighted by the lanes at `at` in that sum's row.
#[inline(always)]
fn add_weighted<const N: usize>(
    isa: impl Isa,
    rows: &[&[Lanes]; N],
    at: usize,
    vectors: &Square,
    ahead: &Square,
    sums: &mut [Lanes; N],
) {
    for line in ahead.chunks(2) {
        isa.prefetch(line.as_ptr().cast());
    }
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
