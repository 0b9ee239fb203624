//! A registry as an MCP server.

mod handler;
mod http;

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
    time::Duration,
};

use cantus_core::{BoxFuture, CheckedCall, Context, Decision, Registry};
use rmcp::{ServiceExt, service::ServerInitializeError};

use self::handler::Handler;
pub use self::http::HttpServer;
use crate::{DEFAULT_TIMEOUT, McpError, McpErrorKind};

type Approver = dyn Fn(CheckedCall, Context) -> BoxFuture<'static, Decision> + Send + Sync;

/// Serves a registry's skills as tools, to clients of the 2026-07-28 revision and of older ones.
///
/// Needs the feature `mcp`.
///
/// ```no_run
/// # use cantus_mcp::Server;
/// # async fn example(registry: cantus_core::Registry) -> Result<(), Box<dyn std::error::Error>> {
/// Server::new(registry).serve_http(8000).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Server {
    registry: Registry,
    name: String,
    version: String,
    instructions: Option<String>,
    context: Context,
    timeout: Duration,
    approver: Option<Arc<Approver>>,
    address: IpAddr,
    token: Option<String>,
    origins: Vec<String>,
}

impl Server {
    /// A server of whatever `registry` holds at the time of each request.
    pub fn new(registry: Registry) -> Self {
        Self {
            registry,
            name: "cantus".into(),
            version: env!("CARGO_PKG_VERSION").into(),
            instructions: None,
            context: Context::new(),
            timeout: DEFAULT_TIMEOUT,
            approver: None,
            address: Ipv4Addr::LOCALHOST.into(),
            token: None,
            origins: Vec::new(),
        }
    }

    /// Sets the name and version that clients show.
    #[must_use]
    pub fn with_name(self, name: impl Into<String>, version: impl Into<String>) -> Self {
        Self { name: name.into(), version: version.into(), ..self }
    }

    /// Tells clients' models how to use the tools.
    #[must_use]
    pub fn with_instructions(self, instructions: impl Into<String>) -> Self {
        Self { instructions: Some(instructions.into()), ..self }
    }

    /// Gives skills the application's values.
    #[must_use]
    pub fn with_context(self, context: Context) -> Self {
        Self { context, ..self }
    }

    /// How long a skill with no timeout of its own may take. The default is a minute.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Decides on each call that needs approval. Without this, such calls are refused. There is no
    /// run to stop, so [`Decision::Stop`] only denies.
    #[must_use]
    pub fn with_approver<F>(
        self,
        approve: impl Fn(CheckedCall, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Decision> + Send + 'static,
    {
        Self {
            approver: Some(Arc::new(move |call, context| Box::pin(approve(call, context)))),
            ..self
        }
    }

    /// Over HTTP, refuses each request that lacks `Authorization: Bearer` with this token.
    #[must_use]
    pub fn with_bearer_token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into().trim().to_owned()), ..self }
    }

    /// Over HTTP, listens on this address and not on 127.0.0.1. Any but loopback needs a token.
    #[must_use]
    pub fn with_address(self, address: impl Into<IpAddr>) -> Self {
        Self { address: address.into(), ..self }
    }

    /// Over HTTP, accepts this `Origin`, such as `https://app.example.com`, besides loopback's.
    #[must_use]
    pub fn with_allowed_origin(mut self, origin: impl Into<String>) -> Self {
        self.origins.push(origin.into());
        self
    }

    /// Serves over stdin and stdout until the input ends. Skills must print only to stderr.
    ///
    /// # Errors
    /// If the registry has a [conflict](Registry::conflict), or the client's first messages break
    /// the protocol.
    pub async fn serve_stdio(self) -> Result<(), McpError> {
        self.check_registry()?;
        let failed = |error: &dyn fmt::Display| {
            McpError::new(McpErrorKind::Protocol, format!("cannot serve MCP over stdio: {error}"))
        };
        match Handler(Arc::new(self)).serve(rmcp::transport::stdio()).await {
            Ok(service) => service.waiting().await.map(drop).map_err(|error| failed(&error)),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(failed(&error)),
        }
    }

    /// Serves Streamable HTTP at `http://127.0.0.1:PORT/mcp` until the future is dropped.
    ///
    /// # Errors
    /// As for [`bind`](Self::bind).
    pub async fn serve_http(self, port: u16) -> Result<(), McpError> {
        self.bind(port).await?.serve().await
    }

    /// Takes a port without serving yet. With 0 the system picks one.
    ///
    /// # Errors
    /// If the port is taken, an origin is malformed, the token is empty or needed and missing, or
    /// the registry has a [conflict](Registry::conflict).
    pub async fn bind(self, port: u16) -> Result<HttpServer, McpError> {
        self.check_registry()?;
        HttpServer::bind(self, port).await
    }

    /// Refuses a registry with a conflict, which would otherwise be served with a `#[skill]`
    /// function silently missing.
    fn check_registry(&self) -> Result<(), McpError> {
        let refuse = |conflict| Err(McpError::new(McpErrorKind::Invalid, format!("{conflict}")));
        self.registry.conflict().map_or(Ok(()), refuse)
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("registry", &self.registry).finish_non_exhaustive()
    }
}
