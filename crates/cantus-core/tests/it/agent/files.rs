//! Attachments in messages and results.

use cantus_core::{Attachment, model::ModelErrorKind};

use super::*;

#[tokio::test]
async fn files_reach_the_model_and_outlast_storage() {
    let (pdf, audio) = (
        Attachment::new("application/pdf", "%PDF"),
        Attachment::from_url("audio/wav", "https://example.com/a"),
    );
    let fetch = constant("fetch", "", json!({ "title": "報告", "file": pdf }));
    let model = ScriptedModel::new().call("fetch", "{}").say("done");
    let agent = agent(&model, [fetch]);
    let run = agent.run(Message::user("Listen").with(audio.clone())).await.unwrap();

    let request = &model.requests()[1];
    assert_eq!(request.messages[0].parts[1], audio.into());
    assert_eq!(results_in(request)[0].parts[1], pdf.into());
    let stored: Run = serde_json::from_str(&serde_json::to_string(&run).unwrap()).unwrap();
    assert_eq!(stored.conversation().messages(), run.conversation().messages());
    agent.replay(&stored).live_skills().await.unwrap();
}

#[test]
fn a_text_file_is_text_for_any_model_unless_it_is_not_utf_8() {
    let fitted = |bytes: &[u8]| {
        let file = Attachment::new("Text/CSV; charset=utf-8", bytes).with_name("a.csv");
        Request::new([Message::user("Sum").with(file)]).keep_files(|_, _| false)
    };
    assert!(fitted("\u{feff}名,1".as_bytes()).unwrap().messages[0].text().contains("\n名,1\n"));
    let error = fitted(b"\xa6\x57,1").unwrap_err();
    assert!(error.kind() == ModelErrorKind::Unsupported && error.message().contains("not UTF-8"));
}
