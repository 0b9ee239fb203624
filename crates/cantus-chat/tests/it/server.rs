//! The service on loopback, and a plain client of it.

use axum::{Router, routing::post};
use cantus_chat::{Chats, web::ChatService};
use cantus_core::Agent;
use reqwest::{Method, RequestBuilder, Response};
use serde_json::{Value, json};

use crate::desk::{Desk, SECRET, soon};

/// The header `X-User` names the user. The name `nobody` is not signed in.
pub(crate) fn service(agent: Agent, chats: &Chats) -> ChatService {
    ChatService::new(agent, chats.clone(), |request| {
        let user = request.headers.get("x-user").map_or("mei", |user| user.to_str().unwrap());
        (user != "nobody").then(|| user.into())
    })
}

#[derive(Clone)]
pub(crate) struct Server {
    pub(crate) url: String,
    user: &'static str,
}

impl Server {
    /// The service is mounted under a prefix. `POST /release` releases the desk.
    pub(crate) async fn start(service: ChatService, desk: &Desk) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, desk) = (format!("http://{}/app", listener.local_addr().unwrap()), desk.clone());
        let routes = Router::new().route("/release", post(async move || desk.release()));
        tokio::spawn(axum::serve(listener, routes.nest_service("/app", service)).into_future());
        Self { url, user: "mei" }
    }

    pub(crate) fn as_user(&self, user: &'static str) -> Self {
        Self { user, ..self.clone() }
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        client.request(method, format!("{}{path}", self.url)).header("x-user", self.user)
    }

    pub(crate) async fn send(&self, method: Method, path: &str) -> Stream {
        Stream::of(self.request(method, path)).await
    }

    pub(crate) async fn post(&self, chat: &str, message: Value) -> Stream {
        Stream::of(
            self.request(Method::POST, "/api/chat")
                .json(&json!({"id": chat, "messages": [message]})),
        )
        .await
    }

    pub(crate) async fn say(&self, chat: &str, text: &str) -> Stream {
        self.post(chat, json!({"role": "user", "parts": [{"type": "text", "text": text}]})).await
    }

    pub(crate) async fn respond(&self, chat: &str, part: Value) -> Stream {
        self.post(chat, json!({"role": "assistant", "parts": [part]})).await
    }

    pub(crate) async fn attach(&self, chat: &str) -> Stream {
        self.send(Method::GET, &format!("/api/chat/{chat}/stream")).await
    }
}

pub(crate) fn approval(id: &str) -> Value {
    json!({"toolCallId": id, "state": "approval-responded", "approval": {"id": id, "approved": true}})
}

pub(crate) struct Stream {
    response: Response,
    read: Vec<u8>,
}

impl Stream {
    pub(crate) async fn of(request: RequestBuilder) -> Self {
        Self { response: soon(request.send()).await.unwrap(), read: Vec::new() }
    }

    pub(crate) fn status(&self) -> u16 {
        self.response.status().as_u16()
    }

    pub(crate) async fn until(mut self, words: &str) -> Self {
        while !String::from_utf8_lossy(&self.read).contains(words) {
            self.read.extend(
                soon(self.response.chunk()).await.unwrap().expect("the stream ended early"),
            );
        }
        self
    }

    /// The whole body. No response may hold the secret.
    pub(crate) async fn body(mut self) -> String {
        self.read.extend(soon(self.response.bytes()).await.unwrap());
        let body = String::from_utf8(self.read).unwrap();
        assert!(!body.contains(SECRET), "{body}");
        body
    }

    /// The `field` of each chunk of the type `kind`, joined.
    pub(crate) async fn joined(self, kind: &str, field: &str) -> String {
        let body = self.body().await;
        let chunks = body
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
        chunks
            .filter(|chunk| chunk["type"] == kind)
            .map(|chunk| chunk[field].as_str().unwrap().to_owned())
            .collect()
    }

    pub(crate) async fn text(self) -> String {
        self.joined("text-delta", "delta").await
    }

    /// The id of the one call.
    pub(crate) async fn call(self) -> String {
        self.joined("tool-input-start", "toolCallId").await
    }
}
