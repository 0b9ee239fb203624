//! What the cases cannot show: the order of a body's keys, and OpenAI's own host.

use std::sync::Arc;

use cantus_core::{
    Skill,
    model::{Deltas, Model, Request},
};
use cantus_providers::{Anthropic, Gemini, OpenAi};
use serde_json::json;

use crate::{
    case::greeting,
    mock::{Answer, Mock},
};

fn request() -> Request {
    let solve = Skill::builder("solve").param("working").param("hint").param("answer");
    let solve = solve.build(|_: String, _: Option<String>, answer: u32| answer).unwrap();
    let mut request = Request::new(["Hi".into()]);
    request.skills = Arc::new([solve.spec().clone()]);
    request
}

#[tokio::test]
async fn properties_go_out_in_their_declared_order() {
    for api in ["chat", "responses", "anthropic", "gemini"] {
        let mock = Mock::playing(vec![greeting(api)]).await;
        let model: Box<dyn Model> = match api {
            "chat" => Box::new(OpenAi::compatible(&mock.url, "m").with_strict(true)),
            "responses" => Box::new(OpenAi::compatible(&mock.url, "m").with_responses_api()),
            "anthropic" => Box::new(Anthropic::new("m").with_base_url(&mock.url).with_key("k")),
            _ => Box::new(Gemini::new("m").with_base_url(&mock.url).with_key("k")),
        };
        model.reply(request(), Deltas::default()).await.unwrap();
        let sent = mock.requests()[0]["text"].as_str().unwrap().to_owned();
        let places =
            [r#""working":"#, r#""hint":"#, r#""answer":"#].map(|key| sent.find(key).unwrap());
        assert!(places.is_sorted() && !sent.contains("x-cantus"), "{sent}");
    }
}

#[tokio::test]
async fn openais_own_host_gets_responses_when_it_asks_unless_the_program_sets_fields() {
    for has_own_field in [false, true] {
        // The mock is the proxy, so nothing leaves this machine.
        let mock = Mock::new(|_, request| match request["target"].as_str().unwrap() {
            target if target.ends_with("/responses") => greeting("responses"),
            _ if request["body"]["reasoning_effort"] == "none" => greeting("chat"),
            _ => Answer {
                status: Some(400),
                ..Answer::json(json!({ "error": "Use /v1/responses." }))
            },
        });
        let mock = mock.await;
        let mut model = OpenAi::new("m")
            .with_key("k")
            .with_proxy(&mock.url)
            .with_base_url("http://api.openai.com");
        if has_own_field {
            model = model.with_body_field("seed", 7);
        }
        for _ in 0..2 {
            model.reply(request(), Deltas::default()).await.unwrap();
        }
        let to_responses = mock.requests().into_iter().map(|it| it["body"]["input"].is_array());
        assert_eq!(Vec::from_iter(to_responses), [false, !has_own_field, !has_own_field]);
    }
}
