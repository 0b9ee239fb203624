//! One life of a connection: from the handshake until the server goes away.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use rmcp::{
    Peer, RoleClient,
    model::ProtocolVersion,
    service::{
        ClientInitializeError, ClientLifecycleMode, RunningService, serve_client_with_lifecycle,
    },
};
use tokio::sync::Mutex;

use super::{
    http,
    listener::{Handler, Listener},
    stdio,
    target::{Address, Target},
};
use crate::{McpError, McpErrorKind as Kind};

type Service = RunningService<RoleClient, Handler>;

pub(super) struct Link {
    pub(super) peer: Peer<RoleClient>,
    service: Mutex<Service>,
    is_broken: AtomicBool,
}

impl Link {
    pub(super) async fn open(target: &Target, listener: Arc<Listener>) -> Result<Self, McpError> {
        let legacy = ProtocolVersion::V_2025_11_25;
        let probe = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            legacy_version: Some(legacy.clone()),
        };
        let mut started = start(target, &listener, probe, legacy.clone()).await?;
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
            started = start(target, &listener, ClientLifecycleMode::Initialize, version).await?;
        }
        let service = started.map_err(|error| startup_error(target, &error))?;
        Ok(Self {
            peer: service.peer().clone(),
            service: Mutex::new(service),
            is_broken: false.into(),
        })
    }

    /// Whether the server speaks a revision with `initialize`, in which it makes requests of its own.
    pub(super) fn is_legacy(&self) -> bool {
        self.peer.peer_info().is_none_or(|info| info.protocol_version.has_initialize())
    }

    pub(super) fn is_usable(&self) -> bool {
        !self.is_broken.load(Relaxed) && !self.peer.is_transport_closed()
    }

    /// Takes it out of use. The calls that are under way on it go on.
    pub(super) fn retire(&self) {
        self.is_broken.store(true, Relaxed);
    }

    pub(super) async fn close(&self) {
        if let Err(error) = self.service.lock().await.close().await {
            tracing::warn!(%error, "an MCP connection did not close cleanly");
        }
    }
}

/// Connects and initialises. An outer error is final, while another protocol version may get past
/// an inner one.
async fn start(
    target: &Target,
    listener: &Arc<Listener>,
    mode: ClientLifecycleMode,
    version: ProtocolVersion,
) -> Result<Result<Service, ClientInitializeError>, McpError> {
    let handler = Handler { listener: listener.clone(), version };
    Ok(match &target.address {
        Address::Program(program, args) => {
            serve_client_with_lifecycle(handler, stdio::transport(target, program, args)?, mode)
                .await
        }
        Address::Url(url) => {
            serve_client_with_lifecycle(handler, http::transport(target, url).await?, mode).await
        }
        Address::Sse(_) => {
            let why = "its transport, HTTP+SSE, is not supported: use its Streamable HTTP address";
            return Err(target.error(Kind::Invalid, why));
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
