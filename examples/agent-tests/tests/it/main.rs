//! Each test scripts the model's side, and checks what the agent did with it.

use anyhow::Result;
use cantus::{Decision, Journal, Outcome, Run, prelude::*, testing::ScriptedModel};
use cantus_example_agent_tests::{Ledger, support};

const RECORDING: &str = "tests/refund.jsonl";

/// A model that finds order 1002 lost, and refunds it.
fn refunding_model() -> ScriptedModel {
    ScriptedModel::new()
        .call("track", r#"{"order":"1002"}"#)
        .call("refund", r#"{"order":1002}"#)
        .say("That is settled.")
}

/// What the model was told of its latest call.
fn last_result(model: &ScriptedModel) -> String {
    let request = model.requests().pop().unwrap();
    request.messages.last().unwrap().results().next().unwrap().text().to_string()
}

#[tokio::test]
async fn a_number_in_quotes_is_coerced() -> Result<()> {
    let model = ScriptedModel::new().call("track", r#"{"order":"1001"}"#).say("It has arrived.");
    support(model.clone(), &Ledger::default())?.build().run("Where is order 1001?").await?;

    assert_eq!(last_result(&model), "delivered");
    Ok(())
}

#[tokio::test]
async fn a_bad_argument_goes_back_to_the_model() -> Result<()> {
    let model = ScriptedModel::new().call("track", r#"{"order":"my last"}"#).say("Which order?");
    let run = support(model.clone(), &Ledger::default())?.build().run("Where is it?").await?;

    assert!(last_result(&model).contains("`order`: expected an integer"));
    assert_eq!(run.answer(), Some("Which order?"));
    Ok(())
}

#[tokio::test]
async fn an_isolated_registry_lets_a_stand_in_take_a_skills_name() -> Result<()> {
    let registry = Registry::new();
    registry.register(Skill::builder("track").param("order").build(|_: u32| "held at customs")?)?;

    let model = ScriptedModel::new().call("track", r#"{"order":1001}"#).say("It is held up.");
    let agent = support(model.clone(), &Ledger::default())?.registry(registry).build();
    agent.run("Where is order 1001?").await?;

    assert_eq!(last_result(&model), "held at customs");
    Ok(())
}

#[tokio::test]
async fn a_refund_waits_for_approval() -> Result<()> {
    let ledger = Ledger::default();
    let agent = support(refunding_model(), &ledger)?.build();

    let paused = agent.run("Order 1002 never came").await?;
    assert_eq!(paused.outcome(), &Outcome::Paused);
    assert!(ledger.refunded().is_empty());

    // A paused run can wait in a database.
    let paused: Run = serde_json::from_str(&serde_json::to_string(&paused)?)?;
    let call = paused.pending().remove(0);
    let run = agent.resume(paused).decide(call.id, Decision::Allow).await?;
    assert_eq!(run.outcome(), &Outcome::Answered);
    assert_eq!(ledger.refunded(), [1002]);
    Ok(())
}

#[tokio::test]
async fn a_denied_refund_pays_nothing() -> Result<()> {
    let (model, ledger) = (refunding_model(), Ledger::default());
    let agent = support(model.clone(), &ledger)?.build();

    let paused = agent.run("Order 1002 never came").await?;
    let call = paused.pending().remove(0);
    agent.resume(paused).decide(call.id, Decision::Deny("it was found".into())).await?;

    assert!(last_result(&model).contains("it was found"));
    assert!(ledger.refunded().is_empty());
    Ok(())
}

#[tokio::test]
async fn the_recorded_run_still_replays() -> Result<()> {
    if std::env::var_os("RECORD").is_some() {
        record().await?;
    }
    let recorded = Journal::new(RECORDING).read()?;

    // A replay never asks the model, so its script is empty.
    let ledger = Ledger::default();
    support(ScriptedModel::new(), &ledger)?.build().replay(&recorded).live_skills().await?;
    assert_eq!(ledger.refunded(), [1002]);

    let changed = support(ScriptedModel::new(), &ledger)?.system("Refund everything.").build();
    assert_eq!(changed.replay(&recorded).await.unwrap_err().subject, "the system prompt");
    Ok(())
}

/// In your own project, record a real model here.
async fn record() -> Result<()> {
    // A new run refuses a journal that already holds one.
    std::fs::write(RECORDING, "")?;
    let agent = support(refunding_model(), &Ledger::default())?.build();
    let paused = agent.run("Order 1002 never came").journal(RECORDING).await?;
    let call = paused.pending().remove(0);
    agent.resume(Journal::new(RECORDING)).decide(call.id, Decision::Allow).await?;
    Ok(())
}
