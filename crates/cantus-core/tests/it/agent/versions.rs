//! Stored runs are written under the lowest version that holds them.

use std::fs;

use cantus_core::{
    Conversation, Decision, Journal, JournalErrorKind, Outcome, Output, TurnSettings,
};

use super::*;

const JOURNAL_1: &str = include_str!("../../fixtures/journal-v1.jsonl");
const JOURNAL_2: &str = include_str!("../../fixtures/journal-v2.jsonl");
const CONVERSATION_2: &str = include_str!("../../fixtures/conversation-v2.json");

/// A model with no state, whose turn follows from the results so far.
fn in_turn(turns: Vec<Reply>) -> ScriptedModel {
    ScriptedModel::new().otherwise(move |request| {
        let own = results_in(request).into_iter().filter(|result| {
            let is_own = |turn: &Reply| turn.calls().any(|call| call.id == result.id);
            turns.iter().any(is_own)
        });
        turns[own.count()].clone()
    })
}

/// It uses all that version 2 added, and meets the text 4111 at every step.
fn desk() -> Agent {
    let turn = |id, name, arguments| Reply::new([Part::Call(Call::new(id, name, arguments))]);
    let helper = agent(&in_turn(vec![say("Helped 4111.")]), []);
    let consult = skill("consult", move |_, context| {
        let run = helper.run("Help 4111").within(&context);
        async { Ok(json!(run.await.unwrap().answer())) }
    });
    let export =
        Skill::builder("export").param("card").build(|card: String| Output::deferred(card));
    let billing = in_turn(vec![
        turn("b1", "log", "{}"),
        turn("b2", "read_result", r#"{"id":"b1","search":"card"}"#),
        turn("b3", "consult", "{}"),
        turn("b4", "export", r#"{"card":"4111"}"#),
        say("Refunded to 4111."),
    ]);
    let log = constant("log", "", format!("{0}\ncard 4111\n{0}", "-".repeat(30)).into());
    let skills = [log.idempotent().polling(), consult.idempotent(), export.unwrap().idempotent()];
    let billing = builder(&billing, skills).name("billing").keep_long_results(999).build();
    builder(&in_turn(vec![turn("t1", "transfer_to_billing", "{}")]), [])
        .name("triage")
        .max_result_bytes(50)
        .handoff(billing, "Refunds.")
        .check_input(async |message, _| Decision::Change(message.text().to_lowercase().into()))
        .before_turn(async |_, _, _| TurnSettings::new().with_note("The card is 4111.").into())
        .check_answer(async |answer, _| Decision::Change(answer.replace('.', "!").into()))
        .build()
}

async fn to_the_end(agent: &Agent, mut run: Run) -> Run {
    while matches!(run.outcome(), Outcome::Paused | Outcome::Unfinished) {
        let pending = run.pending().into_iter();
        run = pending
            .fold(agent.resume(run), |run, call| run.with_result(call.id, "Sent 4111"))
            .await
            .unwrap();
    }
    run
}

async fn journalled(journal: Journal) -> Run {
    let mut run = desk().run("Refund 4111").instructions("Mind 4111.").journal(journal.clone());
    drop(run.steering().send("To card 4111"));
    run.await.unwrap();
    desk().resume(journal).with_result("b4", "Sent 4111").await.unwrap()
}

/// With `CANTUS_RECORD` set to a folder, this also writes the fixtures of a new version there.
#[tokio::test]
async fn every_new_decision_resumes_from_any_event_and_replays() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.jsonl");
    let (agent, whole) = (desk(), journalled(Journal::new(&path)).await);
    assert_eq!(whole.answer(), Some("Refunded to 4111!"));
    // The second event is the steering message, which a shorter record never had.
    for cut in 2..=whole.stream().len() {
        let resumed = to_the_end(&agent, stored(&whole.stream()[..cut])).await;
        assert_eq!(resumed.conversation(), whole.conversation(), "cut {cut}");
        agent.replay(&resumed).live_skills().await.unwrap();
    }
    if let Some(fixtures) = std::env::var_os("CANTUS_RECORD").map(std::path::PathBuf::from) {
        fs::copy(path, fixtures.join("journal.jsonl")).unwrap();
        fs::write(
            fixtures.join("conversation.json"),
            format!("{:#}\n", json!(whole.conversation())),
        )
        .unwrap();
    }
}

#[tokio::test]
async fn every_new_decision_is_redacted() {
    let folder = tempfile::tempdir().unwrap();
    let journal = Journal::new(folder.path().join("run.jsonl"))
        .with_redaction(|text| text.replace("4111", "****"));
    journalled(journal.clone()).await;
    let written = journal.read().unwrap();
    assert_eq!(written.answer(), Some("Refunded to ****!"));
    for event in written.stream() {
        assert!(!json!(event.kind).to_string().contains("4111"), "{event:?}");
    }
}

#[tokio::test]
async fn version_2_opens_whole_and_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.jsonl");
    fs::write(&path, JOURNAL_2).unwrap();
    let run = Journal::new(path).read().unwrap();
    let lines =
        Vec::from_iter(JOURNAL_2.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert_eq!(json!(run), json!({"version": 2, "events": lines[1..]}));
    let validator = jsonschema::validator_for(&Journal::schema()).unwrap();
    assert!(lines.iter().all(|line| validator.is_valid(line)));
    desk().replay(&run).live_skills().await.unwrap();

    let conversation: Conversation = serde_json::from_str(CONVERSATION_2).unwrap();
    assert_eq!(conversation, run.conversation());
    let next = desk().run("Thanks").conversation(conversation).await.unwrap();
    assert!(
        matches!(&next.stream()[0].kind, EventKind::Started(setup) if setup.agent == "billing")
    );
}

#[tokio::test]
async fn a_version_1_journal_is_raised_only_when_its_resume_needs_it() {
    let unfinished: String = JOURNAL_1.split_inclusive('\n').take(2).collect();
    let saved =
        format!("\u{feff}\r\n{}", unfinished.replacen(":1}", ": 1 }", 1).replace('\n', "\r\n"));
    for (text, is_guarded) in [(&unfinished, false), (&unfinished, true), (&saved, true)] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("run.jsonl");
        fs::write(&path, text).unwrap();
        let mut agent = builder(&ScriptedModel::new().say(r#"{"value":"好"}"#), []);
        if is_guarded {
            agent = agent.check_answer(async |_, _| Decision::Allow);
        }
        let run = agent.build().resume(Journal::new(&path)).await.unwrap();

        let version = 1 + u8::from(is_guarded);
        let written = fs::read_to_string(&path).unwrap();
        assert!(written.starts_with(&text.replacen('1', &version.to_string(), 1)), "{written}");
        assert_eq!((&json!(run)["version"], run.outcome()), (&json!(version), &Outcome::Answered));
        assert_eq!(
            count(&run, |kind| matches!(kind, EventKind::AnswerGuarded { .. })),
            usize::from(is_guarded)
        );
        assert_eq!(Journal::new(path).read().unwrap().stream(), run.stream());
    }
}

#[test]
fn a_reader_that_follows_a_run_into_a_newer_version_says_so() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.jsonl");
    fs::write(&path, JOURNAL_1).unwrap();
    let mut reader = Journal::new(&path).events().unwrap();
    assert!(reader.by_ref().all(|event| event.is_ok()));
    let newer =
        JOURNAL_1.replacen(":1}", ":9}", 1) + "{\"run\":\"r\",\"time\":1,\"kind\":{\"new\":{}}}\n";
    fs::write(&path, newer).unwrap();
    assert_eq!(reader.next().unwrap().unwrap_err().kind(), JournalErrorKind::NewerVersion);
}
