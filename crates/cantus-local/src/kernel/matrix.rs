use bytemuck::cast_slice;
use rayon::prelude::*;

use super::{
    BATCH, BLOCK, Block, Cpu, Isa, QuantFormat, QuantizedBlock,
    formats::{Panel, cell, with_panel},
    portable::Portable,
    with_isa,
};

/// How far ahead of the arithmetic the weights are fetched. The CPU's own prefetcher stops at
/// each page's end.
const PREFETCH_BYTES: usize = 4096;

/// Packed weights: tiles of 32 rows, the last padded with zeros.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a> {
    format: QuantFormat,
    tile_size: usize,
    bytes: &'a [u8],
}

impl<'a> Matrix<'a> {
    pub(crate) fn new(format: QuantFormat, columns: usize, bytes: &'a [u8]) -> Self {
        let tile_size = format.tile_size(columns).expect("packing chose a format that fits");
        Self { format, tile_size, bytes }
    }

    pub(crate) fn tiles(self) -> usize {
        self.bytes.len() / self.tile_size
    }

    /// Adds the product with `input`, which holds `tokens` tokens, to `output`.
    pub(crate) fn add_product(
        self,
        cpu: Cpu,
        input: &[QuantizedBlock],
        tokens: usize,
        output: &mut [Block],
    ) {
        let tiles = output.par_chunks_mut(tokens).enumerate();
        tiles.for_each(|(tile, output)| self.add_tile_product(cpu, tile, input, output));
    }

    /// Like `add_product`, for one tile's rows and on this thread. A token's result does not
    /// depend on what else is in the batch.
    pub(crate) fn add_tile_product(
        self,
        cpu: Cpu,
        tile: usize,
        input: &[QuantizedBlock],
        output: &mut [Block],
    ) {
        with_panel!(self.format, |P| {
            let panels = self.tile::<P>(tile);
            #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
            if let Cpu::Amx(amx) = cpu
                && super::Amx::takes(panels, output.len())
            {
                return amx.multiply(panels, input, output);
            }
            with_isa!(cpu, |isa| multiply(isa, panels, input, output))
        })
    }

    /// One row's values.
    pub(crate) fn row(self, row: usize) -> Vec<Block> {
        with_panel!(self.format, |P| read_row::<P>(self.tile(row / BLOCK), row % BLOCK))
    }

    fn tile<P: Panel>(self, tile: usize) -> &'a [P] {
        cast_slice(&self.bytes[tile * self.tile_size..][..self.tile_size])
    }
}

/// Sums that straddle cache lines take two stores each.
#[repr(align(64))]
struct Aligned([Block; BATCH]);

fn multiply<P: Panel>(isa: impl Isa, panels: &[P], input: &[QuantizedBlock], output: &mut [Block]) {
    isa.run(
        #[inline(always)]
        || {
            let mut sums = Aligned([[0.0; BLOCK]; BATCH]);
            let sums = &mut sums.0[..output.len()];
            sums.copy_from_slice(output);
            let share = size_of::<P>() / P::GROUPS;
            let mut ahead = panels.as_ptr().cast::<u8>().wrapping_add(PREFETCH_BYTES);
            for (index, input) in input.chunks_exact(output.len()).enumerate() {
                for line in 0..share.div_ceil(64) {
                    let line = ahead.wrapping_add(line * 64);
                    isa.prefetch(if P::BITS == 8 { line.map_addr(in_two_streams) } else { line });
                }
                ahead = ahead.wrapping_add(share);
                let weights = panels[index / P::GROUPS].unpack(isa, index % P::GROUPS);
                match P::BITS {
                    4 => isa.accumulate::<4>(&weights, input, sums),
                    6 => isa.accumulate::<6>(&weights, input, sums),
                    _ => isa.accumulate::<8>(&weights, input, sums),
                }
            }
            output.copy_from_slice(sums);
        },
    );
}

/// Reorders the cache lines of each pair of pages, so that the two are fetched side by side. That
/// draws a fifth more from memory, but costs the smaller formats more than it gains them.
#[inline(always)]
fn in_two_streams(address: usize) -> usize {
    const PAGE: usize = 4096;
    let address = address.wrapping_add(PAGE);
    let line = address % (2 * PAGE) / 64;
    address - address % (2 * PAGE) + line % 2 * PAGE + line / 2 * 64
}

fn read_row<P: Panel>(panels: &[P], row: usize) -> Vec<Block> {
    let read = |index: usize| {
        let group = panels[index / P::GROUPS].unpack(Portable, index % P::GROUPS);
        std::array::from_fn(|column| {
            let quant = f32::from(group.quants[cell(row, column)]);
            match P::BITS {
                4 => quant * group.factors[0][row] + group.factors[1][row],
                6 => (quant - 32.0) * group.factors[column / 16][row],
                _ => (quant - 128.0) * group.factors[0][row],
            }
        })
    };
    (0..panels.len() * P::GROUPS).map(read).collect()
}
