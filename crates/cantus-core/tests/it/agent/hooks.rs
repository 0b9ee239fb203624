use cantus_core::{Decision, Outcome};

use super::*;

fn paying(amounts: &[i64]) -> ScriptedModel {
    ScriptedModel::new().then(Reply::new(amounts.iter().map(|n| call("pay", *n)))).say("done")
}

#[tokio::test]
async fn a_hook_sees_coerced_arguments_and_can_change_or_deny_a_call() {
    let ledger = Ledger::default();
    let calls = [r#"{"n":"1"}"#, r#"{"n":"200"}"#, r#"{"n":-1}"#, r#"{"n":7}"#]
        .map(|arguments| ("pay", arguments));
    let agent = builder(&ScriptedModel::new().calls(calls).say("done"), [ledger.pay()])
        .before_call(async |call, _| match call.arguments["n"].as_i64().unwrap() {
            ..0 => Decision::Deny("no refunds".into()),
            7 => Decision::Change(json!({"n": "seven"})),
            101.. => Decision::Change(json!({"n": 100})),
            _ => Decision::Allow,
        })
        .before_call(async |call, _| {
            assert!((0..=100).contains(&call.arguments["n"].as_i64().unwrap()));
            Decision::Allow
        });
    let run = agent.build().run("go").await.unwrap();

    assert_eq!((run.answer(), ledger.paid()), (Some("done"), vec![1, 100]));
    assert_eq!(failures(&run), [None, None, Some(Failure::Denied), Some(Failure::Arguments)]);
    assert!(texts(&run)[2].contains("no refunds"));
}

#[tokio::test]
async fn a_hook_that_stops_or_panics_lets_no_call_of_the_turn_run() {
    for (amount, reason) in [(13, "unlucky"), (14, "a hook panicked")] {
        let ledger = Ledger::default();
        let agent =
            builder(&paying(&[1, amount]), [ledger.pay()]).before_call(async |call, _| match call
                .arguments["n"]
                .as_i64()
            {
                Some(13) => Decision::Stop("unlucky".into()),
                Some(14) => panic!("a bug in the guard"),
                _ => Decision::Allow,
            });
        let run = agent.build().run("go").await.unwrap();
        assert_eq!((run.outcome(), ledger.paid()), (&Outcome::Stopped(reason.into()), vec![]));
        assert_eq!(failures(&run), [Some(Failure::NotRun), Some(Failure::Denied)]);
    }
}

#[tokio::test]
async fn a_hook_can_replace_or_withhold_a_result_before_it_is_recorded() {
    let agent = builder(&paying(&[1, 2, 3, 4]), [Ledger::default().pay()]).after_call(
        async |call, result, _| match call.arguments["n"].as_i64() {
            Some(2) => Decision::Change(result.text().to_uppercase().into()),
            Some(3) => Decision::Deny("private".into()),
            Some(4) => Decision::Stop("enough".into()),
            _ => Decision::Allow,
        },
    );
    let run = agent.build().run("go").await.unwrap();

    assert_eq!(run.outcome(), &Outcome::Stopped("enough".into()));
    assert_eq!(texts(&run)[..2], ["paid 1", "PAID 2"]);
    assert!(texts(&run)[2].contains("private") && !json!(run).to_string().contains("paid 3"));
}

#[tokio::test(start_paused = true)]
async fn a_stop_stands_when_time_runs_out_on_another_call() {
    let model = ScriptedModel::new().then(Reply::new([call("double", 1), call("nap", 60)]));
    let agent = builder(&model, [double(), nap()])
        .after_call(async |_, _, _| Decision::Stop("enough".into()))
        .build();
    let run = agent.run("go").max_time(Duration::from_secs(1)).await.unwrap();
    assert_eq!(run.outcome(), &Outcome::Stopped("enough".into()));
    assert_eq!(results(&run).len(), 2);
}
