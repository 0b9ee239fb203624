use cantus_core::{
    Agent, Part, Registry,
    memory::{Memory, MemoryExt},
    model::{Reply, Request},
    testing::ScriptedModel,
};
use cantus_memory::Bm25Memory;

use crate::support::{all, child, entry, role};

/// Answers with what the last message brought it, apart from the user's own words.
fn parrot(request: &Request) -> Reply {
    let parts = request.messages.last().unwrap().parts.iter();
    let heard = parts.filter_map(|part| match part {
        Part::Recalled(notes) => Some(notes.clone()),
        Part::Result(result) => Some(result.text()),
        _ => None,
    });
    Reply::new([Part::Text(format!("Heard: {}", heard.collect::<String>()))])
}

/// What the skill `name` gives when a run in `scope` calls it.
async fn call(memory: impl Memory, scope: &str, name: &str, arguments: &str) -> String {
    let registry = Registry::new();
    for skill in cantus_memory::skills(memory).unwrap() {
        registry.register(skill).unwrap();
    }
    let model = ScriptedModel::new().call(name, arguments).otherwise(parrot);
    let agent = Agent::builder(model).registry(registry).build();
    agent.run("Go on.").scope(scope).await.unwrap().answer().unwrap().to_owned()
}

#[tokio::test]
async fn memory_as_skills_stays_in_the_runs_scope() {
    let memory = Bm25Memory::new();
    memory.remember(entry("t", "Tom drinks tea").with_scope("tom")).await.unwrap();
    let call = async |scope, name, arguments| call(memory.clone(), scope, name, arguments).await;

    call("mei", "remember", r#"{"text": "Mei drinks coffee"}"#).await;
    let recalled = call("mei", "recall", r#"{"query": "drinks"}"#).await;
    assert!(recalled.contains("coffee") && !recalled.contains("Tom"), "{recalled}");
    assert!(!call("mei", "recall", r#"{"query": "tea", "scope": "tom"}"#).await.contains("Tom"));

    assert_eq!(call("mei", "forget", r#"{"id": "t"}"#).await, "Heard: No saved fact has that id.");
    assert_eq!(call("tom", "forget", r#"{"id": "t"}"#).await, "Heard: Deleted.");
    assert_eq!(all(&memory).await.len(), 1);
}

#[tokio::test]
async fn a_second_process_answers_from_what_the_first_was_told() {
    let ask = async |path: &str, scope, question| {
        let model = ScriptedModel::new().otherwise(parrot);
        let agent = Agent::builder(model).memory(Bm25Memory::open(path).unwrap()).build();
        agent.run(question).scope(scope).await.unwrap().answer().unwrap().to_owned()
    };
    if let Some(path) = role() {
        return assert_eq!(ask(&path, "mei", "我對花生過敏").await, "Heard: ");
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("memory.db").display().to_string();
    let mut first = child("agent::a_second_process_answers_from_what_the_first_was_told", &path);
    assert!(first.output().unwrap().status.success());
    assert!(ask(&path, "mei", "我對什麼過敏？").await.contains("花生"));
    assert_eq!(ask(&path, "tom", "我對什麼過敏？").await, "Heard: ");
}
