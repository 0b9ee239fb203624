//! What the transport does that a list of answers cannot show.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, SystemTime},
};

use cantus_core::{
    Message, Role,
    model::{Deltas, Model, ModelError, ModelErrorKind as Kind, Reply, Request},
};
use cantus_providers::{Anthropic, Credential, Gemini, OpenAi};
use serde_json::json;
use tokio::net::TcpSocket;

use crate::{
    case::{KEY, greeting},
    mock::{Answer, End, Mock},
};

async fn ask(model: &impl Model) -> Result<Reply, ModelError> {
    model.reply(Request::new(["Hi".into()]), Deltas::default()).await
}

fn busy(header: &str, value: &str) -> Answer {
    Answer {
        status: Some(503),
        headers: [(header.into(), value.into())].into(),
        ..Answer::default()
    }
}

#[tokio::test]
async fn a_failed_connect_is_retried_and_shows_no_secret_of_the_url() {
    // A socket that is bound and does not listen refuses connections, and keeps its port ours.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    let attempts = Arc::new(AtomicUsize::new(0));
    let counter = attempts.clone();
    let model = OpenAi::compatible(format!("http://me:{KEY}@{address}/v1?key={KEY}"), "m")
        .with_retries(1)
        .with_body_field("search_key", KEY)
        .with_credential(move || {
            counter.fetch_add(1, Ordering::Relaxed);
            async { Ok::<_, String>(Credential::key(KEY)) }
        });
    let error = ask(&model).await.unwrap_err();
    assert_eq!((error.kind(), attempts.load(Ordering::Relaxed)), (Kind::Unavailable, 2));
    assert!(
        error.message().starts_with(&format!("http://{address}/v1: cannot connect")),
        "{error}"
    );
    assert!(!format!("{error:?} {model:?} {:?}", Credential::key(KEY)).contains(KEY));
}

#[tokio::test]
async fn retry_after_may_be_a_date() {
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
    let mock = Mock::playing(vec![busy("retry-after", &date)]).await;
    let error = ask(&OpenAi::compatible(&mock.url, "m")).await.unwrap_err();
    assert!((3000..=3600).contains(&error.retry_after().unwrap().as_secs()));
    assert_eq!(mock.requests().len(), 1);
}

#[tokio::test]
async fn dropping_a_reply_closes_its_stream() {
    let mut mock = Mock::playing(vec![Answer { then: End::Stall, ..Answer::default() }]).await;
    let model = OpenAi::compatible(&mock.url, "m");
    let asking = tokio::spawn(async move { ask(&model).await });
    while mock.requests().is_empty() {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    asking.abort();
    assert!(asking.await.unwrap_err().is_cancelled());
    let closed = mock.ended.wait_for(|ended| *ended == 1);
    tokio::time::timeout(Duration::from_secs(30), closed).await.unwrap().unwrap();
}

#[tokio::test]
async fn a_credential_is_fetched_for_each_attempt() {
    let mock = Mock::playing(vec![busy("retry-after", "0"), greeting("chat")]).await;
    let fetched = AtomicUsize::new(0);
    let model = OpenAi::azure("m").with_base_url(&mock.url).with_credential(move || {
        let token = match fetched.fetch_add(1, Ordering::Relaxed) {
            count @ ..2 => Ok(Credential::bearer(format!("token-{count}"))),
            _ => Err("the vault is sealed"),
        };
        async move { token }
    });
    ask(&model).await.unwrap();
    let sent: Vec<_> =
        mock.requests().iter().map(|it| it["headers"]["authorization"].clone()).collect();
    assert_eq!(sent, ["Bearer token-0", "Bearer token-1"]);
    let error = ask(&model).await.unwrap_err();
    assert_eq!(
        error.to_string(),
        "authentication failed: cannot get a credential: the vault is sealed"
    );
}

#[tokio::test]
async fn requests_go_through_a_proxy() {
    let server = Mock::playing(vec![Answer::default()]).await;
    let proxy = Mock::playing(vec![greeting("chat")]).await;
    ask(&OpenAi::compatible(&server.url, "m").with_proxy(&proxy.url)).await.unwrap();
    assert_eq!(proxy.requests()[0]["target"], format!("{}/v1/chat/completions", server.url));
    assert!(server.requests().is_empty());
}

#[tokio::test]
async fn a_redirect_takes_no_key_elsewhere() {
    let elsewhere = Mock::playing(vec![greeting("anthropic")]).await;
    let mock =
        Mock::playing(vec![Answer { status: Some(307), ..busy("location", &elsewhere.url) }]).await;
    let error = ask(&Anthropic::new("m").with_base_url(&mock.url).with_key(KEY)).await.unwrap_err();
    assert_eq!(error.status(), Some(307));
    assert!(elsewhere.requests().is_empty());
}

#[tokio::test]
async fn reasoning_goes_back_only_to_the_server_that_sent_it() {
    let message = json!({ "content": "Hello", "reasoning_content": "Greet." });
    let first =
        Mock::playing(vec![Answer::json(json!({ "choices": [{ "message": message }] }))]).await;
    let reply = ask(&OpenAi::compatible(&first.url, "m")).await.unwrap();
    let history = ["Hi".into(), Message::new(Role::Assistant, reply.parts), "More".into()];
    let second = Mock::playing(vec![greeting("chat")]).await;
    for (mock, echoed) in [(&first, true), (&second, false)] {
        let model = OpenAi::compatible(&mock.url, "m");
        model.reply(Request::new(history.clone()), Deltas::default()).await.unwrap();
        assert_eq!(mock.requests().last().unwrap().to_string().contains("Greet."), echoed);
    }
}

#[tokio::test]
async fn a_clone_does_not_keep_the_changes_that_a_server_asked_for() {
    let refusal = Answer::json(json!({ "error": "Encrypted content is not supported." }));
    let mock =
        Mock::playing(vec![Answer { status: Some(400), ..refusal }, greeting("responses")]).await;
    let model = OpenAi::compatible(&mock.url, "m").with_responses_api();
    ask(&model).await.unwrap();
    ask(&model.clone()).await.unwrap();
    let asked: Vec<_> = mock.requests().iter().map(|it| it["body"]["include"].is_array()).collect();
    assert_eq!(asked, [true, false, true]);
}

#[test]
fn check_names_what_is_wrong_and_repeats_no_secret() {
    let local = || Gemini::new("m").with_base_url("http://127.0.0.1:1");
    for (model, message) in [
        (local().with_key_from_env("CANTUS_UNSET_KEY"), "no key: set CANTUS_UNSET_KEY"),
        (
            local().with_key(format!("{KEY}\nx")),
            "the `x-goog-api-key` header holds a control character",
        ),
        (local().with_header(format!("a {KEY}"), ""), "a header's name is bad"),
        (
            local().with_base_url("localhost:1"),
            "bad base URL: it must start with http:// or https://",
        ),
        (local().with_proxy(format!("http://me:{KEY}@")), "bad proxy URL"),
    ] {
        assert_eq!(model.check().unwrap_err().message(), message);
    }
    local().with_key(format!("{KEY}\r\n")).check().unwrap();
}
