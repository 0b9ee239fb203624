use std::sync::{Arc, Mutex};

use cantus_core::{
    Message,
    model::{Deltas, Model, Request},
};
use cantus_local::LocalModel;

use crate::{answer, open, tiny::Tiny};

#[tokio::test]
async fn concurrent_requests_get_the_replies_of_lone_ones() {
    let folder = tempfile::tempdir().unwrap();
    let path = Tiny::new("qwen2").save(folder.path());
    let long = "A long prompt. ".repeat(30);
    let questions = ["One", "One more", "兩本書", &long, "One", "Last"].map(String::from);
    for temperature in [0.0, 1.0] {
        let open = || open(&path).with_temperature(temperature).with_seed(1);
        let shared = open().with_threads(2);
        let spawn = |question: String| {
            let model = shared.clone();
            tokio::spawn(async move { answer(&model, &question).await })
        };
        for (task, question) in questions.clone().map(spawn).into_iter().zip(&questions) {
            assert_eq!(task.await.unwrap(), answer(&open().with_draft_tokens(0), question).await);
        }
    }
}

/// Sends `questions` at once, and tells whose each streamed token was.
async fn order_of_tokens(model: &LocalModel, questions: [&str; 3]) -> Vec<usize> {
    model.load().await.unwrap();
    let order = Arc::new(Mutex::new(Vec::new()));
    let ask = |index: usize| {
        let order = order.clone();
        let deltas = Deltas::new(move |_| order.lock().unwrap().push(index));
        model.reply(Request::new([Message::user(questions[index])]), deltas)
    };
    tokio::try_join!(ask(0), ask(1), ask(2)).unwrap();
    order.lock().unwrap().clone()
}

/// It says "a:" for ever.
fn chatterbox(folder: &tempfile::TempDir) -> LocalModel {
    let tiny = Tiny::new("llama").with_habit(58, 97).with_habit(97, 58);
    open(&tiny.save(folder.path())).with_draft_tokens(0)
}

#[tokio::test]
async fn requests_past_the_limit_wait_their_turn() {
    let folder = tempfile::tempdir().unwrap();
    let model = chatterbox(&folder).with_concurrency(1).with_max_tokens(50);
    let order = order_of_tokens(&model, ["One", "Two", "Three"]).await;
    assert_eq!(order, [[0; 50], [1; 50], [2; 50]].concat());
}

#[tokio::test]
async fn a_long_prompt_does_not_hold_up_later_requests() {
    let folder = tempfile::tempdir().unwrap();
    let model = chatterbox(&folder).with_max_tokens(4);
    let order = order_of_tokens(&model, [&"long ".repeat(700), "Two", "Three"]).await;
    assert_eq!(order[8..], [0; 4], "{order:?}");
}
