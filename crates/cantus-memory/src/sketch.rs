//! A first pass for approximate search, which keeps one bit of each component of each vector.

use crate::simd;

/// Fewer vectors than this are searched exactly, which is then quick.
pub(crate) const MIN_ROWS: usize = 20_000;
/// The first pass keeps one row in so many, and at least so many for each hit that is wanted.
const OVERSAMPLING: usize = 100;

/// For each row, on which side of the centre each component lies. A model's vectors share a large
/// part, so without a centre most bits would be the same in all.
pub(crate) struct Sketch {
    centre: Vec<f32>,
    /// For each 64 components, a word from every row, so that many rows are compared at once. The
    /// first component is the highest bit, as pgvector has it.
    columns: Vec<Vec<u64>>,
}

impl Sketch {
    pub(crate) fn new(centre: Vec<f32>) -> Self {
        Self { columns: vec![Vec::new(); centre.len().div_ceil(64)], centre }
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn centre(&self) -> &[f32] {
        &self.centre
    }

    pub(crate) fn rows(&self) -> usize {
        self.columns.first().map_or(0, Vec::len)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.columns.iter().map(|column| column.capacity() * size_of::<u64>()).sum()
    }

    pub(crate) fn push(&mut self, vector: &[f32]) {
        let words = signs(vector, &self.centre);
        self.columns.iter_mut().zip(words).for_each(|(column, word)| column.push(word));
    }

    /// Adds a row whose bits were worked out elsewhere.
    #[cfg(feature = "postgres")]
    pub(crate) fn push_bits(&mut self, bytes: &[u8]) {
        let mut bytes = bytes.iter().copied();
        for column in &mut self.columns {
            column.push(u64::from_be_bytes(std::array::from_fn(|_| bytes.next().unwrap_or(0))));
        }
    }

    /// The rows that are worth scoring for the best `limit`, in order.
    pub(crate) fn candidates(&self, query: &[f32], limit: usize) -> Vec<usize> {
        let distances = self.distances(query);
        let wanted = (self.rows() / OVERSAMPLING).max(limit.max(20).saturating_mul(OVERSAMPLING));
        // A sample shows how far out so many rows reach.
        let stride = (self.rows() / 50_000).max(1);
        let (mut counts, mut kept) = (vec![0; 64 * self.columns.len() + 1], 0);
        distances.iter().step_by(stride).for_each(|&it| counts[usize::from(it)] += stride);
        let farthest = counts.iter().position(|count| {
            kept += count;
            kept >= wanted
        });
        let farthest = farthest.map_or(u16::MAX, |distance| distance as u16);
        let near = distances.iter().enumerate().filter(|&(_, &distance)| distance <= farthest);
        near.map(|(row, _)| row).collect()
    }

    /// In how many bits each row differs from `query`.
    fn distances(&self, query: &[f32]) -> Vec<u16> {
        /// The distances of so many rows stay in the nearest cache.
        const BLOCK: usize = 4096;
        let (query, mut distances) =
            (Vec::from_iter(signs(query, &self.centre)), vec![0; self.rows()]);
        simd::run(
            #[inline(always)]
            || {
                for (block, distances) in distances.chunks_mut(BLOCK).enumerate() {
                    for (column, word) in self.columns.iter().zip(&query) {
                        for (distance, other) in distances.iter_mut().zip(&column[block * BLOCK..])
                        {
                            *distance += (word ^ other).count_ones() as u16;
                        }
                    }
                }
            },
        );
        distances
    }
}

fn signs<'a>(vector: &'a [f32], centre: &'a [f32]) -> impl Iterator<Item = u64> + 'a {
    vector.chunks(64).zip(centre.chunks(64)).map(|(vector, centre)| {
        let bits = vector.iter().zip(centre).map(|(x, centre)| u64::from(x > centre));
        bits.zip((0..64).rev()).fold(0, |word, (bit, place)| word | bit << place)
    })
}
