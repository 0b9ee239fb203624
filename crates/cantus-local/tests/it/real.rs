//! Real weights, through the agent's loop.

use std::{convert::Infallible, sync::mpsc};

use cantus_core::{
    Agent, Message, Part, Registry, Run, Skill, Spec,
    model::{Delta, Deltas, Model, Request},
};
use cantus_local::{LocalModel, Prompting};
use serde_json::{Value, json};

fn skill(name: &str, description: &str, parameter: &str, result: Value) -> Skill {
    let schema = json!({
        "type": "object", "properties": {parameter: {"type": "string"}}, "required": [parameter],
    });
    let run = move |_, _| std::future::ready(Ok::<_, Infallible>(result.clone()));
    Skill::from_schema(Spec::new(name, description, schema), run).unwrap()
}

fn agent(model: LocalModel, skills: impl IntoIterator<Item = Skill>) -> Agent {
    let registry = Registry::new();
    skills.into_iter().for_each(|skill| registry.register(skill).unwrap());
    Agent::builder(model.with_max_tokens(80)).registry(registry).build()
}

fn weather() -> Skill {
    skill("get_weather", "Get the weather in a city.", "city", json!({"celsius": 23}))
}

fn calls(run: &Run) -> Vec<String> {
    let conversation = run.conversation();
    let calls = conversation.messages().iter().flat_map(|message| message.calls());
    calls.map(|call| format!("{} {}", call.name, call.arguments)).collect()
}

#[tokio::test]
async fn the_135m_model_calls_a_skill_and_then_answers() {
    // It had no training in when to call, so it is told to. One thread suits a busy machine.
    let model = LocalModel::from_hub("HuggingFaceTB/SmolLM2-135M-Instruct").with_threads(1);
    let agent = agent(model.with_call_bias(f32::INFINITY), [weather()]);
    let run = agent.run("What is the weather in Paris?").await.unwrap();
    assert_eq!(calls(&run)[0], r#"get_weather {"city": "Paris"}"#);
    assert_eq!(run.conversation().messages()[2].results().next().unwrap().failure, None);
    // A model this small keeps to the subject, but not to the result, and may ramble on.
    let answer = run.conversation().messages()[3].text();
    assert!(answer.contains("Paris"), "{answer}");
}

#[tokio::test]
#[ignore = "downloads the 1.7B model"]
async fn full_the_default_model_chains_calls_follows_up_and_leaves_small_talk_alone() {
    let home = skill("find_home", "Find the city where a person lives.", "name", json!("Oslo"));
    let agent = agent(LocalModel::new(), [weather(), home]);

    let run = agent.run("Find where Mina lives and tell me the weather there.").await.unwrap();
    assert_eq!(calls(&run), [r#"find_home {"name": "Mina"}"#, r#"get_weather {"city": "Oslo"}"#]);
    assert!(run.answer().unwrap().contains("23"), "{:?}", run.answer());

    let run = agent.run("And the weather in Lima?").conversation(run.conversation()).await.unwrap();
    assert_eq!(calls(&run)[2..], [r#"get_weather {"city": "Lima"}"#]);

    let run = agent.run("Good morning, nice to meet you!").await.unwrap();
    assert_eq!((calls(&run), run.answer().is_some()), (vec![], true));
}

#[tokio::test]
#[ignore = "downloads the 1.7B model"]
async fn full_a_second_call_takes_its_value_from_the_result_or_the_request() {
    let skills = [
        weather(),
        skill("find_hotels", "Find hotels in a place.", "location", json!({"hotels": 4})),
        skill("get_capital", "Get the capital of a country.", "country", json!("Lima")),
    ];
    let agent = agent(LocalModel::new(), skills);
    let [weather, hotels] =
        [r#"get_weather {"city": "Lima"}"#, r#"find_hotels {"location": "Lima"}"#];
    let capital = r#"get_capital {"country": "Peru"}"#;
    for (request, expected) in [
        ("Get the capital of Peru, then find hotels there.", [capital, hotels]),
        ("What is the capital of Peru, and how is the weather there?", [capital, weather]),
        ("Get the weather in Lima and find hotels there.", [weather, hotels]),
        ("Find hotels in Lima. What is the weather in Lima?", [hotels, weather]),
        ("What are the weather and the hotels like in Lima?", [weather, hotels]),
    ] {
        assert_eq!(calls(&agent.run(request).await.unwrap()), expected, "{request}");
    }
}

#[tokio::test]
#[ignore = "downloads two models"]
async fn full_smollm3_and_granite_call_in_their_own_formats_and_answer_from_the_result() {
    for id in ["HuggingFaceTB/SmolLM3-3B", "ibm-granite/granite-3.3-2b-instruct"] {
        let gguf = xtask::llama_cpp::gguf(id, "Q8_0").unwrap();
        for model in [LocalModel::from_hub(id), LocalModel::from_path(gguf)] {
            let agent = agent(model.with_prompting(Prompting::Native), [weather()]);
            let run = agent.run("What is the weather in Paris?").await.unwrap();
            assert_eq!(calls(&run), [r#"get_weather {"city": "Paris"}"#], "{id}");
            assert!(run.answer().unwrap().contains("23"), "{id}: {:?}", run.answer());
        }
    }
}

#[tokio::test]
#[ignore = "downloads SmolLM3"]
async fn full_smollm3_thinks_within_its_budget_and_then_answers() {
    let model = LocalModel::from_hub("HuggingFaceTB/SmolLM3-3B").with_thinking(24);
    let (sender, receiver) = mpsc::channel();
    let deltas = Deltas::new(move |delta| sender.send(delta).unwrap());
    let mut request = Request::new([Message::user("What is 17 + 25?")]);
    request.system = "Answer in one short sentence.".into();
    let reply = model.with_max_tokens(120).reply(request, deltas).await.unwrap();
    let thoughts = receiver.try_iter().filter(|delta| matches!(delta, Delta::Reasoning(_)));
    assert!((10..=24).contains(&thoughts.count()));
    let answer = Part::text_of(&reply.parts);
    assert!(answer.contains("42") && !answer.contains("think>"), "{answer}");
}
