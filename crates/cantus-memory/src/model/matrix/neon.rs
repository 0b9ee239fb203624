//! The product's inner loop in NEON. It loads four inputs of a row at once, where the compiler's
//! loop loads each alone, and it adds in the same order.

#![expect(unsafe_code, reason = "fewer instructions than the plain loop: see docs/performance.md")]

use std::{arch::aarch64::*, mem::transmute};

use super::{ROWS, Strip};

/// With six rows, the sums fill 24 of the 32 registers.
const WIDTH: usize = 16;

/// Six rows times one `part` of a panel.
#[inline(always)]
pub(super) fn tile(rows: [&[f32]; ROWS], panel: &[Strip], part: usize) -> [[f32; WIDTH]; ROWS] {
    let (bias, strips) = (&panel[0], &panel[1..]);
    let (fours, rest) = strips.as_chunks::<4>();
    let rows = rows.map(|row| row[..strips.len()].as_chunks::<4>());
    // SAFETY: every AArch64 CPU has NEON, and the casts are between plain floats of one size.
    unsafe {
        let load = |strip: &Strip| {
            transmute::<[f32; WIDTH], [float32x4_t; 4]>(strip.0.as_chunks().0[part])
        };
        let mut sums = [load(bias); ROWS];
        for (index, strips) in fours.iter().enumerate() {
            let x = rows.map(|(row, _)| transmute::<[f32; 4], float32x4_t>(row[index]));
            macro_rules! add_lanes {
                ($($lane:literal)*) => {$(
                    for (column, weights) in load(&strips[$lane]).into_iter().enumerate() {
                        for (sums, x) in sums.iter_mut().zip(x) {
                            sums[column] = vfmaq_laneq_f32::<$lane>(sums[column], weights, x);
                        }
                    }
                )*};
            }
            add_lanes!(0 1 2 3);
        }
        for (index, strip) in rest.iter().enumerate() {
            for (column, weights) in load(strip).into_iter().enumerate() {
                for (sums, (_, row)) in sums.iter_mut().zip(rows) {
                    sums[column] = vfmaq_n_f32(sums[column], weights, row[index]);
                }
            }
        }
        transmute::<[[float32x4_t; 4]; ROWS], [[f32; WIDTH]; ROWS]>(sums)
    }
}
