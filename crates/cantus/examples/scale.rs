//! The librarian on many machines: its memory on Postgres, and its runs on Temporal.
//!
//! ```sh
//! cargo build --release -p cantus --features local,postgres,temporal --example scale
//! DATABASE_URL=postgres://$USER@localhost/library target/release/examples/scale work &
//! target/release/examples/scale ask --member ann "Find 3 science fiction novels"
//! ```

#[path = "librarian/library.rs"]
mod library;

use std::{
    env,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context as _, Result, ensure};
use cantus::{
    Decision,
    inspect::printable,
    memory::Bm25Memory,
    model,
    prelude::*,
    temporal::{Client, RunHandle},
};
use clap::{Args, Parser};

use self::library::Catalogue;

const QUEUE: &str = "librarian";

/// A librarian whose runs outlast any process.
///
/// Temporal is at TEMPORAL_ADDRESS, or else localhost:7233. TEMPORAL_NAMESPACE and
/// TEMPORAL_API_KEY are read if they are set.
#[derive(Parser)]
enum Command {
    /// Serves runs until Ctrl-C, with the memory at DATABASE_URL. Start as many as you like.
    Work(Work),
    /// Starts a run and prints its answer.
    Ask {
        /// What to ask, such as "Find 3 science fiction novels".
        #[arg(required = true)]
        question: Vec<String>,
        /// Who asks. Each member has a memory of their own.
        #[arg(long, default_value = "guest")]
        member: String,
    },
    /// Lets a paused run's calls go ahead, and prints its answer.
    Approve {
        /// The id that `ask` printed.
        run: String,
        /// Refuses them instead, and tells the model why.
        #[arg(long, value_name = "REASON")]
        deny: Option<String>,
    },
    /// Prints a run as it stands, step by step.
    Show {
        /// The id that `ask` printed.
        run: String,
    },
}

#[derive(Args)]
struct Work {
    /// PROVIDER:MODEL, of a provider whose feature is on.
    #[arg(long, default_value = "local:recommended")]
    model: String,
    /// The books, one JSON object a line, in place of the built-in ones.
    #[arg(long, value_name = "FILE")]
    catalogue: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> Result<()> {
    match Command::parse() {
        Command::Work(options) => work(options).await,
        Command::Ask { question, member } => ask(question.join(" "), member).await,
        Command::Approve { run, deny } => {
            decide(run, deny.map_or(Decision::Allow, Decision::Deny)).await
        }
        Command::Show { run } => show(run).await,
    }
}

async fn work(options: Work) -> Result<()> {
    let model = model::from_name(&options.model, None)?;
    let catalogue = Catalogue::read(options.catalogue.as_deref())?;
    let url = env::var("DATABASE_URL").context("DATABASE_URL must name a Postgres database")?;
    let memory = Bm25Memory::connect(&url).await?;
    let agent = library::librarian(model, catalogue)?.memory(memory).build();

    let worker = connect().await?.worker(QUEUE, agent);
    eprintln!("serving the task queue `{QUEUE}`");
    Ok(worker.run_until(tokio::signal::ctrl_c()).await?)
}

async fn ask(question: String, member: String) -> Result<()> {
    ensure!(!question.trim().is_empty(), "the question is empty");
    let client = connect().await?;
    let handle = client.run(QUEUE, question).scope(member).max_iterations(8).start().await?;
    eprintln!("run {} is with the workers of `{QUEUE}`", handle.id());
    report(handle).await
}

async fn decide(id: String, decision: Decision) -> Result<()> {
    let handle = connect().await?.attach(id);
    let pending = handle.pending().await?;
    ensure!(!pending.is_empty(), "the run waits for no approval");
    for call in pending {
        handle.decide(call.id, decision.clone()).await?;
    }
    report(handle).await
}

/// Waits, and prints the answer or the calls that need approval.
async fn report(handle: RunHandle) -> Result<()> {
    let run = handle.wait().await?;
    if let Some(answer) = run.answer() {
        return Ok(writeln!(io::stdout(), "{}", printable(answer))?);
    }
    ensure!(!run.pending().is_empty(), "the librarian gave no answer: {}", run.outcome());
    for call in run.pending() {
        eprintln!("→ {} {}", call.name, printable(&call.arguments.to_string()));
    }
    eprintln!("this waits for `approve {}`", handle.id());
    Ok(())
}

async fn show(id: String) -> Result<()> {
    let run = connect().await?.attach(id).snapshot().await?;
    let run = run.context("no worker has begun the run")?;
    Ok(Inspector::new(run.stream()).replay()?)
}

async fn connect() -> Result<Client> {
    let address = env::var("TEMPORAL_ADDRESS").unwrap_or_else(|_| "localhost:7233".into());
    let mut client = Client::builder(address);
    if let Ok(namespace) = env::var("TEMPORAL_NAMESPACE") {
        client = client.namespace(namespace);
    }
    if let Ok(key) = env::var("TEMPORAL_API_KEY") {
        client = client.api_key(key);
    }
    Ok(client.connect().await?)
}
