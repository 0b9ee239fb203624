use std::sync::{Arc, Mutex};

use cantus_core::{
    Agent, Context, Decision, Journal, Registry, Run, Skill, Spec, event::EventKind,
    testing::ScriptedModel,
};
use cantus_eval::{CrashFailure, crash_test};
use serde_json::json;

use crate::obedient;

/// The name of each skill that has acted.
type Ledger = Arc<Mutex<Vec<&'static str>>>;

fn skill(name: &'static str, ledger: &Ledger) -> Skill {
    let ledger = ledger.clone();
    let act = move |_, _| {
        ledger.lock().unwrap().push(name);
        async {
            tokio::task::yield_now().await;
            Ok::<_, String>("done")
        }
    };
    Skill::from_schema(Spec::new(name, "", json!({"type": "object"})), act).unwrap()
}

fn agent_of(model: ScriptedModel, skills: impl IntoIterator<Item = Skill>) -> Agent {
    let registry = Registry::new();
    registry.register_all(skills).unwrap();
    Agent::builder(model).registry(registry).build()
}

/// `team` gets the model of the run that is recorded, and for each trial one that fails.
async fn test(
    script: ScriptedModel,
    team: fn(ScriptedModel, &Ledger) -> Agent,
    check: fn(&[&str], &Run) -> Result<(), String>,
) -> Result<usize, CrashFailure> {
    let agent = team(script, &Ledger::default());
    let mut recorded = agent.run("Go").await.unwrap();
    while let Some(call) = recorded.pending().pop() {
        let resumed = agent.resume(recorded);
        let resumed = if call.needs_result {
            resumed.with_result(call.id, "four")
        } else {
            resumed.decide(call.id, Decision::Allow)
        };
        recorded = resumed.await.unwrap();
    }
    assert!(recorded.answer().is_some());
    let set_up = async || {
        let ledger = Ledger::default();
        (team(ScriptedModel::new(), &ledger), ledger)
    };
    crash_test(&recorded, set_up, async |ledger, run| check(&ledger.lock().unwrap(), run)).await
}

fn pays_at_most_once(ledger: &[&str], _: &Run) -> Result<(), String> {
    let payments = ledger.iter().filter(|name| **name == "pay").count();
    if payments > 1 { Err(format!("{payments} payments")) } else { Ok(()) }
}

#[tokio::test]
async fn a_sound_team_passes_with_approvals_sub_agents_and_calls_side_by_side() {
    let script = ScriptedModel::new()
        .calls([("look", "{}"), ("note", "{}"), ("ask_user", r#"{"question":"How many?"}"#)])
        .call("clerk", r#"{"request":"Pay it"}"#)
        .call("pay", "{}")
        .say("Paid.")
        .say("All done.");
    let team = |model: ScriptedModel, ledger: &Ledger| {
        let clerk = agent_of(model.clone(), [skill("pay", ledger).needs_approval()])
            .into_skill("clerk", "")
            .unwrap();
        agent_of(
            model,
            [skill("look", ledger).idempotent(), skill("note", ledger), Skill::ask_user(), clerk],
        )
    };
    let check = |ledger: &[&str], run: &Run| {
        assert_eq!(run.answer(), Some("All done."));
        pays_at_most_once(ledger, run)
    };
    assert!(test(script, team, check).await.unwrap() > 50);
}

#[tokio::test]
async fn a_skill_that_is_wrongly_idempotent_is_caught_at_its_event() {
    let script = ScriptedModel::new().call("pay", "{}").say("Paid.");
    let team = |model, ledger: &Ledger| agent_of(model, [skill("pay", ledger).idempotent()]);
    let failure = test(script, team, pays_at_most_once).await.unwrap_err();
    assert_eq!(
        failure.mishap,
        "a crash after event 4 (call_started pay), once the skill had acted"
    );
    assert_eq!(failure.reason, "2 payments");
    let path = failure.journal.unwrap();
    let run = Journal::new(&path).read().unwrap();
    std::fs::remove_file(path).unwrap();
    assert!(matches!(run.stream()[failure.event.unwrap() + 1].kind, EventKind::Resumed { .. }));
}

#[tokio::test]
async fn an_effect_inside_an_idempotent_skill_is_caught_with_no_check_of_the_users() {
    let script = ScriptedModel::new().call("settle", "{}").say("Settled.");
    let team = |model, ledger: &Ledger| {
        let registry = Registry::new();
        registry.register(skill("pay", ledger)).unwrap();
        let clerk = obedient().registry(registry).build();
        let settle = Skill::from_schema(
            Spec::new("settle", "", json!({"type": "object"})),
            move |_, context: Context| {
                let run = clerk.run("call pay").within(&context);
                async { run.await?.into_answer() }
            },
        );
        agent_of(model, [settle.unwrap().idempotent()])
    };
    let failure = test(script, team, |_, _| Ok(())).await.unwrap_err();
    std::fs::remove_file(failure.journal.unwrap()).unwrap();
    assert_eq!(failure.reason, "`pay` ran 2 times for one call");
}

#[tokio::test]
async fn each_call_is_failed_timed_out_and_denied() {
    static SEEN: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let team = |model, ledger: &Ledger| agent_of(model, [skill("pay", ledger)]);
    let note = |ledger: &[&str], run: &Run| {
        SEEN.lock().unwrap().push(format!(
            "{:?} {}",
            run.calls()[0].1.unwrap().failure,
            ledger.len()
        ));
        Ok(())
    };
    test(ScriptedModel::new().call("pay", "{}").say("Paid."), team, note).await.unwrap();
    let seen = std::collections::BTreeSet::from_iter(SEEN.lock().unwrap().clone());
    let expected = "None 1, Some(Denied) 0, Some(Error) 0, Some(Interrupted) 0, Some(Interrupted) 1, Some(Timeout) 0, Some(Timeout) 1";
    assert_eq!(Vec::from_iter(seen).join(", "), expected);
}
