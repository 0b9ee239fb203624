//! AVX2, for x86 CPUs without AVX-512.

#![expect(
    unsafe_code,
    reason = "several times the portable kernel's rate: see docs/performance.md"
)]

use std::{arch::x86_64::*, mem::MaybeUninit};

use bytemuck::{cast, cast_ref};

use super::{
    BATCH, Block, Group, HalfLanes, Isa, Lanes, QuantizedBlock, formats::steps_in_16_bits,
};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx2(());

impl Avx2 {
    pub(super) fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c");
        present.then_some(Self(()))
    }

    /// The dot products of `x` and the 8 rows of `part`. With 6 bits, each half of the columns has
    /// its own.
    #[inline(always)]
    fn dot<const BITS: u32>(
        self,
        weights: &Group,
        part: usize,
        x: &QuantizedBlock,
    ) -> [__m256i; 2] {
        let quants: &[[[u8; 32]; 4]; 8] = cast_ref(&weights.quants);
        let fours: [i32; 8] = cast(x.quants);
        // SAFETY: `self` proves the feature.
        unsafe {
            let (zero, ones) = (_mm256_setzero_si256(), _mm256_set1_epi16(1));
            let (mut narrow, mut dots) = (zero, [zero; 2]);
            if BITS == 6 {
                dots = [_mm256_set1_epi32(x.bias[0]), _mm256_set1_epi32(x.bias[1])];
            }
            for step in 0..8 {
                let (mut w, mut four) = (cast(quants[step][part]), _mm256_set1_epi32(fours[step]));
                if BITS == 8 {
                    // Even one step would overflow, so move the weight's sign to the activation.
                    w = _mm256_xor_si256(w, _mm256_set1_epi8(i8::MIN));
                    (w, four) = (_mm256_abs_epi8(w), _mm256_sign_epi8(four, w));
                }
                narrow = _mm256_add_epi16(narrow, _mm256_maddubs_epi16(w, four));
                if (step + 1) % const { steps_in_16_bits(BITS) } == 0 {
                    let dot = &mut dots[if BITS == 6 { step / 4 } else { 0 }];
                    *dot = _mm256_add_epi32(*dot, _mm256_madd_epi16(narrow, ones));
                    narrow = zero;
                }
            }
            dots
        }
    }
}

impl Isa for Avx2 {
    #[inline(always)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `self` proves that the CPU has these features.
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn widen(self, halves: &HalfLanes) -> Lanes {
        let [low, high]: [__m128i; 2] = cast(*halves);
        // SAFETY: `self` proves the feature.
        cast(unsafe { [_mm256_cvtph_ps(low), _mm256_cvtph_ps(high)] })
    }

    #[inline(always)]
    fn mul_add(self, a: f32, b: Lanes, c: Lanes) -> Lanes {
        let [b, c]: [[__m256; 2]; 2] = cast([b, c]);
        // SAFETY: `self` proves the features.
        cast(unsafe {
            let a = _mm256_set1_ps(a);
            [_mm256_fmadd_ps(a, b[0], c[0]), _mm256_fmadd_ps(a, b[1], c[1])]
        })
    }

    #[inline(always)]
    fn accumulate<const BITS: u32>(
        self,
        weights: &Group,
        input: &[QuantizedBlock],
        output: &mut [Block],
    ) {
        // Integers and floats get a loop each: in one, a sixth of the time goes to waiting.
        let mut dots = [const { MaybeUninit::uninit() }; BATCH];
        let dots = &mut dots[..input.len()];
        for (x, dots) in input.iter().zip(&mut *dots) {
            dots.write([
                self.dot::<BITS>(weights, 0, x),
                self.dot::<BITS>(weights, 1, x),
                self.dot::<BITS>(weights, 2, x),
                self.dot::<BITS>(weights, 3, x),
            ]);
        }
        let [first, second]: [[__m256; 4]; 2] = cast(weights.factors);
        // SAFETY: `self` proves the features, and each of `dots` has just been written.
        unsafe {
            for ((x, output), dots) in input.iter().zip(output).zip(dots.assume_init_ref()) {
                let mut sums: [__m256; 4] = cast(*output);
                for (part, sum) in sums.iter_mut().enumerate() {
                    let mut product = _mm256_mul_ps(_mm256_cvtepi32_ps(dots[part][0]), first[part]);
                    if BITS == 4 {
                        *sum = _mm256_fmadd_ps(second[part], _mm256_set1_ps(x.sum), *sum);
                    } else if BITS == 6 {
                        let high = _mm256_cvtepi32_ps(dots[part][1]);
                        product = _mm256_fmadd_ps(high, second[part], product);
                    }
                    *sum = _mm256_fmadd_ps(product, _mm256_set1_ps(x.scale), *sum);
                }
                *output = cast(sums);
            }
        }
    }

    #[inline(always)]
    fn prefetch(self, address: *const u8) {
        // SAFETY: a prefetch never faults, whatever the address.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
    }
}
