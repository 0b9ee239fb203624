//! AVX-512. With VNNI, one instruction multiplies and sums 64 pairs of bytes.

#![expect(unsafe_code, reason = "many times the portable kernel's rate: see docs/performance.md")]

use std::{arch::x86_64::*, mem::transmute};

use super::{Block, Group, HalfLanes, Isa, Lanes, QuantizedBlock, formats::steps_in_16_bits};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx512<const VNNI: bool>(());

impl<const VNNI: bool> Avx512<VNNI> {
    pub(super) fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl")
            && (!VNNI || is_x86_feature_detected!("avx512vnni"));
        present.then_some(Self(()))
    }

    /// For 16 rows, `start` plus the dot product of their `quants` and the features in `fours`.
    #[inline(always)]
    fn dot<const BITS: u32>(self, start: i32, quants: &[__m512i], fours: &[i32]) -> __m512i {
        // SAFETY: `self` proves the features.
        unsafe {
            let (zero, ones) = (_mm512_setzero_si512(), _mm512_set1_epi16(1));
            let mut dot = if VNNI || BITS == 6 { _mm512_set1_epi32(start) } else { zero };
            // Without VNNI products are summed in 16 bits, for as many steps as cannot overflow.
            let (mut narrow, run) = (zero, const { steps_in_16_bits(BITS) });
            for step in 0..quants.len() {
                let (mut w, mut four) = (quants[step], _mm512_set1_epi32(fours[step]));
                if VNNI {
                    dot = _mm512_dpbusd_epi32(dot, w, four);
                    continue;
                }
                if BITS == 8 {
                    // Even one step would overflow, so move the weight's sign to the activation.
                    w = _mm512_xor_si512(w, _mm512_set1_epi8(i8::MIN));
                    four = _mm512_mask_sub_epi8(four, _mm512_movepi8_mask(w), zero, four);
                    w = _mm512_abs_epi8(w);
                }
                narrow = _mm512_add_epi16(narrow, _mm512_maddubs_epi16(w, four));
                if (step + 1) % run == 0 {
                    (dot, narrow) = (_mm512_add_epi32(dot, _mm512_madd_epi16(narrow, ones)), zero);
                }
            }
            dot
        }
    }
}

impl<const VNNI: bool> Isa for Avx512<VNNI> {
    #[inline(always)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vnni")]
        fn with_vnni<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        #[target_feature(enable = "avx512f,avx512bw,avx512vl")]
        fn without_vnni<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `self` proves that the CPU has these features.
        unsafe { if VNNI { with_vnni(work) } else { without_vnni(work) } }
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
    fn accumulate<const BITS: u32>(
        self,
        weights: &Group,
        input: &[QuantizedBlock],
        output: &mut [Block],
    ) {
        // SAFETY: `self` proves the features. The casts are between plain arrays of one size, and
        // each pointer covers one half of a `Block`.
        unsafe {
            // The weights stay in 20 of the 32 registers while the tokens stream past.
            let steps = transmute::<[u8; 1024], [[__m512i; 2]; 8]>(weights.quants);
            let mut quants = [[_mm512_setzero_si512(); 8]; 2];
            for (step, halves) in steps.into_iter().enumerate() {
                [quants[0][step], quants[1][step]] = halves;
            }
            let [first, second] = transmute::<[Block; 2], [[__m512; 2]; 2]>(weights.factors);
            for (x, output) in input.iter().zip(output) {
                let fours: [i32; 8] = bytemuck::cast(x.quants);
                // Unrolled by hand: as a loop, it would fetch the weights from memory.
                macro_rules! add_half {
                    ($half:literal) => {
                        let (quants, output) = (&quants[$half], output[$half * 16..].as_mut_ptr());
                        let mut sum = _mm512_loadu_ps(output);
                        let product = if BITS == 6 {
                            let low = self.dot::<6>(x.bias[0], &quants[..4], &fours[..4]);
                            let high = self.dot::<6>(x.bias[1], &quants[4..], &fours[4..]);
                            let low = _mm512_mul_ps(_mm512_cvtepi32_ps(low), first[$half]);
                            _mm512_fmadd_ps(_mm512_cvtepi32_ps(high), second[$half], low)
                        } else {
                            let start = if BITS == 8 { x.byte_bias() } else { 0 };
                            let dot = self.dot::<BITS>(start, quants, &fours);
                            _mm512_mul_ps(_mm512_cvtepi32_ps(dot), first[$half])
                        };
                        if BITS == 4 {
                            sum = _mm512_fmadd_ps(second[$half], _mm512_set1_ps(x.sum), sum);
                        }
                        let scale = _mm512_set1_ps(x.scale);
                        _mm512_storeu_ps(output, _mm512_fmadd_ps(product, scale, sum));
                    };
                }
                add_half!(0);
                add_half!(1);
            }
        }
    }

    #[inline(always)]
    fn prefetch(self, address: *const u8) {
        // SAFETY: a prefetch never faults, whatever the address.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
    }
}
