//! The official conformance suite, in its scenarios for what cantus supports.

use std::{env, process::Command, time::Duration};

use cantus_core::{
    Agent, Attachment, Context, Image, Output, Part, Registry, Skill, Spec, testing::ScriptedModel,
};
use cantus_mcp::{Client, OAuth, Server};
use serde_json::{Value, json};

use crate::server::start;

const SERVER_SCENARIOS: &str = "server-initialize server-session-lifecycle ping tools-list \
    tools-call-simple-text tools-call-image tools-call-audio tools-call-embedded-resource \
    tools-call-mixed-content tools-call-error tools-call-with-progress server-sse-multiple-streams \
    dns-rebinding-protection http-header-validation";

const CLIENT_SCENARIOS: &str = "initialize tools_call elicitation-sep1034-client-defaults sse-retry \
    request-metadata sep-2322-client-request-state http-standard-headers http-invalid-tool-headers \
    json-schema-ref-no-deref auth/metadata-default auth/metadata-var1 auth/metadata-var2 \
    auth/metadata-var3 auth/basic-cimd auth/scope-from-www-authenticate \
    auth/scope-from-scopes-supported auth/scope-omitted-when-undefined auth/scope-step-up \
    auth/scope-retry-limit auth/token-endpoint-auth-basic auth/token-endpoint-auth-post \
    auth/token-endpoint-auth-none auth/pre-registration auth/2025-03-26-oauth-metadata-backcompat \
    auth/2025-03-26-oauth-endpoint-fallback auth/resource-mismatch auth/offline-access-scope \
    auth/offline-access-not-supported auth/authorization-server-migration auth/iss-supported \
    auth/iss-not-advertised auth/iss-supported-missing auth/iss-wrong-issuer auth/iss-unexpected \
    auth/iss-normalized auth/metadata-issuer-mismatch";

fn suite() -> Command {
    let package = ["@modelcontextprotocol/conformance@0.2.0-alpha.12"];
    xtask::npm_program("mcp-conformance", &package, "conformance").unwrap()
}

fn assert_all_pass(scenarios: &str, arguments: [&str; 3]) {
    let failed = scenarios.split_whitespace().filter(|scenario| {
        let output = suite().args(arguments).args(["--scenario", scenario]).output().unwrap();
        if !output.status.success() {
            let said = [output.stdout, output.stderr].concat();
            eprintln!("{scenario}:\n{}", String::from_utf8_lossy(&said));
        }
        !output.status.success()
    });
    assert_eq!(Vec::from_iter(failed), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "installs the conformance suite"]
async fn our_server_conforms() {
    let text = || Part::Text("This is a simple text response for testing.".into());
    let image = || Part::from(Image::new("image/png", [0]));
    let resource = || Part::from(Attachment::new("text/plain", "An embedded resource."));
    let registry = Registry::new();
    for (name, result) in [
        ("simple_text", Ok(vec![text()])),
        ("image_content", Ok(vec![image()])),
        ("audio_content", Ok(vec![Attachment::new("audio/wav", [0]).into()])),
        ("embedded_resource", Ok(vec![resource()])),
        ("multiple_content_types", Ok(vec![text(), image(), resource()])),
        ("error_handling", Err("This tool always fails.")),
        ("tool_with_progress", Ok(vec![text()])),
    ] {
        let spec = Spec::new(format!("test_{name}"), "For the suite.", json!({ "type": "object" }));
        let skill = Skill::from_schema(spec, move |_, context: Context| {
            let result = result.clone().map(Output::from);
            async move {
                for step in ["begun", "halfway", "done"] {
                    context.report_progress(step);
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                result
            }
        });
        registry.register(skill.unwrap()).unwrap();
    }
    let url = start(Server::new(registry)).await;
    assert_all_pass(SERVER_SCENARIOS, ["server", "--url", &url]);
}

#[test]
#[ignore = "installs the conformance suite"]
fn our_client_conforms() {
    let program = env::current_exe().unwrap();
    let command =
        format!("{} --nocapture --exact conformance::act_as_client_if_asked", program.display());
    assert_all_pass(CLIENT_SCENARIOS, ["client", "--command", &command]);
}

/// Not a test: the client that the suite runs, with its server's URL as the last argument. It uses
/// all that the server offers, and the suite judges what the server saw.
#[tokio::test]
async fn act_as_client_if_asked() {
    if env::var_os("MCP_CONFORMANCE_SCENARIO").is_none() {
        return;
    }
    let given = env::var("MCP_CONFORMANCE_CONTEXT").unwrap_or_default();
    let given: Value = serde_json::from_str(&given).unwrap_or_default();
    let mut oauth = OAuth::new("http://localhost:3000/callback", redirect_from)
        .with_client_metadata_url("https://conformance-test.local/client-metadata.json");
    if let Some(id) = given["client_id"].as_str() {
        oauth = oauth.with_client(id, given["client_secret"].as_str().map(Into::into));
    }
    let client =
        Client::http(env::args().next_back().unwrap()).with_oauth(oauth).with_elicitation();
    let Ok(connection) = client.connect().await.inspect_err(|error| eprintln!("{error}")) else {
        return;
    };

    let registry = Registry::new();
    connection.register(&registry).unwrap();
    for skill in connection.skills() {
        let arguments = match skill.name() {
            "add_numbers" => r#"{"a":2,"b":3}"#,
            "valid_tool" => r#"{"region":"west"}"#,
            _ => "{}",
        };
        let model = ScriptedModel::new().call(skill.name(), arguments).say("Done.");
        let agent = Agent::builder(model).registry(registry.clone()).build();
        let run = agent.run("Go").await.unwrap();
        if let Some(asked) = run.pending().pop() {
            agent.resume(run).with_result(&asked.id, json!({})).await.unwrap();
        }
    }
    if env::var("MCP_CONFORMANCE_SCENARIO").unwrap() == "http-standard-headers" {
        for resource in connection.resources().await.unwrap() {
            connection.read_resource(&resource.uri).await.unwrap();
        }
        for prompt in connection.prompts().await.unwrap() {
            connection.prompt(&prompt.name, &[]).await.unwrap();
        }
    }
    connection.close().await;
}

/// The suite's authorization server signs anyone in at once.
async fn redirect_from(url: String) -> reqwest::Result<String> {
    let browser = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    let response = browser.build()?.get(url).send().await?;
    Ok(response.headers()["location"].to_str().unwrap().to_owned())
}
