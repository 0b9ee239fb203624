//! What an evaluation itself costs: cases of one call and an answer, on a mock model.

use std::{convert::Infallible, process::Command, time::Instant};

use anyhow::Result;
use cantus::{
    Agent, BoxFuture, Call, Part, Registry, Skill, Spec,
    eval::{Case, Eval},
    model::{Deltas, Model, ModelError, Reply, Request},
};
use cantus_bench::{Dialogue, Options, Target, median};
use serde_json::json;

const ROUNDS: usize = 5;

struct Mock;

impl Model for Mock {
    fn name(&self) -> &str {
        "mock:stock"
    }

    fn reply(&self, request: Request, _: Deltas) -> BoxFuture<'_, Result<Reply, ModelError>> {
        let part = match request.messages.len() {
            1 => Part::Call(Call::new("", "stock", r#"{"product":"kettle"}"#)),
            _ => Part::Text("There are 14.".into()),
        };
        Box::pin(async { Ok(Reply::new([part])) })
    }
}

async fn seconds_for(agent: &Agent, count: usize) -> Result<f64> {
    let (folder, start) = (tempfile::tempdir()?, Instant::now());
    let cases = (0..count).map(|number| Case::new(number.to_string(), "Any kettles?").says("14"));
    Eval::new(cases, &folder).agent("stock", agent.clone()).await?.require(1.0)?;
    Ok(start.elapsed().as_secs_f64())
}

fn pydantic_evals() -> Result<Dialogue> {
    let packages = ["pydantic-ai-slim==2.85.0", "pydantic-evals==2.85.0"];
    let mut python = Command::new(xtask::pip_install("pydantic-evals", &packages)?.join("python"));
    Dialogue::start(python.arg(xtask::root().join("xtask/peers/pydantic_evals_cases.py")))
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::from_args();
    let (count, registry) = (options.limit.unwrap_or(1_000), Registry::new());
    let schema = json!({"type": "object", "properties": {"product": {"type": "string"}}, "required": ["product"]});
    let spec = Spec::new("stock", "How many units of a product are in stock.", schema);
    registry.register(Skill::from_schema(spec, async |_, _| Ok::<_, Infallible>(json!(14)))?)?;
    let agent = Agent::builder(Mock).registry(registry).build();

    let (mut peer, mut ours, mut theirs) =
        (options.peers.then(pydantic_evals).transpose()?, Vec::new(), Vec::<f64>::new());
    for _ in 0..ROUNDS {
        ours.push(seconds_for(&agent, count).await?);
        theirs.extend(peer.as_mut().map(|peer| peer.ask::<f64>(&json!(count))).transpose()?);
    }
    options.report(&format!("{count} cases, with their journals"), median(ours.clone()), "s");
    if peer.is_some() {
        let ratio = median(ours.iter().zip(&theirs).map(|(ours, theirs)| ours / theirs));
        options.report(&format!("{count} cases: pydantic-evals"), median(theirs), "s");
        options.report_against("time / pydantic-evals", ratio, "x", Target::AtMost(0.1));
    }
    Ok(())
}
