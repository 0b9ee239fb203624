//! Answers from a folder of documents, with a model in this process and no key.
//!
//! ```sh
//! cargo run --release -p cantus-example-documents -- "How much RAM do idle scopes take?"
//! ```
//!
//! Each further question is a follow-up to those before it.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use cantus::{
    Conversation, Run,
    documents::Documents,
    inspect::printable,
    memory::Bm25Memory,
    model::{LocalModel, Model},
    prelude::*,
};
use clap::Parser;

const SYSTEM: &str = "Answer briefly from the sources, in the user's language. \
    If they do not hold the answer, say so.";

/// Answers from a folder of Markdown, text, HTML, PDF and DOCX, and lists its sources.
#[derive(Parser)]
struct Args {
    /// The folder. The default is cantus's own manual.
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs"), hide_default_value = true)]
    folder: PathBuf,
    /// What to ask.
    #[arg(required = true)]
    questions: Vec<String>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let agent = reader(LocalModel::recommended(), &args.folder).await?;
    let mut conversation = Conversation::new();
    for question in args.questions {
        let run = agent.run(question).conversation(conversation).await?;
        println!("{}", printable(&with_sources(&run)?));
        conversation = run.conversation();
    }
    Ok(())
}

async fn reader(model: impl Model, folder: &Path) -> Result<Agent> {
    let documents = Documents::new(Bm25Memory::new());
    eprintln!("{}", documents.sync_folder(folder).await?);
    Ok(Agent::builder(model).system(SYSTEM).knowledge(documents).build())
}

fn with_sources(run: &Run) -> Result<String> {
    let answer = run.answer().with_context(|| format!("there is no answer: {}", run.outcome()))?;
    let real = run.citations().iter().map(|source| format!("  [{}] {source}\n", source.number));
    let made_up = run.made_up_citations().iter().map(|number| format!("  [{number}] is made up\n"));
    Ok(format!("{answer}\n{}", String::from_iter(real.chain(made_up))))
}

#[cfg(test)]
mod tests {
    use cantus::testing::ScriptedModel;

    use super::*;

    const QUESTION: &str = "How much RAM do idle scopes take?";

    async fn ask_the_manual(model: impl Model) -> Run {
        let manual = Args::parse_from(["documents", QUESTION]).folder;
        reader(model, &manual).await.unwrap().run(QUESTION).await.unwrap()
    }

    #[tokio::test]
    async fn the_manual_is_shown_and_cited_in_the_answer_and_the_inspector() {
        let model = ScriptedModel::new().say("128 MiB [1][99].");
        let run = ask_the_manual(model.clone()).await;
        assert!(format!("{:?}", model.requests()[0].messages).contains("128 MiB"));
        let (printed, mut replay) = (with_sources(&run).unwrap(), Vec::new());
        assert!(
            printed.contains("  [1] docs/") && printed.contains("[99] is made up"),
            "{printed}"
        );

        Inspector::new(run.stream()).replay_to(&mut replay).unwrap();
        let replay = String::from_utf8(replay).unwrap();
        assert!(replay.contains("[2] docs/") && replay.contains("cites [99]"), "{replay}");
    }

    #[tokio::test]
    #[ignore = "downloads 6 GB"]
    async fn full_the_local_model_answers_from_the_manual() {
        let run = ask_the_manual(LocalModel::recommended()).await;
        let cites_it = run.citations().iter().any(|source| source.text.contains("128 MiB"));
        assert!(run.answer().unwrap().contains("128") && cites_it, "{:?}", with_sources(&run));
    }
}
