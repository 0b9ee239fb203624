use cantus_core::{Decision, Outcome, model::Usage};

use super::*;

const ASK: &str = r#"{"request":"Pay 50"}"#;

fn clerk(model: &ScriptedModel, pay: Skill) -> Skill {
    builder(model, [pay]).name("clerk").build().into_skill("clerk", "Pays bills.").unwrap()
}

#[tokio::test]
async fn a_sub_agent_answers_its_call_and_its_events_name_their_parent() {
    let mut answer = say("It is paid.");
    answer.usage = Some(Usage::new(7, 0, 3));
    let inner = ScriptedModel::new().call("pay", r#"{"n":50}"#).then(answer);
    let outer = ScriptedModel::new().call("clerk", ASK).say("done");
    let run = agent(&outer, [clerk(&inner, Ledger::default().pay())]).run("go").await.unwrap();

    assert_eq!((texts(&run), run.usage().total()), (vec!["It is paid.".into()], 10));
    assert_eq!(inner.requests()[0].messages[0].text(), "Pay 50");
    let nested: Vec<_> = run.stream().iter().filter(|event| &*event.run != run.id()).collect();
    assert!(matches!(&nested[0].kind, EventKind::Started(setup) if setup.agent == "clerk"));
    assert!(nested.iter().all(|event| event.parent.as_deref() == Some(run.id())));
}

#[tokio::test]
async fn a_sub_agent_that_fails_is_a_failed_call() {
    let outer = ScriptedModel::new().call("clerk", ASK).say("done");
    let run = agent(&outer, [clerk(&ScriptedModel::new(), double())]).run("go").await.unwrap();
    assert_eq!((run.answer(), failures(&run)), (Some("done"), vec![Some(Failure::Error)]));
    assert!(texts(&run)[0].contains("no turn left"));
}

#[tokio::test]
async fn a_sub_agents_pause_pauses_its_parent() {
    let stop = || "fraud".to_owned();
    for (decision, outcome, paid) in [
        (Decision::Allow, Outcome::Answered, vec![50]),
        (Decision::Stop(stop()), Outcome::Stopped(stop()), vec![]),
    ] {
        let ledger = Ledger::default();
        let inner = ScriptedModel::new().call("pay", r#"{"n":50}"#).say("It is paid.");
        let outer = ScriptedModel::new().call("clerk", ASK).say("done");
        let agent = agent(&outer, [clerk(&inner, ledger.pay().needs_approval())]);
        let run = stored(agent.run("go").await.unwrap().stream());
        assert_eq!((run.outcome(), &*run.pending()[0].name), (&Outcome::Paused, "pay"));

        let run = agent.resume(run.clone()).decide(&run.pending()[0].id, decision).await.unwrap();
        assert_eq!((run.outcome(), ledger.paid(), run.pending()), (&outcome, paid, vec![]));
        agent.replay(&run).await.unwrap();
    }
}

#[tokio::test]
async fn an_agent_that_calls_itself_stops_at_the_depth_limit() {
    let model = ScriptedModel::new().otherwise(|request| match results_in(request).first() {
        Some(result) => say(result.text()),
        None => Reply::new([Part::Call(Call::new("", "again", ASK))]),
    });
    let registry = Registry::new();
    let agent = Agent::builder(model).registry(registry.clone()).build();
    registry.register(agent.clone().into_skill("again", "").unwrap()).unwrap();
    let run = agent.run("go").await.unwrap();
    assert!(run.answer().unwrap().contains("8 deep"));
    assert_eq!(count(&run, |kind| matches!(kind, EventKind::Started(_))), 9);
}

#[tokio::test]
async fn an_agents_skill_works_outside_a_loop() {
    let registry = Registry::new();
    registry.register(clerk(&ScriptedModel::new().say("It is paid."), double())).unwrap();
    assert_eq!(registry.call("clerk", ASK).await.unwrap(), "It is paid.");
}
