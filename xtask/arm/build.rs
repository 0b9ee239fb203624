//! Leaves out the kernels' tests that need candle.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cfg=kernels_alone");
}
