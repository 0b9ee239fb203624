use cantus_core::{
    Cancel, Cause, Outcome,
    model::{Finish, ModelError, ModelErrorKind, Usage},
};

use super::*;

/// Calls `name` for ever, with what `n` makes of the number of results so far.
fn endless(name: &'static str, n: fn(i64) -> i64) -> ScriptedModel {
    ScriptedModel::new().otherwise(move |request| {
        let mut reply = Reply::new([call(name, n(results_in(request).len() as i64))]);
        reply.usage = Some(Usage::new(90, 0, 10));
        reply
    })
}

fn finishing(parts: impl IntoIterator<Item = Part>, finish: Finish) -> Reply {
    let mut reply = Reply::new(parts);
    reply.finish = finish;
    reply
}

#[tokio::test]
async fn a_run_out_of_iterations_can_go_on_with_more() {
    let agent = agent(&endless("double", |step| step), [double()]);
    let run = agent.run("go").max_iterations(3).await.unwrap();
    assert_eq!((run.outcome(), run.answer()), (&Outcome::OutOfIterations, None));
    assert_eq!(texts(&run), ["0", "2", "4"]);

    let run = agent.resume(run).max_iterations(4).await.unwrap();
    assert_eq!(texts(&run), ["0", "2", "4", "6"]);
}

#[tokio::test]
async fn a_run_ends_when_its_tokens_are_spent() {
    let run = agent(&endless("double", |step| step), [double()])
        .run("go")
        .max_total_tokens(250)
        .await
        .unwrap();
    assert_eq!((run.outcome(), run.usage().total()), (&Outcome::OutOfTokens, 300));
}

#[tokio::test(start_paused = true)]
async fn a_run_out_of_time_ends_in_the_middle_of_a_call() {
    let agent = agent(&endless("nap", |step| 10 + step), [nap()]);
    let started = tokio::time::Instant::now();
    let run = agent.run("go").max_time(Duration::from_secs(15)).await.unwrap();
    assert_eq!((run.outcome(), started.elapsed().as_secs()), (&Outcome::OutOfTime, 15));
    assert_eq!(failures(&run), [None, Some(Failure::Interrupted)]);
}

#[tokio::test(start_paused = true)]
async fn a_call_past_the_agents_timeout_fails_and_the_run_goes_on() {
    let model = ScriptedModel::new().call("nap", r#"{"n":10}"#).say("done");
    let agent = builder(&model, [nap()]).skill_timeout(Duration::from_secs(5)).build();
    let run = agent.run("go").await.unwrap();
    assert_eq!((run.answer(), failures(&run)), (Some("done"), vec![Some(Failure::Timeout)]));
}

#[tokio::test(start_paused = true)]
async fn the_longest_limits_are_no_limits() {
    let model = ScriptedModel::new().call("nap", r#"{"n":1}"#).say("done");
    let agent = builder(&model, [nap()])
        .skill_timeout(Duration::MAX)
        .max_recall_tokens(usize::MAX)
        .max_context_tokens(usize::MAX)
        .build();
    let run = agent.run("go").max_time(Duration::MAX).max_iterations(u32::MAX).await.unwrap();
    assert_eq!((run.answer(), failures(&run)), (Some("done"), vec![None]));
}

#[tokio::test]
async fn repeating_is_seen_in_cycles_too_and_polling_is_not_repeating() {
    for (n, turns) in [((|_| 1) as fn(i64) -> i64, 4), (|step| step % 2, 5)] {
        let run = agent(&endless("double", n), [double()]).run("go").await.unwrap();
        assert_eq!((run.outcome(), results(&run).len()), (&Outcome::Repeating, turns));
    }
    let progress = skill("progress", async |_, context| Ok(json!(context.call_id())));
    let run = agent(&endless("progress", |_| 1), [progress]).run("go").await.unwrap();
    assert_eq!(run.outcome(), &Outcome::OutOfIterations);
}

#[tokio::test(start_paused = true)]
async fn cancelling_gives_every_call_a_result() {
    let model = ScriptedModel::new().then(Reply::new([1, 60, 60].map(|n| call("nap", n))));
    let cancel = Cancel::new();
    let run = builder(&model, [nap()])
        .max_concurrent_calls(1)
        .build()
        .run("go")
        .cancel_on(cancel.clone());
    let run = tokio::spawn(run.into_future());
    tokio::time::sleep(Duration::from_secs(5)).await;
    cancel.cancel();

    let run = run.await.unwrap().unwrap();
    assert_eq!(run.outcome(), &Outcome::Cancelled);
    assert_eq!(failures(&run), [None, Some(Failure::Interrupted), Some(Failure::NotRun)]);
}

#[tokio::test(start_paused = true)]
async fn dropping_a_run_cancels_its_calls() {
    let seen = Arc::new(Mutex::new(None));
    let slot = seen.clone();
    let hang = skill("hang", move |_, context| {
        *slot.lock().unwrap() = Some(context);
        std::future::pending()
    });
    let run = agent(&ScriptedModel::new().call("hang", "{}"), [hang]).run("go");
    assert!(tokio::time::timeout(Duration::from_secs(1), run).await.is_err());
    assert!(seen.lock().unwrap().as_ref().unwrap().is_cancelled());
}

#[tokio::test]
async fn a_turn_that_is_cut_refused_or_empty_has_its_own_outcome_and_runs_nothing() {
    let refused = || "unsafe".to_owned();
    for (reply, outcome) in [
        (finishing([call("pay", 1)], Finish::Truncated), Outcome::Truncated),
        (finishing([Part::Text("Half an".into())], Finish::Truncated), Outcome::Truncated),
        (finishing([call("pay", 1)], Finish::Refused(refused())), Outcome::Refused(refused())),
        (Reply::new([]), Outcome::Empty),
        (say(" \n"), Outcome::Empty),
    ] {
        let ledger = Ledger::default();
        let run = agent(&ScriptedModel::new().then(reply), [ledger.pay()]).run("go").await.unwrap();
        assert_eq!((run.outcome(), run.answer(), ledger.paid()), (&outcome, None, vec![]));
        assert_acceptable(run.conversation().messages());
    }
}

#[tokio::test]
async fn a_turn_that_the_server_paused_is_sent_back() {
    let model = ScriptedModel::new()
        .then(finishing([Part::Text("One, ".into())], Finish::Paused))
        .say("two.");
    let run = agent(&model, []).run("count").await.unwrap();
    assert_eq!(run.answer(), Some("One, two."));
    assert_eq!(model.requests()[1].messages[1].text(), "One, ");
}

#[tokio::test]
async fn a_failed_run_keeps_its_events_and_can_be_resumed() {
    let ledger = Ledger::default();
    let down = ModelError::new(ModelErrorKind::Unavailable, "overloaded");
    let agent = agent(
        &ScriptedModel::new().call("pay", r#"{"n":5}"#).fail(down).say("done"),
        [ledger.pay()],
    );
    let error = agent.run("go").await.unwrap_err();

    assert!(
        matches!(error.cause(), Cause::Model(error) if error.kind() == ModelErrorKind::Unavailable)
    );
    assert!(error.stream().iter().any(|event| matches!(event.kind, EventKind::CallEnded { .. })));
    let run = agent.resume(error.run().unwrap().clone()).await.unwrap();
    assert_eq!((run.answer(), ledger.paid()), (Some("done"), vec![5]));
}

#[tokio::test]
async fn a_skill_that_polls_is_exempt_from_repeating() {
    let run = agent(&endless("double", |_| 1), [double().polling()]).run("go").await.unwrap();
    assert_eq!(run.outcome(), &Outcome::OutOfIterations);
}
