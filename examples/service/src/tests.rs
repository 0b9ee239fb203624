//! The service between a real client and a mock OpenAI server, whose turns each test plays.

use std::{convert::Infallible, time::Duration};

use axum::response::sse::Event;
use cantus::{memory::Query, model::OpenAi};
use reqwest::{Client, Response};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use super::*;

#[tokio::test]
async fn users_do_not_see_each_others_memory() {
    let mut service = Service::start().await;
    service.exchange("mei", "我對花生過敏").await;

    assert!(!service.exchange("lin", "我對什麼過敏？").await.contains("花生"));
    assert!(service.exchange("mei", "我對什麼過敏？").await.contains("花生"));
}

#[tokio::test]
async fn the_answer_streams() {
    let mut service = Service::start().await;
    let (mut client, turn) = service.ask("mei", "Hello").await;

    // Each piece arrives before the model has written the next.
    for piece in ["你好", "\n\n", " Mei"] {
        turn.write(piece);
        let expected = format!("event: text\ndata: {}\n\n", json!(piece));
        assert_eq!(next_event(&mut client).await, expected);
    }
    turn.finish();
    assert!(next_event(&mut client).await.starts_with("event: done\n"));
    assert_eq!(client.text().await.unwrap(), "");
}

#[tokio::test]
async fn a_model_failure_reaches_the_client_without_its_details() {
    let mut service = Service::start().await;
    let (mut client, turn) = service.ask("mei", "Hello").await;
    turn.write("你");
    next_event(&mut client).await;

    turn.send(json!({"error": {"type": "server_error", "message": "gpu-7 is down"}}));
    let event = next_event(&mut client).await;
    assert!(event.starts_with("event: error\ndata: \"the model failed: "), "{event}");
    assert!(!event.contains("gpu-7"), "{event}");
}

#[tokio::test]
async fn a_closed_connection_cancels_the_run() {
    let mut service = Service::start().await;
    let (mut client, turn) = service.ask("mei", "Tell a long story").await;
    turn.write("Once");
    next_event(&mut client).await;
    assert!(!turn.chunks.is_closed());

    drop(client);
    soon(turn.chunks.closed()).await;
    let kept = service.memory.recall(Query::new("story").with_scope("mei")).await.unwrap();
    assert!(kept.is_empty());
}

struct Service {
    url: String,
    turns: UnboundedReceiver<Turn>,
    memory: Bm25Memory,
    _folder: TempDir,
}

impl Service {
    async fn start() -> Self {
        let (sender, turns) = mpsc::unbounded_channel();
        let mock = Router::new().route("/v1/chat/completions", post(complete)).with_state(sender);
        let model = OpenAi::compatible(serve(mock).await + "/v1", "mock");

        let folder = tempfile::tempdir().unwrap();
        let memory = Bm25Memory::open(folder.path().join("memory.db")).unwrap();
        Self { url: serve(app(model, memory.clone())).await, turns, memory, _folder: folder }
    }

    /// Sends a message, and waits until the model is asked.
    async fn ask(&mut self, user: &str, message: &'static str) -> (Response, Turn) {
        let client = Client::builder().no_proxy().build().unwrap();
        let request = client.post(format!("{}/users/{user}/chat", self.url)).body(message);
        (soon(request.send()).await.unwrap(), soon(self.turns.recv()).await.unwrap())
    }

    /// Goes through a whole exchange, and gives what the model was sent.
    async fn exchange(&mut self, user: &str, message: &'static str) -> String {
        let (client, turn) = self.ask(user, message).await;
        turn.write("好。");
        let request = turn.request.clone();
        turn.finish();
        assert!(soon(client.text()).await.unwrap().contains("event: done\n"));
        request
    }
}

/// A request that the mock server holds open.
struct Turn {
    request: String,
    chunks: UnboundedSender<Event>,
}

impl Turn {
    fn write(&self, text: &str) {
        self.send(json!({"choices": [{"index": 0, "delta": {"content": text}}]}));
    }

    fn finish(self) {
        self.send(json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}));
        self.chunks.send(Event::default().data("[DONE]")).unwrap();
    }

    fn send(&self, chunk: Value) {
        self.chunks.send(Event::default().json_data(chunk).unwrap()).unwrap();
    }
}

async fn complete(
    State(turns): State<UnboundedSender<Turn>>,
    request: String,
) -> impl IntoResponse {
    let (chunks, mut written) = mpsc::unbounded_channel();
    turns.send(Turn { request, chunks }).unwrap();
    Sse::new(stream::poll_fn(move |cx| written.poll_recv(cx)).map(Ok::<_, Infallible>))
}

async fn serve(router: Router) -> String {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

async fn next_event(client: &mut Response) -> String {
    let mut event = Vec::new();
    while !event.ends_with(b"\n\n") {
        event.extend(soon(client.chunk()).await.unwrap().expect("the response ended early"));
    }
    String::from_utf8(event).unwrap()
}

/// Fails a test that would otherwise hang.
async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.expect("nothing came")
}
