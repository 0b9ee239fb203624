//! An agent is told something in one process, and answers from it in another.
//!
//! ```sh
//! cargo run -p cantus --features bm25,sqlite --example remember
//! cargo run -p cantus --features bm25,sqlite,openai --example remember -- --model openai:gpt-6-sol
//! ```

use std::{env, path::PathBuf, process::Command};

use anyhow::{Result, ensure};
use cantus::{
    Part,
    memory::Bm25Memory,
    model::{self, Reply, Request},
    prelude::*,
    testing::ScriptedModel,
};
use clap::Parser;

#[derive(Parser)]
struct Options {
    /// What to say. With nothing, the example runs itself twice: to tell, and then to ask.
    message: Option<String>,
    /// The SQLite file that holds the memory.
    #[arg(long, default_value_os_t = env::temp_dir().join("cantus-remember.db"))]
    file: PathBuf,
    /// PROVIDER:MODEL. With none, a stand-in quotes what was recalled for it.
    #[arg(long)]
    model: Option<String>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    let Some(message) = options.message else {
        for message in ["My locker code is 4172.", "What is my locker code?"] {
            let mut process = Command::new(env::current_exe()?);
            ensure!(process.args(env::args_os().skip(1)).arg(message).status()?.success());
        }
        return Ok(());
    };

    let model = match options.model {
        Some(name) => model::from_name(&name, None)?,
        None => Box::new(ScriptedModel::new().otherwise(quote_the_best_note)),
    };
    let agent = Agent::builder(model).memory(Bm25Memory::open(options.file)?).build();
    println!("[process {}] {message}", std::process::id());
    let run = agent.run(message).scope("mei").await?;
    println!("{}", run.answer().unwrap_or("(no answer)"));
    Ok(())
}

fn quote_the_best_note(request: &Request) -> Reply {
    let mut parts = request.messages.iter().flat_map(|message| &message.parts);
    let note = parts.find_map(|part| match part {
        Part::Recalled(notes) => notes.lines().find(|line| line.starts_with('"')),
        _ => None,
    });
    Reply::new([Part::Text(note.map_or("Noted.".to_owned(), |note| format!("I recall: {note}")))])
}
