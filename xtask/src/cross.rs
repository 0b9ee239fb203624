//! Checks that cantus compiles for the systems that no test runs on.

use anyhow::Result;
use xtask::{conda_cargo, run, tools};

/// The oldest that builds cantus and for which conda-forge has each target's library.
const RUST: &str = "1.96.0";
const TARGETS: [&str; 2] = ["x86_64-pc-windows-msvc", "aarch64-apple-darwin"];
/// The others build SQLite or AWS-LC, which takes a C compiler for the target.
const FEATURES: &str = "bm25,documents,chats,web,terminal,eval,prices,protobuf";

pub(crate) fn check() -> Result<()> {
    let [windows, macos] = TARGETS.map(|target| format!("rust-std-{target}={RUST}"));
    let mut cargo = conda_cargo("rust-cross", &[&format!("rust={RUST}"), &windows, &macos])?;
    cargo.args(["check", "--locked", "-p", "cantus", "--features", FEATURES]);
    cargo.args(TARGETS.iter().flat_map(|target| ["--target", target]));
    run(cargo.arg("--target-dir").arg(tools().join("rust-cross-target")))
}
