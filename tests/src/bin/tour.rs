//! The first calls that a user types, in a program that names only `cantus`, `tokio` and
//! `serde_json`. `cargo xtask package` also builds it outside the workspace.

use cantus::{prelude::*, testing::ScriptedModel};

/// Search the library catalogue.
///
/// Args:
///     topic: A subject, such as "science fiction".
///     n (int): How many books to return at most.
#[skill]
fn search_book(topic: String, #[arg(default = 5)] n: u32, lang: Option<String>) -> String {
    format!("{n} books on {topic} in {lang:?}")
}

/// Fetch one page.
#[skill]
async fn fetch_data(
    #[arg(min = 1, max = 100)] page_size: i64,
) -> Result<Vec<String>, std::io::Error> {
    Ok(vec![page_size.to_string()])
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    assert_eq!(search_book("tides".into(), 3, None), "3 books on tides in None");
    let spec: serde_json::Value = search_book::skill().spec_for_llm();
    assert_eq!(spec["args_schema"]["properties"]["n"]["default"], 5);
    assert_eq!(get_registry().call("fetch_data", r#"{"page_size":"20"}"#).await?[0], "20");

    let registry = Registry::new();
    registry.register(search_book::skill())?;
    let output: serde_json::Value =
        registry.call("search_book", r#"{"topic":"tides","n":"3"}"#).await?;
    assert_eq!(output, "3 books on tides in None");

    let Err(cantus::CallError::Args(error)) = registry.call("search_book", "{}").await else {
        return Err("a call with no topic was let through".into());
    };
    assert_eq!((error.kind().to_string().as_str(), error.path()), ("missing", "topic"));

    let model = ScriptedModel::new()
        .call("search_book", r#"{"topic":"科幻","n":"3"}"#)
        .say("Here are three.");
    let agent = Agent::builder(model).registry(registry).build();
    let run = agent.run("找 3 本科幻小說").max_iterations(8).await?;
    assert_eq!(run.answer(), Some("Here are three."));

    let inspector = Inspector::new(run.stream());
    inspector.replay()?;
    inspector.summary_to(&mut std::fs::File::create("trace.log")?)?;
    Ok(())
}
