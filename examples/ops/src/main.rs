//! An agent that reads, searches and edits the files under one folder.
//!
//! ```sh
//! cargo run -p cantus-example-ops -- --model ollama:llama3.2 ./config
//! ```
//!
//! Type a request. A reader looks into it, and hands off to an editor if a file must change. Each
//! edit waits for your `y`. A line that you type while they work steers them. Ctrl-D ends it.

use std::{io, path::PathBuf, thread};

use anyhow::Context as _;
use cantus::{Decision, model::Model, prelude::*};
use cap_std::{ambient_authority, fs::Dir};
use clap::Parser;
use tokio::sync::mpsc::unbounded_channel;

use crate::{files::Files, terminal::Terminal};

mod files;
mod terminal;
#[cfg(test)]
mod tests;

/// Reads, searches and edits the files under one folder.
#[derive(Parser)]
struct Args {
    /// The model, such as openai:gpt-6-sol or ollama:llama3.2.
    #[arg(long)]
    model: String,
    /// A server to ask in place of the provider's own.
    #[arg(long)]
    base_url: Option<String>,
    /// The folder that the agent cannot leave.
    folder: PathBuf,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let model = || cantus::model::from_name(&args.model, args.base_url.as_deref());
    let folder = Dir::open_ambient_dir(&args.folder, ambient_authority())
        .with_context(|| format!("cannot open {}", args.folder.display()))?;
    let agent = team(model()?, model()?, folder)?;

    // A thread of its own, since a read of stdin cannot be cancelled and would hold up the exit.
    let (keyboard, lines) = unbounded_channel();
    thread::spawn(move || {
        io::stdin().lines().map_while(Result::ok).try_for_each(|line| keyboard.send(line))
    });
    Terminal::new(lines, io::stdout()).chat(&agent).await
}

fn team(reader: impl Model, editor: impl Model, folder: Dir) -> anyhow::Result<Agent> {
    let (reading, editing) = (Registry::new(), Registry::new());
    editing.register_all(Files(folder).skills())?;
    reading.register_all(editing.skills().into_iter().filter(|skill| skill.name() != "edit"))?;

    let editor = Agent::builder(editor)
        .name("editor")
        .system(
            "You edit the files in a folder. Read a file first, and change as little as you can.",
        )
        .registry(editing)
        .build();
    // The guards stay in force after a handoff.
    Ok(Agent::builder(reader)
        .name("reader")
        .system("You answer questions about the files in a folder. Look before you answer.")
        .registry(reading)
        .handoff(editor, "Anything that changes a file.")
        .check_input(async |message, _| refuse_keys(&message.text()))
        .check_answer(async |answer, _| refuse_keys(&answer))
        .build())
}

fn refuse_keys(text: &str) -> Decision {
    match text.contains("PRIVATE KEY-----") {
        true => Decision::Deny("Leave the private key out.".into()),
        false => Decision::Allow,
    }
}
