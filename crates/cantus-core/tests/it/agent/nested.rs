//! Typed sub-agents, and agents that a skill runs.

use cantus_core::{Outcome, model::Usage};
use futures_util::{StreamExt, future::join_all};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::*;

#[derive(Deserialize, Serialize, JsonSchema)]
struct Order {
    item: String,
    count: u8,
}

#[tokio::test]
async fn a_typed_sub_agent_takes_a_struct_and_gives_one() {
    let inner =
        ScriptedModel::new().say("Sure!").otherwise(|_| say(r#"[{"item":"茶","count":"2"}]"#));
    let split = agent(&inner, []).into_typed_skill::<Order, Vec<Order>>("split", "").unwrap();
    let calls = [("split", r#"{"item":"茶","count":"4"}"#), ("split", r#"{"count":1}"#)];
    let agent = agent(&ScriptedModel::new().calls(calls).say("done"), [split.clone()]);
    let run = agent.run("go").await.unwrap();

    assert_eq!(inner.requests()[0].messages[0].text(), r#"{"count":4,"item":"茶"}"#);
    let expected = json!([{"item": "茶", "count": 2}]);
    assert_eq!(results(&run)[0].parts, [Part::Json(expected.clone())]);
    assert_eq!(failures(&run)[1], Some(Failure::Arguments));
    agent.replay(&run).await.unwrap();

    let registry = Registry::new();
    registry.register(split).unwrap();
    assert_eq!(registry.call("split", calls[0].1).await.unwrap(), expected);
    assert!(agent.into_typed_skill::<String, Order>("bare", "").is_err());
}

/// An agent whose one call runs three workers at once. Each takes `turns` of 100 tokens.
fn orchestrator(turns: usize) -> Agent {
    let worker = ScriptedModel::new().otherwise(move |request| {
        let done = results_in(request).len();
        let mut reply =
            if done + 1 < turns { Reply::new([call("nap", done as i64)]) } else { say("ok") };
        reply.usage = Some(Usage::new(90, 0, 10));
        reply
    });
    let worker = builder(&worker, [nap()]).name("worker").build();
    let fan_out = skill("fan_out", move |_, context| {
        let runs = [0; 3].map(|_| worker.run("work").within(&context).into_future());
        async {
            Ok(join_all(runs).await.into_iter().map(|run| json!(run.unwrap().answer())).collect())
        }
    });
    let model = ScriptedModel::new().otherwise(|request| match results_in(request).first() {
        Some(result) => say(result.text()),
        None => Reply::new([call("fan_out", 0)]),
    });
    agent(&model, [fan_out.idempotent()])
}

#[tokio::test(start_paused = true)]
async fn agents_within_a_skill_have_their_events_and_tokens_counted() {
    let agent = orchestrator(2);
    let mut stream = agent.run("go").events();
    let live: Vec<Event> = stream.by_ref().collect().await;
    let run = stored(stream.finish().await.unwrap().stream());

    assert_eq!((run.answer(), run.usage().total()), (Some(r#"["ok","ok","ok"]"#), 600));
    let is_nested = |event: &&Event| event.parent.as_deref() == Some(run.id());
    let ends =
        live.iter().filter(is_nested).filter(|event| matches!(event.kind, EventKind::Ended { .. }));
    assert_eq!(ends.count(), 3);
    assert_eq!(String::from_iter(live.iter().filter_map(Event::text_delta)), run.answer().unwrap());
    agent.replay(&run).live_skills().await.unwrap();

    for cut in 1..run.stream().len() {
        let resumed = agent.resume(stored(&run.stream()[..cut])).await.unwrap();
        assert_eq!(resumed.answer(), run.answer(), "cut {cut}");
        let replies = count(
            &resumed,
            |kind| matches!(kind, EventKind::Replied(reply) if reply.usage.is_some()),
        );
        assert_eq!(resumed.usage().total(), 100 * replies as u64, "cut {cut}");
    }
}

#[tokio::test(start_paused = true)]
async fn they_are_bound_by_the_callers_limits() {
    let run = orchestrator(15).run("go").max_total_tokens(1_000).await.unwrap();
    assert_eq!(run.outcome(), &Outcome::OutOfTokens);
    assert!((1_000..1_300).contains(&run.usage().total()), "{:?}", run.usage());

    let run = orchestrator(15).run("go").max_time(Duration::from_millis(500)).await.unwrap();
    assert_eq!((run.outcome(), run.usage().total()), (&Outcome::OutOfTime, 600));
}

#[tokio::test]
async fn a_skill_that_runs_its_own_agent_stops_at_the_depth_limit() {
    let model = ScriptedModel::new().otherwise(|request| match results_in(request).first() {
        Some(result) => say(result.text()),
        None => Reply::new([call("again", 0)]),
    });
    let again = skill("again", async |_, context| {
        let run = context.get::<Agent>().unwrap().run("go").within(&context).await;
        run.and_then(Run::into_answer).map(Value::from).map_err(|error| error.to_string())
    });
    let agent = agent(&model, [again]);
    let run = agent.run("go").with(agent.clone()).await.unwrap();
    assert_eq!(run.answer(), Some("agents may run agents only 8 deep"));
    assert_eq!(count(&stored(run.stream()), |kind| matches!(kind, EventKind::Started(_))), 9);
}

#[tokio::test]
async fn a_run_from_elsewhere_is_not_resumed_uncounted() {
    let payer = agent(&ScriptedModel::new().call("double", "{}"), [double().needs_approval()]);
    let paused = payer.run("go").await.unwrap();
    let resume = skill("resume", move |_, context| {
        let run = payer.resume(paused.clone()).within(&context);
        async { Ok(json!(run.await.unwrap_err().to_string())) }
    });
    let model = ScriptedModel::new().call("resume", "{}").say("done");
    let run = agent(&model, [resume]).run("go").await.unwrap();
    assert!(texts(&run)[0].contains("only the call that started it"));
}

#[tokio::test(start_paused = true)]
async fn a_nested_run_has_its_callers_clock_and_its_own_switch() {
    let inner = agent(&ScriptedModel::new(), []);
    let nested = skill("nested", move |_, context| {
        let (inner, cancel) = (inner.clone(), cantus_core::Cancel::new());
        cancel.cancel();
        async move {
            tokio::time::sleep(Duration::from_secs(60)).await;
            let run = inner.run("go").cancel_on(cancel).within(&context).await.unwrap();
            Ok(json!(run.outcome().to_string()))
        }
    });
    let model = ScriptedModel::new().call("nap", r#"{"n":60}"#).call("nested", "{}").say("done");
    let run = agent(&model, [nap(), nested]).run("go").await.unwrap();
    assert_eq!(texts(&run)[1], "cancelled");
    assert!(run.stream().is_sorted_by_key(|event| event.time));
}
