//! A user's first program. It is built and timed, and never run.

use cantus::prelude::*;

/// Add two numbers.
#[skill]
async fn add(a: i64, b: i64) -> i64 {
    a + b
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    #[cfg(feature = "openai")]
    let model = cantus::model::from_name("openai:gpt-6-sol", None)?;
    #[cfg(not(feature = "openai"))]
    let model = cantus::testing::ScriptedModel::new().call("add", r#"{"a":1,"b":2}"#).say("3");
    println!("{:?}", Agent::new(model).run("Add 1 and 2").max_iterations(8).await?.answer());
    Ok(())
}
