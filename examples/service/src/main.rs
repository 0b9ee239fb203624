//! An axum service that streams an agent's answer, and remembers each user apart.
//!
//! ```sh
//! cargo run -p cantus-example-service -- --model ollama:llama3.2
//! curl -N localhost:3000/users/mei/chat -d '我對花生過敏'
//! curl -N localhost:3000/users/mei/chat -d '我對什麼過敏？'
//! ```
//!
//! The reply is server-sent events: a `text` for each piece of the answer, then one `done` or
//! `error`. The data of each is a JSON string.
//!
//! The service believes the name in the path, so it listens only on loopback. Take the name from
//! your own authentication before you open it to others.

use std::{net::Ipv4Addr, path::PathBuf};

use axum::{
    Router,
    extract::{Path, State},
    response::{
        IntoResponse,
        sse::{Event, KeepAlive, Sse},
    },
    routing::post,
};
use cantus::{Cause, Outcome, Run, RunError, memory::Bm25Memory, model::Model, prelude::*};
use clap::Parser;
use futures_util::{StreamExt, stream};
use tokio::net::TcpListener;

#[cfg(test)]
mod tests;

/// Serves an agent on loopback.
#[derive(Parser)]
struct Args {
    /// The model, such as openai:gpt-6-sol or ollama:llama3.2.
    #[arg(long)]
    model: String,
    /// A server to ask in place of the provider's own.
    #[arg(long)]
    base_url: Option<String>,
    /// The SQLite file that holds every user's memory.
    #[arg(long, default_value = "memory.db")]
    memory: PathBuf,
    /// The port to listen on.
    #[arg(long, default_value_t = 3000)]
    port: u16,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let model = cantus::model::from_name(&args.model, args.base_url.as_deref())?;
    let memory = Bm25Memory::open(&args.memory)?;

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port)).await?;
    eprintln!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app(model, memory)).await?)
}

fn app(model: impl Model, memory: Bm25Memory) -> Router {
    let agent = Agent::builder(model)
        .system("Answer briefly, in the user's language.")
        .memory(memory)
        .build();
    Router::new().route("/users/{user}/chat", post(chat)).with_state(agent)
}

/// The response owns the run. When the client goes away axum drops both, which cancels the run.
async fn chat(
    State(agent): State<Agent>,
    Path(user): Path<String>,
    message: String,
) -> impl IntoResponse {
    let run = agent.run(message).scope(user).events();
    let events = stream::unfold(Some(run), async |run| {
        let mut run = run?;
        while let Some(event) = run.next().await {
            if let Some(text) = event.text_delta() {
                return Some((sse("text", text), Some(run)));
            }
        }
        Some((ending(run.finish().await), None))
    });
    Sse::new(events).keep_alive(KeepAlive::default())
}

fn ending(result: Result<Run, RunError>) -> Result<Event, axum::Error> {
    match result {
        Ok(run) if run.outcome() == &Outcome::Answered => sse("done", run.id()),
        // A run that was cut off, refused or out of turns is `Ok` too.
        Ok(run) => sse("error", &run.outcome().to_string()),
        Err(error) => {
            // The whole error can name your servers and files, so the client gets only its kind.
            eprintln!("{error}");
            match error.cause() {
                Cause::Model(error) => sse("error", &format!("the model failed: {}", error.kind())),
                _ => sse("error", "the service failed"),
            }
        }
    }
}

fn sse(name: &str, text: &str) -> Result<Event, axum::Error> {
    Event::default().event(name).json_data(text)
}
