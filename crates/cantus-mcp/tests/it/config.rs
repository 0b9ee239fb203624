//! The `mcpServers` JSON.

use std::env;

use cantus_core::Registry;
use cantus_mcp::{Client, McpErrorKind};
use serde_json::json;

use crate::child;

#[tokio::test]
async fn a_file_as_an_editor_saves_it_gives_clients() {
    let library = json!({
        "command": env::current_exe().unwrap(),
        "args": child::ARGS,
        "cwd": "${CARGO_MANIFEST_DIR}",
        "env": { child::ROLE: "${CANTUS_UNSET:-lib}rary", "PORT": 80 },
        "disabledTools": [],
        "excludeTools": ["withdraw"],
    });
    let servers = json!({ "mcpServers": {
        "library": library,
        "off": { "disabled": true, "command": "${CANTUS_UNSET}" },
        "old": { "Type": "SSE", "URL": "http://127.0.0.1:1/sse" },
    } });
    let clients =
        Client::from_config(&format!("\u{feff}{servers:#}").replace('\n', "\r\n")).unwrap();
    assert_eq!(Vec::from_iter(clients.keys()), ["library", "old"]);

    let registry = Registry::new();
    clients["library"].connect().await.unwrap().register(&registry).unwrap();
    assert_eq!(registry.call("late_fee", r#"{"days":2}"#).await.unwrap(), json!({ "fee": 0.5 }));
    assert!(registry.get("withdraw").is_none());
    assert_eq!(clients["old"].connect().await.unwrap_err().kind(), McpErrorKind::Invalid);
}

#[test]
fn a_fault_is_named_and_no_value_is_shown() {
    for (server, cause) in [
        (json!({ "url": "http://x/?key=secret${CANTUS_UNSET}" }), r#""CANTUS_UNSET" is not set"#),
        (json!({ "command": "x", "args": "secret" }), "`args` must be a list"),
        (json!({ "args": ["secret"] }), "either a `command` or a `url`"),
    ] {
        let error = Client::from_config(&json!({ "servers": { "s": server } }).to_string())
            .unwrap_err()
            .to_string();
        assert!(
            error.contains(cause) && error.contains(r#""s""#) && !error.contains("secret"),
            "{error}"
        );
    }
    let error = Client::from_config("// From an editor\n{}").unwrap_err().to_string();
    assert!(error.contains("no comments") && error.contains("line 1"), "{error}");
}
