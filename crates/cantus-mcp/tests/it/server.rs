use std::{collections::BTreeMap, env, net::Ipv4Addr, process::Stdio, time::Duration};

use cantus_core::{Context, Decision, Registry};
use cantus_mcp::{Client, McpErrorKind, Server};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::Command,
    sync::mpsc,
};

use crate::{child, library};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    name: String,
    /// Whether the request is of 2025-11-25, and follows `initialize`.
    legacy: bool,
    /// The tool to call. With none, the tools are listed.
    tool: Option<String>,
    arguments: Option<Value>,
    /// Replaces the right headers. `null` leaves one out.
    headers: BTreeMap<String, Option<String>>,
    /// Whether the server requires the token `open-sesame`.
    locked: bool,
    expect: BTreeMap<String, Value>,
}

pub(crate) async fn start(server: Server) -> String {
    let server = server.bind(0).await.unwrap();
    let url = server.url();
    tokio::spawn(server.serve());
    url
}

fn initialize() -> Value {
    let client = json!({ "name": "test", "version": "1" });
    let params =
        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
    json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params })
}

fn initialized() -> Value {
    json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })
}

impl Case {
    fn request(&self) -> Value {
        let mut params = json!({});
        if let Some(tool) = &self.tool {
            params =
                json!({ "name": tool, "arguments": self.arguments.clone().unwrap_or(json!({})) });
        }
        if !self.legacy {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": "2026-07-28",
                "io.modelcontextprotocol/clientCapabilities": {},
                "io.modelcontextprotocol/clientInfo": { "name": "test", "version": "1" },
            });
        }
        let method = if self.tool.is_some() { "tools/call" } else { "tools/list" };
        json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
    }

    async fn over_http(&self, http: &reqwest::Client) -> Value {
        let server = Server::new(library::registry()).with_allowed_origin("https://app.test");
        let url =
            start(if self.locked { server.with_bearer_token("open-sesame") } else { server }).await;
        assert!(url.starts_with("http://127.0.0.1:"));
        let post = |body: &Value| {
            http.post(&url).header("accept", "application/json, text/event-stream").json(body)
        };
        let request = self.request();
        let mut headers = BTreeMap::new();
        if self.legacy {
            let response = post(&initialize()).send().await.unwrap();
            let session = response.headers()["mcp-session-id"].to_str().unwrap();
            post(&initialized()).header("mcp-session-id", session).send().await.unwrap();
            headers.insert("mcp-session-id".into(), Some(session.to_owned()));
        } else {
            headers.insert("mcp-method".into(), request["method"].as_str().map(Into::into));
            headers.insert("mcp-name".into(), self.tool.clone());
        }
        let version = if self.legacy { "2025-11-25" } else { "2026-07-28" };
        headers.insert("mcp-protocol-version".to_owned(), Some(version.into()));
        headers.extend(self.headers.clone());
        let headers = headers.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let response = headers.fold(post(&request), |post, (name, value)| post.header(name, value));
        let response = response.send().await.unwrap();
        let status = response.status().as_u16();
        let body = response.text().await.unwrap();
        let message = |line: &str| serde_json::from_str(line.trim_start_matches("data:")).ok();
        let mut seen = body.lines().filter_map(message).find(Value::is_object).unwrap_or_default();
        seen["status"] = status.into();
        seen
    }

    /// Also holds the server to printing only protocol, and to exiting at the end of its input.
    async fn over_stdio(&self) -> Value {
        let mut server = Command::new(env::current_exe().unwrap());
        server.args(child::ARGS).env(child::ROLE, "library").kill_on_drop(true);
        server.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut server = server.spawn().unwrap();
        let mut input = server.stdin.take();
        let opening = if self.legacy { vec![initialize(), initialized()] } else { Vec::new() };
        for message in opening.into_iter().chain([self.request()]) {
            input.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).await.unwrap();
        }
        let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
        while lines.next_line().await.unwrap().unwrap() != child::READY {}
        let mut seen = Value::Null;
        while let Some(line) = lines.next_line().await.unwrap() {
            let message: Value = serde_json::from_str(&line).unwrap();
            if message["id"] == 1 {
                seen = message;
                input.take();
            }
        }
        assert!(server.wait().await.unwrap().success());
        seen
    }
}

#[tokio::test]
async fn cases() {
    let cases: Vec<Case> = serde_json::from_str(include_str!("../cases/server.json")).unwrap();
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    for case in cases {
        crate::expect(&case.name, &case.over_http(&http).await, &case.expect);
        if !case.expect.contains_key("/status") {
            crate::expect(&case.name, &case.over_stdio().await, &case.expect);
        }
    }
}

#[tokio::test]
async fn the_client_uses_the_server_with_its_token_and_approver() {
    let server = Server::new(library::registry())
        .with_bearer_token("open-sesame")
        .with_instructions("Be kind.")
        .with_approver(async |call, _| match &*call.name {
            "withdraw" => Decision::Allow,
            other => Decision::Deny(format!("{other} needs none")),
        });
    let client = Client::http(start(server).await);
    let refused = client.clone().with_bearer_token("open-barley").connect().await.unwrap_err();
    assert_eq!(refused.kind(), McpErrorKind::Authentication);

    let connection = client.with_bearer_token("open-sesame").connect().await.unwrap();
    assert_eq!(connection.instructions().unwrap(), "Be kind.");
    let registry = Registry::new();
    connection.register(&registry).unwrap();
    assert_eq!(registry.call("late_fee", r#"{"days":"6"}"#).await.unwrap(), json!({ "fee": 1.5 }));
    assert_eq!(registry.call("titles", "{}").await.unwrap(), json!(["三體", "Dune"]));
    assert_eq!(registry.call("withdraw", "{}").await.unwrap(), "withdrawn");
}

#[tokio::test]
async fn an_approver_may_deny_panic_or_change_the_arguments() {
    let decisions: [(fn() -> _, _); 3] = [
        (|| Decision::Deny("not today".into()), "this call was not approved: not today"),
        (|| panic!("nobody to ask"), "this call was not approved: the approver panicked"),
        (|| Decision::Change(json!({ "all": true })), "invalid arguments: `all`: unknown key"),
    ];
    for (decide, told) in decisions {
        let server =
            Server::new(library::registry()).with_approver(move |_, _| async move { decide() });
        let registry = Registry::new();
        Client::http(start(server).await).connect().await.unwrap().register(&registry).unwrap();
        let error = registry.call("withdraw", "{}").await.unwrap_err();
        assert!(error.to_string().starts_with(told), "{error}");
    }
}

#[tokio::test]
async fn a_call_that_the_client_drops_is_cancelled_at_the_server() {
    let (sender, mut started) = mpsc::unbounded_channel::<Context>();
    let server = Server::new(library::registry())
        .with_context(Context::new().with(sender))
        .with_timeout(Duration::from_secs(3600));
    let registry = Registry::new();
    Client::http(start(server).await).connect().await.unwrap().register(&registry).unwrap();
    let context = tokio::select! {
        result = registry.call("wait", "{}") => panic!("it ended with {result:?}"),
        context = started.recv() => context.unwrap(),
    };
    tokio::time::timeout(Duration::from_secs(30), context.cancelled()).await.unwrap();
}

#[tokio::test]
async fn unsafe_settings_are_refused_before_binding() {
    let server = || Server::new(Registry::new());
    for (server, message) in [
        (server().with_address(Ipv4Addr::UNSPECIFIED), "serving on 0.0.0.0 needs a bearer token"),
        (server().with_bearer_token(" "), "the bearer token is empty"),
        (server().with_allowed_origin("app.test"), "\"app.test\" is no origin"),
    ] {
        let error = server.bind(0).await.unwrap_err();
        assert!(error.to_string().starts_with(message), "{error}");
    }
}
