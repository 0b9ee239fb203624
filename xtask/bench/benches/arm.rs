//! The instructions that the Arm kernels execute under emulation, whose times would mean nothing.

use anyhow::{Context, Result};
use cantus_bench::{Options, Target};
use xtask::arm::{Count, count_instructions};

fn main() -> Result<()> {
    let options = Options::from_args();
    for counts in count_instructions()?.chunk_by(|a, b| a.job == b.job) {
        let portable = counts.iter().find(|count| count.kernel == "portable");
        let Count { job, instructions: baseline, .. } = portable.context("no portable kernel")?;
        options.report(&format!("arm: {job}, portable"), *baseline as f64, "instr.");
        for count in counts.iter().rev().filter(|count| count.kernel != "portable") {
            let case = format!("arm: {job}, {} / portable", count.kernel);
            let ratio = count.instructions as f64 / *baseline as f64;
            match count.kernel.as_str() {
                "dotprod" => options.report_against(&case, ratio, "times", Target::AtMost(0.25)),
                _ => options.report(&case, ratio, "times"),
            }
        }
    }
    Ok(())
}
