//! Where a server is, and the secrets that it takes to reach it.

use std::{borrow::Cow, error::Error, ffi::OsString, iter::successors, path::PathBuf};

use reqwest::Url;

use super::OAuth;
use crate::{McpError, McpErrorKind as Kind};

/// A shorter path segment is likely a plain word, which should not be redacted from messages.
const MIN_PATH_SECRET_BYTES: usize = 16;
const MAX_MESSAGE_CHARS: usize = 2000;

#[derive(Clone)]
pub(super) enum Address {
    Program(OsString, Vec<OsString>),
    Url(String),
    /// A server that speaks only the HTTP+SSE transport, by its name in a configuration.
    Sse(String),
}

#[derive(Clone)]
pub(super) struct Target {
    pub(super) address: Address,
    pub(super) env: Vec<(OsString, OsString)>,
    pub(super) inherits_env: bool,
    pub(super) directory: Option<PathBuf>,
    pub(super) token: Option<String>,
    pub(super) oauth: Option<OAuth>,
    pub(super) headers: Vec<(String, String)>,
}

impl Target {
    pub(super) fn new(address: Address) -> Self {
        let (env, headers) = (Vec::new(), Vec::new());
        Self {
            address,
            env,
            inherits_env: true,
            directory: None,
            token: None,
            oauth: None,
            headers,
        }
    }

    /// The program without its arguments, or the URL's origin. Arguments, paths and queries may
    /// hold keys.
    pub(super) fn name(&self) -> String {
        match &self.address {
            Address::Program(program, _) => program.display().to_string(),
            Address::Sse(name) => name.clone(),
            Address::Url(url) => {
                Url::parse(url).map_or("?".into(), |url| url.origin().ascii_serialization())
            }
        }
    }

    /// An error whose message joins `cause` and its sources.
    pub(super) fn error_from(&self, kind: Kind, cause: &(dyn Error + 'static)) -> McpError {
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
        let why: String = self.redact(why).chars().take(MAX_MESSAGE_CHARS).collect();
        McpError::new(kind, format!("the MCP server `{}`: {why}", self.name()))
    }

    pub(super) fn redact(&self, text: &str) -> String {
        let url = match &self.address {
            Address::Url(url) => Url::parse(url).ok(),
            Address::Program(..) | Address::Sse(_) => None,
        };
        let mut secrets: Vec<Cow<'_, str>> = self.token.iter().map(Into::into).collect();
        let values = self.headers.iter().filter_map(|(_, value)| value.split_whitespace().last());
        secrets.extend(values.map(Into::into));
        if let Some(url) = &url {
            let pairs = url.query().unwrap_or_default().split('&');
            let raw = pairs.filter_map(|pair| Some(pair.split_once('=')?.1));
            let long =
                url.path().split('/').filter(|segment| segment.len() >= MIN_PATH_SECRET_BYTES);
            let user = url.password().unwrap_or(url.username());
            secrets.extend(raw.chain(long).chain([user]).map(Into::into));
            secrets.extend(url.query_pairs().map(|(_, decoded)| decoded));
        }
        cantus_core::hide_secrets(text, secrets.iter().map(|secret| &**secret))
    }
}
