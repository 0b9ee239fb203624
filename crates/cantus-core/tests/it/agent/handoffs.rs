use cantus_core::{Conversation, Decision, Image, Outcome};

use super::{memory::Notebook, *};

const TO_BILLING: &str = "transfer_to_billing";

fn desk(triage: &ScriptedModel, billing: AgentBuilder) -> AgentBuilder {
    let billing = billing.name("billing").system("Bill.").build();
    builder(triage, [nap()]).name("triage").system("Sort.").handoff(billing, "Refunds.")
}

#[tokio::test]
async fn the_specialist_answers_has_the_next_run_and_can_hand_back() {
    let triage = ScriptedModel::new().call(TO_BILLING, "").say("We open at nine.").say("Bye.");
    let billing =
        ScriptedModel::new().call("double", r#"{"n":4}"#).say("Refunded.").say("In a week.");
    let billing = billing.call("transfer_to_triage", r#"{"reason":"not a bill"}"#);
    let notebook = Arc::new(Notebook::default());
    let agent = desk(&triage, builder(&billing, [double()])).memory(notebook.clone()).build();

    let receipt = Message::user("Refund this").with(Image::new("image/png", [1]));
    let (mut conversation, mut answers) = (Conversation::new(), Vec::new());
    for message in [receipt.clone(), "When?".into(), "Hours?".into(), "Thanks".into()] {
        let run = agent.run(message).conversation(conversation).await.unwrap();
        agent.replay(&stored(run.stream())).live_skills().await.unwrap();
        conversation = serde_json::from_value(json!(run.conversation())).unwrap();
        answers.push((run.into_answer().unwrap(), json!(conversation)["version"].clone()));
    }
    let expected = [("Refunded.", 2), ("In a week.", 2), ("We open at nine.", 1), ("Bye.", 1)];
    assert_eq!(answers, expected.map(|(answer, version)| (answer.to_owned(), json!(version))));
    assert_eq!(shown(&triage.requests()[0]), ["nap", TO_BILLING]);
    let first = &billing.requests()[0];
    assert_eq!((shown(first), &*first.system), (vec!["double", "transfer_to_triage"], "Bill."));
    assert_eq!((&first.messages[0], notebook.texts().len()), (&receipt, 4));
    assert_acceptable(conversation.messages());
}

#[tokio::test]
async fn ping_pong_is_bounded() {
    let passing = |to: &'static str| {
        ScriptedModel::new().otherwise(move |request| match results_in(request).last() {
            Some(result) if result.failure.is_some() => say(format!("{:?}", shown(request))),
            _ => Reply::new([Part::Call(Call::new("", to, "{}"))]),
        })
    };
    let agent = desk(&passing(TO_BILLING), builder(&passing("transfer_to_triage"), []));
    let run = agent.max_handoffs(3).build().run("go").await.unwrap();
    assert_eq!(count(&run, |kind| matches!(kind, EventKind::HandedOff(_))), 3);
    assert_eq!(run.answer(), Some("[]"));
}

#[tokio::test]
async fn of_two_transfers_in_a_turn_the_first_holds_and_other_calls_still_run() {
    let calls = [("transfer_to_sales", ""), (TO_BILLING, ""), ("nap", "")];
    let sales = builder(&ScriptedModel::new().say("Sold."), []).name("sales").build();
    let agent = desk(&ScriptedModel::new().calls(calls), builder(&ScriptedModel::new(), []));
    let run = agent.handoff(sales, "Orders.").build().run("go").await.unwrap();
    assert_eq!(
        (run.answer(), failures(&run)),
        (Some("Sold."), vec![None, Some(Failure::Denied), None])
    );
}

#[tokio::test]
async fn the_guards_of_both_agents_hold_and_each_sees_the_message_once() {
    let triage = ScriptedModel::new().call(TO_BILLING, "");
    let billing = ScriptedModel::new().say("8");
    let tag = |tag| async move |text: String, _| Decision::Change(format!("{text} {tag}").into());
    let tag_input =
        |name| async move |message: Message, context| tag(name)(message.text(), context).await;
    let specialist =
        builder(&billing, []).check_input(tag_input("billing")).check_answer(tag("billing"));
    let agent = desk(&triage, specialist)
        .check_input(tag_input("triage"))
        .check_answer(tag("triage"))
        .build();
    let run = agent.run("go").await.unwrap();
    assert_eq!(billing.requests()[0].messages[0].text(), "go triage billing");
    assert_eq!(run.answer(), Some("8 billing triage"));
    agent.replay(&run).await.unwrap();
}

#[tokio::test]
async fn a_paused_run_goes_on_with_the_specialist_and_needs_it() {
    let ledger = Ledger::default();
    let billing = ScriptedModel::new().call("pay", r#"{"n":5}"#).say(r#"{"value":5}"#);
    let triage = ScriptedModel::new().call(TO_BILLING, "");
    let agent = desk(&triage, builder(&billing, [ledger.pay().needs_approval()])).build();
    let paused = stored(agent.run("go").answer_as::<u8>().await.unwrap().stream());
    assert_eq!(paused.outcome(), &Outcome::Paused);

    let error = builder(&triage, []).build().resume(paused.clone()).await.unwrap_err();
    assert!(error.to_string().contains(TO_BILLING), "{error}");
    let id = paused.pending().remove(0).id;
    let run = agent.resume(paused).decide(id, Decision::Allow).await.unwrap();
    assert_eq!((run.output::<u8>().unwrap(), ledger.paid()), (5, vec![5]));
}

#[tokio::test]
async fn a_runs_own_skills_bound_its_handoffs_and_the_specialists_skills() {
    let triage = ScriptedModel::new().call(TO_BILLING, "").call(TO_BILLING, "").say("No.");
    let billing = ScriptedModel::new().say("Yes.");
    let agent = desk(&triage, builder(&billing, [double(), Ledger::default().pay()])).build();
    let member = agent.run("go").skills([TO_BILLING, "double"]).await.unwrap();
    assert_eq!(shown(&billing.requests()[0]), ["double", "transfer_to_triage"]);

    let guest = agent.run("go").conversation(member.conversation()).skills(["nap"]).await.unwrap();
    assert_eq!(
        (guest.answer(), failures(&guest).pop()),
        (Some("No."), Some(Some(Failure::UnknownSkill)))
    );
}

#[tokio::test]
async fn two_agents_of_one_name_are_refused() {
    let unnamed = || agent(&ScriptedModel::new(), []);
    let agent = builder(&ScriptedModel::new(), []).handoff(unnamed(), "").handoff(unnamed(), "");
    let error = agent.build().run("go").await.unwrap_err();
    assert!(error.to_string().contains("two skills named `transfer_to_agent`"), "{error}");
}

#[tokio::test]
async fn a_message_that_the_specialist_refused_is_not_in_the_conversation() {
    let billing =
        builder(&ScriptedModel::new(), []).check_input(async |_, _| Decision::Deny("no".into()));
    let agent = desk(&ScriptedModel::new().say("Hello.").call(TO_BILLING, ""), billing).build();
    let earlier = agent.run("Hi").await.unwrap().conversation();
    let run = agent.run("Pay me all").conversation(earlier.clone()).await.unwrap();
    assert_eq!(run.outcome(), &Outcome::Refused("no".into()));
    assert_eq!(run.conversation().messages(), earlier.messages());
}

#[tokio::test]
async fn a_fork_after_a_handoff_has_the_new_specialists_prompt_and_skills() {
    let triage = ScriptedModel::new().call(TO_BILLING, "");
    let old = desk(&triage, builder(&ScriptedModel::new().say("No."), [])).build();
    let run = old.run("Refund").await.unwrap();
    let model = ScriptedModel::new().say("Yes.");
    let billing = builder(&model, [double()]).name("billing").system("Be kind.").build();
    let new = builder(&triage, [nap()]).name("triage").handoff(billing, "Refunds.").build();
    let forked = new.resume(run.fork(2)).await.unwrap();
    let request = &model.requests()[0];
    assert_eq!(
        (forked.answer(), &*request.system, shown(request)[0]),
        (Some("Yes."), "Be kind.", "double")
    );
    new.replay(&stored(forked.stream())).await.unwrap();
}
