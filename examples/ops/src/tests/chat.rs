use cantus::{Failure, testing::ScriptedModel};

use super::{APPROVAL, CONFIG, PROMPT, Site, change, editor, last_results};

const APP: &str = "etc/app.toml";
const READ: &str = r#"{"path":"etc/app.toml"}"#;
const KEY: &str = "-----BEGIN PRIVATE KEY-----";

#[tokio::test]
async fn only_the_editor_edits_and_it_keeps_the_conversation() {
    let (site, edit) = (Site::new(), change(APP, "80", "8080"));
    let model = ScriptedModel::new().call("edit", &edit).call("transfer_to_editor", "{}");
    let model = model.call("edit", &edit).say("Moved.").say("You are welcome.");
    let screen =
        site.chat(&model, &[(PROMPT, "Use 8080"), (APPROVAL, "y"), (PROMPT, "Thanks")]).await;

    assert_eq!(site.config(), "port = 8080\nworkers = 2\n");
    assert!(screen.contains(r#""new": "8080""#) && screen.contains("Moved.\n"), "{screen}");
    let requests = model.requests();
    let refusal = requests[1].messages.last().unwrap().results().next().unwrap();
    assert_eq!(refusal.failure, Some(Failure::UnknownSkill));
    let is_editor = requests.iter().map(|request| request.system.starts_with("You edit"));
    assert_eq!(Vec::from_iter(is_editor), [false, false, true, true, true]);
}

#[tokio::test]
async fn an_edit_is_denied_by_a_no_a_reason_or_the_end_of_input() {
    for (answer, told) in [(Some("n"), "said no"), (Some("Use 81"), "Use 81"), (None, "said no")] {
        let site = Site::new();
        let model = editor().call("edit", &change(APP, "80", "8080")).say("Left alone.");
        let mut script = vec![(PROMPT, "Use 8080")];
        script.extend(answer.map(|answer| (APPROVAL, answer)));
        site.chat(&model, &script).await;

        assert_eq!(site.config(), CONFIG);
        let result = last_results(&model).remove(0);
        assert_eq!(result.failure, Some(Failure::Denied));
        assert!(result.text().contains(told), "{}", result.text());
    }
}

#[tokio::test]
async fn a_yes_that_is_typed_before_the_question_allows_nothing() {
    let site = Site::new();
    let model = editor().call("edit", &change(APP, "80", "8080")).say("Left alone.");
    site.chat(&model, &[(PROMPT, "Use 8080"), ("  edit", "y"), (APPROVAL, "n")]).await;
    assert_eq!(site.config(), CONFIG);
}

#[tokio::test]
async fn two_edits_to_one_file_run_in_order() {
    let site = Site::new();
    let (first, second) = (change(APP, "80", "81"), change(APP, "81", "82"));
    let model = editor().calls([("edit", &*first), ("edit", &*second)]).say("Done.");
    site.chat(&model, &[(PROMPT, "Add two"), (APPROVAL, "y"), (APPROVAL, "y")]).await;
    assert_eq!(site.config(), "port = 82\nworkers = 2\n");
}

#[tokio::test]
async fn an_edit_that_fits_two_places_changes_neither() {
    let site = Site::new();
    let model = editor().call("edit", &change(APP, " = ", "=")).say("Which one?");
    site.chat(&model, &[(PROMPT, "Tidy"), (APPROVAL, "y")]).await;
    assert_eq!(site.config(), CONFIG);
    assert!(last_results(&model)[0].text().contains("2 times"));
}

#[tokio::test]
async fn a_line_that_is_typed_during_a_call_reaches_the_next_turn() {
    let model = ScriptedModel::new().call("read", READ).say("80, and 2.");
    Site::new().chat(&model, &[(PROMPT, "Which port?"), ("  read", "And the workers?")]).await;

    let requests = model.requests();
    assert_eq!(requests.len(), 2);
    assert_eq!(requests[1].messages.last().unwrap().text(), "And the workers?");
    assert_eq!(last_results(&model)[0].text(), CONFIG);
}

#[tokio::test]
async fn a_key_reaches_no_model_as_a_request_or_as_steering() {
    let model = ScriptedModel::new().call("read", READ).say("80.");
    let script = [(PROMPT, KEY), (PROMPT, "Which port?"), ("  read", KEY)];
    let screen = Site::new().chat(&model, &script).await;

    assert_eq!(screen.matches("not sent: Leave the private key out.").count(), 2, "{screen}");
    assert!(!format!("{:?}", model.requests()).contains(KEY));
}

#[tokio::test]
async fn an_answer_with_a_key_goes_back_even_after_a_handoff() {
    let model = editor().say(format!("It is {KEY}")).say("It is in id.pem.");
    let screen = Site::new().chat(&model, &[(PROMPT, "Show the key")]).await;
    assert!(screen.contains("It is in id.pem.") && !screen.contains(KEY), "{screen}");
}

#[tokio::test]
async fn what_a_model_writes_stays_text() {
    let codes = "\x1b[2J\u{9b}\u{202e}";
    let model = editor().call(codes, codes).call("edit", &change(APP, "80", codes)).say(codes);
    let screen = Site::new().chat(&model, &[(PROMPT, "Go"), (APPROVAL, "n")]).await;
    assert!(screen.contains(r"\u001b[2J\u009b\u202e"), "{screen}");
    assert!(!screen.contains(['\x1b', '\u{9b}', '\u{202e}']), "{screen:?}");
}
