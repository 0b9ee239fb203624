//! Runs plain loops with the widest vector instructions that this processor has.
//!
//! The compiler vectorises the loops; this only has it do so once for each instruction set. With
//! AVX-512 a matrix product is twice as fast as with AVX2, and the baseline has no FMA at all.

/// Arithmetic to be compiled for each instruction set.
pub(crate) trait Kernel: Sized {
    type Output;

    /// This, and all that it calls in a hot loop, must be `#[inline(always)]`.
    ///
    /// `WIDTH` floats fill a sixth of the registers that are free for sums, and `FMA` says whether
    /// `mul_add` is one instruction.
    fn run<const WIDTH: usize, const FMA: bool>(self) -> Self::Output;

    /// What Arm runs. NEON is its baseline, so only a kernel with intrinsics need say more.
    #[cfg(target_arch = "aarch64")]
    #[inline(always)]
    fn run_neon(self) -> Self::Output {
        self.run::<16, true>()
    }
}

/// Not `FnOnce`: most closures reach that through a shim, which is not inlined and so is compiled
/// for the baseline alone.
impl<T, F: FnMut() -> T> Kernel for F {
    type Output = T;

    #[inline(always)]
    fn run<const WIDTH: usize, const FMA: bool>(mut self) -> T {
        self()
    }
}

#[allow(unsafe_code, reason = "the only way to call a function with `target_feature`")]
pub(crate) fn run<K: Kernel>(kernel: K) -> K::Output {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512bw,popcnt")]
        fn avx512<K: Kernel>(kernel: K) -> K::Output {
            kernel.run::<64, true>()
        }

        #[target_feature(enable = "avx2,fma,popcnt")]
        fn avx2<K: Kernel>(kernel: K) -> K::Output {
            kernel.run::<16, true>()
        }

        let has_popcnt = is_x86_feature_detected!("popcnt");
        if has_popcnt && is_x86_feature_detected!("avx512bw") {
            // SAFETY: the processor has the features, as was just checked.
            return unsafe { avx512(kernel) };
        }
        if has_popcnt && is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            // SAFETY: the processor has the features, as was just checked.
            return unsafe { avx2(kernel) };
        }
    }
    #[cfg(target_arch = "aarch64")]
    return kernel.run_neon();
    #[cfg(not(target_arch = "aarch64"))]
    kernel.run::<8, false>()
}
