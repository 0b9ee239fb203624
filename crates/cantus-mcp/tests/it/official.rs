//! The client against the protocol's own reference servers.

use std::{fs, time::Duration};

use cantus_core::{Agent, Context, Message, Part, Registry, testing::ScriptedModel};
use cantus_mcp::Client;
use serde_json::json;

const PACKAGES: [&str; 2] = [
    "@modelcontextprotocol/server-everything@2026.8.31",
    "@modelcontextprotocol/server-filesystem@2026.8.31",
];

fn client(program: &str, argument: &str) -> Client {
    let command = xtask::npm_program("mcp-servers", &PACKAGES, program).unwrap();
    let client = Client::stdio(command.get_program(), [argument]);
    command.get_envs().fold(client, |client, (name, value)| client.with_env(name, value.unwrap()))
}

#[tokio::test]
#[ignore = "installs the reference servers"]
async fn the_filesystem_server() {
    let folder = tempfile::tempdir().unwrap();
    let (path, registry) = (folder.path().join("筆記.txt"), Registry::new());
    let connection =
        client("mcp-server-filesystem", folder.path().to_str().unwrap()).connect().await.unwrap();
    assert_eq!(connection.skipped(), []);
    connection.register(&registry).unwrap();
    registry
        .call("write_file", &json!({ "path": path, "content": "一\n二" }).to_string())
        .await
        .unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), "一\n二");
    let head = json!({ "path": path, "head": "1" }).to_string();
    assert_eq!(registry.call("read_text_file", &head).await.unwrap(), "一");
    connection.close().await;
}

#[tokio::test]
#[ignore = "installs the reference servers"]
async fn the_everything_server() {
    let client = client("mcp-server-everything", "stdio")
        .with_elicitation()
        .with_timeout(Duration::from_secs(8));
    let (connection, registry) = (client.connect().await.unwrap(), Registry::new());
    assert_eq!(connection.skipped(), []);
    connection.register(&registry).unwrap();

    let resource = connection.resources().await.unwrap().remove(0);
    assert!(
        matches!(&connection.read_resource(&resource.uri).await.unwrap()[..], [Part::Text(it)] if !it.is_empty())
    );
    assert!(connection.resource_templates().await.unwrap()[0].uri.contains('{'));
    let prompts = connection.prompts().await.unwrap();
    assert_eq!(prompts.iter().find(|it| it.name == "args-prompt").unwrap().required, ["city"]);
    assert!(
        connection.prompt("args-prompt", &[("city", "臺南")]).await.unwrap()[0]
            .text()
            .contains("臺南")
    );

    // It outlasts the timeout, and reports each second.
    let long = registry.check("trigger-long-running-operation", r#"{"duration":10,"steps":10}"#);
    long.unwrap().run(Context::new(), None).await.unwrap();

    let model = ScriptedModel::new().call("trigger-elicitation-request", "{}").say("Done.");
    let agent = Agent::builder(model).registry(registry).build();
    let run = agent.run("Ask me").await.unwrap();
    let id = run.pending().remove(0).id;
    let run = agent.resume(run).with_result(&id, json!({ "name": "海燕" })).await.unwrap();
    let conversation = run.conversation();
    let result = conversation.messages().iter().flat_map(Message::results).next().unwrap();
    assert!(result.failure.is_none() && result.text().contains("海燕"), "{result:?}");
    connection.close().await;
}
