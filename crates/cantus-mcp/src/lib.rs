//! The Model Context Protocol in both directions: a [`Client`] turns a server's tools into skills,
//! and a [`Server`] serves a registry. Applications use these through `cantus::mcp`.
//!
//! ```no_run
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! use cantus_core::Registry;
//! use cantus_mcp::{Client, Server};
//!
//! let registry = Registry::new();
//! Client::stdio("uvx", ["mcp-server-time"]).connect().await?.register(&registry)?;
//! Server::new(registry).serve_http(8000).await?;
//! # Ok(()) }
//! ```

// A new variant of one of core's enums must fail the lint in every match that does not name it.
#![warn(clippy::wildcard_enum_match_arm)]

mod client;
mod error;
mod server;

pub use self::{
    client::{Client, Connection, OAuth, Prompt, Resource},
    error::{McpError, McpErrorKind},
    server::{HttpServer, Server},
};

/// How long a call may take where nothing else is set. rmcp has no limit of its own.
const DEFAULT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(60);
/// The largest message, in either direction. It is rmcp's limit over stdio.
const MAX_MESSAGE_BYTES: usize = 16 << 20;
