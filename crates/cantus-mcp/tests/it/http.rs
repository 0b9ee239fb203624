//! The client against hosted servers' habits.

use std::{fs, sync::Arc};

use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Redirect, Response},
    routing::{any, post},
};
use cantus_core::Registry;
use cantus_mcp::{Client, McpErrorKind};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpSocket};

async fn start(routes: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    url
}

/// A 2025-06-18 server, which refuses whatever comes before a session.
async fn older(headers: HeaderMap, Json(request): Json<Value>) -> Response {
    let result = match request["method"].as_str().unwrap() {
        "initialize" => json!({
            "protocolVersion": "2025-06-18",
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "mock", "version": "1" },
        }),
        _ if !headers.contains_key("mcp-session-id") => {
            let error = json!({ "code": -32000, "message": "Bad Request: No valid session ID" });
            let refusal = json!({ "jsonrpc": "2.0", "id": null, "error": error });
            return (StatusCode::BAD_REQUEST, Json(refusal)).into_response();
        }
        "tools/list" => json!({ "tools": [{ "name": "read" }] }),
        "tools/call" => json!({ "content": [{ "type": "text", "text": "ok LONE" }] }),
        _ => return StatusCode::ACCEPTED.into_response(),
    };
    let answer = json!({ "jsonrpc": "2.0", "id": request["id"], "result": result });
    let answer = answer.to_string().replace("LONE", r"\ud83d");
    ([("mcp-session-id", "s1"), ("content-type", "application/json")], answer).into_response()
}

async fn read(client: Client) -> Value {
    let (connection, registry) = (client.connect().await.unwrap(), Registry::new());
    connection.register(&registry).unwrap();
    let result = registry.call("read", "{}").await.unwrap();
    connection.close().await;
    result
}

#[tokio::test]
async fn an_older_server_behind_a_redirect_gets_a_session() {
    let routes = Router::new().route("/mcp", any(async || Redirect::temporary("/mcp/")));
    let url = start(routes.route("/mcp/", post(older))).await;
    assert_eq!(read(Client::http(format!("{url}/mcp"))).await, "ok \u{fffd}");
}

#[tokio::test]
async fn no_key_in_a_url_reaches_an_error_or_the_log() {
    // With no global subscriber, a test on another thread can switch a call site off for all.
    tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
    let subscriber = subscriber.with_writer(Arc::new(log.reopen().unwrap())).finish();
    let _logging = tracing::subscriber::set_default(subscriber);

    let refuse = async |uri: Uri| (StatusCode::UNAUTHORIZED, format!("No such key in {uri}"));
    let routes = Router::new().route("/locked", any(refuse));
    let url = start(routes.route("/mcp", post(older).fallback(StatusCode::BAD_REQUEST))).await;
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let closed = format!("http://{}", socket.local_addr().unwrap());

    let client = |url: &str, path| Client::http(format!("{url}/{path}?key=sk-never-shown"));
    assert_eq!(read(client(&url, "mcp")).await, "ok \u{fffd}");
    for (client, kind, cause) in [
        (client(&url, "locked"), McpErrorKind::Authentication, "No such key in"),
        (client(&closed, "mcp"), McpErrorKind::Unavailable, "refused"),
    ] {
        let error = client.connect().await.unwrap_err();
        let told = error.to_string();
        assert!(error.kind() == kind && told.contains(cause) && !told.contains("sk-"), "{error:?}");
    }
    let log = fs::read_to_string(log.path()).unwrap();
    assert!(log.contains("400 Bad Request") && !log.contains("sk-never-shown"), "{log}");
}
