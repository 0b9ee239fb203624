//! AVX-512 with VNNI, which multiplies and sums 64 pairs of bytes in one instruction.

#![expect(unsafe_code, reason = "many times the portable kernel's rate: see docs/performance.md")]

use std::{arch::x86_64::*, mem::transmute};

use super::{Block, Group, HalfLanes, Isa, Lanes, Quantized};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx512(());

impl Avx512 {
    pub(super) fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512vnni");
        present.then_some(Self(()))
    }
}

impl Isa for Avx512 {
    #[inline(always)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vnni")]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `self` proves that the CPU has these features.
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn widen(self, halves: &HalfLanes) -> Lanes {
        // SAFETY: `self` proves the feature, and any bits are valid floats.
        unsafe { transmute::<__m512, Lanes>(_mm512_cvtph_ps(bytemuck::cast(*halves))) }
    }

    #[inline(always)]
    fn mul_add(self, a: f32, b: Lanes, c: Lanes) -> Lanes {
        // SAFETY: `self` proves the feature, and both reads are of whole arrays of 16 floats.
        unsafe {
            let (b, c) = (_mm512_loadu_ps(b.as_ptr()), _mm512_loadu_ps(c.as_ptr()));
            transmute::<__m512, Lanes>(_mm512_fmadd_ps(_mm512_set1_ps(a), b, c))
        }
    }

    #[inline(always)]
    fn accumulate<const AFFINE: bool>(
        self,
        weights: &Group,
        input: &[Quantized],
        output: &mut [Block],
    ) {
        // SAFETY: `self` proves the features. The casts are between plain arrays of one size, and
        // each pointer covers one half of a `Block`.
        unsafe {
            // The weights stay in 20 of the 32 registers while the tokens stream past.
            let quants = transmute::<[u8; 1024], [[__m512i; 2]; 8]>(weights.quants);
            let [first, second] = transmute::<[Block; 2], [[__m512; 2]; 2]>(weights.factors);
            for (x, output) in input.iter().zip(output) {
                let fours: [i32; 8] = bytemuck::cast(x.quants);
                let scale = _mm512_set1_ps(x.scale);
                let mut dots = match AFFINE {
                    true => [[_mm512_setzero_si512(); 2]; 2],
                    false => [[_mm512_set1_epi32(x.bias[0]), _mm512_set1_epi32(x.bias[1])]; 2],
                };
                for step in 0..8 {
                    let four = _mm512_set1_epi32(fours[step]);
                    for (dots, quants) in dots.iter_mut().zip(quants[step]) {
                        let dot = &mut dots[if AFFINE { 0 } else { step / 4 }];
                        *dot = _mm512_dpbusd_epi32(*dot, quants, four);
                    }
                }
                for (half, output) in output.as_chunks_mut::<16>().0.iter_mut().enumerate() {
                    let dots = dots[half];
                    let mut sum = _mm512_loadu_ps(output.as_ptr());
                    let mut product = _mm512_mul_ps(_mm512_cvtepi32_ps(dots[0]), first[half]);
                    if AFFINE {
                        sum = _mm512_fmadd_ps(second[half], _mm512_set1_ps(x.sum), sum);
                    } else {
                        let dot = _mm512_cvtepi32_ps(dots[1]);
                        product = _mm512_fmadd_ps(dot, second[half], product);
                    }
                    _mm512_storeu_ps(output.as_mut_ptr(), _mm512_fmadd_ps(product, scale, sum));
                }
            }
        }
    }

    #[inline(always)]
    fn prefetch(self, address: *const u8) {
        // SAFETY: a prefetch never faults, whatever the address.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
    }
}
