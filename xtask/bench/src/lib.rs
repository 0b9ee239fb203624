//! What the benchmarks share: their flags, their report and their peers.
//!
//! Each benchmark is a program under `benches/`, started by `cargo xtask bench NAME`.

mod cases;
mod dialogue;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use serde::Serialize;

pub use self::{
    cases::{json_files, read_cases, spread},
    dialogue::Dialogue,
};

/// The flags of a benchmark.
#[derive(Debug, Parser)]
pub struct Options {
    /// The data set, for benchmarks that read one.
    #[arg(long)]
    pub data: Option<PathBuf>,
    /// Caps the number of cases, or the size of generated data.
    #[arg(long)]
    pub limit: Option<usize>,
    /// The local model's id on the hub, for `tasks`, `calls` and `librarian`.
    #[arg(long)]
    pub model: Option<String>,
    /// Measures the peers too, in the same run.
    #[arg(long)]
    pub peers: bool,
    /// Prints one JSON object a line.
    #[arg(long)]
    pub json: bool,
    /// Set by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

/// What a figure should be.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// This or less.
    AtMost(f64),
    /// This or more.
    AtLeast(f64),
}

#[derive(Serialize)]
struct Row<'a> {
    case: &'a str,
    value: f64,
    unit: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    met: Option<bool>,
}

impl Options {
    /// Reads the command line.
    pub fn from_args() -> Self {
        Self::parse()
    }

    /// Prints a figure that has no target.
    pub fn report(&self, case: &str, value: f64, unit: &str) {
        self.print(&Row { case, value, unit, target: None, met: None });
    }

    /// Prints a figure beside its target.
    pub fn report_against(&self, case: &str, value: f64, unit: &str, target: Target) {
        let (target, met) = match target {
            Target::AtMost(bound) => (bound, value <= bound),
            Target::AtLeast(bound) => (bound, value >= bound),
        };
        self.print(&Row { case, value, unit, target: Some(target), met: Some(met) });
    }

    fn print(&self, row: &Row<'_>) {
        if self.json {
            return println!("{}", serde_json::json!(row));
        }
        let verdict = match row.target.zip(row.met) {
            Some((target, true)) => format!("target {target}: met"),
            Some((target, false)) => format!("target {target}: SHORT"),
            None => String::new(),
        };
        let decimals = if row.value.abs() >= 100.0 || row.value.fract() == 0.0 { 0 } else { 3 };
        let line =
            format!("{:<62} {:>10.decimals$} {:<10} {verdict}", row.case, row.value, row.unit);
        println!("{}", line.trim_end());
    }
}

/// The most memory that this process has held, in MB. Only Linux tells.
pub fn peak_memory_mb() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status").context("peak memory needs Linux")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
    Ok(line.trim().trim_end_matches(" kB").parse::<f64>()? * 1024.0 / 1e6)
}

/// The middle one of `samples`, which a noisy machine moves less than their mean.
pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples: Vec<f64> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    samples.get(samples.len() / 2).copied().unwrap_or(f64::NAN)
}
