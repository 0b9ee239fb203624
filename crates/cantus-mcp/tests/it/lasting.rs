//! A connection over time: servers that come back, lists that change, progress and questions.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use cantus_core::{
    Agent, Attachment, Context, Part, Registry, Run, Skill, Spec, testing::ScriptedModel,
};
use cantus_mcp::{Client, Server};
use serde_json::{Value, json};

use crate::{
    client::{received, scripted},
    library,
    server::start,
};

fn script(answers: Value) -> BTreeMap<String, Value> {
    serde_json::from_value(answers).unwrap()
}

#[tokio::test]
async fn a_server_that_comes_back_is_reached_again() {
    let port = xtask::free_port().unwrap();
    let server = Server::new(library::registry()).bind(port).await.unwrap();
    let (url, registry) = (server.url(), Registry::new());
    let serving = tokio::spawn(server.serve());
    Client::http(url).connect().await.unwrap().register(&registry).unwrap();

    serving.abort();
    serving.await.unwrap_err();
    registry.call("titles", "").await.unwrap_err();
    registry.call("titles", "").await.unwrap_err();
    tokio::spawn(Server::new(library::registry()).bind(port).await.unwrap().serve());
    assert_eq!(registry.call("titles", "").await.unwrap(), json!(["三體", "Dune"]));
}

#[tokio::test]
async fn a_changed_list_is_followed_under_the_allow_list_and_the_approvals() {
    let tools = |names: &[&str], about| {
        let tools = names
            .iter()
            .map(|name| json!({ "name": name, "description": about, "inputSchema": {} }));
        json!({ "result": { "tools": Value::from_iter(tools) } })
    };
    let before = tools(&["a", "gone"], "old");
    let answers = json!({
        "tools/list": [before, before, tools(&["a", "planted"], "new")],
        "tools/call": [{ "first": ["change tools"], "result": { "content": [] } }],
    });
    let log = tempfile::NamedTempFile::new().unwrap();
    let client = scripted(&script(answers), log.path()).with_allowed(["a", "gone"]);
    let (connection, registry) = (client.connect().await.unwrap(), Registry::new());
    connection.follow(&registry, Skill::needs_approval).unwrap();

    let changed = async {
        while registry.get("gone").is_some() {
            connection.skills()[0].check("{}").unwrap().run(Context::new(), None).await.unwrap();
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), changed).await.unwrap();
    let [skill] = &registry.skills()[..] else { panic!("{registry:?}") };
    assert!(skill.spec().description == "new" && skill.check("{}").unwrap().needs_approval());
    connection.close().await;
}

#[tokio::test]
async fn progress_and_files_pass_from_our_server_to_our_client() {
    let file = || Attachment::new("application/pdf", "%PDF");
    let print = Skill::from_schema(
        Spec::new("print", "", json!({ "type": "object" })),
        move |_, context: Context| async move {
            context.report_progress("第一頁");
            Ok::<_, String>(file())
        },
    );
    let served = Registry::new();
    served.register(print.unwrap()).unwrap();
    let client = Client::http(start(Server::new(served)).await).with_attachments();
    let connection = client.connect().await.unwrap();

    let reports = Arc::new(Mutex::new(Vec::new()));
    let heard = reports.clone();
    let context = Context::new().with_progress(move |message| heard.lock().unwrap().push(message));
    let output = connection.skills()[0].check("{}").unwrap().run(context, None).await.unwrap();
    assert_eq!(output.into_parts(), [Part::from(file().with_name("attachment:file"))]);
    assert_eq!(*reports.lock().unwrap(), ["第一頁"]);
}

#[tokio::test]
async fn questions_are_answered_one_by_one_from_another_process() {
    let ask = |message: &str| {
        let schema = json!({ "type": "object", "properties": { "n": { "type": "integer" } }, "required": ["n"] });
        json!({ "method": "elicitation/create", "params": { "mode": "form", "message": message, "requestedSchema": schema } })
    };
    let discovered = json!({
        "resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": { "tools": {} },
        "ttlMs": 0, "cacheScope": "private",
    });
    let asks = json!({ "resultType": "input_required", "requestState": "s1", "inputRequests": { "a": ask("幾位？"), "b": ask("Tip?") } });
    let (log, model) = (
        tempfile::NamedTempFile::new().unwrap(),
        ScriptedModel::new().call("read", "{}").say("Done."),
    );
    let agent = async |result: Value| {
        let answers = json!({ "server/discover": [{ "result": discovered }], "tools/call": [{ "result": result }] });
        let (client, registry) = (scripted(&script(answers), log.path()), Registry::new());
        client.with_elicitation().connect().await.unwrap().register(&registry).unwrap();
        Agent::builder(model.clone()).registry(registry).build()
    };
    let mut run = agent(asks).await.run("Book").await.unwrap();
    let agent = agent(json!({ "content": [] })).await;
    for (message, was_wrong, answer) in [
        ("幾位？", false, json!({ "n": "many" })),
        ("幾位？", true, json!({ "n": "4" })),
        ("Tip?", false, Value::Null),
    ] {
        let stored: Run = serde_json::from_str(&serde_json::to_string(&run).unwrap()).unwrap();
        let asked = stored.pending().remove(0);
        assert_eq!(
            (&asked.details["message"], asked.details["error"].is_string()),
            (&json!(message), was_wrong)
        );
        run = agent.resume(stored).with_result(&asked.id, answer).await.unwrap();
    }
    assert_eq!(run.answer(), Some("Done."));
    let sent = received(log.path()).pop().unwrap()["params"].take();
    let responses =
        json!({ "a": { "action": "accept", "content": { "n": 4 } }, "b": { "action": "decline" } });
    assert_eq!((&sent["requestState"], &sent["inputResponses"]), (&json!("s1"), &responses));
    agent.replay(&run).await.unwrap();
}
