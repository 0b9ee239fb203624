use std::{collections::BTreeMap, env, fs, path::Path, time::Duration};

use cantus_core::{Agent, Context, Outcome, Registry, RegistryError, testing::ScriptedModel};
use cantus_mcp::{Client, McpErrorKind};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::child;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    name: String,
    prefix: String,
    allowed: Option<Vec<String>>,
    timeout_ms: Option<u64>,
    connect_timeout_ms: Option<u64>,
    clean_env: bool,
    trusted: bool,
    /// Replaces answers of a 2025-11-25 server with the one tool `read(n)`. `{}` is silence.
    server: BTreeMap<String, Value>,
    /// Skills' names and arguments.
    calls: Vec<(String, Value)>,
    expect: BTreeMap<String, Value>,
}

pub(crate) fn scripted(changes: &BTreeMap<String, Value>, log: &Path) -> Client {
    let schema = json!({ "type": "object", "properties": { "n": { "type": "integer" } } });
    let mut script = json!({
        "server/discover": [{ "error": { "code": -32601, "message": "Method not found" } }],
        "initialize": [{ "result": {
            "protocolVersion": "2025-11-25",
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "mock", "version": "1" },
        } }],
        "tools/list": [{ "result": { "tools": [{ "name": "read", "inputSchema": schema }] } }],
        "tools/call": [{ "result": { "content": [{ "type": "text", "text": "ok" }] } }],
    });
    script.as_object_mut().unwrap().extend(changes.clone());
    Client::stdio(env::current_exe().unwrap(), child::ARGS)
        .with_env(child::ROLE, script.to_string())
        .with_env(child::LOG, log)
}

pub(crate) fn received(log: &Path) -> Vec<Value> {
    let lines = fs::read_to_string(log).unwrap_or_default();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

async fn observe(case: &Case) -> Value {
    let log = tempfile::NamedTempFile::new().unwrap();
    let millis = |set: Option<u64>| Duration::from_millis(set.unwrap_or(60_000));
    let mut client = scripted(&case.server, log.path())
        .with_prefix(&case.prefix)
        .with_inherited_env(!case.clean_env)
        .with_timeout(millis(case.timeout_ms))
        .with_connect_timeout(millis(case.connect_timeout_ms));
    if let Some(allowed) = &case.allowed {
        client = client.with_allowed(allowed);
    }
    if case.trusted {
        client = client.with_trusted_hints();
    }
    let connection = match client.connect().await {
        Ok(connection) => connection,
        Err(error) => return json!({ "error": format!("{:?}: {error}", error.kind()) }),
    };
    let registry = Registry::new();
    connection.register(&registry).unwrap();
    let mut results = Vec::new();
    for (name, arguments) in &case.calls {
        let call =
            async { registry.check(name, &arguments.to_string())?.run(Context::new(), None).await };
        results.push(match call.await {
            Ok(output) => json!(output.into_parts()),
            Err(error) => json!(format!("{}: {error}", error.failure())),
        });
    }
    let mut seen = json!({
        "skills": connection.skills().iter().map(|skill| skill.name()).collect::<Vec<_>>(),
        "access": connection.skills().iter().map(|skill| skill.spec().access).collect::<Vec<_>>(),
        "skipped": connection.skipped().iter().map(ToString::to_string).collect::<Vec<_>>(),
        "instructions": connection.instructions(),
        "results": results,
    });
    connection.close().await;
    let received = received(log.path());
    seen["methods"] = received.iter().map(|message| message["method"].clone()).collect();
    let is_cancelled = |call: &&Value| {
        call["id"].is_number() && received.iter().any(|it| it["params"]["requestId"] == call["id"])
    };
    seen["cancelled"] =
        received.iter().filter(is_cancelled).map(|call| call["params"]["name"].clone()).collect();
    seen["received"] = received.into();
    seen
}

#[tokio::test]
async fn cases() {
    let cases: Vec<Case> = serde_json::from_str(include_str!("../cases/client.json")).unwrap();
    let check =
        |case: Case| async move { crate::expect(&case.name, &observe(&case).await, &case.expect) };
    let runs: Vec<_> = cases.into_iter().map(check).map(tokio::spawn).collect();
    let runs = futures_util::future::join_all(runs).await;
    assert!(runs.iter().all(Result::is_ok));
}

#[tokio::test]
async fn two_servers_need_a_prefix_and_their_skills_keep_them_running() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let (client, registry) = (scripted(&BTreeMap::new(), log.path()), Registry::new());
    client.connect().await.unwrap().register(&registry).unwrap();
    let clash = client.connect().await.unwrap().register(&registry);
    assert_eq!(clash, Err(RegistryError::Taken("read".into())));

    let second = client.with_prefix("b.").connect().await.unwrap();
    second.register(&registry).unwrap();
    assert_eq!(registry.call("b.read", "{}").await.unwrap(), "ok");
    second.close().await;
    let error = registry.call("b.read", "{}").await.unwrap_err();
    assert!(error.to_string().ends_with("the connection is closed"), "{error}");
    assert_eq!(registry.call("read", "{}").await.unwrap(), "ok");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn closing_ends_a_child_that_lingers_and_its_own_child() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let list = json!([{ "first": ["start a grandchild and linger"], "result": { "tools": [] } }]);
    let client = scripted(&[("tools/list".into(), list)].into(), log.path());
    let connection = client.connect().await.unwrap();
    let pids = received(log.path()).pop().unwrap()["pids"].take();
    let state = |pid: &Value| fs::read_to_string(format!("/proc/{pid}/stat")).ok();
    assert!(state(&pids[0]).is_some() && state(&pids[1]).is_some());

    connection.close().await;
    assert_eq!(state(&pids[0]), None, "the child was not reaped");
    // Reaping an orphan is for the system to do.
    assert!(state(&pids[1]).is_none_or(|state| state.contains(") Z")));
}

#[tokio::test]
async fn a_server_that_cannot_be_reached_is_named_without_its_secrets() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    let url = format!("http://me:secret-1@{address}/secret-2/mcp?key=secret-3");
    for (client, kind, part) in [
        (
            Client::stdio("no-such-program", ["secret-4"]),
            McpErrorKind::Unavailable,
            "`no-such-program`",
        ),
        (
            Client::http(url).with_bearer_token("secret-5"),
            McpErrorKind::Unavailable,
            &*address.to_string(),
        ),
        (Client::http(format!("{address}/secret-6")), McpErrorKind::Invalid, "http://"),
    ] {
        let error = client.connect().await.unwrap_err();
        let told = format!("{error:?} {client:?}");
        assert!(error.kind() == kind && told.contains(part) && !told.contains("secret"), "{told}");
    }
}

#[tokio::test]
async fn after_a_result_of_an_untrusted_server_a_call_needs_approval() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let client = scripted(&BTreeMap::new(), log.path());
    for (client, outcome) in
        [(client.clone(), Outcome::Answered), (client.untrusted(), Outcome::Paused)]
    {
        let registry = Registry::new();
        client.connect().await.unwrap().register(&registry).unwrap();
        let model = ScriptedModel::new().call("read", r#"{"n":1}"#).call("read", r#"{"n":2}"#);
        let agent = Agent::builder(model.say("Done.")).registry(registry).build();
        assert_eq!(agent.run("Read").await.unwrap().outcome(), &outcome);
    }
}
