//! What takes a provider and the loop together.

use std::sync::{Arc, Mutex};

use cantus::{
    Agent, Outcome, Registry, Skill, Spec,
    model::{Anthropic, Gemini, Model, OpenAi},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::mock::{Answer, Mock};

/// An agent with the skill `search`, and the arguments that it has run with.
fn agent(model: impl Model) -> (Agent, Arc<Mutex<Vec<Value>>>) {
    let ran = Arc::new(Mutex::new(Vec::new()));
    let log = ran.clone();
    let properties = json!({ "n": { "type": "integer", "default": 5 } });
    let spec = Spec::new("search", "", json!({ "type": "object", "properties": properties }));
    let search = Skill::from_schema(spec, move |arguments, _| {
        log.lock().unwrap().push(arguments);
        async { Ok::<_, String>("found") }
    });
    let registry = Registry::new();
    registry.register(search.unwrap()).unwrap();
    (Agent::builder(model).registry(registry).system("Be brief.").build(), ran)
}

async fn playing(bodies: impl IntoIterator<Item = Value>) -> Mock {
    Mock::playing(bodies.into_iter().map(Answer::json).collect()).await
}

fn chat(message: Value) -> Value {
    json!({ "choices": [{ "message": message, "finish_reason": "stop" }] })
}

fn chat_calls(calls: &[(&str, &str)]) -> Value {
    let call = |(id, it): &(&str, &str)| json!({ "id": id, "function": { "name": "search", "arguments": it } });
    chat(json!({ "tool_calls": calls.iter().map(call).collect::<Value>() }))
}

fn message(stop_reason: &str, content: Value) -> Value {
    json!({ "content": content, "stop_reason": stop_reason })
}

#[tokio::test]
async fn an_empty_or_reused_id_is_minted_for_both_the_call_and_its_result() {
    let calls = chat_calls(&[("", "{}"), ("same", r#"{"n":1}"#), ("same", r#"{"n":2}"#)]);
    let mock = playing([calls, chat(json!({ "content": "Done." }))]).await;
    agent(OpenAi::compatible(&mock.url, "m")).0.run("Hi").await.unwrap();
    let messages = mock.requests()[1]["body"]["messages"].clone();
    let ids = [0, 1, 2].map(|at| messages[2]["tool_calls"][at]["id"].as_str().unwrap());
    assert_eq!(ids, [3, 4, 5].map(|at| messages[at]["tool_call_id"].as_str().unwrap()));
    let is_minted = |id: &str| id.len() == 9 && id.chars().all(|it| it.is_ascii_alphanumeric());
    assert!(is_minted(ids[0]) && is_minted(ids[2]) && ids[0] != ids[2], "{ids:?}");
}

#[tokio::test]
async fn a_null_from_strict_mode_means_the_default() {
    let mock =
        playing([chat_calls(&[("a", r#"{"n":null}"#)]), chat(json!({ "content": "Done." }))]).await;
    let (agent, ran) = agent(OpenAi::compatible(&mock.url, "m").with_strict(true));
    agent.run("Hi").await.unwrap();
    assert_eq!(*ran.lock().unwrap(), [json!({ "n": 5 })]);
}

#[tokio::test]
async fn calls_that_were_cut_or_refused_never_run() {
    let mock = playing([chat_calls(&[("a", "{}"), ("b", r#"{"n": 1"#)])]).await;
    let (cut, ran) = agent(OpenAi::compatible(&mock.url, "m"));
    assert_eq!(*cut.run("Hi").await.unwrap().outcome(), Outcome::Truncated);
    assert!(ran.lock().unwrap().is_empty());

    let call = json!([{ "type": "tool_use", "id": "a", "name": "search", "input": {} }]);
    let mock = playing([message("refusal", call)]).await;
    let (refused, ran) = agent(Anthropic::new("m").with_base_url(&mock.url));
    assert!(matches!(refused.run("Hi").await.unwrap().outcome(), Outcome::Refused(_)));
    assert!(ran.lock().unwrap().is_empty());
}

#[tokio::test]
async fn each_request_to_anthropic_only_adds_to_the_last() {
    let thinking = json!({ "type": "thinking", "thinking": "", "signature": "c2ln" });
    let call = json!({ "type": "tool_use", "id": "a", "name": "search", "input": { "n": "2" } });
    let searching =
        json!({ "type": "server_tool_use", "id": "s", "name": "web_search", "input": {} });
    let mock = playing([
        message("tool_use", json!([thinking, call])),
        message("pause_turn", json!([searching])),
        message("end_turn", json!([thinking, { "type": "text", "text": "Done." }])),
    ])
    .await;
    let (agent, _) = agent(Anthropic::new("m").with_base_url(&mock.url));
    let run = agent.run("Hi").await.unwrap();
    assert_eq!(run.answer(), Some("Done."));
    agent.run("More").conversation(run.conversation()).await.unwrap();

    let bodies: Vec<_> = mock.requests().iter().map(|request| request["body"].clone()).collect();
    let blocks = |body: &Value| -> Vec<Value> {
        let messages = body["messages"].as_array().unwrap().iter();
        messages.flat_map(|message| message["content"].as_array().unwrap().clone()).collect()
    };
    for pair in bodies.windows(2) {
        assert!(["system", "tools"].iter().all(|field| pair[0][field] == pair[1][field]));
        assert!(blocks(&pair[1]).starts_with(&blocks(&pair[0])));
    }
    assert_eq!(blocks(&bodies[2]).last(), Some(&searching));
    assert_eq!(blocks(&bodies[3]).iter().filter(|block| **block == thinking).count(), 2);
}

#[tokio::test]
async fn gemini_never_sees_a_minted_id() {
    let turn = |parts| json!({ "candidates": [{ "content": { "parts": parts }, "finishReason": "STOP" }] });
    let call = |n| json!({ "functionCall": { "name": "search", "args": { "n": n } } });
    let calls = json!([call(1), call(2)]);
    let mock = playing([turn(calls.clone()), turn(json!([{ "text": "Done." }]))]).await;
    agent(Gemini::new("m").with_base_url(&mock.url)).0.run("Hi").await.unwrap();
    let contents = &mock.requests()[1]["body"]["contents"];
    let found =
        json!({ "functionResponse": { "name": "search", "response": { "output": "found" } } });
    assert_eq!((&contents[1]["parts"], &contents[2]["parts"]), (&calls, &json!([found, found])));
}

#[tokio::test]
async fn a_typed_answer_uses_the_servers_structured_output() {
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    struct Count {
        books: u32,
    }
    let mock = playing([chat(json!({ "content": r#"{"books":"3"}"# }))]).await;
    let agent =
        Agent::builder(OpenAi::compatible(&mock.url, "m")).registry(Registry::new()).build();
    let run = agent.run("How many?").answer_as::<Count>().await.unwrap();
    assert_eq!(run.output::<Count>().unwrap(), Count { books: 3 });
    let format = &mock.requests()[0]["body"]["response_format"]["json_schema"];
    assert_eq!(
        (&format["strict"], &format["schema"]["required"]),
        (&json!(true), &json!(["books"]))
    );
}

#[tokio::test]
async fn no_key_reaches_a_runs_events_or_error() {
    const KEY: &str = "sk-never-shown";
    let refusal = Answer::json(json!({ "error": { "message": format!("{KEY} is revoked") } }));
    let mock = Mock::playing(vec![Answer { status: Some(401), ..refusal }]).await;
    let (agent, _) =
        agent(OpenAi::compatible(format!("{}?key={KEY}", mock.url), "m").with_key(KEY));
    let error = agent.run("Hi").await.unwrap_err();
    let told = format!("{agent:?} {error} {error:?} {}", json!(error.stream()));
    assert!(told.contains("[redacted] is revoked") && !told.contains(KEY), "{told}");
}

#[tokio::test]
async fn a_forced_call_is_not_forced_again_to_mend_an_answer() {
    let answers = ["oops", r#"{"value":1}"#].map(|text| chat(json!({ "content": text })));
    let mock = playing([chat_calls(&[("a", "{}")])].into_iter().chain(answers)).await;
    let choice = cantus::model::ToolChoice::Required;
    let (agent, _) = agent(OpenAi::compatible(&mock.url, "m").with_tool_choice(choice));
    agent.run("Hi").answer_as::<u32>().await.unwrap();
    let choices: Value =
        mock.requests().iter().map(|it| it["body"]["tool_choice"].clone()).collect();
    assert_eq!(choices, json!(["required", null, null]));
}
