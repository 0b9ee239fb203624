//! The speed and peak memory of recall as a scope grows, and the speed of encoding.
//!
//! It goes up to 100,000 entries, or with `--peers` to 1,000,000; `--limit` sets another top.

mod approximate;
mod generated;
mod keywords;
mod meaning;

use std::{env, process::Command};

use anyhow::{Result, bail};
use cantus::memory::EmbeddingMemory;
use cantus_bench::{Options, Target};
use serde::de::DeserializeOwned;
use serde_json::json;
use xtask::stdout_of;

/// Names the one case that this process is to measure, so that its peak memory is its own.
const CASE: &str = "CANTUS_BENCH_CASE";
/// The size from which keyword recall has targets, and is measured on disk too.
const TARGET_SIZE: usize = 100_000;

#[tokio::main]
async fn main() -> Result<()> {
    if let Ok(case) = env::var(CASE) {
        let figures = match serde_json::from_str(&case)? {
            ("keywords", size, on_disk) => json!(keywords::ours(size, on_disk).await?),
            ("tantivy", size, on_disk) => json!(keywords::tantivy(size, on_disk).await?),
            ("vectors", size, _) => json!(meaning::ours(size).await?),
            _ => bail!("no such case: {case}"),
        };
        println!("{figures}");
        return Ok(());
    }
    let options = Options::from_args();
    let top = options.limit.unwrap_or(if options.peers { 1_000_000 } else { TARGET_SIZE });
    for size in [10_000, TARGET_SIZE, 1_000_000].into_iter().filter(|&size| size <= top) {
        report_keywords(&options, size, false)?;
        if size >= TARGET_SIZE {
            report_keywords(&options, size, true)?;
        }
        report_vectors(&options, size)?;
    }
    if top >= TARGET_SIZE {
        approximate::compare(&options, "in RAM", EmbeddingMemory::new(generated::Generated), top)
            .await?;
    }
    if options.peers {
        meaning::encoding(&options).await?;
    }
    Ok(())
}

fn in_own_process<T: DeserializeOwned>(name: &str, size: usize, on_disk: bool) -> Result<T> {
    let case = json!([name, size, on_disk]).to_string();
    Ok(serde_json::from_str(&stdout_of(Command::new(env::current_exe()?).env(CASE, case))?)?)
}

fn report_keywords(options: &Options, size: usize, on_disk: bool) -> Result<()> {
    let place = format!("{size} {}", if on_disk { "on disk" } else { "in RAM" });
    let measure = |name| -> Result<keywords::Figures> {
        let figures: keywords::Figures = in_own_process(name, size, on_disk)?;
        for (what, value, unit) in [
            ("load", figures.load_ms, "ms"),
            ("warm recall", figures.recall_ms, "ms"),
            ("remember 100, then recall", figures.remember_and_recall_ms, "ms"),
            ("peak memory", figures.peak_mb, "MB"),
        ] {
            options.report(&format!("{name}, {place}: {what}"), value, unit);
        }
        if let Some(ms) = figures.reopen_ms {
            options.report(&format!("{name}, {place}: reopen and recall"), ms, "ms");
        }
        Ok(figures)
    };
    let ours = measure("keywords")?;
    if !options.peers {
        return Ok(());
    }
    let peer = measure("tantivy")?;
    let case = |what| format!("against tantivy, {place}: {what}");
    let (warm, ratio) = (case("warm recall's time"), ours.recall_ms / peer.recall_ms);
    match size {
        TARGET_SIZE.. => options.report_against(&warm, ratio, "x", Target::AtMost(1.0)),
        _ => options.report(&warm, ratio, "x"),
    }
    let ratio = ours.remember_and_recall_ms / peer.remember_and_recall_ms;
    options.report(&case("remember-then-recall's time"), ratio, "x");
    Ok(())
}

fn report_vectors(options: &Options, size: usize) -> Result<()> {
    let report = |name, figures: &meaning::Figures| {
        options.report(&format!("{name}, {size}: search"), figures.ms, "ms");
        options.report(&format!("{name}, {size}: peak memory"), figures.peak_mb, "MB");
    };
    let ours = in_own_process("vectors", size, false)?;
    report("vectors", &ours);
    if !options.peers {
        return Ok(());
    }
    let peer = meaning::numpy(size)?;
    report("NumPy", &peer);
    let pairs = peer.top.iter().zip(&ours.top);
    let kept = pairs.flat_map(|(exact, ours)| exact.iter().filter(|id| ours.contains(id))).count();
    let kept = kept as f64 / peer.top.concat().len() as f64;
    let case = |what| format!("against NumPy, {size}: {what}");
    options.report_against(&case("search's time"), ours.ms / peer.ms, "x", Target::AtMost(1.0));
    options.report_against(&case("top ten kept"), kept, "share", Target::AtLeast(0.99));
    Ok(())
}
