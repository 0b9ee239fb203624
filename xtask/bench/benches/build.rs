//! A user's first `cargo build` of a one-skill agent, with the sources already downloaded.

use std::{process::Command, time::Instant};

use anyhow::Result;
use cantus_bench::{Options, Target, median};

const ROUNDS: usize = 3;

/// Cargo keeps incremental state for a crate that it finds by path, which slows a first build. It
/// keeps none for one from git or a registry, as rig is.
const AS_A_DOWNLOAD: &str = "--config=build.incremental=false";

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
        .env_remove("CARGO_INCREMENTAL")
        .env("CARGO_TARGET_DIR", empty.path())
        .env("CARGO_BUILD_BUILD_DIR", empty.path());
    let started = Instant::now();
    xtask::run(&mut build)?;
    Ok(started.elapsed().as_secs_f64())
}

fn main() -> Result<()> {
    let options = Options::from_args();
    let (mut ours, mut rig) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        ours.push(first_build("first-agent", &[AS_A_DOWNLOAD])?);
        if options.peers {
            rig.push(first_build("rig", &[AS_A_DOWNLOAD, "--bin=first-agent"])?);
        }
    }
    options.report("build: default features", median(ours.clone()), "s");
    options.report("build: the same, by path", first_build("first-agent", &[])?, "s");
    let with_openai = first_build("first-agent", &[AS_A_DOWNLOAD, "--features=openai"])?;
    options.report("build: with `openai`", with_openai, "s");
    if options.peers {
        let ratio = median(ours.iter().zip(&rig).map(|(ours, rig)| ours / rig));
        options.report("build: rig 0.44, default features", median(rig), "s");
        options.report_against("build: ours / rig", ratio, "times", Target::AtMost(0.4));
    }
    Ok(())
}
