//! Streamable HTTP, and who may use it.

use std::{net::SocketAddr, sync::Arc};

use axum::{
    Router,
    extract::Request,
    http::{HeaderMap, Method, StatusCode, header},
    response::IntoResponse,
    routing::any,
};
use reqwest::Url;
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::local::LocalSessionManager,
};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;

use super::{Handler, Server};
use crate::{MAX_MESSAGE_BYTES, McpError, McpErrorKind as Kind};

const LOOPBACK_ORIGINS: [&str; 3] = ["http://localhost:*", "http://127.0.0.1:*", "http://[::1]:*"];

/// A [`Server`] that is bound to its port, and not yet serving.
#[derive(Debug)]
pub struct HttpServer {
    server: Server,
    config: StreamableHttpServerConfig,
    listener: TcpListener,
    address: SocketAddr,
}

impl HttpServer {
    pub(super) async fn bind(server: Server, port: u16) -> Result<Self, McpError> {
        let mut origins = LOOPBACK_ORIGINS.map(String::from).to_vec();
        for origin in &server.origins {
            origins.push(with_port(origin).ok_or_else(|| {
                let example = "https://app.example.com";
                McpError::new(Kind::Invalid, format!("{origin:?} is no origin like {example}"))
            })?);
        }
        let mut config = StreamableHttpServerConfig::default()
            .with_allowed_origins(origins)
            .with_max_request_body_bytes(MAX_MESSAGE_BYTES);
        match server.token.as_deref() {
            Some("") => return Err(McpError::new(Kind::Invalid, "the bearer token is empty")),
            // The `Host` check guards against DNS rebinding. A token does too, since such a page
            // has none.
            Some(_) => config = config.disable_allowed_hosts(),
            None if server.address.is_loopback() => {
                config.allowed_hosts.push(server.address.to_string());
            }
            None => {
                let why = format!("serving on {} needs a bearer token", server.address);
                return Err(McpError::new(Kind::Invalid, why));
            }
        }
        let wanted = SocketAddr::new(server.address, port);
        let failed =
            |error| McpError::new(Kind::Unavailable, format!("cannot listen on {wanted}: {error}"));
        let listener = TcpListener::bind(wanted).await.map_err(failed)?;
        Ok(Self { address: listener.local_addr().map_err(failed)?, server, config, listener })
    }

    /// Where clients connect, such as `http://127.0.0.1:8000/mcp`.
    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }

    /// Serves until the future is dropped, which also cancels the calls that are running.
    ///
    /// # Errors
    /// If the listener fails.
    pub async fn serve(self) -> Result<(), McpError> {
        let stop = self.config.cancellation_token.clone();
        let _stop_on_drop = stop.clone().drop_guard();
        let handler = Handler(Arc::new(self.server));
        let token = handler.0.token.clone();
        let sessions = Arc::new(LocalSessionManager::default());
        let service =
            StreamableHttpService::new(move || Ok(handler.clone()), sessions, self.config);
        let answer = async move |request: Request| {
            if stop.is_cancelled() {
                return StatusCode::SERVICE_UNAVAILABLE.into_response();
            }
            if token.is_some_and(|token| !has_bearer_token(request.headers(), &token)) {
                let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
                return (StatusCode::UNAUTHORIZED, challenge).into_response();
            }
            let ends_session = request.method() == Method::DELETE;
            let mut response = service.handle(request).await.into_response();
            // The Python SDK logs rmcp's 202 as a failure to end the session.
            if ends_session && response.status() == StatusCode::ACCEPTED {
                *response.status_mut() = StatusCode::NO_CONTENT;
            }
            response
        };
        let served = axum::serve(self.listener, Router::new().route("/mcp", any(answer))).await;
        served.map_err(|error| McpError::new(Kind::Unavailable, format!("cannot serve: {error}")))
    }
}

/// rmcp takes an origin with no port to mean every port.
fn with_port(origin: &str) -> Option<String> {
    let url = Url::parse(origin).ok()?;
    let port = url.port_or_known_default().map(|port| format!(":{port}")).unwrap_or_default();
    Some(format!("{}://{}{port}", url.scheme(), url.host_str()?))
}

fn has_bearer_token(headers: &HeaderMap, token: &str) -> bool {
    let value = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    value.and_then(|value| value.split_once(' ')).is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("bearer") && given.as_bytes().ct_eq(token.as_bytes()).into()
    })
}
