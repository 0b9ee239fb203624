//! An axum service with a chat page and both protocols, which keeps each user's chats and memory apart.
//!
//! ```sh
//! cargo run -p cantus-example-service -- ollama:llama3.2    # then open http://127.0.0.1:3000
//! ```
//!
//! It believes the header `X-User`, so it listens only on loopback. Take the user from your own
//! authentication before you open it to others.

use anyhow::Context as _;
use axum::Router;
use cantus::{chats::Chats, memory::Bm25Memory, model::Model, prelude::*, web::ChatService};

#[cfg(test)]
mod tests;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let name = std::env::args().nth(1).context("name a model, such as ollama:llama3.2")?;
    let model = cantus::model::from_name(&name, None)?;
    let app = app(model, Bm25Memory::open("memory.db")?, Chats::open("chats.db")?);
    Ok(axum::serve(tokio::net::TcpListener::bind("127.0.0.1:3000").await?, app).await?)
}

fn app(model: impl Model, memory: Bm25Memory, chats: Chats) -> Router {
    let agent =
        Agent::builder(model).system("Answer in the user's language.").memory(memory).build();
    let service = ChatService::new(agent, chats, |request| match request.headers.get("x-user") {
        Some(user) => user.to_str().ok().map(Into::into),
        None => Some("guest".into()),
    });
    Router::new().fallback_service(service.with_page())
}
