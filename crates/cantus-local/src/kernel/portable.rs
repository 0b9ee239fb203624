//! Plain Rust, for any CPU, in loops that the compiler can vectorise.

use std::array;

use half::{f16, slice::HalfBitsSliceExt, slice::HalfFloatSliceExt};

use super::{BLOCK, Block, Group, HalfLanes, Isa, LANES, Lanes, QuantizedBlock};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Portable;

impl Isa for Portable {
    #[inline(always)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    fn widen(self, halves: &HalfLanes) -> Lanes {
        let mut lanes = [0.0; LANES];
        halves.reinterpret_cast::<f16>().convert_to_f32_slice(&mut lanes);
        lanes
    }

    #[inline(always)]
    fn mul_add(self, a: f32, b: Lanes, c: Lanes) -> Lanes {
        array::from_fn(|lane| a * b[lane] + c[lane])
    }

    #[inline(always)]
    fn accumulate<const BITS: u32>(
        self,
        weights: &Group,
        input: &[QuantizedBlock],
        output: &mut [Block],
    ) {
        // Whole rows of 16-bit integers suit the widening multiply that every vector unit has.
        let mut rows = [[[0i16; LANES]; 2]; BLOCK];
        for (index, four) in weights.quants.as_chunks::<4>().0.iter().enumerate() {
            let row = &mut rows[index % BLOCK].as_flattened_mut()[index / BLOCK * 4..];
            row[..4].copy_from_slice(&four.map(i16::from));
        }
        let [first, second] = &weights.factors;
        for (x, output) in input.iter().zip(output) {
            let halves: [[i16; LANES]; 2] = bytemuck::cast(x.quants.map(i16::from));
            for (row, sum) in output.iter_mut().enumerate() {
                let [low, high] = [0, 1].map(|half| dot(&rows[row][half], &halves[half]));
                *sum += match BITS {
                    4 => (low + high) as f32 * first[row] * x.scale + second[row] * x.sum,
                    6 => {
                        let (low, high) = (low + x.bias[0], high + x.bias[1]);
                        (low as f32 * first[row] + high as f32 * second[row]) * x.scale
                    }
                    _ => (low + high + x.byte_bias()) as f32 * first[row] * x.scale,
                };
            }
        }
    }
}

#[inline(always)]
fn dot(a: &[i16; LANES], b: &[i16; LANES]) -> i32 {
    a.iter().zip(b).fold(0, |sum, (&a, &b)| sum.wrapping_add(i32::from(a) * i32::from(b)))
}
