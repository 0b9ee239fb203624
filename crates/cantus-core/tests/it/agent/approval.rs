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

/// A `pay` skill with these optional parameters, which gives what it got.
fn payer(properties: Value) -> Agent {
    let model = ScriptedModel::new().otherwise(|request| match results_in(request).first() {
        Some(result) => say(result.text()),
        None => Reply::new([Part::Call(Call::new("c", "pay", r#"{"to":"mei","fees":[{}]}"#))]),
    });
    let mut all = json!({"to": {"type": "string"}, "fees": {"type": "array"}});
    all.as_object_mut().unwrap().extend(properties.as_object().unwrap().clone());
    let spec = Spec::new("pay", "", json!({"type": "object", "properties": all}));
    let pay = Skill::from_schema(spec, async |got, _| Ok::<Value, Infallible>(got));
    agent(&model, [pay.unwrap().needs_approval()])
}

#[tokio::test]
async fn an_approval_binds_the_arguments_that_were_shown() {
    let amount = |default| json!({"n": {"type": "integer", "default": default}});
    let fee = |n| json!({"fees": {"type": "array", "items": {"type": "object", "properties": amount(n)}}});
    let to_ann = || Decision::Change(json!({"to": "ann"}));
    for (then, now, decision, got) in [
        (amount(5), amount(500), Decision::Allow, r#"{"fees":[{}],"n":5,"to":"mei"}"#),
        (fee(5), fee(500), Decision::Allow, r#"{"fees":[{"n":5}],"to":"mei"}"#),
        (amount(5), amount(500), to_ann(), r#"{"n":5,"to":"ann"}"#),
        (json!({}), amount(500), Decision::Allow, "did not see. Call it again."),
        (amount(5), json!({}), Decision::Allow, "did not see. Call it again."),
    ] {
        let paused = stored(payer(then).run("go").await.unwrap().stream());
        let run = payer(now).resume(paused).decide("c", decision).await.unwrap();
        assert!(run.answer().unwrap().ends_with(got), "{run:?}");
    }
}

#[tokio::test]
async fn an_approved_call_keeps_its_digits_and_gains_no_null() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Edit {
        id: u128,
        #[serde(default, deserialize_with = "given")]
        note: Option<Option<String>>,
    }
    fn given<'de, D: serde::Deserializer<'de>>(
        from: D,
    ) -> Result<Option<Option<String>>, D::Error> {
        serde::Deserialize::deserialize(from).map(Some)
    }
    let edit = Skill::builder("edit").param(cantus_core::Param::new("edit"));
    let edit = edit.build(|edit: Edit| format!("{} {:?}", edit.id, edit.note)).unwrap();
    let model = ScriptedModel::new().call("edit", r#"{"edit":{"id":25000000000000000001}}"#);
    let agent = agent(&model.say("done"), [edit.needs_approval()]);
    let paused = stored(agent.run("go").await.unwrap().stream());
    let id = paused.pending().remove(0).id;
    let run = agent.resume(paused).decide(id, Decision::Allow).await.unwrap();
    assert_eq!(texts(&run), ["25000000000000000001 None"]);
}
