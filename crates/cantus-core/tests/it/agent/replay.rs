use cantus_core::{Decision, Opaque};

use super::*;

async fn recorded(ledger: &Ledger) -> Run {
    let signed =
        Reply::new([Part::Opaque(Opaque::new("test", json!("signature"))), call("double", 2)]);
    let model = ScriptedModel::new().then(signed).call("pay", r#"{"n":"4"}"#).say("done");
    stored(agent(&model, [double(), ledger.pay()]).run("go").await.unwrap().stream())
}

#[tokio::test]
async fn a_replay_asks_no_model_and_runs_skills_only_when_told() {
    let (ledger, silent) = (Ledger::default(), ScriptedModel::new());
    let run = recorded(&ledger).await;
    let agent = agent(&silent, [double(), ledger.pay()]);
    agent.replay(&run).await.unwrap();
    assert_eq!(ledger.paid(), [4]);
    agent.replay(&run).live_skills().await.unwrap();
    assert_eq!((ledger.paid(), silent.requests().len()), (vec![4, 4], 0));
}

#[tokio::test]
async fn a_replay_names_the_first_thing_that_differs() {
    let (ledger, silent) = (Ledger::default(), ScriptedModel::new());
    let run = recorded(&ledger).await;
    let today = |double| builder(&silent, [double, ledger.pay()]);
    let triple = skill("double", async |n, _| Ok(json!(n * 3)));
    for (agent, step, subject, shown) in [
        (today(double()).system("New rules."), 0, "the system prompt", "New rules."),
        (today(nap()), 0, "the list of skills", "nap"),
        (
            today(constant("double", "Other words.", json!(4))),
            0,
            "the spec of `double`",
            "Other words.",
        ),
        (today(triple), 1, "the result of `double`", "6"),
        (
            today(double()).before_call(async |_, _| Decision::Deny("closed".into())),
            1,
            "the check of the call to `double`",
            "closed",
        ),
        (
            builder(&silent, [double(), ledger.pay().strict()]),
            2,
            "the check of the call to `pay`",
            "arguments",
        ),
    ] {
        let found = agent.build().replay(&run).live_skills().await.unwrap_err();
        assert_eq!((found.step, &*found.subject), (step, subject));
        assert!(found.today.contains(shown), "{found}");
    }
}

#[tokio::test]
async fn a_fork_goes_on_from_a_step_with_another_model_prompt_or_result() {
    let ledger = Ledger::default();
    let run = recorded(&ledger).await;
    let other = ScriptedModel::new().otherwise(|request| say(results_in(request)[0].text()));
    let today = || builder(&other, [double(), ledger.pay()]);

    let fork = today().build().resume(run.fork(2)).await.unwrap();
    assert_eq!((fork.answer(), ledger.paid()), (Some("4"), vec![4]));
    assert!(fork.id() != run.id() && fork.stream().iter().all(|event| &*event.run == fork.id()));

    let edited = run.fork(2).with_result(&results(&run)[0].id, json!(5));
    assert_eq!(today().build().resume(edited).await.unwrap().answer(), Some("5"));
    today().system("New rules.").build().resume(run.fork(2)).await.unwrap();

    let requests = other.requests();
    assert_eq!(&*requests[2].system, "New rules.");
    let is_signed = |request: &Request| matches!(request.messages[1].parts[0], Part::Opaque(_));
    assert_eq!(requests.iter().map(is_signed).collect::<Vec<_>>(), [true, false, false]);

    for (fork, told) in
        [(run.fork(9), "no step 9"), (run.fork(1).with_result("x", json!(1)), "no call `x`")]
    {
        assert!(today().build().resume(fork).await.unwrap_err().to_string().contains(told));
    }
}

#[tokio::test]
async fn a_fork_of_a_resumed_run_takes_its_new_agents_limits() {
    let doubling = |n: i64| Reply::new([call("double", n)]);
    let first = agent(&ScriptedModel::new().then(doubling(1)).then(doubling(2)), [double()]);
    let run = first.run("go").max_iterations(1).await.unwrap();
    let run = first.resume(run).max_iterations(2).await.unwrap();

    let second = agent(&ScriptedModel::new().then(doubling(3)).say("done"), [double()]);
    assert_eq!(second.resume(run.fork(2)).await.unwrap().answer(), Some("done"));
}
