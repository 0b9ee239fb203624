use std::collections::HashSet;

use cantus_core::{Image, Outcome, Output, model::ModelErrorKind};
use tokio::time::Instant;

use super::*;

#[tokio::test]
async fn a_coerced_call_runs_and_its_result_goes_back() {
    let model = ScriptedModel::new().call("double", r#"{"n":"21"}"#).say("42");
    let run =
        builder(&model, [double()]).system("Be brief.").build().run("Double 21").await.unwrap();

    assert_eq!((run.answer(), run.outcome()), (Some("42"), &Outcome::Answered));
    let requests = model.requests();
    assert_eq!((&*requests[0].system, &*requests[0].skills[0].name), ("Be brief.", "double"));
    assert_eq!(requests[0].messages[..], requests[1].messages[..1]);
    assert_eq!(results_in(&requests[1])[0].text(), "42");
    let is_coerced = |kind: &EventKind| matches!(kind, EventKind::CallChecked { coercions, .. } if coercions[0].path == "n");
    assert_eq!(count(&run, is_coerced), 1);
}

#[tokio::test(start_paused = true)]
async fn no_fault_of_a_call_ends_the_run() {
    let broken = skill("broken", async |_, _| Err("the disk is full".into()));
    let wild = skill("wild", async |_, _| panic!("out of bounds"));
    let calls = [
        ("dubble", "{}"),
        ("double", r#"{"n":"abc"}"#),
        ("broken", ""),
        ("wild", "{}"),
        ("nap", r#"{"n":999}"#),
        ("double", r#"{"n":1}"#),
    ];
    let model = ScriptedModel::new().calls(calls).say("done");
    let run = agent(&model, [double(), broken, wild, nap()]).run("go").await.unwrap();

    use Failure::*;
    assert_eq!(run.answer(), Some("done"));
    assert_eq!(
        failures(&run),
        [Some(UnknownSkill), Some(Arguments), Some(Error), Some(Panic), Some(Timeout), None]
    );
    for (text, told) in
        texts(&run).iter().zip(["double", "abc", "the disk is full", "out of bounds", "120", "2"])
    {
        assert!(text.contains(told), "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn calls_run_side_by_side_up_to_the_limit_and_keep_their_order() {
    for (limit, seconds) in [(8, 3), (2, 3), (1, 6)] {
        let model =
            ScriptedModel::new().then(Reply::new([3, 2, 1].map(|n| call("nap", n)))).say("done");
        let started = Instant::now();
        let run =
            builder(&model, [nap()]).max_concurrent_calls(limit).build().run("go").await.unwrap();
        assert_eq!(started.elapsed().as_secs(), seconds);
        assert_eq!(texts(&run), ["3", "2", "1"]);
    }
}

#[tokio::test]
async fn missing_and_repeated_ids_are_replaced_in_the_call_and_its_result() {
    let turn =
        |ids: &[&str]| Reply::new(ids.iter().map(|id| Part::Call(Call::new(*id, "double", "{}"))));
    let model = ScriptedModel::new().then(turn(&["a", "", "a"])).then(turn(&["a"])).say("done");
    let run = agent(&model, [double()]).run("go").await.unwrap();

    assert_acceptable(run.conversation().messages());
    let ids: Vec<_> = results(&run).into_iter().map(|result| result.id).collect();
    assert_eq!((&*ids[0], HashSet::<&String>::from_iter(&ids).len()), ("a", 4));
    assert!(
        ids[1..].iter().all(|id| id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric()))
    );
}

#[tokio::test]
async fn a_long_result_is_cut_between_characters_and_keeps_its_image() {
    let image = Part::Image(Image::new("image/png", [1, 2, 3]));
    let parts = vec![Part::Text("科幻小說".repeat(100)), image.clone()];
    let spec = Spec::new("long", "", json!({"type": "object"}));
    let long = Skill::from_schema(spec, move |_, _| {
        std::future::ready(Ok::<_, Infallible>(Output::from(parts.clone())))
    });
    let model = ScriptedModel::new().call("long", "{}").say("done");
    let run =
        builder(&model, [long.unwrap()]).max_result_bytes(10).build().run("go").await.unwrap();

    let result = &results(&run)[0];
    let notice = "[The middle of the result was cut here. The whole has 1200 bytes.]";
    assert_eq!(result.text(), format!("科\n{notice}\n小說"));
    assert_eq!(result.parts[1], image);
}

#[tokio::test]
async fn a_deeply_nested_result_can_be_stored_and_read_back() {
    let deep = (0..300).fold(json!(1), |inner, _| json!([inner]));
    let model = ScriptedModel::new().call("deep", "{}").say("done");
    let run = agent(&model, [constant("deep", "", deep.clone())]).run("go").await.unwrap();
    assert_eq!(texts(&stored(run.stream())), [deep.to_string()]);
}

#[tokio::test]
async fn a_reply_with_too_many_calls_runs_none() {
    let ledger = Ledger::default();
    let model = ScriptedModel::new().then(Reply::new((0..1025).map(|n| call("pay", n))));
    let error = agent(&model, [ledger.pay()]).run("go").await.unwrap_err();
    assert!(
        matches!(error.cause(), cantus_core::Cause::Model(error) if error.kind() == ModelErrorKind::InvalidReply)
    );
    assert!(ledger.paid().is_empty());
}

#[tokio::test]
async fn skills_and_the_system_prompt_see_the_context() {
    struct User(&'static str);
    struct Pool(&'static str);
    let who = skill("who", async |_, context| {
        let (user, pool) = (context.get::<User>().unwrap().0, context.get::<Pool>().unwrap().0);
        Ok(json!(format!("{user} {pool} {}", context.call_id())))
    });
    let model = ScriptedModel::new()
        .then(Reply::new([Part::Call(Call::new("c1", "who", "{}"))]))
        .say("done");
    let agent = builder(&model, [who])
        .with(Pool("pool"))
        .with(User("nobody"))
        .system_from(|context| format!("Serve {}.", context.get::<User>().unwrap().0))
        .build();
    let run =
        tokio::spawn(agent.run("go").with(User("user-1")).into_future()).await.unwrap().unwrap();

    assert_eq!(texts(&run), ["user-1 pool c1"]);
    assert_eq!(&*model.requests()[0].system, "Serve user-1.");
}

#[tokio::test(start_paused = true)]
async fn a_sequential_call_runs_alone_in_its_place() {
    let edit = nap().with_name("edit").sequential();
    let calls = [
        call("nap", 3),
        call("nap", 1),
        call("edit", 2),
        call("edit", 1),
        call("nap", 2),
        call("nap", 1),
    ];
    let model = ScriptedModel::new().then(Reply::new(calls)).say("done");
    let run = agent(&model, [nap(), edit]).run("go").await.unwrap();
    let starts =
        run.stream().iter().filter(|event| matches!(event.kind, EventKind::CallStarted { .. }));
    let seconds = starts.map(|event| (event.time - run.stream()[0].time) / 1_000_000);
    assert_eq!(Vec::from_iter(seconds), [0, 0, 3, 5, 6, 6]);
}

#[tokio::test]
async fn a_sequential_call_does_not_overtake_one_that_waits_for_approval() {
    let ledger = Ledger::default();
    let pay = ledger.pay().sequential().needs_approval_if(|arguments| arguments["n"] == 1);
    let agent = agent(
        &ScriptedModel::new().then(Reply::new([call("pay", 1), call("pay", 2)])).say("done"),
        [pay],
    );
    let run = stored(agent.run("go").await.unwrap().stream());
    let id = run.pending().remove(0).id;
    agent.resume(run).decide(id, cantus_core::Decision::Allow).await.unwrap();
    assert_eq!(ledger.paid(), [1, 2]);
}
