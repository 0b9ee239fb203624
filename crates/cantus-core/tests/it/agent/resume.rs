use cantus_core::{Decision, Outcome};

use super::*;

/// A model whose every turn follows from the seed and the results so far.
fn seeded(seed: u64, names: &'static [&'static str]) -> ScriptedModel {
    ScriptedModel::new().otherwise(move |request| {
        let seen: Vec<_> = results_in(request).iter().map(CallResult::text).collect();
        let mut random = fastrand::Rng::with_seed(seed * 100 + seen.len() as u64);
        if seen.len() > 4 || random.u8(..8) == 0 {
            return say(format!("Saw {seen:?}"));
        }
        let one = |_| match *random.choice(names).unwrap() {
            "clerk" => Part::Call(Call::new("", "clerk", r#"{"request":"go"}"#)),
            name => call(name, random.i64(0..4)),
        };
        Reply::new((0..1 + (seed + seen.len() as u64) % 3).map(one))
    })
}

async fn approve_to_the_end(agent: &Agent, mut run: Run) -> Run {
    while matches!(run.outcome(), Outcome::Paused | Outcome::Unfinished) {
        let pending = run.pending().into_iter();
        run = pending
            .fold(agent.resume(run), |run, call| run.decide(call.id, Decision::Allow))
            .await
            .unwrap();
    }
    run
}

#[tokio::test(start_paused = true)]
async fn a_run_resumed_after_any_prefix_of_its_events_ends_as_the_whole_did() {
    for seed in 0..25 {
        let skills = || {
            [
                nap().idempotent(),
                double().idempotent().needs_approval_if(|arguments| arguments["n"] == 1),
            ]
        };
        let clerk = agent(&seeded(seed + 50, &["nap", "double"]), skills())
            .into_skill("clerk", "")
            .unwrap();
        let model = seeded(seed, &["nap", "nap", "double", "double", "unknown", "clerk"]);
        let agent = builder(&model, skills().into_iter().chain([clerk]))
            .max_concurrent_calls(2)
            .max_iterations(4)
            .build();
        let whole = approve_to_the_end(&agent, agent.run("go").await.unwrap()).await;
        agent.replay(&whole).live_skills().await.unwrap();

        for cut in 1..=whole.stream().len() {
            let resumed = approve_to_the_end(&agent, stored(&whole.stream()[..cut])).await;
            assert_eq!(resumed.outcome(), whole.outcome(), "seed {seed}, cut {cut}");
            assert_eq!(resumed.conversation(), whole.conversation(), "seed {seed}, cut {cut}");
        }
    }
}

#[tokio::test]
async fn a_call_that_had_started_runs_again_only_if_it_is_idempotent() {
    for is_idempotent in [false, true] {
        let ledger = Ledger::default();
        let pay = if is_idempotent { ledger.pay().idempotent() } else { ledger.pay() };
        let model = ScriptedModel::new()
            .then(Reply::new([call("pay", 1), call("pay", 2), call("pay", 3)]))
            .otherwise(|_| say("done"));
        let agent = builder(&model, [pay]).max_concurrent_calls(1).build();
        let whole = agent.run("go").await.unwrap();
        let starts = whole
            .stream()
            .iter()
            .enumerate()
            .filter(|(_, event)| matches!(event.kind, EventKind::CallStarted { .. }));
        let second_start = starts.map(|(at, _)| at).nth(1).unwrap();
        let run = agent.resume(stored(&whole.stream()[..=second_start])).await.unwrap();

        assert_eq!(results(&run)[1].id, results(&whole)[1].id);
        if is_idempotent {
            assert_eq!((&ledger.paid()[3..], failures(&run)), (&[2, 3][..], vec![None; 3]));
        } else {
            assert_eq!(ledger.paid()[3..], [3]);
            assert!(texts(&run)[1].contains("outcome is unknown"));
        }
    }
}

#[tokio::test]
async fn a_run_that_has_answered_comes_back_as_it_is() {
    let agent = agent(&ScriptedModel::new().say("done"), []);
    let run = agent.run("go").await.unwrap();
    assert_eq!(agent.resume(run.clone()).await.unwrap().stream(), run.stream());
}

#[tokio::test(start_paused = true)]
async fn events_in_a_wrong_order_are_refused_or_resumed_without_a_panic() {
    let agent = agent(&seeded(1, &["nap", "double"]), [nap(), double()]);
    let whole = agent.run("go").await.unwrap();
    let (mut random, mut refused) = (fastrand::Rng::with_seed(9), 0);
    for _ in 0..200 {
        let mut events = whole.stream().to_vec();
        let [a, b] = [(); 2].map(|()| random.usize(..events.len()));
        events.swap(a, b);
        events.truncate(random.usize(a.min(b)..=events.len()));
        match serde_json::from_value::<Run>(json!({"version": 1, "events": events})) {
            Ok(run) => {
                assert_acceptable(agent.resume(run).await.unwrap().conversation().messages())
            }
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 100, "{refused}");
}

#[tokio::test]
async fn results_are_cut_to_the_context_of_the_model_that_resumes() {
    let model = ScriptedModel::new().call("essay", "{}").say("Done.");
    let essay = || constant("essay", "", "a".repeat(9_000).into());
    let run = agent(&model, [essay()]).run("go").max_iterations(0).await.unwrap();
    let smaller = builder(&model, [essay()]).max_context_tokens(2_000).build();
    let run = smaller.resume(run).max_iterations(5).await.unwrap();
    assert_eq!(texts(&run)[0].find('\n'), Some(2_000 / 2));
}
