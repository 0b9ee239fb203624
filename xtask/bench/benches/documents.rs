//! How often an answer reaches the model from the set that `--data` names, or with no set, the
//! time to sync a folder that has not changed.

use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use cantus::{Agent, Part, documents::Documents, memory::Bm25Memory, testing::ScriptedModel};
use cantus_bench::{Options, Target, median, read_cases, spread};
use serde::Deserialize;

#[derive(Deserialize)]
struct Question {
    text: String,
    answer: String,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::from_args();
    match &options.data {
        Some(set) => answers_shown(&options, set).await,
        None => unchanged_sync(&options).await,
    }
}

async fn answers_shown(options: &Options, set: &Path) -> Result<()> {
    let documents = Documents::new(Bm25Memory::new());
    eprintln!("{}", documents.sync_folder(set.join("files")).await?);
    let questions: Vec<Question> = read_cases(&set.join("questions.jsonl"))?;
    let (questions, mut shown) = (spread(questions, options.limit.unwrap_or(usize::MAX)), 0);
    for Question { text, answer } in &questions {
        let model = ScriptedModel::new().say("Yes.");
        Agent::builder(model.clone()).knowledge(documents.clone()).build().run(text).await?;
        let request = model.requests().pop().context("the model was not asked")?;
        let blocks = request.messages.iter().flat_map(|message| &message.parts);
        let lines = blocks
            .flat_map(|part| if let Part::Recalled(it) = part { it.lines() } else { "".lines() });
        // An answer such as "1" must not count for being in a source's number or place.
        shown +=
            usize::from(lines.filter(|line| !line.starts_with('[')).any(|it| it.contains(answer)));
    }
    let case = format!("the answer is in the prompt: {shown} of {}", questions.len());
    options.report_against(
        &case,
        shown as f64 / questions.len() as f64,
        "share",
        Target::AtLeast(0.95),
    );
    Ok(())
}

async fn unchanged_sync(options: &Options) -> Result<()> {
    let (count, temporary) = (options.limit.unwrap_or(10_000), tempfile::tempdir()?);
    let root = temporary.path().join("docs");
    for n in 0..count {
        let folder = root.join((n / 100).to_string());
        fs::create_dir_all(&folder)?;
        fs::write(
            folder.join(format!("{n}.md")),
            format!("# Part {n}\nTea is green.\n").repeat(3),
        )?;
    }
    // A file that is only just written is read at every sync.
    tokio::time::sleep(Duration::from_secs(3)).await;
    let on_disk = Bm25Memory::open(temporary.path().join("documents.db"))?;
    for (place, memory) in [("in RAM", Bm25Memory::new()), ("in SQLite", on_disk)] {
        let (documents, mut rounds) = (Documents::new(memory), Vec::new());
        documents.sync_folder(&root).await?;
        for _ in 0..15 {
            let start = Instant::now();
            ensure!(walk(&root)? == count);
            let bare = start.elapsed().as_secs_f64();
            ensure!(documents.sync_folder(&root).await?.unchanged == count);
            rounds.push((start.elapsed().as_secs_f64() - bare, bare));
        }
        let case = |what| format!("{count} unchanged files, {place}: {what}");
        options.report(&case("sync"), 1e3 * median(rounds.iter().map(|it| it.0)), "ms");
        options.report(&case("bare walk"), 1e3 * median(rounds.iter().map(|it| it.1)), "ms");
        let ratio = median(rounds.iter().map(|(sync, bare)| sync / bare));
        options.report_against(&case("ratio"), ratio, "x", Target::AtMost(3.0));
    }
    Ok(())
}

/// Counts the files, and asks for each one's size and times.
fn walk(folder: &Path) -> Result<usize> {
    let count = |entry: std::io::Result<fs::DirEntry>| {
        let entry = entry?;
        if entry.metadata()?.is_dir() { walk(&entry.path()) } else { Ok(1) }
    };
    fs::read_dir(folder)?.map(count).sum()
}
