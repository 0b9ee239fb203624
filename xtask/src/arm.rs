//! Builds the kernels for 64-bit Arm, and runs them under QEMU.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

use crate::{conda_cargo, run, tools};

/// The newest for which conda-forge has this target's library.
const TOOLCHAIN: [&str; 2] = ["rust=1.94.0", "rust-std-aarch64-unknown-linux-gnu=1.94.0"];
const TARGET: &str = "aarch64-unknown-linux-gnu";
const LINKER: &str = "aarch64-linux-gnu-gcc";
const QEMU: &str = "qemu-aarch64";

/// QEMU's CPU models, and the kernels that each must be given, fastest first.
const CPUS: [(&str, &str); 3] = [
    ("max", "i8mm dotprod neon portable"),
    ("neoverse-n1", "dotprod neon portable"),
    ("cortex-a53", "neon portable"),
];

/// Lints the kernels, and tests them on each of the CPU models.
pub fn check() -> Result<()> {
    run(cargo("clippy")?.args(["--all-targets", "--", "-D", "warnings"]))?;
    CPUS.iter().try_for_each(|(cpu, kernels)| {
        eprintln!("on {cpu}: {kernels}");
        let mut test = cargo("test")?;
        run(test.args(["--bin", "cantus-arm"]).env("QEMU_CPU", cpu).env("CANTUS_KERNELS", kernels))
    })
}

/// The instructions that one kernel took for one job.
pub struct Count {
    /// What was done.
    pub job: String,
    /// Such as `dotprod` or `portable`.
    pub kernel: String,
    /// How many were executed.
    pub instructions: u64,
}

/// Runs the jobs of `xtask/arm`, with QEMU logging a line for each instruction.
pub fn count_instructions() -> Result<Vec<Count>> {
    run(&mut cargo("build")?)?;
    let mut jobs = cargo("run")?;
    // QEMU 8.1 renamed the first of these to the second.
    jobs.env("QEMU_SINGLESTEP", "1").env("QEMU_ONE_INSN_PER_TB", "1");
    jobs.env("QEMU_CPU", "max").env("QEMU_LOG", "exec,nochain");
    let mut jobs = jobs.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;

    // Marks come in pairs, so every other stretch between two is a job.
    let (mut stretches, mut length) = (Vec::new(), 0);
    for line in BufReader::new(jobs.stderr.take().context("no log")?).lines() {
        let line = line?;
        if !line.starts_with("Trace ") {
            eprintln!("{line}");
        } else if !line.contains("counting_mark") {
            length += 1;
        } else if length > 0 {
            stretches.push(std::mem::take(&mut length));
        }
    }
    let output = jobs.wait_with_output()?;
    ensure!(output.status.success(), "the jobs failed: {}", output.status);
    let names = String::from_utf8(output.stdout)?;
    ensure!(stretches.len() == 2 * names.lines().count(), "QEMU's log does not show each mark");
    let counts = names.lines().zip(stretches.chunks(2)).map(|(line, pair)| {
        let (job, kernel) = line.split_once('\t').context("a job has no kernel")?;
        Ok(Count { job: job.into(), kernel: kernel.into(), instructions: pair[1] })
    });
    counts.collect()
}

/// A cargo command for `xtask/arm`, whose programs run under QEMU.
fn cargo(subcommand: &str) -> Result<Command> {
    for (program, package) in [(QEMU, "qemu-user"), (LINKER, "gcc-aarch64-linux-gnu")] {
        let found = Command::new(program).arg("--version").output();
        found.with_context(|| format!("this needs {program}, from Debian's {package}"))?;
    }
    let mut cargo = conda_cargo("rust-arm", &TOOLCHAIN)?;
    let setting = |name| format!("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_{name}");
    cargo.env(setting("LINKER"), LINKER);
    cargo.env(setting("RUNNER"), format!("{QEMU} -L /usr/aarch64-linux-gnu"));
    cargo.args([subcommand, "--quiet", "--locked", "--ignore-rust-version"]);
    cargo.args(["--release", "-p", "cantus-arm", "--target", TARGET, "--target-dir"]);
    cargo.arg(tools().join("rust-arm-target"));
    Ok(cargo)
}
