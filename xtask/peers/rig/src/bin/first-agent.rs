//! A user's first program. It is built and timed, and never run.

use rig::{AgentBuilder, providers::openai::OpenAI};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let model = OpenAI::from_env()?.completion("gpt-6-sol");
    let agent = AgentBuilder::new(model).tool(rig_peer::Add).build();
    println!("{}", agent.prompt("Add 1 and 2").max_turns(8).await?.output());
    Ok(())
}
