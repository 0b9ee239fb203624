//! Several methods of one struct as skills, and the options that only an agent shows.

use std::{
    fmt::Display,
    sync::{Arc, Mutex},
};

use framework::{Outcome, prelude::*, testing::ScriptedModel};

use crate::call;

#[derive(Default)]
struct Notes(Mutex<String>);

#[skill]
impl Notes {
    /// Read the notes.
    #[skill(polling)]
    fn read(&self) -> String {
        self.text()
    }

    /// Add to the notes.
    ///
    /// Args:
    ///     more: What to add.
    #[framework::skill(name = "add", sequential, idempotent)]
    async fn append(&self, more: &str, #[arg(default = 1)] times: usize) {
        let before = self.text();
        // Without `sequential`, the turn's other call would read the notes here.
        tokio::task::yield_now().await;
        *self.0.lock().unwrap() = before + &more.repeat(times);
    }

    #[cfg(not(test))]
    #[skill]
    fn mode(&self, absent: NoSuchType) {}

    #[cfg(test)]
    #[framework::debug]
    #[skill]
    fn mode(&self) -> usize {
        self.text().len()
    }

    fn text(&self) -> String {
        self.0.lock().unwrap().clone()
    }
}

struct Label<T>(T);

#[skill]
impl<T: Display + Send + Sync + 'static> Label<T> {
    #[skill]
    fn run(&self) -> String {
        self.0.to_string()
    }
}

fn agent(model: ScriptedModel, skills: impl IntoIterator<Item = Skill>) -> Agent {
    let registry = Registry::new();
    registry.register_all(skills).unwrap();
    Agent::builder(model).registry(registry).max_repeats(2).build()
}

#[tokio::test]
async fn marked_methods_are_skills_that_share_their_value() {
    let [read, add, mode] = Notes::default().skills();
    assert_eq!([read.name(), add.name(), mode.name()], ["read", "add", "mode"]);
    assert_eq!(add.spec().description, "Add to the notes.");
    assert_eq!(add.spec().args_schema["properties"]["more"]["description"], "What to add.");
    assert!(add.is_idempotent() && !read.is_idempotent());
    _ = call(add, r#"{"more":"la","times":2}"#).await.unwrap();
    assert_eq!(call(read, "{}").await.unwrap(), "lala");
    assert!(get_registry().call("read", "{}").await.is_err());
}

#[tokio::test]
async fn a_generic_type_gives_skills_and_a_marked_run_is_one_like_any_other() {
    let [run] = Arc::new(Label(7)).shared_skills();
    assert_eq!(run.name(), "run");
    assert_eq!(call(run, "{}").await.unwrap(), "7");
}

#[tokio::test]
async fn sequential_calls_lose_no_edit_and_the_caller_keeps_the_state() {
    let notes = Arc::new(Notes::default());
    let edits = [("add", r#"{"more":"a"}"#), ("add", r#"{"more":"b"}"#)];
    let agent = agent(ScriptedModel::new().calls(edits).say("Done."), notes.shared_skills());
    assert_eq!(agent.run("Write").await.unwrap().answer(), Some("Done."));
    assert_eq!(notes.text(), "ab");
}

#[tokio::test]
async fn only_a_polling_skill_may_repeat() {
    for (name, may_repeat) in [("read", true), ("run", false)] {
        let model = (0..4).fold(ScriptedModel::new(), |model, _| model.call(name, "{}"));
        let skills =
            Notes::default().skills().into_iter().chain(Arc::new(Label(7)).shared_skills());
        let run = agent(model.say("Done."), skills).run("Wait").await.unwrap();
        assert_eq!(matches!(run.outcome(), Outcome::Repeating), !may_repeat, "{name}");
    }
}
