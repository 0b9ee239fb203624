//! A model's server and an MCP server on loopback, and an agent's file that names them.

use std::{
    convert::Infallible,
    fs,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    http::StatusCode,
    response::sse::{Event, Sse},
    routing::post,
};
use cantus::{Registry, Skill, Spec, mcp::Server};
use futures_util::{Stream, StreamExt, stream};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{net::TcpListener, runtime::Runtime};

pub(crate) struct Mock {
    pub(crate) folder: TempDir,
    /// The lines of `agent.toml`, which end in the table of its MCP server.
    pub(crate) agent: String,
    /// The arguments of each call to `pay`.
    pub(crate) paid: Arc<Mutex<Vec<Value>>>,
    _servers: Runtime,
}

impl Mock {
    pub(crate) fn start() -> Self {
        let (servers, folder, paid) = (
            Runtime::new().unwrap(),
            tempfile::tempdir().unwrap(),
            Arc::<Mutex<Vec<_>>>::default(),
        );
        let (registry, ledger) = (Registry::new(), paid.clone());
        let spec = Spec::new(
            "pay",
            "Pays.",
            json!({"type": "object", "properties": {"n": {"type": "integer"}}}),
        );
        let pay = Skill::from_schema(spec, move |arguments, _| {
            ledger.lock().unwrap().push(arguments);
            async { Ok::<_, Infallible>("paid") }
        });
        registry.register(pay.unwrap()).unwrap();
        let agent = servers.block_on(async {
            let (model, tools) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Server::new(registry).bind(0).await.unwrap());
            let (address, url) = (model.local_addr().unwrap(), tools.url());
            tokio::spawn(axum::serve(model, Router::new().route("/v1/chat/completions", post(complete))).into_future());
            tokio::spawn(tools.serve());
            format!(
                "model = \"openai:mock\"\nbase_url = \"http://{address}\"\nsystem = \"你是櫃台。\"\n\
                 documents = \"docs\"\n\n[mcp.bank]\nurl = \"{url}\"\n"
            )
        });
        fs::create_dir(folder.path().join("docs")).unwrap();
        fs::write(folder.path().join("docs/hours.md"), "# Hours\nThe desk opens at nine.").unwrap();
        fs::write(folder.path().join("agent.toml"), &agent).unwrap();
        Self { folder, agent, paid, _servers: servers }
    }
}

/// It does as the last line of the last message says, or else repeats that of each.
async fn complete(
    Json(request): Json<Value>,
) -> Result<Sse<impl Stream<Item = Result<Event, Infallible>>>, StatusCode> {
    let last_line = |message: &Value| {
        message["content"]
            .as_str()
            .unwrap_or_default()
            .lines()
            .last()
            .unwrap_or_default()
            .to_owned()
    };
    let messages = request["messages"].as_array().unwrap();
    let last = messages.last().unwrap();
    if last_line(last) == "pay slowly" {
        tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    }
    let delta = match last_line(last).as_str() {
        result if last["role"] == "tool" => json!({"content": format!("Result: {result}")}),
        "pay" | "pay slowly" => {
            json!({"tool_calls": [{"index": 0, "id": "c", "function": {"name": "pay", "arguments": r#"{"n":5}"#}}]})
        }
        "unpaid" => return Err(StatusCode::PAYMENT_REQUIRED),
        "slow" => json!({"content": "Once upon"}),
        "escape" => json!({"content": "\u{1b}[2Jclear"}),
        "When does the desk open?" => json!({"content": "At nine [1]."}),
        _ => {
            let heard =
                messages.iter().filter(|message| message["role"] != "assistant").map(last_line);
            json!({"content": format!("Heard: {}", Vec::from_iter(heard).join("|"))})
        }
    };
    let end = match delta["content"] == "Once upon" {
        true => stream::pending().boxed(),
        false => {
            stream::iter([json!({"choices": [{"delta": {}, "finish_reason": "stop"}]})]).boxed()
        }
    };
    let chunks = stream::iter([json!({"choices": [{ "delta": delta }]})]).chain(end);
    Ok(Sse::new(chunks.map(|chunk| Ok(Event::default().data(chunk.to_string())))))
}
