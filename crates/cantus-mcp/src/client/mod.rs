//! A server's tools as skills.

mod call;
mod catalogue;
mod config;
mod connection;
mod http;
mod link;
mod listener;
mod mend;
mod oauth;
mod pages;
mod post;
mod question;
mod result;
mod session;
mod stdio;
mod target;
mod tools;

use std::{collections::BTreeSet, ffi::OsString, fmt, path::PathBuf, time::Duration};

use self::target::{Address, Target};
pub use self::{
    catalogue::{Prompt, Resource},
    connection::Connection,
    oauth::OAuth,
};
use crate::{DEFAULT_TIMEOUT, McpError};

/// How to reach an MCP server, and which of its tools to take.
///
/// Needs the feature `mcp`.
///
/// ```no_run
/// # use cantus_mcp::Client;
/// # async fn example(registry: cantus_core::Registry) -> Result<(), Box<dyn std::error::Error>> {
/// Client::stdio("uvx", ["mcp-server-time"]).connect().await?.register(&registry)?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client {
    target: Target,
    prefix: String,
    allowed: Option<BTreeSet<String>>,
    excluded: BTreeSet<String>,
    timeout: Duration,
    max_time: Option<Duration>,
    connect_timeout: Duration,
    is_untrusted: bool,
    trusts_hints: bool,
    takes_attachments: bool,
    takes_questions: bool,
}

impl Client {
    /// A server that runs as a child process. Its stderr is this process's.
    pub fn stdio(
        program: impl Into<OsString>,
        args: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        Self::at(Address::Program(program.into(), args.into_iter().map(Into::into).collect()))
    }

    /// A server that speaks Streamable HTTP at `url`.
    pub fn http(url: impl Into<String>) -> Self {
        Self::at(Address::Url(url.into()))
    }

    fn at(address: Address) -> Self {
        Self {
            target: Target::new(address),
            prefix: String::new(),
            allowed: None,
            timeout: DEFAULT_TIMEOUT,
            connect_timeout: DEFAULT_TIMEOUT,
            excluded: BTreeSet::new(),
            max_time: None,
            is_untrusted: false,
            trusts_hints: false,
            takes_attachments: false,
            takes_questions: false,
        }
    }

    /// Puts `prefix`, as it is, before each skill's name, so that two servers' tools stay apart.
    #[must_use]
    pub fn with_prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Takes only these tools, named as the server names them. Each must be there.
    #[must_use]
    pub fn with_allowed(self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { allowed: Some(tools.into_iter().map(Into::into).collect()), ..self }
    }

    /// Marks each of the server's tools as [untrusted](cantus_core::Skill::untrusted).
    #[must_use]
    pub fn untrusted(self) -> Self {
        Self { is_untrusted: true, ..self }
    }

    /// Takes the server's word that a tool is [read-only](cantus_core::Skill::read_only), unless the
    /// server is [untrusted](Self::untrusted).
    #[must_use]
    pub fn with_trusted_hints(self) -> Self {
        Self { trusts_hints: true, ..self }
    }

    /// Gives the model a result's audio, PDFs and other files, and not a note of each. A model that
    /// does not take one then fails the run.
    #[must_use]
    pub fn with_attachments(self) -> Self {
        Self { takes_attachments: true, ..self }
    }

    /// Lets the server ask the user for input. Its question pauses the run, as a pending call whose
    /// details have a `message` and a `schema`. Resume with an object to answer, or `null` to decline.
    #[must_use]
    pub fn with_elicitation(self) -> Self {
        Self { takes_questions: true, ..self }
    }

    /// How long a call may take in all, whatever progress it reports. The default is ten timeouts.
    #[must_use]
    pub fn with_max_time(self, cap: Duration) -> Self {
        Self { max_time: Some(cap), ..self }
    }

    /// How long a call may go without a result or progress before it is cancelled. The default is a
    /// minute.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How long starting the server, and each page of its tools, may take. The default is a minute.
    #[must_use]
    pub fn with_connect_timeout(self, connect_timeout: Duration) -> Self {
        Self { connect_timeout, ..self }
    }

    /// Sets an environment variable of a child process.
    #[must_use]
    pub fn with_env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.target.env.push((name.into(), value.into()));
        self
    }

    /// Sets whether a child process inherits this one's environment, keys included. It does by
    /// default. Otherwise it gets only what programs need to start, such as `PATH`.
    #[must_use]
    pub fn with_inherited_env(mut self, inherits: bool) -> Self {
        self.target.inherits_env = inherits;
        self
    }

    /// Sets the working directory of a child process.
    #[must_use]
    pub fn with_current_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.target.directory = Some(directory.into());
        self
    }

    /// Sends this token to an HTTP server.
    #[must_use]
    pub fn with_bearer_token(mut self, token: impl Into<String>) -> Self {
        self.target.token = Some(token.into().trim().to_owned());
        self
    }

    /// Signs the user in when an HTTP server asks for that. Tokens are kept in memory, and shared by
    /// this client's clones and connections.
    #[must_use]
    pub fn with_oauth(mut self, oauth: OAuth) -> Self {
        self.target.oauth = Some(oauth.signed_out());
        self
    }

    /// Adds a header to each request to an HTTP server.
    #[must_use]
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.target.headers.push((name.into(), value.into()));
        self
    }

    /// Starts or reaches the server, agrees on a version, and lists its tools.
    ///
    /// # Errors
    /// If any of that fails or takes too long, or an allowed tool is missing.
    pub async fn connect(&self) -> Result<Connection, McpError> {
        Connection::open(self.clone()).await
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("server", &self.target.name()).finish_non_exhaustive()
    }
}
