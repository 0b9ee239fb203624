//! Where a server is, and the secrets that it takes to reach it.

use std::{env, error::Error, ffi::OsString, iter::successors, net::IpAddr, path::PathBuf};

use reqwest::{
    Url,
    header::{HeaderName, HeaderValue},
    redirect,
};
use rmcp::transport::{
    StreamableHttpClientTransport, TokioChildProcess,
    streamable_http_client::StreamableHttpClientTransportConfig,
};
use tokio::process::Command;

use crate::{McpError, McpErrorKind as Kind};

/// What programs need to start, on Unix and on Windows.
const BASIC_ENV: [&str; 10] = [
    "APPDATA",
    "HOME",
    "LANG",
    "LOCALAPPDATA",
    "PATH",
    "PATHEXT",
    "SYSTEMROOT",
    "TEMP",
    "TMPDIR",
    "USERPROFILE",
];
/// Anything shorter is no secret, and hiding it would garble the message.
const MIN_SECRET_BYTES: usize = 4;
const MAX_MESSAGE_CHARS: usize = 2000;

#[derive(Clone)]
pub(super) enum Address {
    Program(OsString, Vec<OsString>),
    Url(String),
}

#[derive(Clone)]
pub(super) struct Target {
    pub(super) address: Address,
    pub(super) env: Vec<(OsString, OsString)>,
    pub(super) inherits_env: bool,
    pub(super) directory: Option<PathBuf>,
    pub(super) token: Option<String>,
    pub(super) headers: Vec<(String, String)>,
}

impl Target {
    pub(super) fn new(address: Address) -> Self {
        let (env, headers) = (Vec::new(), Vec::new());
        Self { address, env, inherits_env: true, directory: None, token: None, headers }
    }

    /// The program without its arguments, or the URL's origin: keys are put in both the others.
    pub(super) fn name(&self) -> String {
        match &self.address {
            Address::Program(program, _) => program.display().to_string(),
            Address::Url(url) => {
                Url::parse(url).map_or("?".into(), |url| url.origin().ascii_serialization())
            }
        }
    }

    pub(super) fn spawn(
        &self,
        program: &OsString,
        args: &[OsString],
    ) -> Result<TokioChildProcess, McpError> {
        let mut command = Command::new(program);
        if !self.inherits_env {
            let basic = BASIC_ENV.iter().filter_map(|name| Some((name, env::var_os(name)?)));
            command.env_clear().envs(basic);
        }
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        command.args(args).envs(self.env.iter().cloned()).kill_on_drop(true);
        TokioChildProcess::new(command)
            .map_err(|error| self.error(Kind::Unavailable, &format!("cannot start it: {error}")))
    }

    pub(super) async fn reach(
        &self,
        url: &str,
    ) -> Result<StreamableHttpClientTransport<reqwest::Client>, McpError> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let bad_url = "an MCP server's URL must be valid, and start with http:// or https://";
        let url = url.ok_or_else(|| McpError::new(Kind::Settings, bad_url))?;
        let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
        config.auth_header = self.token.clone();
        for (name, value) in &self.headers {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, mut value) =
                header.ok_or_else(|| self.error(Kind::Settings, "a header is malformed"))?;
            value.set_sensitive(true);
            config.custom_headers.insert(name, value);
        }

        // Servers redirect `/mcp` to `/mcp/`. Any other host must not get our headers.
        let origin = url.origin();
        let redirects = redirect::Policy::custom(move |attempt| {
            let is_near = attempt.url().origin() == origin && attempt.previous().len() <= 3;
            let keeps_body = matches!(attempt.status().as_u16(), 307 | 308);
            if is_near && keeps_body { attempt.follow() } else { attempt.stop() }
        });
        let mut builder = reqwest::Client::builder().redirect(redirects).pool_max_idle_per_host(0);
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        if host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) {
            builder = builder.no_proxy();
        }
        // Building reads the system's certificates from disk.
        match tokio::task::spawn_blocking(|| builder.build()).await {
            Ok(Ok(http)) => Ok(StreamableHttpClientTransport::with_client(http, config)),
            Ok(Err(error)) => Err(self.failure(Kind::Unavailable, &error)),
            Err(error) => Err(self.failure(Kind::Unavailable, &error)),
        }
    }

    /// An error that tells of `cause` and its own causes.
    pub(super) fn failure(&self, kind: Kind, cause: &(dyn Error + 'static)) -> McpError {
        let mut why = String::new();
        for text in successors(Some(cause), |error| (*error).source()).map(ToString::to_string) {
            if !why.contains(&text) {
                why = if why.is_empty() { text } else { format!("{why}: {text}") };
            }
        }
        self.error(kind, &why)
    }

    /// An error that names the server and shows no secret.
    pub(super) fn error(&self, kind: Kind, why: &str) -> McpError {
        let mut why = why.to_owned();
        let mut secrets: Vec<&str> = self.token.as_deref().into_iter().collect();
        secrets.extend(self.headers.iter().filter_map(|(_, value)| value.split(' ').next_back()));
        let mut url = None;
        if let Address::Url(text) = &self.address {
            url = Url::parse(text).ok();
        }
        if let Some(url) = &url {
            let bare = format!("{}{}", self.name(), url.path());
            why = why.replace(url.as_str(), &self.name()).replace(&bare, &self.name());
            secrets.extend(url.password());
            let pairs = url.query().unwrap_or_default().split('&');
            secrets.extend(pairs.filter_map(|pair| Some(pair.split_once('=')?.1)));
        }
        for secret in secrets.into_iter().filter(|secret| secret.len() >= MIN_SECRET_BYTES) {
            why = why.replace(secret, "[redacted]");
        }
        let why: String = why.chars().take(MAX_MESSAGE_CHARS).collect();
        McpError::new(kind, format!("the MCP server `{}`: {why}", self.name()))
    }
}
