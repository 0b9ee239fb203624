//! Two services that share only a database.

use cantus_chat::Chats;
use cantus_core::{Cause, event::EventKind};
use futures_util::StreamExt;
use reqwest::Method;
use xtask::postgres::Postgres;

use crate::{
    desk::{Desk, soon},
    server::{Server, approval, service},
};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "installs Postgres"]
async fn any_process_serves_any_chat() {
    let (postgres, desk) = (Postgres::given_or_new().unwrap(), Desk::new());
    let url = postgres.database().unwrap();
    let start = async || {
        Server::start(service(desk.agent(), &Chats::connect(&url).await.unwrap()), &desk).await
    };
    let (one, other) = (start().await, start().await);

    drop(one.say("1", r#"call look; slow {"n":2}"#).await.until("tool-output-available").await);
    assert_eq!(other.say("1", "another").await.status(), 409);
    let following = other.attach("1").await.until("tool-output-available").await;
    desk.release();
    assert_eq!(following.text().await, r#"Got {"look":null} and {"slow":2}"#);

    let id = one.say("1", "call pay").await.call().await;
    let (first, second) =
        tokio::join!(one.respond("1", approval(&id)), other.respond("1", approval(&id)));
    assert_eq!(first.status() + second.status(), 200 + 409);
    tokio::join!(first.body(), second.body());
    assert_eq!(desk.paid().len(), 1);

    let running = one.say("1", "slow").await.until("One").await;
    other.send(Method::DELETE, "/api/chat/1/stream").await;
    assert!(running.body().await.contains("abort"));

    // A process that has lost its lease starts no call.
    let chat = Chats::connect(&url).await.unwrap().chat("mei", "2");
    let agent = desk.agent();
    let mut stalled = chat.take_turn().await.unwrap().run(&agent, "call look").events();
    while !matches!(soon(stalled.next()).await.unwrap().kind, EventKind::Replied(_)) {}
    postgres.execute(&url, "UPDATE cantus_chat_leases SET token = 1").unwrap();
    let error = soon(stalled.finish()).await.unwrap_err();
    assert!(
        matches!(error.cause(), Cause::Journal(_))
            && error.to_string().contains("taken the chat over")
    );
    assert!(error.run().unwrap().calls()[0].1.unwrap().failure.is_some());

    // A client that waits for that run takes it over once the lease has run out.
    let waiting = other.attach("2").await;
    postgres.execute(&url, "UPDATE cantus_chat_leases SET expires = now()").unwrap();
    assert_eq!(waiting.text().await, r#"Got {"look":null}"#);
}
