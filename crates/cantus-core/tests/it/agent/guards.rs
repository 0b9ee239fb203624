//! Guards on the input and the answer, checks on results, and policies.

use cantus_core::{Decision, Image, Outcome};
use futures_util::StreamExt;

use super::{memory::Notebook, *};

fn no_password(answer: String, _: Context) -> std::future::Ready<Decision> {
    std::future::ready(match answer.contains("hunter2") {
        true => Decision::Deny("Leave the password out.".into()),
        false => Decision::Allow,
    })
}

async fn streamed(run: cantus_core::RunBuilder) -> (String, Run) {
    let (mut stream, mut text) = (run.events(), String::new());
    while let Some(event) = stream.next().await {
        if let EventKind::Delta(cantus_core::model::Delta::Text(piece)) = &event.kind {
            text += piece;
        }
    }
    (text, stream.finish().await.unwrap())
}

#[tokio::test]
async fn a_refused_input_reaches_no_model_memory_or_later_run() {
    let reason = || "off topic".to_owned();
    for (decision, outcome) in [
        (Decision::Deny(reason()), Outcome::Refused(reason())),
        (Decision::Stop(reason()), Outcome::Stopped(reason())),
    ] {
        let model = ScriptedModel::new().say("Hello.");
        let earlier = agent(&model, []).run("Hi").await.unwrap().conversation();
        let guarded = builder(&model, []).memory(Notebook::default());
        let guarded = guarded.check_input(async move |_, _| decision).build();
        let run = guarded.run("Poem?").conversation(earlier.clone()).await.unwrap();

        assert_eq!((run.outcome(), model.requests().len()), (&outcome, 1));
        assert_eq!(count(&run, |kind| matches!(kind, EventKind::Recalled { .. })), 0);
        assert_eq!(run.conversation(), earlier);
        guarded.replay(&stored(run.stream())).await.unwrap();
    }
}

#[tokio::test]
async fn a_changed_input_is_what_the_next_guard_the_model_and_the_memory_see() {
    let (model, notebook) = (ScriptedModel::new().say("Noted."), Arc::new(Notebook::default()));
    let agent = builder(&model, [])
        .memory(notebook.clone())
        .check_input(async |message, _| {
            Decision::Change(message.text().replace("4111", "****").into())
        })
        .check_input(async |message, _| Decision::Change(format!("{}!", message.text()).into()))
        .build();
    let image = Image::new("image/png", [1]);
    agent.run(Message::user("Card 4111").with(image.clone())).await.unwrap();

    assert_eq!(model.requests()[0].messages[..], [Message::user("Card ****!").with(image)]);
    assert_eq!(notebook.texts(), ["User: Card ****!\nAssistant: Noted."]);
}

#[tokio::test]
async fn only_an_answer_that_passed_is_streamed_remembered_or_carried_on() {
    let inner = ScriptedModel::new().say("It is hunter2.");
    let clerk = agent(&inner, []).into_skill("clerk", "").unwrap();
    let asking =
        [Part::Text("hunter2?".into()), Part::Call(Call::new("", "clerk", r#"{"request":""}"#))];
    let model =
        ScriptedModel::new().then(Reply::new(asking)).say("Use hunter2 now.").say("Ask the admin.");
    let notebook = Arc::new(Notebook::default());
    let agent = builder(&model, [clerk]).memory(notebook.clone()).check_answer(no_password).build();
    let (text, run) = streamed(agent.run("Password?")).await;

    assert_eq!((&*text, run.answer()), ("Ask the admin.", Some("Ask the admin.")));
    assert_eq!(notebook.texts(), ["User: Password?\nAssistant: Ask the admin."]);
    let sent_back = model.requests().pop().unwrap();
    assert!(sent_back.messages.last().unwrap().text().contains("Leave the password out."));
    assert!(!json!(run.conversation()).to_string().contains("Use hunter2"));
    assert_acceptable(run.conversation().messages());
    agent.replay(&run).await.unwrap();
}

#[tokio::test]
async fn an_answer_can_be_replaced_or_stopped_and_streaming_can_go_ahead() {
    for (decision, unchecked, shown, answer) in [
        (Decision::Change("[removed]".into()), false, "[removed]", Some("[removed]")),
        (Decision::Stop("a leak".into()), false, "", None),
        (Decision::Stop("a leak".into()), true, "It is hunter2.", None),
    ] {
        let guarded = builder(&ScriptedModel::new().say("It is hunter2."), []);
        let guarded = guarded.check_answer(async move |_, _| decision).stream_unchecked(unchecked);
        let (text, run) = streamed(guarded.build().run("Password?")).await;
        assert_eq!((&*text, run.answer()), (shown, answer));
        assert!(!json!(run.conversation()).to_string().contains("hunter2"));
    }
}

#[tokio::test]
async fn a_guard_that_never_allows_runs_out_of_turns_and_a_replacement_keeps_its_type() {
    let stubborn = ScriptedModel::new().otherwise(|_| say("hunter2"));
    let run = builder(&stubborn, []).check_answer(no_password).build().run("go").await.unwrap();
    assert_eq!((run.outcome(), run.answer()), (&Outcome::OutOfIterations, None));

    let agent = builder(&stubborn, []).check_answer(async |_, _| Decision::Change(json!([7])));
    let run = agent.build().run("go").answer_as::<Vec<u8>>().await.unwrap();
    assert_eq!(run.output::<Vec<u8>>().unwrap(), [7]);
}

#[tokio::test]
async fn a_replay_finds_a_guard_that_now_decides_otherwise() {
    let model = ScriptedModel::new().say("It is hunter2.");
    let lax = builder(&model, []).check_answer(async |_, _| Decision::Allow).build();
    let strict = builder(&model, []).check_answer(no_password).build();
    let found = strict.replay(&lax.run("go").await.unwrap()).await.unwrap_err();
    assert_eq!((found.step, &*found.subject), (1, "the check of the answer"));
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_panics_or_hangs_stops_the_run_and_is_named() {
    type Add = fn(AgentBuilder, bool) -> AgentBuilder;
    async fn fail(hangs: bool) -> Decision {
        assert!(hangs, "a bug");
        std::future::pending().await
    }
    let hooks: [(&str, Add); 6] = [
        ("`check_input`", |agent, hangs| agent.check_input(move |_, _| fail(hangs))),
        ("`before_turn`", |agent, hangs| agent.before_turn(move |_, _, _| fail(hangs))),
        ("the policy", |agent, hangs| agent.policy(move |_, _| fail(hangs))),
        ("`check_result`", |agent, hangs| agent.check_result("double", move |_, _, _| fail(hangs))),
        ("`check_answer`", |agent, hangs| agent.check_answer(move |_, _| fail(hangs))),
        ("a hook", |agent, hangs| {
            agent.hook_timeout(Duration::from_secs(120)).before_call(move |_, _| fail(hangs))
        }),
    ];
    for (name, add) in hooks {
        for (hangs, told) in [(false, "panicked"), (true, "did not decide within 120s")] {
            let model = ScriptedModel::new().call("double", "{}").say("done");
            let run = add(builder(&model, [double()]), hangs).build().run("go").await.unwrap();
            assert_eq!(
                (run.outcome(), run.answer()),
                (&Outcome::Stopped(format!("{name} {told}")), None)
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_hook_before_a_call_may_still_wait_for_a_person() {
    let model = ScriptedModel::new().call("double", "{}").say("done");
    let agent = builder(&model, [double()]).before_call(async |_, _| {
        tokio::time::sleep(Duration::from_secs(86_400)).await;
        Decision::Allow
    });
    assert_eq!(agent.build().run("go").await.unwrap().answer(), Some("done"));
}

#[tokio::test]
async fn a_policy_binds_every_agent_below_and_has_the_last_word() {
    let ledger = Ledger::default();
    let payer = || {
        let model =
            ScriptedModel::new().then(Reply::new([call("pay", 1), call("pay", 2)])).say("done");
        builder(&model, [ledger.pay()]).name("payer").before_call(async |call, _| {
            Decision::Change(json!({"n": call.arguments["n"].as_i64().unwrap() * 100}))
        })
    };
    let nested = payer().build();
    let nested = skill("nested", move |_, context| {
        let run = nested.run("go").within(&context);
        async { Ok(json!(run.await.unwrap().answer())) }
    });
    let model = ScriptedModel::new().call("clerk", r#"{"request":""}"#).call("nested", "{}");
    let limit = Arc::new(100);
    let agent = builder(
        &model.call("transfer_to_payer", ""),
        [payer().build().into_skill("clerk", "").unwrap(), nested],
    )
    .handoff(payer().build(), "Pays.")
    .policy(async move |call, _| match call.arguments["n"].as_i64() > Some(*limit) {
        true => Decision::Deny("too dear".into()),
        false => Decision::Allow,
    })
    .build();
    let run = agent.run("go").await.unwrap();
    assert_eq!((run.answer(), ledger.paid()), (Some("done"), vec![100; 3]));
    agent.replay(&run).await.unwrap();
}

#[tokio::test]
async fn a_check_on_one_skills_result_gives_the_model_its_feedback() {
    let calls = [call("double", 1), call("double", 2), call("nap", 0)];
    let model = ScriptedModel::new().then(Reply::new(calls)).say("done");
    let checked = |skill| {
        builder(&model, [double(), nap()]).check_result(skill, async |_, result, _| match &*result
            .text()
        {
            "4" => Decision::Allow,
            _ => Decision::Deny("It must be 4.".into()),
        })
    };
    let error = checked("dubble").build().run("go").await.unwrap_err();
    assert!(error.to_string().contains("no skill `dubble`"), "{error}");

    let run = checked("double").build().run("go").await.unwrap();
    assert!(texts(&run)[0].ends_with("It must be 4.") && texts(&run)[1..] == ["4", "0"]);
}

#[tokio::test]
async fn an_answer_that_a_guard_rewrites_to_itself_stays_in_the_conversation() {
    let agent = builder(&ScriptedModel::new().say("Hello."), [])
        .check_answer(async |answer, _| Decision::Change(answer.replace("hunter2", "***").into()));
    let run = agent.build().run("Hi").await.unwrap();
    assert_eq!(run.conversation().messages()[1].text(), "Hello.");
}

#[tokio::test]
async fn a_policys_stop_ends_the_whole_run_from_any_depth() {
    let caller = |name: &str, arguments: &str, skill: Skill| {
        builder(&ScriptedModel::new().call(name, arguments).say("It went on."), [skill])
    };
    for is_within in [false, true] {
        let ledger = Ledger::default();
        let payer = caller("pay", "{}", ledger.pay()).build().into_skill("payer", "").unwrap();
        let clerk = caller("payer", r#"{"request":""}"#, payer).build();
        let root = if is_within {
            let nested = skill("clerk", move |_, context| {
                let run = clerk.run("go").within(&context);
                async { Ok(json!(run.await.unwrap().answer())) }
            });
            caller("clerk", "{}", nested)
        } else {
            caller("clerk", r#"{"request":""}"#, clerk.into_skill("clerk", "").unwrap())
        };
        let root = root.policy(async |call, _| match &*call.name {
            "pay" => Decision::Stop("no payments".into()),
            _ => Decision::Allow,
        });
        let root = root.build();
        let run = root.run("go").await.unwrap();
        assert_eq!(
            (run.outcome(), ledger.paid()),
            (&Outcome::Stopped("no payments".into()), vec![])
        );
        assert_eq!(count(&run, |kind| matches!(kind, EventKind::Replied(_))), 3);
        root.replay(&stored(run.stream())).await.unwrap();
    }
}

#[tokio::test]
async fn a_replay_notices_a_guard_that_the_record_was_made_without() {
    let model = ScriptedModel::new().say("It is hunter2.");
    let run = agent(&model, []).run("Password?").await.unwrap();
    let guarded = builder(&model, []).check_answer(no_password).build();
    assert!(guarded.replay(&run).await.unwrap_err().to_string().contains("guards and hooks"));
}
