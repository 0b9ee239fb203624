//! What the loop costs, with a model and a skill that take no time.

use std::{
    process::Command,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use cantus::{
    BoxFuture, Call, Part,
    model::{Deltas, Model, ModelError, Reply, Request},
    prelude::*,
};
use cantus_bench::{Options, Target, median, peak_memory_mb};
use tokio::{runtime::Runtime, sync::Barrier};
use xtask::stdout_of;

/// The length of the runs that are compared with the peers'.
const STEPS: usize = 10;

/// Add two numbers.
#[skill(name = "add")]
async fn add_inline(a: i64, b: i64) -> i64 {
    a + b
}

/// Add two numbers.
#[skill(name = "add")]
fn add_on_a_thread(a: i64, b: i64) -> i64 {
    a + b
}

/// Calls `add` in each step but the last.
#[derive(Default)]
struct Counter {
    steps: usize,
    asked_at: Option<Arc<Mutex<Vec<Instant>>>>,
    /// Holds each run at its last step until all have reached theirs.
    finish_together: Option<Barrier>,
}

impl Model for Counter {
    fn name(&self) -> &str {
        "mock:counter"
    }

    fn reply(&self, request: Request, _: Deltas) -> BoxFuture<'_, Result<Reply, ModelError>> {
        if let Some(times) = &self.asked_at {
            times.lock().expect("no holder panics").push(Instant::now());
        }
        let step = request.messages.len().div_ceil(2);
        Box::pin(async move {
            if step < self.steps {
                let call =
                    Call::new(format!("call_{step}"), "add", format!(r#"{{"a":{step},"b":1}}"#));
                return Ok(Reply::new([Part::Call(call)]));
            }
            if let Some(barrier) = &self.finish_together {
                barrier.wait().await;
            }
            Ok(Reply::new([Part::Text("done".into())]))
        })
    }
}

fn agent(model: Counter, skill: Skill) -> Result<Agent> {
    let registry = Registry::new();
    registry.register(skill)?;
    Ok(Agent::builder(model).registry(registry).max_iterations(u32::MAX).build())
}

async fn run(agent: Agent) -> Result<()> {
    let run = agent.run("Count").await?;
    ensure!(run.answer() == Some("done"), "the run ended {}", run.outcome());
    Ok(())
}

fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}

fn step_time(runtime: &Runtime, skill: Skill, runs: usize) -> Result<f64> {
    let agent = agent(Counter { steps: STEPS, ..Counter::default() }, skill)?;
    let started = Instant::now();
    runtime.block_on(async {
        for _ in 0..runs {
            run(agent.clone()).await?;
        }
        Ok(micros(started.elapsed()) / (runs * STEPS) as f64)
    })
}

fn steps(options: &Options, runtime: &Runtime) -> Result<()> {
    let mut peers = Vec::new();
    if options.peers {
        peers.push(("rig 0.44", rig()?, 0.1));
        peers.push(("pydantic-ai", pydantic_ai()?, 0.01));
    }
    // Each round measures everyone, so that a noisy minute falls on all alike.
    let mut rounds = Vec::new();
    for _ in 0..5 {
        let mut round = vec![
            step_time(runtime, add_inline::skill(), 5_000)?,
            step_time(runtime, add_on_a_thread::skill(), 1_000)?,
        ];
        for (_, peer, _) in &mut peers {
            round.push(stdout_of(peer)?.trim().parse()?);
        }
        rounds.push(round);
    }
    let time = |column: usize| median(rounds.iter().map(|round| round[column]));
    options.report("loop: a step, async skill", time(0), "µs");
    options.report("loop: a step, sync skill on its own thread", time(1), "µs");
    for (column, (name, _, target)) in (2..).zip(peers) {
        options.report(&format!("loop: a step of {name}"), time(column), "µs");
        options.report_against(
            &format!("loop: ours / {name}"),
            time(0) / time(column),
            "times",
            Target::AtMost(target),
        );
    }
    Ok(())
}

fn rig() -> Result<Command> {
    let target = xtask::tools().join("rig");
    let mut build = Command::new(env!("CARGO"));
    build.current_dir(xtask::root().join("xtask/peers/rig"));
    build.args(["build", "--quiet", "--release", "--features=mock", "--bin=steps", "--target-dir"]);
    xtask::run(build.arg(&target))?;
    let mut steps = Command::new(target.join("release/steps"));
    steps.args(["500", &STEPS.to_string()]);
    Ok(steps)
}

fn pydantic_ai() -> Result<Command> {
    let mut python = Command::new(
        xtask::pip_install("pydantic-ai", &["pydantic-ai-slim==2.85.0"])?.join("python"),
    );
    python
        .arg(xtask::root().join("xtask/peers/pydantic_ai_steps.py"))
        .args(["20", &STEPS.to_string()]);
    Ok(python)
}

fn long_runs(options: &Options, runtime: &Runtime) -> Result<()> {
    let (mut early, mut late) = (Vec::new(), Vec::new());
    for _ in 0..51 {
        let asked_at = Arc::new(Mutex::new(Vec::with_capacity(1_001)));
        let model =
            Counter { steps: 1_001, asked_at: Some(asked_at.clone()), ..Counter::default() };
        runtime.block_on(run(agent(model, add_inline::skill())?))?;
        let times = asked_at.lock().expect("no holder panics");
        early.push(micros(times[10] - times[9]));
        late.push(micros(times[1_000] - times[999]));
    }
    options.report_against(
        "loop: step 1,000 / step 10",
        median(late) / median(early),
        "times",
        Target::AtMost(2.0),
    );
    Ok(())
}

fn many_runs(options: &Options) -> Result<()> {
    let runs = options.limit.unwrap_or(10_000);
    let model =
        Counter { steps: STEPS, finish_together: Some(Barrier::new(runs)), ..Counter::default() };
    let agent = agent(model, add_inline::skill())?;
    let started = Instant::now();
    Runtime::new()?.block_on(async {
        for task in Vec::from_iter((0..runs).map(|_| tokio::spawn(run(agent.clone())))) {
            task.await??;
        }
        anyhow::Ok(())
    })?;
    let case = format!("loop: {runs} runs of {STEPS} steps at once");
    options.report(&case, started.elapsed().as_secs_f64(), "s");
    options.report_against(
        &format!("{case}, peak memory"),
        peak_memory_mb()?,
        "MB",
        Target::AtMost(500.0),
    );
    Ok(())
}

fn main() -> Result<()> {
    let options = Options::from_args();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    steps(&options, &runtime)?;
    long_runs(&options, &runtime)?;
    many_runs(&options)
}
