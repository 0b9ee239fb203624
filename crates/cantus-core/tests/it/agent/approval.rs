use cantus_core::{Decision, Outcome};

use super::*;

async fn paused(ledger: &Ledger) -> (Agent, Run) {
    let pay = ledger.pay().needs_approval_if(|arguments| arguments["n"].as_i64() > Some(10));
    let model =
        ScriptedModel::new().calls([("pay", r#"{"n":"50"}"#), ("pay", r#"{"n":5}"#)]).say("done");
    let agent = agent(&model, [pay]);
    let run = agent.run("go").max_time(Duration::from_secs(60)).await.unwrap();
    assert_eq!((run.outcome(), ledger.paid()), (&Outcome::Paused, vec![5]));
    (agent, stored(run.stream()))
}

#[tokio::test]
async fn each_decision_takes_a_stored_run_further() {
    for (decision, paid, told) in [
        (Decision::Allow, vec![5, 50], "paid 50"),
        (Decision::Change(json!({"n": 40})), vec![5, 40], r#"changed its arguments to {"n":40}"#),
        (Decision::Change(json!({"n": "lots"})), vec![5], "lots"),
        (Decision::Deny("too dear".into()), vec![5], "too dear"),
    ] {
        let ledger = Ledger::default();
        let (agent, run) = paused(&ledger).await;
        let [pending] = &run.pending()[..] else { panic!("one call waits") };
        assert_eq!((&*pending.name, &pending.arguments), ("pay", &json!({"n": 50})));

        let run = agent.resume(run.clone()).decide(&pending.id, decision).await.unwrap();
        assert_eq!((run.answer(), ledger.paid()), (Some("done"), paid));
        assert!(texts(&run)[0].contains(told), "{:?}", texts(&run));
    }
}

#[tokio::test]
async fn days_of_waiting_are_not_running_time() {
    let ledger = Ledger::default();
    let (agent, run) = paused(&ledger).await;
    let mut events = run.stream().to_vec();
    events.iter_mut().for_each(|event| event.time -= 3 * 24 * 3600 * 1_000_000);
    let resumed = agent.resume(stored(&events)).decide(&run.pending()[0].id, Decision::Allow);
    assert_eq!(resumed.await.unwrap().answer(), Some("done"));
}

#[tokio::test]
async fn nothing_runs_without_a_decision_on_the_right_call() {
    let ledger = Ledger::default();
    let (agent, run) = paused(&ledger).await;
    let id = run.pending()[0].id.clone();

    let run = agent.resume(run).await.unwrap();
    assert_eq!(run.outcome(), &Outcome::Paused);
    assert_acceptable(run.conversation().messages());

    let error = agent
        .resume(run.clone())
        .decide(&id, Decision::Allow)
        .decide("other", Decision::Allow)
        .await
        .unwrap_err();
    assert!(error.to_string().contains("`other`"));
    assert_eq!(error.run().unwrap().pending(), run.pending());

    let run = agent.resume(run).decide(id, Decision::Stop("fraud".into())).await.unwrap();
    assert_eq!((run.outcome(), ledger.paid()), (&Outcome::Stopped("fraud".into()), vec![5]));
}
