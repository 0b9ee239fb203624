//! A server's tools as skills.

mod http;
mod result;
mod session;
mod target;

use std::{collections::BTreeSet, ffi::OsString, fmt, path::PathBuf, sync::Arc, time::Duration};

use cantus_core::{Registry, RegistryError, Skill, SkillError, Spec};
use rmcp::model::Tool;
use serde_json::Value;

use self::{
    session::Session,
    target::{Address, Target},
};
use crate::{DEFAULT_TIMEOUT, McpError, McpErrorKind};

/// How to reach an MCP server, and which of its tools to take.
#[derive(Clone)]
pub struct Client {
    target: Target,
    prefix: String,
    allowed: Option<BTreeSet<String>>,
    timeout: Duration,
    connect_timeout: Duration,
    is_untrusted: bool,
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
            is_untrusted: false,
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

    /// Marks each of the server's tools as [untrusted](Skill::untrusted).
    #[must_use]
    pub fn untrusted(self) -> Self {
        Self { is_untrusted: true, ..self }
    }

    /// How long a call may take before it is cancelled. The default is a minute.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How long starting the server and listing its tools may take. The default is a minute.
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
        let opening = tokio::time::timeout(self.connect_timeout, async {
            let session = Arc::new(Session::open(self.target.clone()).await?);
            Ok((session.list_tools().await?, session))
        });
        let (tools, session) = opening.await.unwrap_or_else(|_| {
            let why = format!("no answer in {:?}", self.connect_timeout);
            Err(self.target.error(McpErrorKind::Timeout, &why))
        })?;

        let offered: BTreeSet<_> = tools.iter().map(|tool| tool.name.to_string()).collect();
        if let Some(missing) = self.allowed.iter().flatten().find(|name| !offered.contains(*name)) {
            let why = format!("it has no tool {missing:?}, only {offered:?}");
            return Err(self.target.error(McpErrorKind::Invalid, &why));
        }
        let mut remaining = self.allowed.clone().unwrap_or(offered);
        let mut connection = Connection { session, skills: Vec::new(), skipped: Vec::new() };
        for tool in tools.into_iter().filter(|tool| remaining.remove(&*tool.name)) {
            match self.skill(tool, connection.session.clone()) {
                Ok(skill) => connection.skills.push(skill),
                Err(error) => {
                    tracing::warn!(%error, "skipping an MCP tool");
                    connection.skipped.push(error);
                }
            }
        }
        Ok(connection)
    }

    fn skill(&self, tool: Tool, session: Arc<Session>) -> Result<Skill, SkillError> {
        let schema = tool.schema_as_json_value();
        let description = tool.description.map(Into::into).or(tool.title).unwrap_or_default();
        let spec = Spec::new(format!("{}{}", self.prefix, tool.name), description, schema);
        let skill = Skill::from_schema(spec, move |arguments: Value, _| {
            let (session, name) = (session.clone(), tool.name.clone());
            async move { result::parts(session.call(name, arguments).await?) }
        })?;
        let skill = if self.is_untrusted { skill.untrusted() } else { skill };
        Ok(skill.forwarding().with_timeout(self.timeout))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("server", &self.target.name()).finish_non_exhaustive()
    }
}

/// An open connection to a server. It stays open until it is closed, or until it and all of its
/// skills are dropped.
pub struct Connection {
    session: Arc<Session>,
    skills: Vec<Skill>,
    skipped: Vec<SkillError>,
}

impl Connection {
    /// The server's tools, in its order. Arguments are coerced and checked before they are sent.
    pub fn skills(&self) -> &[Skill] {
        &self.skills
    }

    /// The tools whose schemas cannot be used, such as those with a remote `$ref`.
    pub fn skipped(&self) -> &[SkillError] {
        &self.skipped
    }

    /// What the server says about using its tools, for a system prompt.
    pub fn instructions(&self) -> Option<String> {
        self.session.instructions()
    }

    /// Adds every skill to `registry`.
    ///
    /// # Errors
    /// If a name is taken, in which case none is added. A prefix avoids that.
    pub fn register(&self, registry: &Registry) -> Result<(), RegistryError> {
        if let Some(taken) = self.skills.iter().find(|it| registry.get(it.name()).is_some()) {
            return Err(RegistryError::Taken(taken.name().to_owned()));
        }
        self.skills.iter().try_for_each(|skill| registry.register(skill.clone()))
    }

    /// Ends the connection, after which its skills fail. A child process has its input closed and
    /// a few seconds to exit, and is then killed along with any process that it started.
    pub async fn close(self) {
        self.session.close().await;
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("skills", &self.skills).finish_non_exhaustive()
    }
}
