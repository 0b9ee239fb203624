//! Exact search over unit vectors, reading a quarter of the bytes that floats would take.
//!
//! Each component is kept in 16 bits: a coarse byte, and a fine byte for what the coarse one
//! missed. A search is bound by memory bandwidth, so it scans the coarse bytes alone, and adds the
//! fine ones only for the rows that could be among the best.

use crate::{
    rank::{self, NO_HIT},
    scan::{QUERY_LIMIT, dot, scan},
    sketch::{MIN_ROWS, Sketch},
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
    /// The first row of each slot. Its other rows follow that one.
    first_rows: Vec<Option<u32>>,
    sketch: Option<Sketch>,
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
        self.push_row(Row { slot: slot as u32, step });
    }

    fn push_row(&mut self, row: Row) {
        let index = self.rows.len() as u32;
        self.first_row(row.slot as usize).get_or_insert(index);
        self.rows.push(row);
    }

    fn first_row(&mut self, slot: usize) -> &mut Option<u32> {
        self.first_rows.resize(self.first_rows.len().max(slot + 1), None);
        &mut self.first_rows[slot]
    }

    /// Gives the rows of the slot `from` to the slot `to`, which has none.
    pub(crate) fn hand_over(&mut self, from: usize, to: usize) {
        let Some(first) = self.first_rows.get_mut(from).and_then(Option::take) else { return };
        *self.first_row(to) = Some(first);
        let rows = self.rows[first as usize..].iter_mut();
        rows.take_while(|row| row.slot == from as u32).for_each(|row| row.slot = to as u32);
    }

    /// Whether an approximate search can begin.
    pub(crate) fn is_sketched(&self) -> bool {
        self.rows.len() < MIN_ROWS
            || self.sketch.as_ref().map(Sketch::rows) == Some(self.rows.len())
    }

    /// Sketches some or all of the rows that are new.
    pub(crate) fn extend_sketch(&mut self) {
        /// This bounds how long writers wait.
        const STEP: usize = 65_536;
        let Self { dimension, coarse, rows, sketch, .. } = self;
        let vector = |index: usize| {
            let (coarse, step) = (&coarse[index * *dimension..][..*dimension], rows[index].step);
            Vec::from_iter(coarse.iter().map(|&x| f32::from(x) * step))
        };
        let sketch = sketch.get_or_insert_with(|| {
            let sample = (0..rows.len()).step_by(rows.len().div_ceil(MIN_ROWS).max(1));
            let (mut centre, share) = (vec![0.0; *dimension], (sample.len() as f32).recip());
            for vector in sample.map(vector) {
                centre.iter_mut().zip(vector).for_each(|(sum, x)| *sum += share * x);
            }
            Sketch::new(centre)
        });
        (sketch.rows()..rows.len()).take(STEP).for_each(|index| sketch.push(&vector(index)));
    }

    pub(crate) fn scanned_bytes(&self) -> usize {
        self.coarse.len()
    }

    /// The RAM that it holds.
    pub(crate) fn bytes(&self) -> usize {
        let rows = (self.rows.capacity() + self.first_rows.capacity()) * size_of::<Row>();
        self.coarse.capacity()
            + self.fine.capacity()
            + rows
            + self.sketch.as_ref().map_or(0, Sketch::bytes)
    }

    /// Moves each row to the slot that `moved` gives for its own, or drops it.
    pub(crate) fn renumber(&mut self, moved: &[Option<u32>]) {
        let Self { dimension, coarse, fine, rows, .. } = std::mem::take(self);
        self.dimension = dimension;
        for (index, row) in rows.into_iter().enumerate() {
            if let Some(slot) = moved[row.slot as usize] {
                self.coarse.extend(&coarse[index * dimension..][..dimension]);
                self.fine.extend(&fine[index * dimension..][..dimension]);
                self.push_row(Row { slot, ..row });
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
        let (query, step) = quantise(query);
        let mut dots = vec![0.0; self.rows.len()];
        scan(&self.coarse, &query, &mut dots);
        self.refine(&mut dots, |index| index, &query, limit, admits);
        let mut best = vec![NO_HIT; slots];
        for (row, score) in self.rows.iter().zip(dots) {
            let best = &mut best[row.slot as usize];
            if score * step > *best {
                *best = score * step;
            }
        }
        best
    }

    /// The best `limit` slots among those that the sketch picks, if there is one.
    pub(crate) fn approximate_best(
        &self,
        query: &[f32],
        limit: usize,
        admits: impl Fn(usize) -> bool,
    ) -> Option<Vec<(usize, f32)>> {
        let rows = self.sketch.as_ref()?.candidates(query, limit);
        let (query, step) = quantise(query);
        let (mut dots, mut gathered) = (vec![0.0; rows.len()], Vec::new());
        // Rows that are copied together wait for memory together.
        for (rows, dots) in rows.chunks(64).zip(dots.chunks_mut(64)) {
            gathered.clear();
            let coarse =
                rows.iter().map(|row| &self.coarse[row * self.dimension..][..self.dimension]);
            coarse.for_each(|row| gathered.extend_from_slice(row));
            scan(&gathered, &query, dots);
        }
        let refined = self.refine(&mut dots, |index| rows[index], &query, limit, admits);
        let hit = |index: usize| (self.rows[rows[index]].slot as usize, dots[index] * step);
        let mut best = Vec::from_iter(refined.into_iter().map(hit));
        best.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        best.dedup_by_key(|(slot, _)| *slot);
        rank::keep_best(&mut best, limit);
        // Removed entries, or one entry's many chunks, may have taken the places of the others.
        (best.len() == limit).then_some(best)
    }

    /// Scales each of the coarse `dots` by its row's step, and adds the fine bytes to the best.
    /// It gives the indices of those.
    fn refine(
        &self,
        dots: &mut [f32],
        row_of: impl Fn(usize) -> usize,
        query: &[i16],
        limit: usize,
        admits: impl Fn(usize) -> bool,
    ) -> Vec<usize> {
        let row = |index| self.rows[row_of(index)];
        dots.iter_mut().enumerate().for_each(|(index, dot)| *dot *= row(index).step);
        let contenders = limit.saturating_mul(2).saturating_add(32);
        let best = rank::top(dots, contenders, |index| admits(row(index).slot as usize));
        for &(index, _) in &best {
            let fine = dot(&self.fine[row_of(index) * self.dimension..][..self.dimension], query);
            dots[index] += fine as f32 * row(index).step / FINE_STEPS as f32;
        }
        best.into_iter().map(|(index, _)| index).collect()
    }
}

/// A query in the finest steps that the `i32` dot product takes without overflow, and their size.
fn quantise(query: &[f32]) -> (Vec<i16>, f32) {
    let steps = (i32::MAX as f32 / 128.0 / query.len() as f32).min(QUERY_LIMIT.into());
    let step = step(query, steps);
    (query.iter().map(|x| round(x / step) as i16).collect(), step)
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
