//! Results that are cut, and read again.

use cantus_core::Journal;

use super::*;

fn log() -> Skill {
    let lines =
        (0..1_000).map(|n| if n == 500 { "Key 4111 過期\n".into() } else { format!("line {n}\n") });
    constant("log", "", (String::from_iter(lines) + "ERROR: disk full").into())
}

fn calling(name: &str, id: &str, arguments: Value) -> Reply {
    Reply::new([Part::Call(Call::new(id, name, arguments.to_string()))])
}

#[tokio::test]
async fn a_long_result_keeps_its_head_and_its_tail() {
    let model = ScriptedModel::new().call("log", "{}").say("done");
    let agent = builder(&model, [log()]).max_result_bytes(40).build();
    let run = agent.run("go").await.unwrap();
    let text = &texts(&run)[0];
    assert!(text.starts_with("line 0\nline 1\n") && text.ends_with("ERROR: disk full"), "{text}");
    assert_eq!(json!(run)["version"], 1);
    agent.replay(&stored(run.stream())).live_skills().await.unwrap();
}

#[tokio::test]
async fn a_record_of_release_0_1_replays_under_its_cut() {
    let model = ScriptedModel::new().call("log", "{}").say("done");
    let agent = builder(&model, [log()]).max_result_bytes(14).build();
    let mut events = json!(agent.run("go").await.unwrap().stream());
    let ended = events[5]["kind"]["call_ended"].as_object_mut().unwrap();
    ended.remove("cut_from").unwrap();
    ended["result"]["parts"][0]["text"] =
        "line 0\nline 1\n\n[The result was cut here. The whole has 8913 bytes: ask for less.]"
            .into();
    let events: Vec<Event> = serde_json::from_value(events).unwrap();
    agent.replay(&stored(&events)).live_skills().await.unwrap();
}

#[tokio::test]
async fn a_kept_result_is_redacted_and_can_be_paged_and_searched_after_a_resume() {
    let folder = tempfile::tempdir().unwrap();
    let journal = Journal::new(folder.path().join("run.jsonl"))
        .with_redaction(|text| text.replace("4111", "****"));
    let read = |arguments| calling("read_result", "", arguments);
    let model = ScriptedModel::new()
        .then(calling("log", "a", json!({})))
        .then(read(json!({"id": "a", "search": "KEY"})))
        .then(read(json!({"id": "a", "offset": "14"})))
        .then(read(json!({"id": "a", "search": "line 9"})))
        .then(read(json!({"id": "a", "search": "(.*", "offset": 1_000_000})))
        .then(calling("log", "b", json!({})))
        .then(read(json!({"id": "b"})))
        .say("done");
    let agent = builder(&model, [log()]).max_result_bytes(21).keep_long_results(10_000).build();
    agent.run("go").max_iterations(1).journal(journal.clone()).await.unwrap();
    let run = agent.resume(journal).max_iterations(9).await.unwrap();

    let told = texts(&run);
    assert!(told[0].ends_with(r#"call read_result with the id "a".]"#), "{told:?}");
    assert_eq!(told[1], "[offset 4390] Key **** 過期\n");
    assert_eq!(told[2], "line 2\nline 3\nline 4\n\n[There is more from offset 35, of 8913 bytes.]");
    assert_eq!(told[3], "[offset 63] line 9\n\n[There is more from offset 710, of 8913 bytes.]");
    assert_eq!(told[4], "No line holds that text.");
    assert!(
        !told[5].contains("read_result") && told[6].ends_with(r#"These are: ["a"]"#),
        "{told:?}"
    );
    agent.replay(&run).await.unwrap();
}

#[tokio::test]
async fn pages_join_up_to_the_whole_whatever_their_size() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..20 {
        let whole: String =
            (0..40).map(|_| *random.choice(&['a', 'é', '潮', '🌊', '\n']).unwrap()).collect();
        let model =
            ScriptedModel::new().then(calling("text", "a", json!({}))).otherwise(|request| {
                let pages =
                    Vec::from_iter(results_in(request).iter().skip(1).map(CallResult::text));
                let so_far = String::from_iter(
                    pages.iter().map(|page| page.split("\n[There").next().unwrap()),
                );
                match pages.last().is_some_and(|last| !last.contains("[There")) {
                    true => say(format!("<{so_far}>")),
                    false => calling("read_result", "", json!({"id": "a", "offset": so_far.len()})),
                }
            });
        let agent =
            builder(&model, [constant("text", "", whole.clone().into())]).max_iterations(99);
        let agent = agent.max_result_bytes(random.usize(..30)).keep_long_results(999).build();
        assert_eq!(agent.run("go").await.unwrap().answer(), Some(&*format!("<{whole}>")));
    }
}

#[tokio::test]
async fn a_page_cannot_carry_a_piece_of_a_secret_into_the_journal() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.jsonl");
    let journal = Journal::new(&path).with_redaction(|text| text.replace("Key 4111 過期", "****"));
    let model = ScriptedModel::new()
        .then(calling("log", "a", json!({})))
        .then(calling("read_result", "", json!({"id": "a", "offset": 4394})))
        .say("done");
    let agent = builder(&model, [log()]).max_result_bytes(21).keep_long_results(10_000).build();
    let run = agent.run("go").journal(journal).await.unwrap();
    assert!(texts(&run)[1].starts_with("4111 過期"));
    assert!(!std::fs::read_to_string(path).unwrap().contains("過期"));
}
