//! The SIMD kernels, written once over [`Isa`] and compiled for each instruction set.
//!
//! Activations are laid out as `[block of 32 features][token]`. A matrix product then gives each
//! thread a contiguous piece of the output, and reads its input in order.

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod amx;
#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod formats;
pub(crate) mod math;
mod matrix;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(test)]
mod tests;

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
pub(crate) use self::amx::Amx;
use self::formats::Group;
pub(crate) use self::{
    formats::{QuantFormat, QuantizedBlock},
    matrix::Matrix,
};

/// The most tokens in one pass. Their activations then stay in a core's own cache.
pub(crate) const BATCH: usize = 64;
/// The rows of a tile of weights, and the columns that share a scale.
pub(crate) const BLOCK: usize = 32;
pub(crate) const LANES: usize = 16;

pub(crate) type Block = [f32; BLOCK];
pub(crate) type Lanes = [f32; LANES];
/// Half-precision floats, as their bits.
pub(crate) type HalfLanes = [u16; LANES];

/// An instruction set. Holding a value proves that the CPU has it.
pub(crate) trait Isa: Copy + Send + Sync {
    /// Runs `work` with these instructions. Only what is inlined into it gets them, hence the
    /// `#[inline(always)]` on every closure and function that does arithmetic.
    fn run<R>(self, work: impl FnOnce() -> R) -> R;

    fn widen(self, halves: &HalfLanes) -> Lanes;

    /// `a * b + c`.
    fn mul_add(self, a: f32, b: Lanes, c: Lanes) -> Lanes;

    /// Adds the product of `weights` and each token's `input` to that token's `output`.
    /// `BITS` says how to read the [`Group`].
    fn accumulate<const BITS: u32>(
        self,
        weights: &Group,
        input: &[QuantizedBlock],
        output: &mut [Block],
    );

    /// Hints that the byte at `address`, which need not be valid, is read soon.
    #[inline(always)]
    fn prefetch(self, _address: *const u8) {}
}

/// An [`Isa`] chosen at run time.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Cpu {
    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    Amx(amx::Amx),
    #[cfg(target_arch = "x86_64")]
    Vnni(avx512::Avx512<true>),
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512<false>),
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2),
    #[cfg(target_arch = "aarch64")]
    I8mm(neon::Neon<true, true>),
    #[cfg(target_arch = "aarch64")]
    Dotprod(neon::Neon<true, false>),
    #[cfg(target_arch = "aarch64")]
    Neon(neon::Neon<false, false>),
    Portable(portable::Portable),
}

impl Cpu {
    /// Each one that this machine has, fastest first.
    pub(crate) fn available() -> impl Iterator<Item = Self> {
        let detected = [
            #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
            amx::Amx::detect().map(Self::Amx),
            #[cfg(target_arch = "x86_64")]
            avx512::Avx512::detect().map(Self::Vnni),
            #[cfg(target_arch = "x86_64")]
            avx512::Avx512::detect().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            avx2::Avx2::detect().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            neon::Neon::detect().map(Self::I8mm),
            #[cfg(target_arch = "aarch64")]
            neon::Neon::detect().map(Self::Dotprod),
            #[cfg(target_arch = "aarch64")]
            neon::Neon::detect().map(Self::Neon),
            Some(Self::Portable(portable::Portable)),
        ];
        detected.into_iter().flatten()
    }

    pub(crate) fn fastest() -> Self {
        Self::available().next().expect("the portable kernels run anywhere")
    }

    /// See [`Isa::run`].
    #[inline(always)]
    pub(crate) fn run<R>(self, work: impl FnOnce() -> R) -> R {
        with_isa!(self, |isa| isa.run(work))
    }
}

/// Evaluates `$body` with `$isa` bound to the [`Isa`] inside `$cpu`.
macro_rules! with_isa {
    ($cpu:expr, |$isa:ident| $body:expr) => {
        match $cpu {
            #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
            $crate::kernel::Cpu::Amx($crate::kernel::Amx($isa)) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::kernel::Cpu::Vnni($isa) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::kernel::Cpu::Avx512($isa) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::kernel::Cpu::Avx2($isa) => $body,
            #[cfg(target_arch = "aarch64")]
            $crate::kernel::Cpu::I8mm($isa) => $body,
            #[cfg(target_arch = "aarch64")]
            $crate::kernel::Cpu::Dotprod($isa) => $body,
            #[cfg(target_arch = "aarch64")]
            $crate::kernel::Cpu::Neon($isa) => $body,
            $crate::kernel::Cpu::Portable($isa) => $body,
        }
    };
}
pub(crate) use with_isa;
