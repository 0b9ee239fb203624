//! `mcpServers` with its variables, and the mending of a server's messages.

#[path = "../../../../crates/cantus-mcp/src/client/config.rs"]
mod config;
#[path = "../../../../crates/cantus-mcp/src/client/mend.rs"]
mod mend;

use serde_json::{Value, json};

use self::target::{Address, Target};

mod target {
    #[derive(Debug, PartialEq)]
    pub(super) enum Address {
        Program(String, Vec<String>),
        Url(String),
        Sse(String),
    }

    #[derive(Default)]
    pub(super) struct Target {
        pub(super) env: Vec<(std::ffi::OsString, std::ffi::OsString)>,
        pub(super) headers: Vec<(String, String)>,
        pub(super) directory: Option<std::path::PathBuf>,
    }
}

/// It connects to nothing.
struct Client {
    address: Address,
    target: Target,
    allowed: Option<Vec<String>>,
    excluded: Vec<String>,
}

impl Client {
    fn at(address: Address) -> Self {
        Self { address, target: Target::default(), allowed: None, excluded: Vec::new() }
    }

    fn stdio(command: String, args: Vec<String>) -> Self {
        Self::at(Address::Program(command, args))
    }

    fn http(url: String) -> Self {
        Self::at(Address::Url(url))
    }
}

pub(crate) struct McpError;

pub(crate) enum McpErrorKind {
    Invalid,
}

impl McpError {
    fn new(_: McpErrorKind, _: String) -> Self {
        Self
    }
}

pub(crate) fn fuzz(text: &str) {
    _ = Client::from_config(text);
    let config = json!({"mcpServers": {"a": {"url": text}}}).to_string();
    let url = Client::from_config(&config).ok().and_then(|mut clients| clients.remove("a"));
    assert!(text.contains("${") || url.unwrap().address == Address::Url(text.into()));

    // Sound JSON stays sound, and nothing is left to mend.
    let mended = mend::mend(text);
    if serde_json::from_str::<Value>(text).is_ok() {
        serde_json::from_str::<Value>(&mended).unwrap();
        assert_eq!(mend::mend(&mended), mended);
    }
}
