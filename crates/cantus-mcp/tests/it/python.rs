//! Both directions against the official Python SDK.

use std::{
    env,
    path::PathBuf,
    process::{Command, Stdio},
};

use cantus_core::{Context, Part, Registry};
use cantus_mcp::{Client, Server};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{child, library, server::start};

fn python() -> PathBuf {
    xtask::pip_install("mcp-sdk", &["mcp==2.4.1"]).unwrap().join("python")
}

fn script(name: &str) -> PathBuf {
    xtask::root().join("xtask/peers").join(name)
}

#[tokio::test]
#[ignore = "installs the Python MCP SDK"]
async fn our_client_uses_the_sdks_server() {
    let mut server = tokio::process::Command::new(python());
    server.arg(script("mcp_server.py")).arg("--http").stdout(Stdio::piped()).kill_on_drop(true);
    let mut server = server.spawn().unwrap();
    let mut output = BufReader::new(server.stdout.take().unwrap()).lines();
    let url = output.next_line().await.unwrap().unwrap();

    for client in [Client::stdio(python(), [script("mcp_server.py")]), Client::http(url)] {
        let connection = client.with_prefix("py_").connect().await.unwrap();
        assert_eq!(connection.skipped(), []);
        let registry = Registry::new();
        connection.register(&registry).unwrap();
        assert_eq!(registry.call("py_add", r#"{"a":"2"}"#).await.unwrap(), 3);
        let shelved = registry.call("py_shelve", r#"{"book":{"title":"三體"}}"#).await.unwrap();
        assert_eq!(shelved, json!({ "title": "三體", "year": null }));
        assert_eq!(registry.call("py_titles", "").await.unwrap(), json!(["三體", "Dune"]));
        let cover = registry.check("py_cover", "{}").unwrap().run(Context::new(), None).await;
        assert!(
            matches!(&cover.unwrap().into_parts()[..], [Part::Image(it)] if it.base64 == "AAAA")
        );
        let failed = registry.call("py_fail", "{}").await.unwrap_err();
        assert!(failed.to_string().contains("the shelf is locked"), "{failed}");
        connection.close().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "installs the Python MCP SDK"]
async fn the_sdks_client_uses_our_server() {
    let url = start(Server::new(library::registry()).with_bearer_token("open-sesame")).await;
    let mut client = Command::new(python());
    client.arg(script("mcp_client.py")).args([&url, "open-sesame"]);
    client.arg(env::current_exe().unwrap()).args(child::ARGS).env(child::ROLE, "library");
    xtask::run(&mut client).unwrap();
}
