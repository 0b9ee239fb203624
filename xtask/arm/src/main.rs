//! The kernels of `cantus-local` and `cantus-memory`, built from their sources alone.
//!
//! `cargo xtask arm` runs their tests under emulation. The program itself is the jobs whose
//! instructions `cargo xtask bench arm` counts.

#![allow(dead_code, unexpected_cfgs, reason = "the callers and the features are in the crates")]

mod jobs;
#[path = "../../../crates/cantus-local/src/kernel/mod.rs"]
mod kernel;
#[path = "../../../crates/cantus-memory/src/model/matrix/mod.rs"]
mod matrix;
#[path = "../../../crates/cantus-memory/src/rank.rs"]
mod rank;
#[path = "../../../crates/cantus-memory/src/scan/mod.rs"]
mod scan;
#[path = "../../../crates/cantus-memory/src/simd.rs"]
mod simd;
#[path = "../../../crates/cantus-memory/src/sketch.rs"]
mod sketch;
#[path = "../../../crates/cantus-memory/src/vectors.rs"]
mod vectors;

fn main() {
    jobs::language_model();
    jobs::attention();
    jobs::encoder();
    jobs::vector_scan();
}

/// The kernels' tests take whatever is available, so they would pass with none of Arm's.
#[test]
fn the_kernels_under_test_are_those_of_the_emulated_cpu() {
    let expected = std::env::var("CANTUS_KERNELS").expect("`cargo xtask arm` sets CANTUS_KERNELS");
    let found: Vec<_> = kernel::Cpu::available().map(jobs::name).collect();
    assert_eq!(found.join(" "), expected);
}
