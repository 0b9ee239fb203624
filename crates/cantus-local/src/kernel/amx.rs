//! AMX, where one instruction multiplies 16 tokens by 16 rows of weights.
//!
//! It makes only the integer dot products. They are scaled as the AVX-512 kernel scales them, step
//! for step, so a token gets the same bits from either, and that one can take what it does faster.

#![expect(unsafe_code, reason = "1.5 times the AVX-512 kernel's rate: see docs/performance.md")]

use std::{
    arch::{asm, x86_64::*},
    mem::{MaybeUninit, transmute},
};

use super::{BATCH, Block, Group, Isa, QuantizedBlock, avx512::Avx512, formats::Panel};

/// The groups of weights that are unpacked at a time. Their factors then fit in registers.
const GROUPS: usize = 4;
/// The most tokens in a strip, which is what one of AMX's registers holds.
const STRIP: usize = 16;
/// With fewer tokens a product waits for memory, and AVX-512 is as fast.
const MIN_TOKENS: usize = 24;

/// Something for each half of a group's 32 rows.
type Halves<T> = [T; 2];
/// A group's quants as signed bytes, in the order of [`cell`](super::formats::cell).
type Quants = [__m512i; 16];
/// A group's dot products with each token of a strip.
type Dots = [MaybeUninit<Halves<__m512i>>; STRIP];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Amx(pub(crate) Avx512<true>);

impl Amx {
    pub(super) fn detect() -> Option<Self> {
        const TILES_AND_INT8: u32 = 0b11 << 24;
        const ARCH_REQ_XCOMP_PERM: libc::c_long = 0x1023;
        const XFEATURE_XTILEDATA: libc::c_long = 18;
        let avx512 = Avx512::detect()?;
        // SAFETY: the call takes no pointer. It asks Linux to let this process use the registers.
        let is_usable = __cpuid_count(7, 0).edx & TILES_AND_INT8 == TILES_AND_INT8
            && unsafe {
                libc::syscall(libc::SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA) == 0
            };
        is_usable.then_some(Self(avx512))
    }

    /// Whether [`multiply`](Self::multiply) takes this product. With 6 bits a group has two scales,
    /// so twice the products would be stored, and nothing gained.
    pub(super) fn takes<P: Panel>(panels: &[P], tokens: usize) -> bool {
        P::BITS != 6 && tokens >= MIN_TOKENS && (panels.len() * P::GROUPS).is_multiple_of(GROUPS)
    }

    /// Adds the product of `panels` and each token's `input` to that token's `output`.
    pub(super) fn multiply<P: Panel>(
        self,
        panels: &[P],
        input: &[QuantizedBlock],
        output: &mut [Block],
    ) {
        let tokens = output.len();
        // Strips are all of one height, so the last may start among the tokens of the one before.
        let registers = Registers::configure(self, tokens.div_ceil(tokens.div_ceil(STRIP)));
        let (height, chunk_size) = (registers.height, size_of::<P>() * GROUPS / P::GROUPS);
        let lines_per_token = chunk_size.div_ceil(64 * tokens);
        self.0.run(
            #[inline(always)]
            || {
                let mut sums: [Halves<__m512>; BATCH] = bytemuck::Zeroable::zeroed();
                let sums = &mut sums[..tokens];
                bytemuck::cast_slice_mut(sums).copy_from_slice(output);
                let mut dots = [[MaybeUninit::uninit(); STRIP]; GROUPS];
                let mut quants: [Quants; GROUPS] = bytemuck::Zeroable::zeroed();
                for (chunk, input) in input.chunks_exact(tokens * GROUPS).enumerate() {
                    let mut factors = [[[0.0; 32]; 2]; GROUPS];
                    for group in 0..GROUPS {
                        let index = chunk * GROUPS + group;
                        let weights = panels[index / P::GROUPS].unpack(self.0, index % P::GROUPS);
                        (quants[group], factors[group]) = (signed::<P>(&weights), weights.factors);
                    }
                    let input: [_; GROUPS] =
                        std::array::from_fn(|group| &input[group * tokens..][..tokens]);
                    let mut ahead =
                        panels.as_ptr().cast::<u8>().wrapping_add((chunk + 2) * chunk_size);
                    for start in (0..tokens).step_by(height) {
                        let first = start.min(tokens - height);
                        for group in 0..GROUPS {
                            registers.dot(&input[group][first..], &quants[group], &mut dots[group]);
                        }
                        for token in start..first + height {
                            // Spread out like this, the fetches never wait for one another.
                            for _ in 0..lines_per_token {
                                self.0.prefetch(ahead);
                                ahead = ahead.wrapping_add(64);
                            }
                            let mut sum = sums[token];
                            for group in 0..GROUPS {
                                // SAFETY: `dot` has just written the first `height` of them.
                                let dots = unsafe { dots[group][token - first].assume_init() };
                                self.add::<P>(dots, factors[group], &input[group][token], &mut sum);
                            }
                            sums[token] = sum;
                        }
                    }
                }
                output.copy_from_slice(bytemuck::cast_slice(sums));
            },
        );
    }

    /// Scales one group's dot products with the token `x`, and adds them to `sums`.
    #[inline(always)]
    fn add<P: Panel>(
        self,
        dots: Halves<__m512i>,
        factors: [Block; 2],
        x: &QuantizedBlock,
        sums: &mut Halves<__m512>,
    ) {
        // SAFETY: `self` proves the features, and the cast is between plain arrays of one size.
        unsafe {
            let [scales, minimums] = transmute::<[Block; 2], [Halves<__m512>; 2]>(factors);
            for (half, sum) in sums.iter_mut().enumerate() {
                let product = _mm512_mul_ps(_mm512_cvtepi32_ps(dots[half]), scales[half]);
                if P::BITS == 4 {
                    *sum = _mm512_fmadd_ps(minimums[half], _mm512_set1_ps(x.sum), *sum);
                }
                *sum = _mm512_fmadd_ps(product, _mm512_set1_ps(x.scale), *sum);
            }
        }
    }
}

#[inline(always)]
fn signed<P: Panel>(weights: &Group) -> Quants {
    let mut quants = weights.quants;
    if P::BITS == 8 {
        quants.iter_mut().for_each(|quant| *quant ^= 0x80);
    }
    bytemuck::cast(quants)
}

/// This thread's AMX registers, shaped for strips of `height` tokens: 0 and 1 for the two halves'
/// dot products, 2 and 3 for their weights, and 4 for the tokens.
struct Registers {
    height: usize,
}

impl Registers {
    fn configure(_proof: Amx, height: usize) -> Self {
        let height = height.min(STRIP);
        let shapes = [(height, 64), (height, 64), (8, 64), (8, 64), (height, 32)];
        let mut config = [0_u8; 64];
        config[0] = 1;
        for (register, (rows, bytes)) in shapes.into_iter().enumerate() {
            (config[48 + register], config[16 + 2 * register]) = (rows as u8, bytes);
        }
        // SAFETY: the CPU has AMX, and these shapes are within those of its first palette.
        unsafe { asm!("ldtilecfg [{}]", in(reg) &config, options(nostack, readonly)) };
        Self { height }
    }

    /// Writes the dot products of `weights` with the first `height` of `tokens`.
    #[inline(always)]
    fn dot(&self, tokens: &[QuantizedBlock], weights: &Quants, dots: &mut Dots) {
        // SAFETY: with the shapes above, this reads the quants that begin each of `height` tokens
        // and all of `weights`, and writes `height` of `dots`. Compiled code never uses AMX.
        unsafe {
            asm!(
                "tileloadd tmm4, [{tokens} + {token_size}]",
                "tileloadd tmm2, [{weights} + {halves_size}]",
                "tileloadd tmm3, [{weights} + {halves_size} + 64]",
                "tilezero tmm0",
                "tilezero tmm1",
                "tdpbssd tmm0, tmm4, tmm2",
                "tdpbssd tmm1, tmm4, tmm3",
                "tilestored [{dots} + {halves_size}], tmm0",
                "tilestored [{dots} + {halves_size} + 64], tmm1",
                tokens = in(reg) tokens[..self.height].as_ptr(),
                token_size = in(reg) size_of::<QuantizedBlock>(),
                weights = in(reg) weights,
                dots = in(reg) dots,
                halves_size = in(reg) size_of::<Halves<__m512i>>(),
                options(nostack),
            );
        }
    }
}

impl Drop for Registers {
    /// Registers in use would add 8 KB to every switch of threads.
    fn drop(&mut self) {
        // SAFETY: the CPU has AMX.
        unsafe { asm!("tilerelease", options(nostack, nomem)) };
    }
}
