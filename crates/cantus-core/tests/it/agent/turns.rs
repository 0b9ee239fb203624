//! What a hook changes for one turn, and the application for one run.

use cantus_core::{Decision, Opaque, Outcome, TurnSettings};

use super::*;

#[tokio::test]
async fn a_hook_narrows_the_skills_picks_a_model_and_adds_a_note_for_one_turn() {
    let ledger = Ledger::default();
    let small = ScriptedModel::new().then(Reply::new([call("pay", 1), call("double", 1)]));
    let model = ScriptedModel::new().call("pay", r#"{"n":2}"#).say("done");
    let agent = builder(&model, [double(), ledger.pay(), nap()])
        .system("Be brief.")
        .named_model("small", small.clone())
        .before_turn(async |step, request, context| {
            assert_eq!(request.messages.len() as u32, 2 * step - 1);
            let first = TurnSettings::new().with_skills(["double", "nap"]).with_model("small");
            let first = first.with_temperature(0.2).with_note(*context.get::<&str>().unwrap());
            if step == 1 { first.into() } else { Decision::Allow }
        })
        .before_turn(async |_, _, _| TurnSettings::new().with_skills(["double", "pay"]).into())
        .build();
    let run = agent.run("go").with("Look first.").await.unwrap();

    let (first, second) = (&small.requests()[0], &model.requests()[0]);
    assert_eq!((shown(first), &*first.system), (vec!["double"], "Be brief.\n\nLook first."));
    assert_eq!((shown(second), &*second.system), (vec!["double", "pay"], "Be brief."));
    assert_eq!((first.sampling.temperature, second.sampling.temperature), (Some(0.2), None));
    assert_eq!((ledger.paid(), failures(&run)), (vec![2], vec![Some(Failure::Denied), None, None]));
    agent.replay(&stored(run.stream())).with("Look first.").await.unwrap();
    let found = agent.replay(&run).with("Act.").await.unwrap_err();
    assert_eq!(found.subject, "the hook before the turn");
}

#[tokio::test]
async fn a_withheld_skill_cannot_be_reached_through_call_skill() {
    let ledger = Ledger::default();
    let model = ScriptedModel::new().call("call_skill", r#"{"name":"pay"}"#).say("done");
    let agent = builder(&model, [double(), ledger.pay().needs_approval(), nap()]).max_skills(2);
    let agent = agent.before_turn(async |_, _, _| TurnSettings::new().with_skills(["nap"]).into());
    let run = agent.build().run("go").await.unwrap();
    assert_eq!((failures(&run), ledger.paid()), (vec![Some(Failure::Denied)], vec![]));
}

#[tokio::test]
async fn signed_reasoning_is_dropped_only_when_the_prompt_changes() {
    let signed = |n| Reply::new([Part::Opaque(Opaque::new("test", json!(n))), call("double", n)]);
    let model = ScriptedModel::new().then(signed(1)).then(signed(2)).say("done");
    let agent = builder(&model, [double()]).before_turn(async |step, _, _| match step {
        3 => TurnSettings::new().with_note("Answer now.").into(),
        _ => TurnSettings::new().with_max_tokens(step as usize).into(),
    });
    agent.build().run("go").await.unwrap();
    let is_signed = |request: &Request| json!(request).to_string().contains("opaque");
    assert_eq!(Vec::from_iter(model.requests().iter().map(is_signed)), [false, true, false]);
}

#[tokio::test]
async fn a_hook_that_asks_for_what_is_not_there_ends_the_run_and_says_so() {
    let run = |decision: Decision| {
        let agent = builder(&ScriptedModel::new(), []).before_turn(async move |_, _, _| decision);
        agent.build().run("go")
    };
    let error = run(TurnSettings::new().with_model("large").into()).await.unwrap_err();
    assert!(error.to_string().contains("no model named `large`"), "{error}");
    let run = run(Decision::Change(json!({"skils": []}))).await.unwrap();
    assert!(matches!(run.outcome(), Outcome::Stopped(reason) if reason.contains("skils")));
}

#[tokio::test]
async fn a_run_keeps_its_own_skills_and_instructions_through_a_resume() {
    let ledger = Ledger::default();
    let own = ScriptedModel::new().call("double", "{}").call("pay", "{}").say("done");
    let agent =
        builder(&ScriptedModel::new(), [double(), ledger.pay()]).system("Be brief.").build();
    let run = agent.run("go").model(own.clone()).skills(["double"]).instructions("A guest asks.");
    let run = stored(run.max_iterations(1).await.unwrap().stream());

    let error = agent.resume(run.clone()).skills(["double", "pay"]).await.unwrap_err();
    assert!(error.to_string().contains("keeps the `skills`"), "{error}");
    let run = agent.resume(run).model(own.clone()).max_iterations(9).await.unwrap();
    for request in own.requests() {
        assert_eq!(
            (shown(&request), &*request.system),
            (vec!["double"], "Be brief.\n\nA guest asks.")
        );
    }
    assert_eq!((failures(&run), ledger.paid()), (vec![None, Some(Failure::UnknownSkill)], vec![]));
    assert!(texts(&run)[1].ends_with("the skills are double"), "{:?}", texts(&run));
    agent.replay(&run).await.unwrap();

    let error = agent.run("go").skills(["dubble"]).await.unwrap_err();
    assert!(error.to_string().contains("no skill `dubble`"), "{error}");
}

#[tokio::test]
async fn a_run_with_its_own_registry_is_not_resumed_with_the_agents() {
    let (ledger, own) = (Ledger::default(), Registry::new());
    own.register_all([double(), nap()]).unwrap();
    let model = ScriptedModel::new().call("pay", "{}").say("done");
    let agent = agent(&model, [ledger.pay()]);
    let run = agent.run("go").registry(own.clone()).max_iterations(0).await.unwrap();

    let error = agent.resume(run.clone()).await.unwrap_err();
    assert!(error.to_string().contains("its own registry"), "{error}");
    let run = agent.resume(run).registry(own.clone()).max_iterations(9).await.unwrap();
    assert_eq!((shown(&model.requests()[0]), ledger.paid()), (vec!["double", "nap"], vec![]));
    agent.replay(&run).registry(own).await.unwrap();
}
