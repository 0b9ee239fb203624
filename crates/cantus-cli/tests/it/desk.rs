//! A real run with every kind of decision in it.

use std::path::Path;

use cantus::{
    Agent, Context, Decision, Journal, Output, TurnSettings, event::Event, prelude::skill,
    testing::ScriptedModel,
};
use futures_util::StreamExt;

use crate::library::{Paced, registry};

/// Read the ledger.
#[skill]
async fn ledger(context: &Context) -> String {
    context.report_progress("page 1 of 1");
    "paid 40\n".repeat(30)
}

/// Have two clerks look at once.
#[skill]
async fn audit(context: &Context) -> Result<String, cantus::RunError> {
    let ask = async |delay, name: &str, verdict: &str| {
        // The order of events would otherwise be left to chance.
        tokio::time::sleep(std::time::Duration::from_millis(delay)).await;
        let clerk = Agent::builder(Paced(ScriptedModel::new().say(verdict))).name(name);
        clerk.registry(registry([])).build().run("Paid twice?").within(context).await?.into_answer()
    };
    let (first, second) = tokio::try_join!(ask(10, "ann", "Yes."), ask(20, "bo", "Twice."))?;
    Ok(format!("{first} {second}"))
}

/// Have a manager sign.
#[skill]
async fn sign() -> Output {
    Output::deferred("form 7")
}

fn agent(words: &str) -> Agent {
    let model = ScriptedModel::new().with_streamed_arguments();
    let model = model.calls([("ledger", "{}"), ("audit", "{}"), ("sign", "{}")]);
    let model = model.say("Refunded with hunter2.").say("Refunded.");
    let skills = [ledger::skill().sequential().polling(), audit::skill(), sign::skill()];
    let plan = TurnSettings::new().with_skills(["sign"]).with_note(words);
    let billing = Agent::builder(Paced(model))
        .name("billing")
        .registry(registry(skills))
        .keep_long_results(1_000)
        .before_turn(async move |step, _, _| if step == 3 { plan.into() } else { Decision::Allow });
    let reason = words.to_owned();
    Agent::builder(Paced(ScriptedModel::new().call("transfer_to_billing", "{}")))
        .name("triage")
        .registry(registry([]))
        .max_result_bytes(60)
        .keep_long_results(1_000)
        .handoff(billing.build(), "Refunds.")
        .check_input(async |message, _| match message.text().contains("4242") {
            true => Decision::Change("My card ends in ****.".into()),
            false => Decision::Allow,
        })
        .check_answer(async move |answer, _| match answer.contains("hunter2") {
            true => Decision::Deny(reason),
            false => Decision::Allow,
        })
        .build()
}

/// Runs until a call waits for its result, and gives the live events.
pub(crate) async fn pause(journal: &Path, words: &str) -> (Agent, Vec<Event>) {
    let agent = agent(words);
    let mut run = agent.run("I was charged twice.").journal(journal);
    drop(run.steering().send("My card ends in 4242."));
    let events = run.events().collect().await;
    (agent, events)
}

/// The whole run. `words` are the note of a plan, a guard's reason and the result from outside.
pub(crate) async fn run(journal: &Path, words: &str) -> Vec<Event> {
    let (agent, mut events) = pause(journal, words).await;
    let id = Journal::new(journal).read().unwrap().pending().remove(0).id;
    let resumed = agent.resume(Journal::new(journal)).with_result(id, words.to_owned());
    events.extend(resumed.events().collect::<Vec<_>>().await);
    events
}
