//! How long the largest inputs to a run block the async runtime, and what they take.

use std::convert::Infallible;

use anyhow::{Result, bail, ensure};
use cantus::{
    BoxFuture, Call, Decision, Image, Message, Part, RunBuilder, Spec,
    model::{Deltas, Model, ModelError, Reply, Request},
    prelude::*,
};
use cantus_bench::{Options, Target, peak_memory_mb};
use serde_json::{Value, json};

use crate::{in_own_process, stopwatch::Longest};

const CASES: [&str; 8] = [
    "10,000 skills, a question of 90 kB",
    "8 MB of clean arguments",
    "8 MB of arguments to coerce",
    "8 MB of arguments as a `Value`",
    "8 MB of arguments to approve",
    "a result of 100 MB",
    "a result of a million objects",
    "an image of 64 MiB",
];

/// Makes the one call that it was given, and then answers.
struct Caller(std::sync::Mutex<Option<String>>);

impl Model for Caller {
    fn name(&self) -> &str {
        "mock:caller"
    }

    fn reply(&self, _: Request, _: Deltas) -> BoxFuture<'_, Result<Reply, ModelError>> {
        let arguments = self.0.lock().expect("no holder panics").take();
        let call = arguments.map(|arguments| Part::Call(Call::new("c", "work", arguments)));
        Box::pin(async { Ok(Reply::new([call.unwrap_or(Part::Text("done".into()))])) })
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Row {
    a: u8,
}

fn rows(row: &str) -> String {
    format!(r#"{{"rows":[{}]}}"#, vec![row; 8_000_000 / (row.len() + 1)].join(","))
}

fn prepare(case: usize) -> Result<(Agent, Message)> {
    let (registry, mut message) = (Registry::new(), Message::user("Go"));
    let work = || Skill::builder("work");
    let sum = work()
        .param("rows")
        .build(|rows: Vec<Row>| rows.iter().map(|row| u64::from(row.a)).sum::<u64>())?;
    let (skill, arguments) = match case {
        0 => {
            for n in 0..10_000 {
                let description =
                    format!("Looks up 第{n}號 record of kind k{} for a customer.", n % 97);
                registry.register(
                    Skill::builder(format!("skill_{n}")).description(description).build(|| ())?,
                )?;
            }
            message = Message::user(String::from_iter(('一'..='龥').cycle().take(30_000)));
            (work().build(|| ())?, "{}".into())
        }
        1 => (sum, rows(r#"{"a":1}"#)),
        2 => (sum, rows(r#"{"a":"1"}"#)),
        3 => {
            // What a skill does with its own `Value`, such as dropping it, is its own affair.
            let keep = async |rows: Value, _| {
                Ok::<_, Infallible>(json!(Box::leak(Box::new(rows)).is_object()))
            };
            (
                Skill::from_schema(Spec::new("work", "", json!({"type": "object"})), keep)?,
                rows(r#"{"a":1}"#),
            )
        }
        4 => (sum.needs_approval(), rows(r#"{"a":1}"#)),
        5 => (work().build(|| "line\n".repeat(20_000_000))?, "{}".into()),
        6 => (work().build(|| Value::from(vec![json!({"a": 1}); 1_000_000]))?, "{}".into()),
        7 => (work().build(|| Image::new("image/png", vec![0; 64 << 20]))?, "{}".into()),
        _ => bail!("no such case"),
    };
    registry.register(skill)?;
    Ok((Agent::builder(Caller(Some(arguments).into())).registry(registry).build(), message))
}

/// The longest stall in ms, and the peak memory in MB.
pub(crate) fn measure(case: usize) -> Result<(f64, f64)> {
    let (agent, message) = prepare(case)?;
    // On one thread, whatever blocks the runtime delays the task that watches it.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut longest = Longest::default();
    let mut finish = |run: RunBuilder| runtime.block_on(longest.time("", run.into_future()));
    let mut run = finish(agent.run(message))?;
    if run.answer().is_none() {
        run = finish(agent.resume(run).decide("c", Decision::Allow))?;
    }
    ensure!(run.calls()[0].1.is_some_and(|result| result.failure.is_none()), "the call failed");
    Ok((longest.stall.as_secs_f64() * 1e3, peak_memory_mb()?))
}

pub(crate) fn run(options: &Options) -> Result<()> {
    for (case, name) in CASES.iter().enumerate() {
        let (stall, memory): (f64, f64) = in_own_process("run", json!(case))?;
        options.report_against(&format!("stall, {name}"), stall, "ms", Target::AtMost(20.0));
        options.report(&format!("peak memory, {name}"), memory, "MB");
    }
    Ok(())
}
