//! A run's tokens are its sub-agents' too, however they end.

use cantus_core::{Cancel, Outcome, model::Usage};

use super::*;

/// Calls `name` in every turn, at 100 tokens each.
fn spender(name: &'static str) -> ScriptedModel {
    ScriptedModel::new().otherwise(move |request| {
        let mut reply = Reply::new([call(name, 1 + results_in(request).len() as i64)]);
        reply.usage = Some(Usage::new(90, 0, 10));
        reply
    })
}

/// Gives `clerks` calls to a sub-agent that uses `skill` for ever, `depth` agents down.
fn boss(clerks: usize, depth: usize, skill: Skill) -> Agent {
    let name = skill.name().to_owned().leak();
    let mut below = builder(&spender(name), [skill]).max_iterations(120).build();
    for level in 1..=depth {
        let calls = vec![("clerk", r#"{"request":"go"}"#); if level == depth { clerks } else { 1 }];
        let model = ScriptedModel::new().calls(calls).otherwise(|_| say("done"));
        below = agent(&model, [below.into_skill("clerk", "").unwrap()]);
    }
    below
}

#[tokio::test]
async fn sub_agents_stop_within_a_request_each_of_their_callers_limit() {
    for (clerks, depth) in [(1, 1), (4, 1), (1, 3)] {
        let agent = boss(clerks, depth, double());
        let run = agent.run("go").max_total_tokens(1_000).await.unwrap();
        assert_eq!(run.outcome(), &Outcome::OutOfTokens);
        let spent = run.usage().total();
        assert!((1_000..1_000 + 100 * clerks as u64).contains(&spent), "{clerks}: {spent}");
        agent.replay(&run).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn tokens_are_counted_through_a_pause_a_cancellation_and_a_timeout() {
    let paused = boss(2, 1, double().needs_approval()).run("go").await.unwrap();
    assert_eq!((paused.outcome(), paused.usage().total()), (&Outcome::Paused, 200));

    let limit = Duration::from_millis(1_500);
    let late = boss(1, 2, nap()).run("go").max_time(limit).await.unwrap();
    assert_eq!((late.outcome(), late.usage().total()), (&Outcome::OutOfTime, 200));

    let (agent, cancel) = (boss(1, 2, nap()), Cancel::new());
    let running = tokio::spawn(agent.run("go").cancel_on(cancel.clone()).into_future());
    tokio::time::sleep(limit).await;
    cancel.cancel();
    let cancelled = stored(running.await.unwrap().unwrap().stream());
    assert_eq!((cancelled.outcome(), cancelled.usage().total()), (&Outcome::Cancelled, 200));

    let resumed = agent.resume(cancelled).max_total_tokens(200).await.unwrap();
    assert_eq!(resumed.outcome(), &Outcome::OutOfTokens);
}

#[tokio::test]
async fn a_record_in_which_a_sub_agent_overspent_still_replays() {
    let agent = boss(1, 1, double());
    let mut events = json!(agent.run("go").await.unwrap().stream());
    // As release 0.1 would have left it, up to the sub-agent's third turn.
    events[0]["kind"]["started"]["limits"]["tokens"] = json!(100);
    let events: Vec<Event> = serde_json::from_value(events).unwrap();
    agent.replay(&stored(&events[..20])).await.unwrap();
}
