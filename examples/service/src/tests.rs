use cantus::testing::ScriptedModel;
use serde_json::json;

use super::*;

#[tokio::test]
async fn a_user_is_remembered_in_their_next_chat_and_in_no_one_elses() {
    let model = ScriptedModel::new().say("好。").say("不知道。").say("花生。");
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/api/chat", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, app(model.clone(), Bm25Memory::new(), Chats::new())).into_future(),
    );

    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    for (user, chat, text) in [
        ("mei", "1", "我對花生過敏"),
        ("lin", "1", "我對什麼過敏？"),
        ("mei", "2", "我對什麼過敏？"),
    ] {
        let body = json!({"id": chat, "messages": [{"role": "user", "parts": [{"type": "text", "text": text}]}]});
        let response = client.post(&url).header("x-user", user).json(&body).send().await.unwrap();
        assert!(response.text().await.unwrap().contains(r#""finishReason":"stop""#));
    }
    let knows = model.requests().into_iter().map(|request| format!("{request:?}").contains("花生"));
    assert_eq!(Vec::from_iter(knows), [true, false, true]);
}
