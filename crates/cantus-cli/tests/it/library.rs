//! Real runs to look at. They take their time on tokio's paused clock.

use std::{path::Path, time::Duration};

use cantus::{
    Agent, BoxFuture, Decision, Image, Message, Registry,
    memory::{Entry, MemoryExt, ShortTermMemory},
    model::{Deltas, Model, ModelError, Reply, Request, Usage},
    prelude::skill,
    testing::ScriptedModel,
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::sleep;

/// Text that would end a script, run one, clear a terminal and reverse a line.
pub(crate) const HOSTILE: &str = "</script><script>window.pwned=1</script><img src=x onerror=\"window.pwned=2\"><!-- run --><!--<script>\x1b[2J\u{9b}31m\u{202e}";

/// Search the catalogue.
#[skill]
async fn search_book(topic: String, #[arg(default = 5)] n: usize) -> Vec<Value> {
    sleep(Duration::from_millis(240)).await;
    let books = [
        ("三體", "劉慈欣", 2008),
        ("Solaris", "Stanisław Lem", 1961),
        ("Dune", "Frank Herbert", 1965),
    ];
    let book = |(title, author, year)| json!({"title": title, "author": author, "year": year});
    books.into_iter().filter(|_| topic == "科幻").take(n).map(book).collect()
}

/// Find a book's shelf.
#[skill]
async fn find_copy(title: String) -> Result<Value, String> {
    sleep(Duration::from_millis(if title == "三體" { 180 } else { 620 })).await;
    (title == "三體")
        .then(|| json!({"shelf": "F-12", "copies": 2}))
        .ok_or(format!("every copy of {title} is on loan"))
}

/// Read a book's reviews.
#[skill]
async fn read_reviews(title: String) -> String {
    sleep(Duration::from_millis(900)).await;
    format!("{title}: 4.4 of 5 from 1,208 readers")
}

/// Reserve a book.
#[skill]
async fn reserve(title: String) -> String {
    sleep(Duration::from_millis(310)).await;
    format!("{title} is held until Friday")
}

/// Say it back.
#[skill]
async fn echo(text: String) -> String {
    text
}

/// A script that takes time and reports tokens, as a hosted model does.
pub(crate) struct Paced(pub(crate) ScriptedModel);

impl Model for Paced {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn reply(&self, request: Request, deltas: Deltas) -> BoxFuture<'_, Result<Reply, ModelError>> {
        Box::pin(async move {
            let input = 300 + 85 * request.messages.len() as u64;
            let mut reply = self.0.reply(request, deltas).await?;
            let output = 9 + 23 * reply.parts.len() as u64;
            sleep(Duration::from_millis(input + 12 * output)).await;
            reply.usage = Some(Usage::new(input, 0, output));
            Ok(reply)
        })
    }
}

pub(crate) fn registry(skills: impl IntoIterator<Item = cantus::Skill>) -> Registry {
    let registry = Registry::new();
    skills.into_iter().for_each(|skill| registry.register(skill).unwrap());
    registry
}

/// A run with memory, a coercion, failures, a sub-agent and an approval, which `decision` settles.
pub(crate) async fn librarian(journal: &Path, decision: Decision) {
    let critic = ScriptedModel::new()
        .call("read_reviews", r#"{"title":"三體"}"#)
        .say("Readers rate it 4.4 of 5.");
    let critic = Agent::builder(Paced(critic))
        .name("critic")
        .registry(registry([read_reviews::skill()]))
        .build();
    let model = ScriptedModel::new()
        .call("search_book", r#"{"topic":"科幻","n":"3"}"#)
        .calls([
            ("find_copy", r#"{"title":"三體"}"#),
            ("find_copy", r#"{"title":"Solaris"}"#),
            ("ask_critic", r#"{"request":"Is 三體 well liked?"}"#),
        ])
        .call("reserve", r#"{"book":"三體"}"#)
        .call("reserve", r#"{"title":"三體"}"#)
        .say("《三體》、Solaris 和 Dune。《三體》在 F-12 架，已為你保留到週五。");
    let memory = ShortTermMemory::new(5);
    memory.remember(Entry::new("讀者偏好中文原著").with_id("taste")).await.unwrap();
    let skills = [
        search_book::skill(),
        find_copy::skill(),
        reserve::skill().needs_approval(),
        critic.into_skill("ask_critic", "Ask what readers think.").unwrap(),
    ];
    let agent = Agent::builder(Paced(model)).name("librarian").system("You are a librarian.");
    let agent = agent.registry(registry(skills)).memory(memory).build();
    let paused = agent.run("找 3 本科幻小說，並預約評價最好的一本").journal(journal).await.unwrap();
    let run = agent
        .resume(cantus::Journal::new(journal))
        .decide(&paused.pending()[0].id, decision)
        .await
        .unwrap();
    assert!(run.answer().is_some());
}

/// A run in which every text that a user, model or skill can write is [`HOSTILE`].
pub(crate) async fn hostile(journal: &Path) {
    let arguments = json!({"text": HOSTILE}).to_string();
    let model =
        ScriptedModel::new().calls([("echo", &*arguments), (HOSTILE, HOSTILE)]).say(HOSTILE);
    let agent = Agent::builder(model)
        .name(HOSTILE)
        .system(HOSTILE)
        .registry(registry([echo::skill()]))
        .build();
    let picture = Image::new(
        "image/svg+xml",
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="top.pwned=3"/>"#,
    );
    agent.run(Message::user(HOSTILE).with(picture)).journal(journal).await.unwrap();
}

/// A run of `steps` calls, too long for a pipe's buffer or a screen.
pub(crate) async fn long(journal: &Path, steps: u32) {
    let call = |model: ScriptedModel, step| {
        model.call("echo", &json!({"text": format!("line {step} {}", "-".repeat(300))}).to_string())
    };
    let model = (1..=steps).fold(ScriptedModel::new(), call).say("Done.");
    let agent =
        Agent::builder(model).registry(registry([echo::skill()])).max_iterations(steps + 1).build();
    // Copying a finished run into a journal spares a sync for each step.
    let run = agent.run("Count").await.unwrap();
    agent.resume(run).journal(journal).await.unwrap();
}

/// A folder with the librarian's run as `run.jsonl`.
pub(crate) async fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    librarian(&folder.path().join("run.jsonl"), Decision::Allow).await;
    folder
}

/// Writes `waiting.jsonl`, where a sub-agent's call waits, and `failed.jsonl`, where the model fails.
pub(crate) async fn troubled(folder: &Path) {
    use cantus::{
        Agent, Registry, Skill, Spec,
        model::{ModelError, ModelErrorKind},
        testing::ScriptedModel,
    };
    use serde_json::json;

    let skill = |name: &str| {
        let lines = Vec::from_iter((0..200).map(|line| format!("line {line}")));
        let result = json!({"lines": lines, "order": {"id": 1217, "path": r"C:\temp"}});
        let run = move |_, _| std::future::ready(Ok::<_, String>(result.clone()));
        Skill::from_schema(Spec::new(name, "", json!({"type": "object"})), run).unwrap()
    };
    let agent = |model, skills: Vec<Skill>| {
        let registry = Registry::new();
        registry.register_all(skills).unwrap();
        Agent::builder(model).registry(registry).build()
    };
    let clerk = agent(
        ScriptedModel::new().call("pay_the_supplier", "{}"),
        vec![skill("pay_the_supplier").needs_approval()],
    );
    let model = ScriptedModel::new()
        .calls([("read", "{}"), ("nothing", "{}")])
        .call("clerk", r#"{"request":"Pay"}"#);
    let manager = agent(model, vec![skill("read"), clerk.into_skill("clerk", "").unwrap()]);
    manager.run("Settle up").journal(folder.join("waiting.jsonl")).await.unwrap();
    let model =
        ScriptedModel::new().fail(ModelError::new(ModelErrorKind::Unavailable, "gpu-7 is down"));
    agent(model, Vec::new()).run("Hello").journal(folder.join("failed.jsonl")).await.unwrap_err();
}
