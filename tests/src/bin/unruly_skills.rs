//! A run whose skills do their worst, on a runtime of one thread. It must print nothing and exit.

use std::time::Duration;

use cantus::{Failure, Message, prelude::*, testing::ScriptedModel};

/// Never returns.
#[skill(timeout = Duration::from_millis(100))]
fn hang() {
    loop {
        std::thread::park();
    }
}

/// Panics.
#[skill]
#[cantus::debug]
fn explode(n: u8) -> u8 {
    panic!("boom {n}")
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let calls = [("hang", "{}"), ("explode", r#"{"n":"1"}"#), ("explode", "{{"), ("other", "{}")];
    let model = ScriptedModel::new().calls(calls).say("done");
    let agent = Agent::new(model);
    let run = agent.run("go").events().finish().await?;

    let conversation = run.conversation();
    let results = conversation.messages().iter().flat_map(Message::results);
    let failures: Vec<_> = results.filter_map(|result| result.failure).collect();
    assert_eq!(
        failures,
        [Failure::Timeout, Failure::Panic, Failure::Arguments, Failure::UnknownSkill]
    );
    assert_eq!(run.answer(), Some("done"));
    Ok(())
}
