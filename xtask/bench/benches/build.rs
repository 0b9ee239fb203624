//! A user's first `cargo build` of a one-skill agent, with the sources already downloaded.

use std::{process::Command, time::Instant};

use anyhow::Result;
use cantus_bench::{Options, Target};

fn first_build(package: &str, flags: &[&str]) -> Result<f64> {
    let cargo = |subcommand| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .current_dir(xtask::root().join("xtask/peers").join(package))
            .args([subcommand, "--quiet"]);
        cargo
    };
    xtask::run(&mut cargo("fetch"))?;
    let (empty, mut build) = (tempfile::tempdir()?, cargo("build"));
    build
        .args(flags)
        .env("CARGO_TARGET_DIR", empty.path())
        .env("CARGO_BUILD_BUILD_DIR", empty.path());
    let started = Instant::now();
    xtask::run(&mut build)?;
    Ok(started.elapsed().as_secs_f64())
}

fn main() -> Result<()> {
    let options = Options::from_args();
    let plain = first_build("first-agent", &[])?;
    options.report("build: default features", plain, "s");
    options.report(
        "build: with `openai`",
        first_build("first-agent", &["--features=openai"])?,
        "s",
    );
    if options.peers {
        let rig = first_build("rig", &["--bin=first-agent"])?;
        options.report("build: rig 0.44, default features", rig, "s");
        options.report_against("build: ours / rig", plain / rig, "times", Target::AtMost(0.4));
    }
    Ok(())
}
