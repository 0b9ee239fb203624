//! Keeps `xtask/features` in step with the rest of the workspace.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use crate::cargo;

/// The package that turns on every feature of every dependency.
pub(crate) const PACKAGE: &str = "cantus-features";

/// Fails if the workspace builds a dependency with features that [`PACKAGE`] alone would not.
pub(crate) fn check() -> Result<()> {
    let (all, alone) = (resolved(&["--workspace", "--all-features"])?, resolved(&["-p", PACKAGE])?);
    let missing: Vec<_> = all.difference(&alone).collect();
    ensure!(missing.is_empty(), "xtask/features/Cargo.toml does not lead to {missing:#?}");
    Ok(())
}

/// Each dependency from outside the workspace, with its features.
fn resolved(selection: &[&str]) -> Result<BTreeSet<String>> {
    let mut tree = cargo("tree");
    let text = xtask::stdout_of(tree.args(selection).args(["--prefix=none", "--format={p} {f}"]))?;
    let is_foreign = |line: &&str| !["cantus", "xtask"].iter().any(|ours| line.starts_with(ours));
    let lines = text.lines().filter(|line| !line.is_empty()).filter(is_foreign);
    Ok(lines.map(|line| line.trim_end_matches(" (*)").to_owned()).collect())
}
