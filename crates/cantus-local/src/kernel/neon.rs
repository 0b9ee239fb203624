//! NEON, with the `dotprod` and `i8mm` extensions where the CPU has them.
//!
//! The three kernels differ only in how they reach the integer dot products, which are exact. So
//! they agree bit for bit, and a token gets the same result alone as in one of `i8mm`'s pairs.

#![expect(
    unsafe_code,
    reason = "a fraction of the portable kernel's instructions: see docs/performance.md"
)]

use std::arch::{aarch64::*, asm, is_aarch64_feature_detected};

use bytemuck::{cast, cast_mut, cast_ref};

use super::{Block, Group, HalfLanes, Isa, Lanes, QuantizedBlock};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Neon<const DOTPROD: bool, const I8MM: bool>(());

/// Eight rows of a group, in two parts of four. Their weights stay in 20 of the 32 registers while
/// the tokens stream past.
struct Strip {
    index: usize,
    /// For each step of four columns, each part.
    quants: [[int8x16_t; 2]; 8],
    factors: [[float32x4_t; 2]; 2],
}

/// A token's dot products with each part of a strip. 6-bit weights have a scale for each half of
/// the columns, and so two sets; the others use only the first.
type Dots = [[int32x4_t; 2]; 2];

impl<const DOTPROD: bool, const I8MM: bool> Neon<DOTPROD, I8MM> {
    pub(super) fn detect() -> Option<Self> {
        let present = is_aarch64_feature_detected!("neon")
            && (!DOTPROD || is_aarch64_feature_detected!("dotprod"))
            && (!I8MM || is_aarch64_feature_detected!("i8mm"));
        present.then_some(Self(()))
    }

    /// Loads a strip, taking `offset` from each quant.
    #[inline(always)]
    fn strip(self, weights: &Group, index: usize, offset: u8) -> Strip {
        let steps: &[[[int8x16_t; 2]; 4]; 8] = cast_ref(&weights.quants);
        let [first, second]: &[[[float32x4_t; 2]; 4]; 2] = cast_ref(&weights.factors);
        // SAFETY: `self` proves the feature.
        unsafe {
            let offset = vdupq_n_s8(offset.cast_signed());
            let mut quants = [[offset; 2]; 8];
            for (quants, step) in quants.iter_mut().zip(steps) {
                *quants = [vsubq_s8(step[index][0], offset), vsubq_s8(step[index][1], offset)];
            }
            Strip { index, quants, factors: [first[index], second[index]] }
        }
    }

    /// Adds one strip's product with each token, taking the tokens one at a time.
    #[inline(always)]
    fn add_singly<const BITS: u32>(
        self,
        weights: &Group,
        index: usize,
        input: &[QuantizedBlock],
        output: &mut [Block],
    ) {
        // Where the instruction can take the quants as they are, a token's bias undoes the offset.
        let as_stored = I8MM || (DOTPROD && BITS == 6);
        let strip = self.strip(weights, index, if as_stored { 0 } else { offset(BITS) });
        for (x, output) in input.iter().zip(output) {
            let dots = match DOTPROD {
                true => self.dots_by_fours::<BITS>(&strip, x),
                false => self.dots_by_widening::<BITS>(&strip, x),
            };
            self.add_scaled::<BITS>(&strip, dots, x, output);
        }
    }

    /// Without `dotprod`, products are summed in 16 bits for as many steps as cannot overflow.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "`part` picks weights as well as sums")]
    fn dots_by_widening<const BITS: u32>(self, strip: &Strip, x: &QuantizedBlock) -> Dots {
        let fours: [i32; 8] = cast(x.quants);
        // SAFETY: `self` proves the feature.
        unsafe {
            let mut dots = [[vdupq_n_s32(0); 2]; 2];
            for part in 0..2 {
                // The sums for the part's first two rows, and for its last two.
                let (mut narrow, mut wide) = ([vdupq_n_s16(0); 2], [vdupq_n_s32(0); 2]);
                for (step, &four) in fours.iter().enumerate() {
                    let (w, four) = (strip.quants[step][part], cast(vdupq_n_s32(four)));
                    narrow[0] = vmlal_s8(narrow[0], vget_low_s8(w), vget_low_s8(four));
                    narrow[1] = vmlal_high_s8(narrow[1], w, four);
                    if BITS == 8 && step % 2 == 1 {
                        wide = [vpadalq_s16(wide[0], narrow[0]), vpadalq_s16(wide[1], narrow[1])];
                        narrow = [vdupq_n_s16(0); 2];
                    } else if step == 7 || (BITS == 6 && step == 3) {
                        let pairs = vpaddq_s16(narrow[0], narrow[1]);
                        dots[set(BITS, step)][part] = vpaddlq_s16(pairs);
                        narrow = [vdupq_n_s16(0); 2];
                    }
                }
                if BITS == 8 {
                    dots[0][part] = vpaddq_s32(wide[0], wide[1]);
                }
            }
            dots
        }
    }

    /// With `dotprod`, one instruction does a step of one part.
    #[inline(always)]
    fn dots_by_fours<const BITS: u32>(self, strip: &Strip, x: &QuantizedBlock) -> Dots {
        let starts = match BITS {
            6 => x.bias,
            8 if I8MM => [x.byte_bias(), 0],
            _ => [0, 0],
        };
        let halves: [int8x16_t; 2] = cast(x.quants);
        let mut dots: Dots = cast([[starts[0]; 8], [starts[1]; 8]]);
        macro_rules! steps {
            ($($step:literal)*) => {$(
                for (dot, w) in dots[set(BITS, $step)].iter_mut().zip(strip.quants[$step]) {
                    // SAFETY: this is called only with `DOTPROD`, and `self` proves the features.
                    *dot = unsafe {
                        match I8MM && BITS == 8 {
                            true => usdot::<{ $step % 4 }>(*dot, w, halves[$step / 4]),
                            false => sdot::<{ $step % 4 }>(*dot, w, halves[$step / 4]),
                        }
                    };
                }
            )*};
        }
        steps!(0 1 2 3 4 5 6 7);
        dots
    }

    /// With `i8mm`, one instruction takes two rows, two tokens and eight columns.
    #[inline(always)]
    fn add_in_pairs<const BITS: u32>(
        self,
        weights: &Group,
        index: usize,
        input: &[[QuantizedBlock; 2]],
        output: &mut [[Block; 2]],
    ) {
        let strip = self.strip(weights, index, offset(BITS));
        // SAFETY: this is called only with `I8MM`, and `self` proves the features.
        unsafe {
            // For each part and each eight columns, its first two rows and its last two.
            let mut rows = [[[vdupq_n_s32(0); 2]; 4]; 2];
            for (part, rows) in rows.iter_mut().enumerate() {
                for (rows, [a, b]) in rows.iter_mut().zip(strip.quants.as_chunks().0) {
                    let (a, b) = (cast(a[part]), cast(b[part]));
                    *rows = [vzip1q_s32(a, b), vzip2q_s32(a, b)];
                }
            }
            for ([x, y], [x_output, y_output]) in input.iter().zip(output) {
                let [a, b]: [[int64x2_t; 2]; 2] = cast([x.quants, y.quants]);
                let eights: [int8x16_t; 4] = cast([
                    vzip1q_s64(a[0], b[0]),
                    vzip2q_s64(a[0], b[0]),
                    vzip1q_s64(a[1], b[1]),
                    vzip2q_s64(a[1], b[1]),
                ]);
                let [mut x_dots, mut y_dots] = [[[vdupq_n_s32(0); 2]; 2]; 2];
                for (part, rows) in rows.iter().enumerate() {
                    let mut sums = [[vdupq_n_s32(0); 2]; 2];
                    for (index, rows) in rows.iter().enumerate() {
                        let [low, high] = &mut sums[set(BITS, index * 2)];
                        *low = smmla(*low, cast(rows[0]), eights[index]);
                        *high = smmla(*high, cast(rows[1]), eights[index]);
                    }
                    for (set, [low, high]) in sums.into_iter().enumerate() {
                        x_dots[set][part] = vuzp1q_s32(low, high);
                        y_dots[set][part] = vuzp2q_s32(low, high);
                    }
                }
                self.add_scaled::<BITS>(&strip, x_dots, x, x_output);
                self.add_scaled::<BITS>(&strip, y_dots, y, y_output);
            }
        }
    }

    /// Scales a token's `dots`, and adds them to the strip's rows of its `output`. All rounding
    /// happens here.
    #[inline(always)]
    fn add_scaled<const BITS: u32>(
        self,
        strip: &Strip,
        dots: Dots,
        x: &QuantizedBlock,
        output: &mut Block,
    ) {
        let [first, second] = strip.factors;
        let output = &mut cast_mut::<_, [[f32; 8]; 4]>(output)[strip.index];
        let mut sums: [float32x4_t; 2] = cast(*output);
        for (part, sum) in sums.iter_mut().enumerate() {
            // SAFETY: `self` proves the feature.
            unsafe {
                let mut product = vmulq_f32(vcvtq_f32_s32(dots[0][part]), first[part]);
                if BITS == 4 {
                    *sum = vfmaq_n_f32(*sum, second[part], x.sum);
                } else if BITS == 6 {
                    product = vfmaq_f32(product, vcvtq_f32_s32(dots[1][part]), second[part]);
                }
                *sum = vfmaq_n_f32(*sum, product, x.scale);
            }
        }
        *output = cast(sums);
    }
}

impl<const DOTPROD: bool, const I8MM: bool> Isa for Neon<DOTPROD, I8MM> {
    #[inline(always)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "dotprod,i8mm")]
        fn with_i8mm<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        #[target_feature(enable = "dotprod")]
        fn with_dotprod<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        match (DOTPROD, I8MM) {
            // SAFETY: `self` proves that the CPU has both features.
            (true, true) => unsafe { with_i8mm(work) },
            // SAFETY: `self` proves that the CPU has the feature.
            (true, false) => unsafe { with_dotprod(work) },
            (false, _) => work(),
        }
    }

    #[inline(always)]
    fn widen(self, halves: &HalfLanes) -> Lanes {
        let [low, high]: [uint16x8_t; 2] = cast(*halves);
        cast([fcvtl(low), fcvtl(high)])
    }

    #[inline(always)]
    fn mul_add(self, a: f32, b: Lanes, c: Lanes) -> Lanes {
        let [b, mut c]: [[float32x4_t; 4]; 2] = cast([b, c]);
        for (c, b) in c.iter_mut().zip(b) {
            // SAFETY: `self` proves the feature.
            *c = unsafe { vfmaq_n_f32(*c, b, a) };
        }
        cast(c)
    }

    #[inline(always)]
    fn accumulate<const BITS: u32>(
        self,
        weights: &Group,
        mut input: &[QuantizedBlock],
        mut output: &mut [Block],
    ) {
        if I8MM && output.len() > 1 {
            let (pairs, sums);
            ((pairs, input), (sums, output)) = (input.as_chunks(), output.as_chunks_mut());
            for index in 0..4 {
                self.add_in_pairs::<BITS>(weights, index, pairs, sums);
            }
        }
        match (input, output) {
            (_, []) => {}
            // Spelled out, a lone token needs no loop and is loaded once.
            ([x], [output]) => {
                let (x, output) = (&[*x], std::slice::from_mut(output));
                self.add_singly::<BITS>(weights, 0, x, output);
                self.add_singly::<BITS>(weights, 1, x, output);
                self.add_singly::<BITS>(weights, 2, x, output);
                self.add_singly::<BITS>(weights, 3, x, output);
            }
            (input, output) => {
                for index in 0..4 {
                    self.add_singly::<BITS>(weights, index, input, output);
                }
            }
        }
    }

    #[inline(always)]
    fn prefetch(self, address: *const u8) {
        // SAFETY: a prefetch never faults, whatever the address.
        unsafe {
            asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags))
        }
    }
}

/// How much greater a stored quant is than the signed value that it stands for.
const fn offset(bits: u32) -> u8 {
    match bits {
        4 => 0,
        6 => 32,
        _ => 128,
    }
}

/// Which of the [`Dots`] a step adds to.
const fn set(bits: u32, step: usize) -> usize {
    if bits == 6 { step / 4 } else { 0 }
}

#[inline(always)]
fn fcvtl(halves: uint16x8_t) -> [float32x4_t; 2] {
    let (low, high);
    // SAFETY: every AArch64 CPU has these, and they touch only their registers.
    unsafe {
        asm!(
            "fcvtl {low:v}.4s, {halves:v}.4h",
            "fcvtl2 {high:v}.4s, {halves:v}.8h",
            halves = in(vreg) halves,
            low = out(vreg) low,
            high = lateout(vreg) high,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    [low, high]
}

/// Defines a function for an instruction that adds products of bytes to `sums`, since the
/// intrinsics for these are unstable.
macro_rules! instruction {
    ($(#[$doc:meta])* $name:ident $(<$lane:ident>)?, $feature:literal, $text:literal) => {
        $(#[$doc])*
        #[inline]
        #[target_feature(enable = $feature)]
        fn $name$(<const $lane: usize>)?(mut sums: int32x4_t, w: int8x16_t, x: int8x16_t) -> int32x4_t {
            // SAFETY: the function has the feature, and the instruction touches only its registers.
            unsafe {
                asm!(
                    $text, inout(vreg) sums, in(vreg) w, in(vreg) x, $(const $lane,)?
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            sums
        }
    };
}

instruction! {
    /// Each four bytes of `w` times the four at `LANE` in `x`.
    sdot<LANE>, "dotprod", "sdot {:v}.4s, {:v}.16b, {:v}.4b[{}]"
}
instruction! {
    /// Like [`sdot`], with `w` unsigned.
    usdot<LANE>, "i8mm", "usdot {:v}.4s, {:v}.16b, {:v}.4b[{}]"
}
instruction! {
    /// Each half of `w` times each half of `x`.
    smmla, "i8mm", "smmla {:v}.4s, {:v}.16b, {:v}.16b"
}
