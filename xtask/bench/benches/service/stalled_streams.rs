//! What clients that have stopped reading cost the other users of a service.

use std::{
    error::Error,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use cantus::{
    BoxFuture, Call, Part, RunStream,
    memory::{Embed, HybridMemory, Purpose},
    model::{Deltas, Model, ModelError, Reply, Request},
    prelude::*,
};
use cantus_bench::{Options, Target, median};
use futures_util::{StreamExt, TryStreamExt, future::join_all, stream};

const STALLED: usize = 1_000;
const RUNS: usize = 400;
const CALLS: usize = 8;

/// What a request to a model or an embedder takes.
const ROUND_TRIP: Duration = Duration::from_millis(1);

/// Makes one turn of calls, and then answers.
struct Remote;

impl Model for Remote {
    fn name(&self) -> &str {
        "mock:remote"
    }

    fn reply(&self, request: Request, _: Deltas) -> BoxFuture<'_, Result<Reply, ModelError>> {
        let call = |n| Part::Call(Call::new("", "add", format!(r#"{{"a":{n},"b":1}}"#)));
        Box::pin(async move {
            tokio::time::sleep(ROUND_TRIP).await;
            Ok(match request.messages.len() {
                1 => Reply::new((0..CALLS).map(call)),
                _ => Reply::new([Part::Text("done".into())]),
            })
        })
    }
}

impl Embed for Remote {
    fn name(&self) -> &str {
        "remote"
    }

    fn embed(
        &self,
        texts: Vec<String>,
        _: Purpose,
    ) -> BoxFuture<'_, Result<Vec<Vec<f32>>, Box<dyn Error + Send + Sync>>> {
        Box::pin(async move {
            tokio::time::sleep(ROUND_TRIP).await;
            Ok(texts.iter().map(|text| vec![text.len() as f32; 384]).collect())
        })
    }
}

/// An agent with a sync skill, and a memory in which every user has something to encode.
async fn service() -> Result<Agent> {
    let (registry, memory) = (Registry::new(), HybridMemory::new(Remote));
    registry.register(Skill::builder("add").param("a").param("b").build(|a: u8, b: u8| a + b)?)?;
    let note = |user: usize| cantus::memory::Entry::new("Count").with_scope(user.to_string());
    memory.remember_all((0..STALLED + RUNS).map(note)).await?;
    Ok(Agent::builder(Remote).registry(registry).memory(memory).build())
}

/// A stream whose client took a few events, asked for one more, and went away.
async fn stalled(agent: &Agent, user: usize) -> RunStream {
    let mut events = agent.run("Count").scope(user.to_string()).events();
    events.by_ref().take(user % (3 * CALLS + 6)).count().await;
    futures_util::FutureExt::now_or_never(events.next());
    events
}

async fn others_time(stalls: usize) -> Result<f64> {
    let agent = service().await?;
    let _held = join_all((0..stalls).map(|user| stalled(&agent, user))).await;
    let started = Instant::now();
    let run = |user: usize| tokio::spawn(agent.run("Count").scope(user.to_string()).into_future());
    let runs: Vec<_> =
        stream::iter(STALLED..STALLED + RUNS).map(run).buffer_unordered(8).try_collect().await?;
    ensure!(runs.iter().flatten().filter(|run| run.answer() == Some("done")).count() == RUNS);
    Ok(started.elapsed().as_secs_f64())
}

pub(crate) async fn run(options: &Options) -> Result<()> {
    let mut rounds = Vec::new();
    for _ in 0..7 {
        rounds.push((others_time(0).await?, others_time(STALLED).await?));
    }
    let case = format!("{RUNS} runs beside {STALLED} stalled streams");
    options.report(&case, median(rounds.iter().map(|(_, beside)| *beside)), "s");
    let ratio = median(rounds.iter().map(|(alone, beside)| beside / alone));
    options.report_against(&format!("{case} / beside none"), ratio, "times", Target::AtMost(1.5));
    Ok(())
}
