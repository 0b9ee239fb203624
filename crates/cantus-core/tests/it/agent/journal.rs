use std::{fs, io::Write, path::PathBuf};

use cantus_core::{Cause, Decision, Journal, JournalError, JournalErrorKind, Outcome, RunError};
use tempfile::TempDir;

use super::*;

const FIRST_VERSION: &str = include_str!("../../fixtures/journal-v1.jsonl");

fn scratch() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("run.jsonl");
    (folder, path)
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Run, JournalError> {
    let (_folder, path) = scratch();
    fs::write(&path, bytes).unwrap();
    Journal::new(path).read()
}

fn kind(error: &RunError) -> JournalErrorKind {
    let Cause::Journal(error) = error.cause() else { panic!("{error}") };
    error.kind()
}

fn doubler() -> Agent {
    let model = ScriptedModel::new().otherwise(|request| match results_in(request).first() {
        Some(result) => say(format!("答案是 {}", result.text())),
        None => Reply::new([call("double", 21)]),
    });
    agent(&model, [double().idempotent()])
}

#[tokio::test]
async fn an_approval_goes_on_from_the_journal_and_into_it() {
    let ((_folder, path), ledger) = (scratch(), Ledger::default());
    let agent = agent(
        &ScriptedModel::new().call("pay", r#"{"n":9}"#).say("done"),
        [ledger.pay().needs_approval()],
    );
    agent.run("go").journal(&path).await.unwrap();

    let journal = Journal::new(&path);
    let id = journal.read().unwrap().pending()[0].id.clone();
    let run = agent.resume(journal.clone()).decide(id, Decision::Allow).await.unwrap();
    assert_eq!((run.answer(), ledger.paid()), (Some("done"), vec![9]));
    assert_eq!(journal.read().unwrap().stream(), run.stream());
}

#[tokio::test]
async fn a_journal_cut_at_any_byte_loses_only_its_last_line() {
    let ((_folder, path), agent) = (scratch(), doubler());
    let whole = agent.run("加倍").journal(&path).await.unwrap();
    let (bytes, journal) = (fs::read(&path).unwrap(), Journal::new(&path));
    for cut in 0..=bytes.len() {
        fs::write(&path, &bytes[..cut]).unwrap();
        let lines = bytes[..bytes.len().min(cut + 1)].iter().filter(|byte| **byte == b'\n').count();
        let events: Vec<_> = journal.events().unwrap().map(Result::unwrap).collect();
        assert_eq!(events, whole.stream()[..lines.saturating_sub(1)], "cut {cut}");
        if cut % 37 == 0 || bytes[cut - 1..].iter().take(2).any(|byte| *byte == b'\n') {
            let run = match journal.has_run().unwrap() {
                true => agent.resume(journal.clone()),
                false => agent.run("加倍").journal(&path),
            };
            assert_eq!(run.await.unwrap().answer(), Some("答案是 42"));
            assert_eq!(journal.read().unwrap().answer(), Some("答案是 42"));
        }
    }
}

#[test]
fn a_reader_follows_a_file_that_is_written_byte_by_byte() {
    let (_folder, path) = scratch();
    let mut file = fs::File::create(&path).unwrap();
    let (mut reader, mut events) = (Journal::new(&path).events().unwrap(), Vec::new());
    for byte in FIRST_VERSION.bytes() {
        file.write_all(&[byte]).unwrap();
        events.extend(reader.by_ref().map(Result::unwrap));
    }
    assert_eq!(events, read(FIRST_VERSION).unwrap().stream());
}

#[test]
fn a_reader_follows_a_resume_that_cuts_off_a_torn_line() {
    let sound: String = FIRST_VERSION.split_inclusive('\n').take(3).collect();
    for tail in ["{\"run\":\"torn", "{\"run\":\n", "\0\0", "\n\n"] {
        let (_folder, path) = scratch();
        fs::write(&path, format!("{sound}{tail}")).unwrap();
        let mut reader = Journal::new(&path).events().unwrap();
        let mut events = Vec::from_iter(reader.by_ref().map(Result::unwrap));
        fs::write(&path, FIRST_VERSION).unwrap();
        events.extend(reader.map(Result::unwrap));
        assert_eq!(events, read(FIRST_VERSION).unwrap().stream(), "{tail:?}");
    }
}

#[test]
fn the_first_version_opens_whole_however_it_was_saved() {
    let run = read(FIRST_VERSION).unwrap();
    assert_eq!((run.outcome(), run.answer()), (&Outcome::Answered, Some(r#"{"value":"已付款"}"#)));
    let lines =
        FIRST_VERSION.lines().skip(1).map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_eq!(json!(run), json!({"version": 1, "events": Value::from_iter(lines)}));

    let saved = format!("\u{feff}\r\n{}  ", FIRST_VERSION.replace('\n', "\r\n\r\n"));
    for text in [
        &saved,
        FIRST_VERSION.trim_end(),
        &format!("{FIRST_VERSION}{{\"run\":\n\n"),
        &format!("{FIRST_VERSION}{{\"r\0\0"),
    ] {
        assert_eq!(read(text).unwrap().stream(), run.stream());
    }
}

#[test]
fn damage_and_newer_versions_are_errors_with_their_line() {
    use JournalErrorKind::{Damaged, NewerVersion, NoRun};
    let with_line = |number: usize, text: &str| {
        let mut lines: Vec<_> = FIRST_VERSION.lines().collect();
        lines[number - 1] = text;
        lines.join("\n")
    };
    let last = FIRST_VERSION.lines().last().unwrap();
    for (text, kind, line) in [
        (with_line(1, r#"{"format":"cantus-journal","version":3}"#), NewerVersion, Some(1)),
        (with_line(1, "title,author"), Damaged, Some(1)),
        (with_line(4, &last[..20]), Damaged, Some(4)),
        (with_line(4, "junk"), Damaged, Some(4)),
        (with_line(4, &"[".repeat(100_000)), Damaged, Some(4)),
        (with_line(4, last), Damaged, Some(5)),
        (String::new(), NoRun, None),
    ] {
        let error = read(text).unwrap_err();
        assert_eq!((error.kind(), error.line()), (kind, line), "{error}");
    }
}

#[tokio::test]
async fn a_journal_has_one_writer_and_never_overwrites_a_file() {
    let (_folder, path) = scratch();
    let (started, mut has_started) = tokio::sync::mpsc::unbounded_channel();
    let hang = skill("hang", move |_, _| {
        started.send(()).unwrap();
        std::future::pending()
    });
    let first = tokio::spawn(
        agent(&ScriptedModel::new().call("hang", "{}"), [hang])
            .run("go")
            .journal(&path)
            .into_future(),
    );
    has_started.recv().await;
    assert_eq!(
        kind(&doubler().resume(Journal::new(&path)).await.unwrap_err()),
        JournalErrorKind::InUse
    );
    assert_eq!(Journal::new(&path).read().unwrap().outcome(), &Outcome::Unfinished);
    first.abort();
    first.await.unwrap_err();

    assert_eq!(
        kind(&doubler().run("go").journal(&path).await.unwrap_err()),
        JournalErrorKind::HasRun
    );
    for text in ["my notes", "my notes\n", "{\"mine\": 1"] {
        fs::write(&path, text).unwrap();
        assert_eq!(
            kind(&doubler().run("go").journal(&path).await.unwrap_err()),
            JournalErrorKind::Damaged
        );
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
}

#[tokio::test]
async fn a_failed_write_ends_the_run_before_another_skill_acts() {
    let ((_folder, path), ledger) = (scratch(), Ledger::default());
    let model =
        ScriptedModel::new().call("pay", r#"{"n":1}"#).call("pay", r#"{"n":2}"#).say("done");
    let failing = Journal::new(path).with_redaction(|text| {
        assert!(!text.contains(r#""n":2"#), "the write fails here");
        text.to_owned()
    });
    let error = agent(&model, [ledger.pay()]).run("go").journal(failing).await.unwrap_err();
    assert_eq!((kind(&error), ledger.paid()), (JournalErrorKind::Io, vec![1]));
}

#[tokio::test]
async fn redaction_reaches_every_text_of_the_file_and_none_of_the_live_run() {
    let (_folder, path) = scratch();
    let model = ScriptedModel::new()
        .calls([("double", r#"{"n":"4111"}"#), ("double", r#"{"4111":1}"#), ("card", "{}")])
        .say("It is 4111.");
    let agent = builder(&model, [double(), constant("card", "", json!({"4111": [4111, "4111"]}))])
        .system("Guard 4111.")
        .build();
    let journal = Journal::new(&path).with_redaction(|text| text.replace("4111", "****"));
    let run = agent.run("My card is 4111").journal(journal.clone()).await.unwrap();

    assert_eq!(run.answer(), Some("It is 4111."));
    let written = journal.read().unwrap();
    assert_eq!(written.answer(), Some("It is ****."));
    assert!(written.stream().iter().all(|event| !json!(event.kind).to_string().contains("4111")));
}

#[tokio::test]
async fn redaction_sees_through_escapes_keeps_the_scope_and_drops_signed_reasoning() {
    let (_folder, path) = scratch();
    let signed = Part::Opaque(cantus_core::Opaque::new("test", json!("signature")));
    let escaped = Part::Call(Call::new("a", "double", r#"{"n":"\u5f20\u4e09"}"#));
    let model = ScriptedModel::new().then(Reply::new([signed, escaped])).say("done");
    let agent = agent(&model, [double()]);
    let journal = Journal::new(&path).with_redaction(|text| text.replace("张三", "[name]"));
    agent.run("go").scope("张三").max_iterations(1).journal(journal.clone()).await.unwrap();

    agent.resume(journal).scope("张三").max_iterations(2).await.unwrap();
    let redacted = Part::Call(Call::new("a", "double", r#"{"n":"[name]"}"#));
    assert_eq!(model.requests()[1].messages[1].parts, [redacted]);
    assert!(!fs::read_to_string(path).unwrap().contains("5f20"));
}

#[tokio::test]
async fn redaction_sees_through_the_quoting_of_a_recalled_note() {
    use cantus_core::memory::MemoryExt;

    let ((_folder, path), secret) = (scratch(), "s3<cr\"et\nkey");
    let (model, notebook) =
        (ScriptedModel::new().say("a").say("b"), super::memory::Notebook::default());
    notebook.remember(format!("go {secret}")).await.unwrap();
    let agent = builder(&model, []).memory(notebook).build();
    let earlier = agent.run("go").await.unwrap().conversation();
    assert!(json!(earlier).to_string().contains("s3\\"));
    let journal = Journal::new(&path).with_redaction(move |text| text.replace(secret, "[key]"));
    agent.run("go").conversation(earlier).journal(journal).await.unwrap();
    assert!(!fs::read_to_string(path).unwrap().contains("s3\\"));
}

#[test]
fn generated_journal_schema_is_fresh_and_fits_the_first_version() {
    let mut schema = Journal::schema();
    schema.sort_all_objects();
    expect_test::expect_file!["../../../../../docs/journal.schema.json"]
        .assert_eq(&format!("{schema:#}\n"));
    let validator = jsonschema::validator_for(&schema).unwrap();
    for line in FIRST_VERSION.lines() {
        assert!(validator.is_valid(&serde_json::from_str(line).unwrap()), "{line}");
    }
    assert!(!validator.is_valid(&json!({"run": "r", "time": 1, "kind": "other"})));
}

#[tokio::test]
async fn the_deepest_schema_that_is_accepted_can_be_read_back() {
    let nested = |levels| {
        let wrap = |inner, _| json!({"type": "object", "properties": {"a": inner}});
        let spec = Spec::new("deep", "", (0..levels).fold(json!({"type": "string"}), wrap));
        Skill::from_schema(spec, async |value, _| Ok::<Value, Infallible>(value))
    };
    assert!(nested(50).unwrap_err().to_string().contains("over 100 levels"));
    let run = agent(&ScriptedModel::new().say("Hi."), [nested(49).unwrap()]).run("Hi").await;
    assert_eq!(stored(run.unwrap().stream()).answer(), Some("Hi."));
}
