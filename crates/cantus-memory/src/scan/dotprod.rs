//! The scan with Arm's `sdot`. That multiplies only bytes, so the query is split into its high
//! bytes and its low ones.

#![expect(
    unsafe_code,
    reason = "a fraction of the portable loop's instructions: see docs/performance.md"
)]

use std::arch::{aarch64::*, asm, is_aarch64_feature_detected};

use super::dot;

/// How many rows share each load of the query.
const ROWS: usize = 4;
/// The bytes that one instruction loads.
const CHUNK: usize = 64;

/// Scans the first rows, and returns how many those were: none, on a CPU without `dotprod`.
pub(super) fn scan(rows: &[i8], query: &[i16], dots: &mut [f32]) -> usize {
    if !is_aarch64_feature_detected!("dotprod") {
        return 0;
    }
    let dots = dots.as_chunks_mut().0;
    // SAFETY: the processor has the feature, as was just checked.
    unsafe { scan_groups(rows, query, dots) };
    dots.len() * ROWS
}

#[target_feature(enable = "dotprod")]
fn scan_groups(rows: &[i8], query: &[i16], dots: &mut [[f32; ROWS]]) {
    let (chunks, rest) = query.as_chunks::<CHUNK>();
    // The low byte counts as signed, so the high one is rounded to the nearest.
    let split =
        |chunk: &[i16; CHUNK]| [chunk.map(|q| ((q + 128) >> 8) as i8), chunk.map(|q| q as i8)];
    let bytes: Vec<_> = chunks.iter().map(split).collect();

    for (dots, group) in dots.iter_mut().zip(rows.chunks_exact(ROWS * query.len())) {
        let row = |index: usize| group[index * query.len()..][..query.len()].as_chunks::<CHUNK>();
        let rows = [row(0), row(1), row(2), row(3)];
        let mut sums = [[vdupq_n_s32(0); 2]; ROWS];
        for (index, [high, low]) in bytes[..chunks.len()].iter().enumerate() {
            let (high, low) = (load(high), load(low));
            for ([high_sum, low_sum], (row, _)) in sums.iter_mut().zip(rows) {
                for (part, row) in load(&row[index]).into_iter().enumerate() {
                    *high_sum = sdot(*high_sum, row, high[part]);
                    *low_sum = sdot(*low_sum, row, low[part]);
                }
            }
        }
        let total = |index: usize| vmlaq_n_s32(sums[index][1], sums[index][0], 256);
        let mut totals = vpaddq_s32(vpaddq_s32(total(0), total(1)), vpaddq_s32(total(2), total(3)));
        if !rest.is_empty() {
            let rests = rows.map(|(_, row)| dot(row, rest));
            // SAFETY: this reads the whole of an array of four.
            totals = vaddq_s32(totals, unsafe { vld1q_s32(rests.as_ptr()) });
        }
        // SAFETY: this writes the whole of an array of four.
        unsafe { vst1q_f32(dots.as_mut_ptr(), vcvtq_f32_s32(totals)) };
    }
}

#[inline(always)]
fn load(chunk: &[i8; CHUNK]) -> [int8x16_t; 4] {
    // SAFETY: this reads the 64 bytes of `chunk`.
    let int8x16x4_t(a, b, c, d) = unsafe { vld1q_s8_x4(chunk.as_ptr()) };
    [a, b, c, d]
}

/// Adds each four products of `a` and `b` to a lane of `sums`. The intrinsic is unstable.
#[inline]
#[target_feature(enable = "dotprod")]
fn sdot(mut sums: int32x4_t, a: int8x16_t, b: int8x16_t) -> int32x4_t {
    // SAFETY: the function has the feature, and the instruction touches only its registers.
    unsafe {
        asm!(
            "sdot {:v}.4s, {:v}.16b, {:v}.16b",
            inout(vreg) sums,
            in(vreg) a,
            in(vreg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}
