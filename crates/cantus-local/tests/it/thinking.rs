use std::sync::mpsc;

use cantus_core::{
    Message, Part, Spec,
    model::{Delta, Deltas, Model, ModelErrorKind, Request},
};
use cantus_local::LocalModel;
use serde_json::json;

use crate::{
    ask, open,
    tiny::{CLOSE_CALL as CLOSE, END, OPEN_CALL as OPEN, Tiny},
};

/// A model that thinks "a" and then `next`, and answers "b". With no thought it answers "d".
fn thinker(start: &str, next: usize) -> Tiny {
    let template =
        format!("{{# <think> #}}{{% for m in messages %}}{{{{ m.content }}}}{{% endfor %}}{start}");
    let tiny = Tiny::new("llama").with_chat(&template, ["<think>", "</think>"]);
    let habits = [(OPEN, 97), (97, next), (CLOSE, 98), (98, END), (58, 100), (100, END)];
    habits.into_iter().fold(tiny, |tiny, (token, next)| tiny.with_habit(token, next))
}

/// The thoughts that are streamed, and the answer.
async fn reply(model: LocalModel, request: Request) -> [String; 2] {
    let (sender, receiver) = mpsc::channel();
    let deltas = Deltas::new(move |delta| {
        if let Delta::Reasoning(text) = delta {
            sender.send(text).unwrap();
        }
    });
    let reply = model.reply(request, deltas).await.unwrap();
    [receiver.try_iter().collect(), Part::text_of(&reply.parts)]
}

fn hello() -> Request {
    Request::new([Message::user("Hi")])
}

#[tokio::test]
async fn a_model_thinks_only_when_it_has_a_budget() {
    let folder = tempfile::tempdir().unwrap();
    let model = open(&thinker(":", CLOSE).save(folder.path()));
    assert_eq!(reply(model.clone(), hello()).await, ["", "d"]);
    assert_eq!(reply(model.with_thinking(10), hello()).await, ["a", "b"]);
}

#[tokio::test]
async fn a_thought_is_ended_at_its_budget_and_the_answer_follows() {
    let folder = tempfile::tempdir().unwrap();
    let tiny = thinker(":", 99).with_habit(99, 101).with_habit(101, 102);
    let model = open(&tiny.save(folder.path())).with_thinking(3);
    assert_eq!(reply(model.clone(), hello()).await, ["ace", "b"]);
    assert_eq!(reply(model.with_max_tokens(4), hello()).await, ["ac", "b"]);
}

#[tokio::test]
async fn a_thought_that_the_template_opens_stays_out_of_the_answer() {
    let folder = tempfile::tempdir().unwrap();
    let model = open(&thinker("<think>", CLOSE).save(folder.path()));
    assert_eq!(reply(model, hello()).await, ["a", "b"]);
}

#[tokio::test]
async fn a_typed_answer_follows_the_thought() {
    let (folder, mut request) = (tempfile::tempdir().unwrap(), hello());
    request.output =
        Some(Spec::new("answer", "", json!({"type": "object", "properties": {}})).into());
    let model = open(&thinker(":", CLOSE).save(folder.path())).with_thinking(10);
    assert_eq!(reply(model, request).await, ["a", "{}"]);
}

#[tokio::test]
async fn a_budget_is_refused_by_a_model_that_cannot_think() {
    let folder = tempfile::tempdir().unwrap();
    let tiny = Tiny::new("llama").with_chat("{{ messages[0].content }}", ["<think>", "</think>"]);
    let model = open(&tiny.save(folder.path())).with_thinking(10);
    assert_eq!(ask(&model, "Hi").await.unwrap_err().kind(), ModelErrorKind::Unsupported);
}
