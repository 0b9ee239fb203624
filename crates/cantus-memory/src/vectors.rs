//! Exact search over unit vectors, reading a quarter of the bytes that floats would take.
//!
//! Each component is kept in 16 bits: a coarse byte, and a fine byte for what the coarse one
//! missed. A search is bound by memory bandwidth, so it scans the coarse bytes alone, and adds the
//! fine ones only for the rows that could be among the best.

use crate::{
    rank::{self, NO_HIT},
    scan::{QUERY_LIMIT, dot, scan},
};

/// One coarse step, in fine steps.
const FINE_STEPS: i32 = 254;

/// A row for each chunk of each entry.
#[derive(Default)]
pub(crate) struct Vectors {
    dimension: usize,
    coarse: Vec<i8>,
    fine: Vec<i8>,
    rows: Vec<Row>,
}

#[derive(Clone, Copy)]
struct Row {
    slot: u32,
    /// The quantisation scale: the value of one coarse step.
    step: f32,
}

impl Vectors {
    /// Adds a chunk of the entry in `slot`. All vectors have one length, which is not zero.
    pub(crate) fn push(&mut self, slot: usize, vector: &[f32]) {
        self.dimension = vector.len();
        let step = step(vector, 127.0);
        let fine_steps = vector.iter().map(|x| round(x * (FINE_STEPS as f32 / step)));
        let coarse = |steps: i32| (steps + FINE_STEPS / 2).div_euclid(FINE_STEPS);
        self.coarse.extend(fine_steps.clone().map(|steps| coarse(steps) as i8));
        self.fine.extend(fine_steps.map(|steps| (steps - coarse(steps) * FINE_STEPS) as i8));
        self.rows.push(Row { slot: slot as u32, step });
    }

    pub(crate) fn scanned_bytes(&self) -> usize {
        self.coarse.len()
    }

    /// The RAM that it holds.
    pub(crate) fn bytes(&self) -> usize {
        self.coarse.capacity() + self.fine.capacity() + self.rows.capacity() * size_of::<Row>()
    }

    /// Moves each row to the slot that `moved` gives for its own, or drops it.
    pub(crate) fn renumber(&mut self, moved: &[Option<u32>]) {
        let Self { dimension, coarse, fine, rows } = std::mem::take(self);
        self.dimension = dimension;
        for (index, row) in rows.into_iter().enumerate() {
            if let Some(slot) = moved[row.slot as usize] {
                self.coarse.extend(&coarse[index * dimension..][..dimension]);
                self.fine.extend(&fine[index * dimension..][..dimension]);
                self.rows.push(Row { slot, ..row });
            }
        }
    }

    /// For each of `slots`, the cosine of `query` and its closest chunk. It is good to three
    /// decimals, and to five for the best `limit` slots that `admits` takes.
    pub(crate) fn similarities(
        &self,
        query: &[f32],
        slots: usize,
        limit: usize,
        admits: impl Fn(usize) -> bool,
    ) -> Vec<f32> {
        // The query is quantised as finely as the `i32` dot product allows without overflow.
        let steps = (i32::MAX as f32 / 128.0 / query.len() as f32).min(QUERY_LIMIT.into());
        let step = step(query, steps);
        let query: Vec<i16> = query.iter().map(|x| round(x / step) as i16).collect();
        let mut scores = vec![0.0; self.rows.len()];
        scan(&self.coarse, &query, &mut scores);
        scores.iter_mut().zip(&self.rows).for_each(|(score, row)| *score *= row.step);

        let contenders = limit.saturating_mul(2).saturating_add(32);
        for (index, _) in rank::top(&scores, contenders, |row| admits(self.rows[row].slot as usize))
        {
            let fine = dot(&self.fine[index * self.dimension..][..self.dimension], &query);
            scores[index] += fine as f32 * self.rows[index].step / FINE_STEPS as f32;
        }

        let mut best = vec![NO_HIT; slots];
        for (row, score) in self.rows.iter().zip(scores) {
            let best = &mut best[row.slot as usize];
            if score * step > *best {
                *best = score * step;
            }
        }
        best
    }
}

/// `f32::round` is a call into libm on plain x86-64.
fn round(x: f32) -> i32 {
    (x + 0.5_f32.copysign(x)) as i32
}

/// The step that puts the largest component at `steps`.
fn step(vector: &[f32], steps: f32) -> f32 {
    vector.iter().fold(f32::EPSILON, |largest, x| largest.max(x.abs())) / steps
}

/// Scales `vector` to length 1, unless it is all zeros.
pub(crate) fn normalise(vector: &mut [f32]) {
    let length = vector.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt();
    if length > 0.0 {
        vector.iter_mut().for_each(|x| *x = (f64::from(*x) / length) as f32);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn similarities_are_cosines() {
        let mut random = fastrand::Rng::with_seed(1);
        for dimension in [3, 384, 1000] {
            let unit = |_| {
                let mut vector: Vec<f32> = (0..dimension).map(|_| random.f32() - 0.5).collect();
                normalise(&mut vector);
                vector
            };
            let (units, mut vectors) = ((0..10).map(unit).collect::<Vec<_>>(), Vectors::default());
            units.iter().enumerate().for_each(|(slot, unit)| vectors.push(slot, unit));
            for query in &units {
                for (found, unit) in
                    vectors.similarities(query, 10, 10, |_| true).iter().zip(&units)
                {
                    let cosine: f32 = query.iter().zip(unit).map(|(a, b)| a * b).sum();
                    assert!((found - cosine).abs() < 1e-4, "{found} is not {cosine}");
                }
            }
        }
    }
}
