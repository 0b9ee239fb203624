//! A librarian that answers from its catalogue, with a language model in this process.
//!
//! ```sh
//! cargo run --release -p cantus --features local --example librarian -- "Find 3 science fiction novels"
//! ```

mod library;

use std::{
    fs::File,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context as _, Result, ensure};
use cantus::{
    Part,
    event::{Event, EventKind},
    model::LocalModel,
    prelude::*,
};
use clap::Parser;
use futures_util::StreamExt;

use self::library::Catalogue;

/// Asks a librarian. The answer goes to stdout, and progress to stderr.
#[derive(Parser)]
struct Options {
    /// What to ask, such as "Find 3 science fiction novels".
    #[arg(required = true)]
    question: Vec<String>,
    /// The books, one JSON object a line, in place of the built-in ones.
    #[arg(long, value_name = "FILE")]
    catalogue: Option<PathBuf>,
    /// Writes the run there, step by step.
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    let question = options.question.join(" ");
    ensure!(!question.trim().is_empty(), "the question is empty");
    let catalogue = Catalogue::read(options.catalogue.as_deref())?;
    let create = |path: PathBuf| {
        File::create(&path).with_context(|| format!("cannot write {}", path.display()))
    };
    let trace = options.trace.map(create).transpose()?;

    let agent = library::librarian(LocalModel::new(), catalogue)?.build();
    let mut events = agent.run(question).max_iterations(8).events();
    while let Some(event) = events.next().await {
        show(&event)?;
    }
    let run = events.finish().await;

    if let Some(mut trace) = trace {
        let inspector = Inspector::new(run.as_ref().map_or_else(|e| e.stream(), |r| r.stream()));
        inspector.replay_to(&mut trace)?;
        inspector.summary_to(&mut trace)?;
    }
    let run = run?;
    ensure!(run.answer().is_some(), "the librarian gave no answer: {}", run.outcome());
    Ok(writeln!(io::stdout())?)
}

/// Prints the answer as it is written, and each call as it is made.
fn show(event: &Event) -> io::Result<()> {
    if let Some(text) = event.text_delta() {
        write!(io::stdout(), "{}", printable(text))?;
        io::stdout().flush()?;
    } else if let EventKind::Replied(reply) = &event.kind {
        for part in &reply.parts {
            if let Part::Call(call) = part {
                eprintln!("→ {} {}", printable(&call.name), printable(&call.arguments));
            }
        }
    }
    Ok(())
}

/// A model can quote anything from the catalogue, and none of it may drive the terminal.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "")
}
