//! A real server: llama.cpp's, with SmolLM2-135M.

use std::{
    path::PathBuf,
    process::{Command, Stdio},
    sync::LazyLock,
    time::Duration,
};

use cantus::{
    Agent, Call, Part, Registry, Skill, Spec,
    memory::{Embed, OpenAiEmbedder, Purpose},
    model::{Anthropic, Deltas, Model, ModelErrorKind, OpenAi, Reply, Request},
    testing::ScriptedModel,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::process::Child;

use super::contract;

/// Tests run side by side, and only the first converts the weights.
static WEIGHTS: LazyLock<PathBuf> = LazyLock::new(weights);

fn weights() -> PathBuf {
    let path = xtask::tools().join("smollm2-135m-bf16.gguf");
    if !path.exists() {
        let python = xtask::pip_install("gguf-converter", &["gguf", "numpy", "huggingface_hub"]);
        let mut convert = Command::new(python.unwrap().join("python"));
        convert.arg(xtask::root().join("xtask/peers/to_gguf.py"));
        xtask::run(convert.args(["HuggingFaceTB/SmolLM2-135M-Instruct", "BF16"]).arg(&path))
            .unwrap();
    }
    path
}

/// The server, which is killed when it is dropped, and its URL.
async fn start(arguments: &[&str]) -> (Child, String) {
    let bin = xtask::conda_install("llama-cpp", &["llama.cpp=9222"]).unwrap();
    let port = xtask::free_port().unwrap();
    let mut server = tokio::process::Command::new(bin.join("llama-server"));
    server.arg("--model").arg(&*WEIGHTS).args(["--host", "127.0.0.1", "--port", &port.to_string()]);
    server.args(["--threads", "1", "--ctx-size", "1024", "--parallel", "1", "--jinja"]);
    server.arg("--chat-template-file").arg(xtask::root().join("xtask/peers/smollm2-tools.jinja"));
    server.args(arguments).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
    let mut server = server.spawn().unwrap();
    let url = format!("http://127.0.0.1:{port}");
    let probe = OpenAiEmbedder::compatible(&url, "m").with_retries(0);
    for _ in 0..600 {
        assert_eq!(server.try_wait().unwrap(), None, "llama-server exited");
        let answer = probe.embed(vec!["Hi".into()], Purpose::Query).await;
        let is_early =
            |error: String| error.contains("cannot connect") || error.contains("Loading");
        if !answer.is_err_and(|error| is_early(error.to_string())) {
            return (server, url);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    panic!("llama-server did not start in a minute");
}

fn library() -> Registry {
    let topic = json!({ "topic": { "type": "string", "enum": ["tides", "stars", "bees"] } });
    let schema = json!({ "type": "object", "properties": topic, "required": ["topic"] });
    let search =
        Skill::from_schema(Spec::new("search_book", "Search.", schema), async |it: Value, _| {
            match it["topic"].as_str() {
                Some("stars") => Ok("Cosmos"),
                Some("bees") => Ok("The Hive"),
                Some("tides") => Ok("The Sea Around Us"),
                _ => Err("no such topic"),
            }
        });
    let registry = Registry::new();
    registry.register(search.unwrap()).unwrap();
    registry
}

/// The title is nowhere in the prompt, so only a call and its result can lead to it.
async fn completes_a_run(model: impl Model) {
    // A model this small calls a skill only after it has seen that done.
    let mut conversation = cantus::Conversation::new();
    for (topic, title) in [("stars", "Cosmos"), ("bees", "The Hive")] {
        let call = Call::new(topic, "search_book", format!(r#"{{"topic": "{topic}"}}"#));
        let example = ScriptedModel::new().then(Reply::new([Part::Call(call)]));
        let agent =
            Agent::builder(example.say(format!("I found {title}."))).registry(library()).build();
        let run = agent.run(format!("Search for {topic}.")).conversation(conversation).await;
        conversation = run.unwrap().conversation();
    }
    let agent = Agent::builder(model).registry(library()).build();
    let run = agent.run("Search for tides.").conversation(conversation).await.unwrap();
    assert!(run.answer().is_some_and(|answer| answer.contains("The Sea Around Us")), "{run:#?}");
    assert!(run.usage().cached > 0 && run.usage().output > 0, "{:?}", run.usage());
}

async fn refuses_a_prompt_past_its_context(model: impl Model) {
    let error = model.reply(Request::new(["a b ".repeat(1000).into()]), Deltas::default()).await;
    assert_eq!(error.unwrap_err().kind(), ModelErrorKind::ContextTooLong);
}

#[tokio::test]
#[ignore = "installs and starts llama-server"]
async fn runs_complete_through_each_api_streamed_and_not() {
    let (_server, url) = start(&[]).await;
    macro_rules! check {
        ($new:expr) => {
            for streaming in [true, false] {
                let model =
                    $new.with_streaming(streaming).with_temperature(0.0).with_max_tokens(48);
                completes_a_run(model.clone()).await;
                refuses_a_prompt_past_its_context(model.clone()).await;
                if streaming {
                    contract::check(model).await;
                }
            }
        };
    }
    check!(OpenAi::compatible(&url, "m"));
    check!(OpenAi::compatible(&url, "m").with_responses_api());
    check!(Anthropic::new("m").with_base_url(&url).with_key("unused"));

    // With one turn and no chance to mend it, only the server's grammar gets this from the model.
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    enum Shelf {
        Oceanography,
    }
    #[derive(Deserialize, JsonSchema)]
    struct Placed {
        shelf: Shelf,
    }
    let model = OpenAi::compatible(&url, "m").with_temperature(0.0).with_max_tokens(48);
    let agent = Agent::builder(model).registry(Registry::new()).build();
    let run = agent.run("Where does it go?").answer_as::<Placed>().max_iterations(1).await;
    assert_eq!(run.unwrap().output::<Placed>().unwrap().shelf, Shelf::Oceanography);
}

#[tokio::test]
#[ignore = "installs and starts llama-server"]
async fn embeddings_keep_their_order() {
    let (_server, url) = start(&["--embeddings", "--pooling", "mean"]).await;
    let texts = ["The tide is high.", "蜜蜂", "The tide is high."].map(String::from).to_vec();
    let embedder = OpenAiEmbedder::compatible(&url, "m").with_batch_size(2);
    let vectors = embedder.embed(texts, Purpose::Passage).await.unwrap();
    let closeness =
        |at: usize| vectors[0].iter().zip(&vectors[at]).map(|(a, b)| a * b).sum::<f32>();
    assert!(vectors[0].len() == 576 && closeness(2) > 0.999 && closeness(1) < 0.99);
}
