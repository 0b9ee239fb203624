//! How a journal grows, what its summary costs, and how soon its page opens.
//!
//! `--limit` sets the number of events that the summary reads.

use std::{
    env,
    fs::{self, File},
    hint::black_box,
    io::{BufRead, BufReader},
    path::Path,
    process::Command,
    time::Instant,
};

use anyhow::{Result, ensure};
use cantus::{
    Agent, BoxFuture, Call, Inspector, Journal, Part, Registry, Run, blocking,
    event::Event,
    inspect::Summary,
    model::{Deltas, Model, ModelError, Reply, Request, Usage},
    prelude::skill,
};
use cantus_bench::{Options, Target, median, peak_memory_mb};
use xtask::stdout_of;

/// `Asked`, `Replied`, `CallChecked`, `CallStarted` and `CallEnded`.
const EVENTS_IN_A_STEP: usize = 5;

const ROUNDS: usize = 5;

/// Names a journal, for the child process that reports the memory of its summary.
const SUMMARISE: &str = "CANTUS_BENCH_SUMMARISE";

/// Search the catalogue.
#[skill]
async fn search_book(topic: String, page: u32) -> Vec<String> {
    (1..=3).map(|n| format!("{topic} volume {n}, page {page:07}")).collect()
}

/// Calls a skill at every step, with an argument to coerce.
struct Tireless;

impl Model for Tireless {
    fn name(&self) -> &str {
        "bench:tireless"
    }

    fn reply(&self, request: Request, _: Deltas) -> BoxFuture<'_, Result<Reply, ModelError>> {
        let arguments = format!(r#"{{"topic":"科幻","page":"{}"}}"#, request.messages.len());
        let mut reply = Reply::new([Part::Call(Call::new("", "search_book", arguments))]);
        reply.usage = Some(Usage::new(900, 600, 30));
        Box::pin(async { Ok(reply) })
    }
}

fn main() -> Result<()> {
    if let Some(journal) = env::var_os(SUMMARISE) {
        black_box(summarise(journal.as_ref())?);
        println!("{}", peak_memory_mb()?);
        return Ok(());
    }
    let (options, folder) = (Options::from_args(), tempfile::tempdir()?);
    let registry = Registry::new();
    registry.register(search_book::skill())?;
    let agent = Agent::builder(Tireless).registry(registry).build();
    growth(&options, &agent, folder.path())?;
    summary(&options, &agent, folder.path())?;
    page(&options, &agent, folder.path())
}

fn growth(options: &Options, agent: &Agent, folder: &Path) -> Result<()> {
    let bytes_a_step = |steps: u32| -> Result<f64> {
        let path = folder.join(format!("steps-{steps}.jsonl"));
        blocking::wait(agent.run("Search").max_iterations(steps).journal(&path))?;
        let bytes = fs::metadata(path)?.len() as f64 / f64::from(steps);
        options.report(&format!("journal of {steps} steps"), bytes, "bytes/step");
        Ok(bytes)
    };
    let (short, long) = (bytes_a_step(100)?, bytes_a_step(2_000)?);
    options.report_against(
        "a step of the long journal over one of the short",
        long / short,
        "x",
        Target::AtMost(1.05),
    );
    Ok(())
}

fn summary(options: &Options, agent: &Agent, folder: &Path) -> Result<()> {
    let events = options.limit.unwrap_or(1_000_000);
    let (short, long) = (folder.join("short.jsonl"), folder.join("long.jsonl"));
    for (path, events) in [(&short, events / 100), (&long, events)] {
        // Copying a run into a journal spares a sync for each step.
        blocking::wait(agent.resume(run_of(agent, events)?).max_iterations(0).journal(path))?;
    }
    let (mut parsing, mut summarising) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        parsing.push(seconds(|| parse(&long))?);
        summarising.push(seconds(|| {
            ensure!(
                summarise(&long)?.calls() == (events / EVENTS_IN_A_STEP) as u64,
                "calls went missing"
            );
            Ok(())
        })?);
    }
    let (parsing, summarising) = (median(parsing), median(summarising));
    options.report(&format!("parsing {events} events with serde_json"), parsing, "s");
    options.report(&format!("summary of {events} events"), summarising, "s");
    options.report_against("summary over parsing", summarising / parsing, "x", Target::AtMost(2.0));

    let peak = |journal: &Path, events: usize| -> Result<f64> {
        let peak =
            stdout_of(Command::new(env::current_exe()?).env(SUMMARISE, journal))?.trim().parse()?;
        options.report(&format!("peak memory of a summary of {events} events"), peak, "MB");
        Ok(peak)
    };
    let (short, long) = (peak(&short, events / 100)?, peak(&long, events)?);
    options.report_against(
        "memory for 100 times the events",
        long / short,
        "x",
        Target::AtMost(1.1),
    );
    Ok(())
}

fn page(options: &Options, agent: &Agent, folder: &Path) -> Result<()> {
    let (run, path) = (run_of(agent, 10_000)?, folder.join("page.html"));
    let writing = seconds(|| Ok(Inspector::new(run.stream()).html_to(File::create(&path)?)?))?;
    options.report("writing the page of 10000 events", writing, "s");
    options.report("size of the page", fs::metadata(&path)?.len() as f64 / 1e6, "MB");
    // Like the peers, a browser is more than the quick benchmarks may ask of a machine.
    if !options.peers {
        return Ok(());
    }
    let mut browser = xtask::browser_script("xtask/bench/benches/journal/open_page.py")?;
    let times: Vec<[f64; 2]> =
        serde_json::from_str(&stdout_of(browser.arg(path).arg(ROUNDS.to_string()))?)?;
    let opening = median(times.iter().map(|[opening, _]| *opening));
    options.report_against("opening the page in Chromium", opening, "s", Target::AtMost(1.0));
    options.report(
        "searching the page",
        median(times.iter().map(|[_, searching]| *searching)),
        "s",
    );
    Ok(())
}

fn run_of(agent: &Agent, events: usize) -> Result<Run> {
    Ok(blocking::wait(agent.run("Search").max_iterations((events / EVENTS_IN_A_STEP).try_into()?))?)
}

/// What `cantus summary` does.
fn summarise(journal: &Path) -> Result<Summary> {
    let summary: Summary = Journal::new(journal).events()?.collect::<Result<_, _>>()?;
    black_box(summary.to_string());
    Ok(summary)
}

/// The least that reading the events takes.
fn parse(journal: &Path) -> Result<()> {
    let (mut file, mut line) =
        (BufReader::with_capacity(1 << 16, File::open(journal)?), String::new());
    file.skip_until(b'\n')?;
    while file.read_line(&mut line)? > 0 {
        black_box(serde_json::from_str::<Event>(&line)?);
        line.clear();
    }
    Ok(())
}

fn seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let started = Instant::now();
    work()?;
    Ok(started.elapsed().as_secs_f64())
}
