//! The requests that a client makes.

use std::{borrow::Cow, collections::HashSet, time::Duration};

use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ClientCapabilities, ClientConfig,
        Implementation, PaginatedRequestParams, ProtocolVersion, Tool,
    },
    service::{
        ClientInitializeError, ClientLifecycleMode, RunningService, serve_client_with_lifecycle,
    },
};
use serde_json::Value;
use tokio::sync::Mutex;

use super::{
    http,
    target::{Address, Target},
};
use crate::{McpError, McpErrorKind as Kind};

const MAX_PAGES: usize = 1000;
/// The wait before polling again, when a server returns its request state and asks for no input.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

type Service = RunningService<RoleClient, ClientConfig>;

pub(super) struct Session {
    target: Target,
    peer: Peer<RoleClient>,
    service: Mutex<Service>,
}

impl Session {
    pub(super) async fn open(target: Target) -> Result<Self, McpError> {
        let legacy = ProtocolVersion::V_2025_11_25;
        let probe = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            legacy_version: Some(legacy.clone()),
        };
        let mut started = start(&target, probe, legacy.clone()).await?;
        // Older servers exit on the probe, or answer it in ways that rmcp gives up on.
        let older = match &started {
            Err(ClientInitializeError::NoCompatibleProtocolVersion {
                server_supported, ..
            }) => {
                let known = ProtocolVersion::KNOWN_VERSIONS.iter();
                let shared =
                    known.filter(|it| it.has_initialize() && server_supported.contains(it));
                shared.max_by_key(|version| version.as_str()).cloned()
            }
            Err(error) if !error.is_authorization_required() => Some(legacy),
            _ => None,
        };
        if let Some(version) = older {
            started = start(&target, ClientLifecycleMode::Initialize, version).await?;
        }
        let service = started.map_err(|error| startup_error(&target, &error))?;
        Ok(Self { target, peer: service.peer().clone(), service: Mutex::new(service) })
    }

    pub(super) fn instructions(&self) -> Option<String> {
        self.peer.peer_info()?.instructions.clone()
    }

    pub(super) async fn list_tools(&self) -> Result<Vec<Tool>, McpError> {
        let (mut tools, mut cursor, mut seen) = (Vec::new(), None, HashSet::new());
        for _ in 0..MAX_PAGES {
            let request = PaginatedRequestParams::default().with_cursor(cursor);
            let page = self.peer.list_tools(Some(request)).await.map_err(|it| self.error(&it))?;
            tools.extend(page.tools);
            // Only a missing cursor ends the list; an empty one does not.
            cursor = page.next_cursor;
            match &cursor {
                None => return Ok(tools),
                Some(next) if seen.insert(next.clone()) => {}
                Some(_) => return Err(self.protocol_error("its list of tools repeats a page")),
            }
        }
        Err(self.protocol_error(&format!("its list of tools has over {MAX_PAGES} pages")))
    }

    /// Dropping the future, as a timeout does, cancels the request at the server.
    pub(super) async fn call(
        &self,
        name: Cow<'static, str>,
        arguments: Value,
    ) -> Result<CallToolResult, String> {
        let mut request = CallToolRequestParams::new(name);
        request.arguments = if let Value::Object(object) = arguments { Some(object) } else { None };
        loop {
            let response = self.peer.call_tool_once(request.clone()).await;
            #[expect(
                clippy::wildcard_enum_match_arm,
                reason = "any other leaves the call unfinished"
            )]
            match response.map_err(|error| self.error(&error).to_string())? {
                CallToolResponse::Complete(result) => return Ok(result),
                CallToolResponse::InputRequired(more)
                    if more.request_state.is_some()
                        && more.input_requests.as_ref().is_none_or(|asks| asks.is_empty()) =>
                {
                    request.request_state = more.request_state;
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
                _ => {
                    return Err(
                        "the tool did not finish: it needs input that cannot be given".into()
                    );
                }
            }
        }
    }

    pub(super) async fn close(&self) {
        if let Err(error) = self.service.lock().await.close().await {
            tracing::warn!(%error, "an MCP connection did not close cleanly");
        }
    }

    #[expect(clippy::wildcard_enum_match_arm, reason = "any other is a protocol error")]
    fn error(&self, error: &ServiceError) -> McpError {
        match error {
            ServiceError::McpError(error) => {
                self.protocol_error(&format!("{} (code {})", error.message, error.code.0))
            }
            ServiceError::TransportClosed => {
                self.target.error(Kind::Unavailable, "the connection is closed")
            }
            ServiceError::TransportSend(cause) => http::send_error(&self.target, &*cause.error),
            other => self.target.error_from(Kind::Protocol, other),
        }
    }

    fn protocol_error(&self, why: &str) -> McpError {
        self.target.error(Kind::Protocol, why)
    }
}

/// Connects and initialises. An outer error is final, while another protocol version may get past
/// an inner one.
async fn start(
    target: &Target,
    mode: ClientLifecycleMode,
    version: ProtocolVersion,
) -> Result<Result<Service, ClientInitializeError>, McpError> {
    let identity = Implementation::new("cantus", env!("CARGO_PKG_VERSION"));
    let client =
        ClientConfig::new(ClientCapabilities::default(), identity).with_protocol_version(version);
    Ok(match &target.address {
        Address::Program(program, args) => {
            serve_client_with_lifecycle(client, target.spawn(program, args)?, mode).await
        }
        Address::Url(url) => {
            serve_client_with_lifecycle(client, http::transport(target, url).await?, mode).await
        }
    })
}

#[expect(clippy::wildcard_enum_match_arm, reason = "any other is a protocol error")]
fn startup_error(target: &Target, error: &ClientInitializeError) -> McpError {
    match error {
        _ if error.is_authorization_required() => {
            target.error(Kind::Authentication, "it needs a valid token")
        }
        ClientInitializeError::ConnectionClosed(_) => {
            target.error(Kind::Unavailable, "it exited or hung up before it answered")
        }
        ClientInitializeError::TransportError { error, .. } => {
            http::send_error(target, &*error.error)
        }
        other => target.error_from(Kind::Protocol, other),
    }
}
