//! A librarian that answers from its catalogue, with a language model in this process or any other.
//!
//! ```sh
//! cargo run --release -p cantus --features local --example librarian -- "Find 3 science fiction novels"
//! cargo run -p cantus --features openai --example librarian -- --model ollama:llama3.2 "Where is Dune?"
//! ```

mod library;

use std::{
    fs::File,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context as _, Result, bail, ensure};
use cantus::{
    CheckedCall, Decision, Journal, Outcome, Part, Run, RunBuilder, RunError,
    event::{Event, EventKind},
    inspect::printable,
    prelude::*,
};
use clap::Parser;
use futures_util::StreamExt;

use self::library::Catalogue;

const DEFAULT_MODEL: &str = "local:recommended";

/// Asks a librarian. The answer goes to stdout, and progress to stderr.
#[derive(Parser)]
struct Options {
    /// What to ask, such as "Find 3 science fiction novels".
    #[arg(required_unless_present = "journal")]
    question: Vec<String>,
    /// The model, such as openai:NAME, anthropic:NAME, gemini:NAME, ollama:NAME or local:ID.
    #[arg(long, value_name = "PROVIDER:MODEL", default_value = DEFAULT_MODEL)]
    model: String,
    /// The model's server, in place of its provider's own.
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The books, one JSON object a line, in place of the built-in ones.
    #[arg(long, value_name = "FILE")]
    catalogue: Option<PathBuf>,
    /// Writes the run there, step by step.
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Keeps the run's events there. With no question, goes on with the run that it holds.
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    let model = cantus::model::from_name(&options.model, options.base_url.as_deref())?;
    let catalogue = Catalogue::read(options.catalogue.as_deref())?;
    let agent = library::librarian(model, catalogue)?.max_iterations(8).build();
    let (question, journal) = (options.question.join(" "), options.journal.map(Journal::new));
    let mut next = match &journal {
        Some(journal) if options.question.is_empty() => agent.resume(journal.clone()),
        _ if question.trim().is_empty() => bail!("the question is empty"),
        Some(journal) => agent.run(question).journal(journal.clone()),
        None => agent.run(question),
    };
    let create = |path: PathBuf| {
        File::create(&path).with_context(|| format!("cannot write {}", path.display()))
    };
    let trace = options.trace.map(create).transpose()?;

    let run = loop {
        let run = watch(next).await?;
        let Ok(paused) = &run else { break run };
        let Some(call) = paused.pending().into_iter().next() else { break run };
        let Some(decision) = ask_approval(&call)? else { break run };
        next = journal.clone().map_or_else(|| agent.resume(paused.clone()), |j| agent.resume(j));
        next = next.decide(call.id, decision);
    };

    if let Some(mut trace) = trace {
        let inspector = Inspector::new(run.as_ref().map_or_else(|e| e.stream(), |r| r.stream()));
        inspector.replay_to(&mut trace)?;
        inspector.summary_to(&mut trace)?;
    }
    let run = run?;
    ensure!(run.outcome() != &Outcome::Paused, "the input ended before a yes or a no");
    ensure!(run.answer().is_some(), "the librarian gave no answer: {}", run.outcome());
    Ok(())
}

/// Prints the answer as it is written, and each call as it is made.
async fn watch(run: RunBuilder) -> io::Result<Result<Run, RunError>> {
    let (mut events, mut has_text) = (run.events(), false);
    while let Some(event) = events.next().await {
        if let Some(text) = event.text_delta() {
            write!(io::stdout(), "{}", printable(text))?;
            io::stdout().flush()?;
            has_text = true;
        }
        show_calls(&event);
    }
    let run = events.finish().await;
    // A run that had already ended streams nothing.
    match run.as_ref().ok().and_then(Run::answer) {
        _ if has_text => writeln!(io::stdout())?,
        Some(answer) => writeln!(io::stdout(), "{}", printable(answer))?,
        None => {}
    }
    Ok(run)
}

fn show_calls(event: &Event) {
    let EventKind::Replied(reply) = &event.kind else { return };
    for part in &reply.parts {
        if let Part::Call(call) = part {
            eprintln!("→ {} {}", printable(&call.name), printable(&call.arguments));
        }
    }
}

/// Asks on the terminal, and gives `None` if nobody is there to answer.
fn ask_approval(call: &CheckedCall) -> io::Result<Option<Decision>> {
    eprint!("Allow {} {}? [y/N] ", call.name, printable(&call.arguments.to_string()));
    let line = io::stdin().lines().next().transpose()?;
    Ok(line.map(|line| match line.trim().to_lowercase().as_str() {
        "y" | "yes" => Decision::Allow,
        _ => Decision::Deny("The user said no.".into()),
    }))
}
