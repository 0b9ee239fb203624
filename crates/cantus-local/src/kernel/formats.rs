//! How weights and activations are quantised.
//!
//! The three weight formats hold exactly the values of GGUF's Q8_0, Q4_K and Q6_K. Their rows are
//! interleaved in tiles of 32, so that one vector instruction works on many rows and no horizontal
//! sum is needed.

use bytemuck::{Pod, Zeroable, cast, cast_slice_mut};
use serde::{Deserialize, Serialize};

use super::{BLOCK, Block, HalfLanes, Isa, math};

const CELLS: usize = BLOCK * BLOCK;

/// 32 activations of one token, as 8-bit integers that share a scale.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct QuantizedBlock {
    pub(super) quants: [i8; BLOCK],
    pub(super) scale: f32,
    /// The sum of the features.
    pub(super) sum: f32,
    /// −32 times the sum of each half's quants, which undoes the offset of 6-bit weights.
    pub(super) bias: [i32; 2],
}

impl QuantizedBlock {
    #[inline(always)]
    pub(crate) fn new(block: &Block) -> Self {
        let (quants, scale) = math::quantize_i8(block);
        let [low, high]: [[i8; 16]; 2] = cast(quants);
        let (mut low_sum, mut high_sum) = (0i32, 0i32);
        for (low, high) in low.into_iter().zip(high) {
            low_sum = low_sum.wrapping_add(low.into());
            high_sum = high_sum.wrapping_add(high.into());
        }
        let sum = (low_sum + high_sum) as f32 * scale;
        Self { quants, scale, sum, bias: [-32 * low_sum, -32 * high_sum] }
    }

    /// The term that undoes the offset of 8-bit weights.
    #[inline(always)]
    pub(super) fn byte_bias(&self) -> i32 {
        self.bias[0].wrapping_add(self.bias[1]).wrapping_mul(4)
    }
}

/// 32 rows by 32 columns of weights, unpacked for multiplying.
///
/// | Bits | A weight is |
/// | --- | --- |
/// | 4 | `quant * factors[0][row] + factors[1][row]` |
/// | 6 | `(quant - 32) * factors[column / 16][row]` |
/// | 8 | `(quant - 128) * factors[0][row]` |
#[repr(C, align(64))]
pub(crate) struct Group {
    /// Indexed by [`cell`].
    pub(super) quants: [u8; CELLS],
    pub(super) factors: [Block; 2],
}

/// Four columns of a row lie together, as the dot-product instructions take them.
pub(super) const fn cell(row: usize, column: usize) -> usize {
    column / 4 * 4 * BLOCK + row * 4 + column % 4
}

/// How many of a group's eight steps can be summed in 16 bits without overflow. Each step adds two
/// products of a weight and a byte.
#[cfg(target_arch = "x86_64")]
pub(super) const fn steps_in_16_bits(bits: u32) -> usize {
    match bits {
        4 => 8,
        6 => 2,
        _ => 1,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum QuantFormat {
    Q4,
    Q6,
    Q8,
}

/// Evaluates `$body` with `$panel` naming the [`Panel`] type of `$format`.
macro_rules! with_panel {
    ($format:expr, |$panel:ident| $body:expr) => {{
        use $crate::kernel::formats::{Q4, Q6, Q8, QuantFormat};
        match $format {
            QuantFormat::Q4 => {
                type $panel = Q4;
                $body
            }
            QuantFormat::Q6 => {
                type $panel = Q6;
                $body
            }
            QuantFormat::Q8 => {
                type $panel = Q8;
                $body
            }
        }
    }};
}
pub(super) use with_panel;

impl QuantFormat {
    /// The bytes of 32 rows, or `None` if the format cannot hold rows of that length.
    pub(crate) fn tile_size(self, columns: usize) -> Option<usize> {
        with_panel!(self, |P| {
            let width = P::GROUPS * BLOCK;
            columns.is_multiple_of(width).then_some(columns / width * size_of::<P>())
        })
    }

    /// Writes one row of a zeroed tile, from GGUF's blocks of the matching type.
    pub(crate) fn pack_row(self, blocks: &[u8], row: usize, tile: &mut [u8]) {
        with_panel!(self, |P| {
            let panels = cast_slice_mut::<u8, P>(tile).iter_mut();
            panels.zip(blocks.chunks_exact(P::GGUF_SIZE)).for_each(|(p, block)| p.pack(row, block));
        })
    }
}

/// The stored form of 32 rows by `GROUPS` × 32 columns.
pub(super) trait Panel: Pod + Sync {
    const GROUPS: usize;
    const BITS: u32;
    /// The bytes in which GGUF holds one row of a panel.
    const GGUF_SIZE: usize;

    fn pack(&mut self, row: usize, block: &[u8]);
    fn unpack(&self, isa: impl Isa, group: usize) -> Group;
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Q8 {
    scale: [[u8; 2]; BLOCK],
    quants: [u8; CELLS],
}

impl Panel for Q8 {
    const GROUPS: usize = 1;
    const BITS: u32 = 8;
    const GGUF_SIZE: usize = 34;

    fn pack(&mut self, row: usize, block: &[u8]) {
        self.scale[row] = [block[0], block[1]];
        for (column, quant) in block[2..].iter().enumerate() {
            self.quants[cell(row, column)] = quant ^ 0x80;
        }
    }

    #[inline(always)]
    fn unpack(&self, isa: impl Isa, _group: usize) -> Group {
        Group { quants: self.quants, factors: [widen(isa, &self.scale); 2] }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Q4 {
    /// The super-block's scales (GGUF's `d` and `dmin`), which multiply each group's `sub_scales`.
    super_scales: [[[u8; 2]; BLOCK]; 2],
    groups: [Q4Group; 8],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Q4Group {
    /// Each row's scale, and then its minimum, negated.
    sub_scales: [[u8; BLOCK]; 2],
    nibbles: [u8; CELLS / 2],
}

impl Panel for Q4 {
    const GROUPS: usize = 8;
    const BITS: u32 = 4;
    const GGUF_SIZE: usize = 144;

    fn pack(&mut self, row: usize, block: &[u8]) {
        self.super_scales[0][row] = [block[0], block[1]];
        self.super_scales[1][row] = [block[2], block[3]];
        let (sub_scales, quants) = block[4..].split_at(12);
        for (index, group) in self.groups.iter_mut().enumerate() {
            for kind in 0..2 {
                // Sixteen 6-bit numbers: the last eight borrow the spare bits of the first eight.
                let first = sub_scales[kind * 4 + index % 4];
                group.sub_scales[kind][row] = match index {
                    ..4 => first & 63,
                    _ => (sub_scales[index + 4] >> (kind * 4) & 15) | (first >> 6 << 4),
                };
            }
            for column in 0..BLOCK {
                let quant = quants[index / 2 * BLOCK + column] >> (index % 2 * 4) & 15;
                put(&mut group.nibbles, cell(row, column), quant);
            }
        }
    }

    #[inline(always)]
    fn unpack(&self, isa: impl Isa, group: usize) -> Group {
        let Q4Group { sub_scales, nibbles } = &self.groups[group];
        let mut factors = [widen(isa, &self.super_scales[0]), widen(isa, &self.super_scales[1])];
        for row in 0..BLOCK {
            factors[0][row] *= f32::from(sub_scales[0][row]);
            factors[1][row] *= -f32::from(sub_scales[1][row]);
        }
        let mut quants = [0; CELLS];
        for (index, pair) in nibbles.iter().enumerate() {
            quants[index] = pair & 15;
            quants[index + CELLS / 2] = pair >> 4;
        }
        Group { quants, factors }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Q6 {
    super_scale: [[u8; 2]; BLOCK],
    groups: [Q6Group; 8],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Q6Group {
    /// Each row's scale for each half of the columns.
    sub_scales: [[i8; BLOCK]; 2],
    low_nibbles: [u8; CELLS / 2],
    high_pairs: [u8; CELLS / 4],
}

impl Panel for Q6 {
    const GROUPS: usize = 8;
    const BITS: u32 = 6;
    const GGUF_SIZE: usize = 210;

    fn pack(&mut self, row: usize, block: &[u8]) {
        let (low, high, sub_scales) = (&block[..128], &block[128..192], &block[192..208]);
        self.super_scale[row] = [block[208], block[209]];
        for (index, group) in self.groups.iter_mut().enumerate() {
            group.sub_scales[0][row] = sub_scales[index * 2].cast_signed();
            group.sub_scales[1][row] = sub_scales[index * 2 + 1].cast_signed();
            let (half, quarter) = (index / 4, index % 4);
            for column in 0..BLOCK {
                let low = low[half * 64 + quarter % 2 * BLOCK + column] >> (quarter / 2 * 4) & 15;
                let high = high[half * BLOCK + column] >> (quarter * 2) & 3;
                put(&mut group.low_nibbles, cell(row, column), low);
                put(&mut group.high_pairs, cell(row, column), high);
            }
        }
    }

    #[inline(always)]
    fn unpack(&self, isa: impl Isa, group: usize) -> Group {
        let Q6Group { sub_scales, low_nibbles, high_pairs } = &self.groups[group];
        let mut factors = [widen(isa, &self.super_scale); 2];
        for row in 0..BLOCK {
            factors[0][row] *= f32::from(sub_scales[0][row]);
            factors[1][row] *= f32::from(sub_scales[1][row]);
        }
        let mut quants = [0; CELLS];
        for (index, high) in high_pairs.iter().enumerate() {
            let (first, second) = (low_nibbles[index], low_nibbles[index + 256]);
            quants[index] = (first & 15) | (high << 4 & 48);
            quants[index + 256] = (second & 15) | (high << 2 & 48);
            quants[index + 512] = first >> 4 | (high & 48);
            quants[index + 768] = second >> 4 | (high >> 2 & 48);
        }
        Group { quants, factors }
    }
}

/// Stores a cell in `bytes`. The first `N` cells take the lowest bits of each byte, the next `N`
/// the bits above those, and so on.
fn put<const N: usize>(bytes: &mut [u8; N], cell: usize, value: u8) {
    bytes[cell % N] |= value << (cell / N * (8 * N / CELLS));
}

#[inline(always)]
fn widen(isa: impl Isa, halves: &[[u8; 2]; BLOCK]) -> Block {
    let [low, high]: [HalfLanes; 2] = cast(*halves);
    cast([isa.widen(&low), isa.widen(&high)])
}
