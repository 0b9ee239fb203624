use std::net::Ipv4Addr;

use cantus_core::{Outcome, OutputError};
use schemars::JsonSchema;
use serde::Deserialize;

use super::*;

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Book {
    title: String,
    year: u16,
}

#[tokio::test]
async fn an_answer_is_coerced_and_a_wrong_one_goes_back_to_be_mended() {
    let model = ScriptedModel::new()
        .say(r#"{"title":"三體"}"#)
        .say("```json\n{\"title\":\"三體\",\"year\":\"2008\"}\n```");
    let run = agent(&model, []).run("Name a book").answer_as::<Book>().await.unwrap();

    assert_eq!(run.output::<Book>().unwrap(), Book { title: "三體".into(), year: 2008 });
    let requests = model.requests();
    assert!(requests[0].system.contains("year") && requests[0].output.is_some());
    assert!(requests[1].messages[2].text().contains("year"));
    assert!(matches!(run.output::<Vec<u8>>(), Err(OutputError::OtherType(_))));
}

#[tokio::test]
async fn a_type_that_is_no_object_is_wrapped_and_its_own_errors_go_back() {
    let model =
        ScriptedModel::new().say(r#"{"value":["1.2.3"]}"#).say(r#"{"value":["192.0.2.1"]}"#);
    let run = agent(&model, []).run("List them").answer_as::<Vec<Ipv4Addr>>().await.unwrap();
    assert_eq!(run.output::<Vec<Ipv4Addr>>().unwrap(), [Ipv4Addr::new(192, 0, 2, 1)]);
    assert_eq!(model.requests()[0].output.as_ref().unwrap().args_schema["type"], "object");
}

#[tokio::test]
async fn a_model_that_keeps_missing_the_type_ends_the_run() {
    let model = ScriptedModel::new().otherwise(|_| say("Dune, I think."));
    let run = agent(&model, []).run("Name a book").answer_as::<Book>().await.unwrap();
    assert!(matches!(run.output::<Book>(), Err(OutputError::NoAnswer(Outcome::InvalidOutput(_)))));
    assert_eq!(model.requests().len(), 3);
}

#[tokio::test]
async fn a_resumed_run_holds_the_answer_to_its_recorded_schema() {
    let model = ScriptedModel::new().say("{}").say("{}").say(r#"{"title":"Dune","year":1965}"#);
    let agent = agent(&model, []);
    let run = agent.run("Name a book").answer_as::<Book>().max_iterations(1).await.unwrap();
    let run = agent.resume(stored(run.stream())).max_iterations(5).await.unwrap();
    assert_eq!(run.output::<Book>().unwrap().year, 1965);
}

#[tokio::test]
async fn a_list_is_taken_without_its_wrapper() {
    let model = ScriptedModel::new().say(r#"[1, "2"]"#);
    let run = agent(&model, []).run("List them").answer_as::<Vec<u32>>().await.unwrap();
    assert_eq!(run.output::<Vec<u32>>().unwrap(), [1, 2]);
}

#[tokio::test]
async fn a_resumed_run_takes_a_list_without_its_wrapper_too() {
    let agent = agent(&ScriptedModel::new().say("[1, 2]"), []);
    let run = agent.run("List them").answer_as::<Vec<u32>>().max_iterations(0).await.unwrap();
    let run = agent.resume(stored(run.stream())).max_iterations(1).await.unwrap();
    assert_eq!(run.output::<Vec<u32>>().unwrap(), [1, 2]);
}

#[tokio::test]
async fn an_answer_amid_other_text_is_read_at_the_first_request() {
    for text in [
        "<think>Not [1].</think>[6, 7]",
        "Here:\n```json\n[6, 7]\n```\nEnjoy.",
        "```\n{\"value\": [6, 7]}\n```",
    ] {
        let run = agent(&ScriptedModel::new().say(text), []).run("go").answer_as::<Vec<u8>>().await;
        assert_eq!(run.unwrap().output::<Vec<u8>>().unwrap(), [6, 7], "{text}");
    }
}

#[tokio::test]
async fn the_model_is_shown_an_answers_fields_in_their_declared_order() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Worked {
        #[expect(dead_code)]
        reasoning: Option<String>,
        answer: u8,
    }
    let model = ScriptedModel::new().say(r#"{"answer":42}"#);
    let run = agent(&model, []).run("go").answer_as::<Worked>().await.unwrap();
    assert_eq!(run.output::<Worked>().unwrap().answer, 42);
    let request = &model.requests()[0];
    for text in [request.system.to_string(), request.output.as_ref().unwrap().schema_text()] {
        assert!(
            text.find(r#""reasoning":"#).unwrap() < text.find(r#""answer":"#).unwrap(),
            "{text}"
        );
    }
}
