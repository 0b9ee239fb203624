//! The local model's speed and memory, against llama.cpp's on the same GGUF file.

#[path = "../../../../crates/cantus/examples/librarian/library.rs"]
mod library;
mod machine;
mod rates;
mod sides;
#[path = "../librarian/tasks.rs"]
mod tasks;

use std::{env, path::Path, process::Command, time::Instant};

use anyhow::{Context, Result};
use cantus::model::LocalModel;
use cantus_bench::{Dialogue, Options, Target, median, peak_memory_mb};

use self::{
    sides::{MAX_TOKENS, Sides},
    tasks::Attempt,
};

/// Set to a cache folder in the process that is started to time a start.
const LOAD_ONLY: &str = "CANTUS_BENCH_LOAD_ONLY";
const MODELS: [(&str, &str); 2] =
    [("SmolLM2", DEFAULT_MODEL), ("SmolLM3", sides::RECOMMENDED_MODEL)];
/// That of `LocalModel::new()`.
const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-1.7B-Instruct";

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::from_args();
    let sides = Sides::new(&options, DEFAULT_MODEL, "Q4_K_M")?;
    if let Some(cache) = env::var_os(LOAD_ONLY) {
        sides.ours().with_cache_dir(cache).load().await?;
        println!("{}", peak_memory_mb()?);
        return Ok(());
    }
    eprintln!("{}, {} threads", machine::cpu_name()?, sides::threads());
    starts_and_tasks(&options, &sides).await?;
    options.report("memory bandwidth", machine::bandwidth() / 1e9, "GB/s");
    if !options.peers {
        return rates::report(&options, MODELS[0].0, LocalModel::new(), None).await;
    }
    for (name, id) in MODELS {
        for kind in ["Q8_0", "Q4_K_M"] {
            let (name, gguf) = (format!("{name} {kind}"), xtask::llama_cpp::gguf(id, kind)?);
            rates::report(&options, &name, LocalModel::from_path(&gguf), Some(&gguf)).await?;
        }
    }
    Ok(())
}

async fn starts_and_tasks(options: &Options, sides: &Sides) -> Result<()> {
    let cache = tempfile::tempdir()?;
    let model = sides.ours().with_cache_dir(cache.path());
    let starts: Vec<_> = (0..4).map(|_| time_start(cache.path())).collect::<Result<_>>()?;
    options.report("first start, which prepares the weights", starts[0].0, "s");
    options.report("first start: peak memory", starts[0].1, "MB");
    let start = median(starts[1..].iter().map(|(seconds, _)| *seconds));
    let attempts = tasks::attempt_all(model, options).await?;
    let memory = peak_memory_mb()?.max(starts[0].1);

    let (mut task, mut theirs) = (mean_seconds(attempts.iter()), [None; 3]);
    if let Some(peer) = sides.peer(MAX_TOKENS, 2048)? {
        let their_attempts = tasks::attempt_all(peer.clone(), options).await?;
        // A failed task may be over at once or go round in circles, so its time says nothing.
        let pairs = attempts.iter().zip(&their_attempts);
        let pairs = pairs.filter(|(ours, theirs)| ours.is_solved && theirs.is_solved);
        let of = format!("of {}", attempts.len());
        options.report("tasks that both solve", pairs.clone().count() as f64, &of);
        task = mean_seconds(pairs.clone().map(|pair| pair.0));
        let figures = peer.figures.lock().expect("no panic holds the lock");
        let figure = |name: &str| figures[name].as_f64().context("llama.cpp gave no figure");
        let their_task = mean_seconds(pairs.map(|pair| pair.1));
        theirs = [their_task, figure("load_seconds")?, figure("peak_mb")?].map(Some);
    }
    compare(options, "warm librarian task", (task, theirs[0]), "s", Target::AtMost(0.5));
    compare(options, "second start", (start, theirs[1]), "s", Target::AtMost(1.0));
    compare(options, "peak memory", (memory, theirs[2]), "MB", Target::AtMost(1.2));
    Ok(())
}

/// Reports our figure, and if there is one llama.cpp's, with their ratio against `target`.
fn compare(options: &Options, case: &str, figures: (f64, Option<f64>), unit: &str, target: Target) {
    let (ours, theirs) = figures;
    options.report(case, ours, unit);
    if let Some(theirs) = theirs {
        options.report(&format!("{case}: llama.cpp"), theirs, unit);
        options.report_against(&format!("{case}: ratio"), ours / theirs, "times", target);
    }
}

/// The seconds from starting a process to its model being ready, and its peak memory in MB.
fn time_start(cache: &Path) -> Result<(f64, f64)> {
    let (mut command, start) = (Command::new(env::current_exe()?), Instant::now());
    let mut child = Dialogue::start(command.args(env::args().skip(1)).env(LOAD_ONLY, cache))?;
    let memory = child.listen()?;
    Ok((start.elapsed().as_secs_f64(), memory))
}

fn mean_seconds<'a>(attempts: impl Iterator<Item = &'a Attempt> + Clone) -> f64 {
    attempts.clone().map(|attempt| attempt.seconds).sum::<f64>() / attempts.count() as f64
}
