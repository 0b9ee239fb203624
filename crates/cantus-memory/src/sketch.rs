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
    /// A row's first component is the highest bit of its first word, as pgvector has it.
    bits: Vec<u64>,
}

impl Sketch {
    pub(crate) fn new(centre: Vec<f32>) -> Self {
        Self { centre, bits: Vec::new() }
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn centre(&self) -> &[f32] {
        &self.centre
    }

    fn width(&self) -> usize {
        self.centre.len().div_ceil(64).max(1)
    }

    pub(crate) fn rows(&self) -> usize {
        self.bits.len() / self.width()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bits.capacity() * size_of::<u64>()
    }

    pub(crate) fn push(&mut self, vector: &[f32]) {
        self.bits.extend(signs(vector, &self.centre));
    }

    /// Adds a row whose bits were worked out elsewhere.
    #[cfg(feature = "postgres")]
    pub(crate) fn push_bits(&mut self, bytes: &[u8]) {
        let mut bytes = bytes.iter().copied();
        let word = |_| u64::from_be_bytes(std::array::from_fn(|_| bytes.next().unwrap_or(0)));
        self.bits.extend((0..self.width()).map(word));
    }

    /// The rows that are worth scoring for the best `limit`, in order.
    pub(crate) fn candidates(&self, query: &[f32], limit: usize) -> Vec<usize> {
        let query = Vec::from_iter(signs(query, &self.centre));
        let mut distances = vec![0_u16; self.rows()];
        let mut counts = vec![0_usize; 64 * self.width() + 1];
        simd::run(
            #[inline(always)]
            || {
                for (distance, row) in
                    distances.iter_mut().zip(self.bits.chunks_exact(self.width()))
                {
                    let mut sum = 0;
                    for (a, b) in row.iter().zip(&query) {
                        sum += (a ^ b).count_ones();
                    }
                    *distance = sum as u16;
                    counts[sum as usize] += 1;
                }
            },
        );
        let wanted = (self.rows() / OVERSAMPLING).max(limit.max(20).saturating_mul(OVERSAMPLING));
        let mut kept = 0;
        let farthest = counts.iter().position(|count| {
            kept += count;
            kept >= wanted
        });
        let farthest = farthest.map_or(u16::MAX, |distance| distance as u16);
        let near = distances.iter().enumerate().filter(|&(_, &distance)| distance <= farthest);
        near.map(|(row, _)| row).collect()
    }
}

fn signs<'a>(vector: &'a [f32], centre: &'a [f32]) -> impl Iterator<Item = u64> + 'a {
    vector.chunks(64).zip(centre.chunks(64)).map(|(vector, centre)| {
        let bits = vector.iter().zip(centre).map(|(x, centre)| u64::from(x > centre));
        bits.zip((0..64).rev()).fold(0, |word, (bit, place)| word | bit << place)
    })
}
