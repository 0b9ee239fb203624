//! The rules that every `Model` keeps.

use std::sync::{Arc, Mutex};

use cantus::{
    Call, CallResult, Failure, Image, Message, Opaque, Part, Role, Spec,
    model::{
        Delta, Deltas, Fallback, Model, ModelError, ModelErrorKind, Reply, Request, from_name,
    },
    testing::ScriptedModel,
};
use futures_util::FutureExt;
use serde_json::{Value, json};

use super::mock::{Answer, Mock};

const QUESTION: &str = "What is the capital of France? Answer in one word.";

/// The model must be deterministic.
pub(super) async fn check(model: impl Model) {
    let name = model.name();
    assert!(name.split_once(':').is_some_and(|(a, b)| !a.is_empty() && !b.is_empty()), "{name}");
    assert_ne!(model.context_size(), Some(0), "{name}");

    let answer = turn(&model, Request::new([QUESTION.into()])).await.unwrap();
    let answer = Part::text_of(&answer.parts);
    assert!(answer.contains("Paris"), "{name} said {answer:?}");

    // Neither a dropped turn, nor a turn beside it, nor the lack of a watcher changes an answer.
    let unwatched = || model.reply(Request::new([QUESTION.into()]), Deltas::default());
    drop(unwatched().now_or_never());
    let (first, second) = tokio::join!(unwatched(), unwatched());
    for reply in [first, second] {
        assert_eq!(Part::text_of(&reply.unwrap().parts), answer, "{name}");
    }

    turn(&model, untidy_history()).await.unwrap();

    let picture = Message::user(QUESTION).with(Image::new("image/png", b"\x89PNG"));
    if let Err(error) = turn(&model, Request::new([picture])).await {
        assert_eq!(error.kind(), ModelErrorKind::Unsupported, "{name}: {error}");
    }
}

/// Takes a turn, and checks what holds for any reply.
async fn turn(model: &impl Model, request: Request) -> Result<Reply, ModelError> {
    let shown = Arc::new(Mutex::new(String::new()));
    let watcher = shown.clone();
    let deltas = Deltas::new(move |delta| {
        if let Delta::Text(text) = delta {
            watcher.lock().unwrap().push_str(&text);
        }
    });
    let reply = model.reply(request.clone(), deltas).await?;
    let name = model.name();
    assert_eq!(*shown.lock().unwrap(), Part::text_of(&reply.parts), "{name}");
    assert!(!reply.parts.is_empty(), "{name}");
    for part in &reply.parts {
        match part {
            Part::Text(text) => assert!(!text.is_empty(), "{name}"),
            Part::Call(call) => {
                assert!(request.skills.iter().any(|it| it.name == call.name), "{name}")
            }
            Part::Opaque(_) => {}
            other => panic!("{name} sent {other:?}"),
        }
    }
    assert!(reply.usage.is_none_or(|it| it.input > 0 && it.cached <= it.input && it.output > 0));
    assert_eq!(serde_json::from_value::<Reply>(json!(reply)).unwrap(), reply, "{name}");
    Ok(reply)
}

/// All that a real run may hold: recalled text, another provider's data, a name that providers
/// refuse, parallel calls, malformed arguments and a failure.
fn untidy_history() -> Request {
    let good = Call::new("aaaaaaaaa", "atlas.find", r#"{"country": "法國"}"#);
    let bad = Call::new("bbbbbbbbb", "atlas.find", "{oops");
    let foreign = Opaque::new("elsewhere", json!({ "item": { "type": "unheard_of" } }));
    let results = [
        CallResult::ok(&good, [Part::Json(json!({ "capital": "Paris 🗼" }))]),
        CallResult::failed(&bad, Failure::Arguments, "That is not JSON."),
    ];
    let mut request = Request::new([
        Message::new(
            Role::User,
            [Part::Recalled("I like maps.".into()), Part::Text(QUESTION.into())],
        ),
        Message::new(Role::Assistant, [Part::Opaque(foreign), Part::Call(good), Part::Call(bad)]),
        Message::new(Role::Skill, results.map(Part::Result)),
    ]);
    let country = json!({ "type": "object", "properties": { "country": { "enum": ["法國"] } } });
    request.system = "Be brief.".into();
    request.skills = [Arc::new(Spec::new("atlas.find", "Finds a capital.", country))].into();
    request
}

fn scripted() -> ScriptedModel {
    ScriptedModel::new().otherwise(|_| Reply::new([Part::Text("It is Paris.".into())]))
}

/// Streams "It is Paris." in the format that the request's path asks for.
pub(super) fn paris(request: &Value) -> Answer {
    let target = request["target"].as_str().unwrap();
    let pieces = |event: fn(&str) -> Value| ["It is ", "Paris."].map(event).to_vec();
    let events = if target.contains("/messages") {
        let delta = |it: &str| json!({ "type": "content_block_delta", "delta": { "type": "text_delta", "text": it } });
        let start = json!({ "type": "content_block_start", "content_block": { "type": "text" } });
        let end = json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" } });
        [vec![start], pieces(delta), vec![end]]
    } else if target.contains("/responses") {
        let delta = |it: &str| json!({ "type": "response.output_text.delta", "delta": it });
        let message = json!({ "type": "message", "content": [{ "text": "It is Paris." }] });
        let end = json!({ "type": "response.completed", "response": { "output": [message] } });
        [Vec::new(), pieces(delta), vec![end]]
    } else if target.contains("/models/") {
        let delta =
            |it: &str| json!({ "candidates": [{ "content": { "parts": [{ "text": it }] } }] });
        [Vec::new(), pieces(delta), vec![json!({ "candidates": [{ "finishReason": "STOP" }] })]]
    } else {
        let delta = |it: &str| json!({ "choices": [{ "delta": { "content": it } }] });
        [Vec::new(), pieces(delta), vec![json!({ "choices": [{ "finish_reason": "stop" }] })]]
    };
    Answer { events: events.concat(), ..Answer::default() }
}

#[tokio::test]
async fn the_scripted_model() {
    check(scripted()).await;
}

#[tokio::test]
async fn every_provider() {
    let mock = Mock::new(|_, request| paris(request)).await;
    for provider in ["openai", "openai-responses", "azure", "ollama", "anthropic", "gemini"] {
        check(from_name(&format!("{provider}:m"), Some(&mock.url)).unwrap()).await;
    }
}

#[tokio::test]
async fn a_fallback_in_use() {
    let down = Mock::playing(vec![Answer { status: Some(402), ..Answer::default() }]).await;
    check(Fallback::new(from_name("openai:m", Some(&down.url)).unwrap(), scripted())).await;
    assert!(!down.requests().is_empty());
}

#[cfg(feature = "local")]
#[tokio::test]
async fn the_local_model() {
    check(from_name("local:HuggingFaceTB/SmolLM2-135M-Instruct", None).unwrap()).await;
}
