//! Streamable HTTP, with errors that hold no secret. rmcp logs the errors of its HTTP client as
//! they are, and hosted servers often take their key in the URL.

use std::{collections::HashMap, error::Error, net::IpAddr, sync::Arc};

use reqwest::{
    Url,
    header::{HeaderName, HeaderValue},
    redirect,
};
use rmcp::{
    model::ClientJsonRpcMessage,
    transport::{
        StreamableHttpClientTransport,
        common::client_side_sse::BoxedSseResponse,
        streamable_http_client::{
            StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
            StreamableHttpPostResponse,
        },
    },
};

use super::target::Target;
use crate::{McpError, McpErrorKind as Kind};

type Headers = HashMap<HeaderName, HeaderValue>;
type HttpError = StreamableHttpError<reqwest::Error>;

#[derive(Clone)]
pub(super) struct RedactingClient {
    client: reqwest::Client,
    target: Arc<Target>,
}

pub(super) async fn transport(
    target: &Target,
    url: &str,
) -> Result<StreamableHttpClientTransport<RedactingClient>, McpError> {
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let bad_url = "an MCP server's URL must be valid, and start with http:// or https://";
    let url = url.ok_or_else(|| McpError::new(Kind::Invalid, bad_url))?;
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
    config.auth_header = target.token.clone();
    for (name, value) in &target.headers {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        let (name, mut value) =
            header.ok_or_else(|| target.error(Kind::Invalid, "a header is malformed"))?;
        value.set_sensitive(true);
        config.custom_headers.insert(name, value);
    }

    // Servers redirect `/mcp` to `/mcp/`. Any other host must not get our headers.
    let origin = url.origin();
    let redirects = redirect::Policy::custom(move |attempt| {
        let is_same_origin = attempt.url().origin() == origin && attempt.previous().len() <= 3;
        let keeps_body = matches!(attempt.status().as_u16(), 307 | 308);
        if is_same_origin && keeps_body { attempt.follow() } else { attempt.stop() }
    });
    let mut builder = reqwest::Client::builder().redirect(redirects).pool_max_idle_per_host(0);
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    if host == "localhost"
        || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || ip.is_unspecified())
    {
        builder = builder.no_proxy();
    }
    // Building reads the system's certificates from disk.
    let built = tokio::task::spawn_blocking(|| builder.build()).await;
    let client = built
        .map_err(|error| target.error_from(Kind::Unavailable, &error))?
        .map_err(|error| target.error_from(Kind::Unavailable, &error))?;
    let http = RedactingClient { client, target: Arc::new(target.clone()) };
    Ok(StreamableHttpClientTransport::with_client(http, config))
}

/// Why a message could not be sent, over either transport.
pub(super) fn send_error(target: &Target, cause: &(dyn Error + 'static)) -> McpError {
    match cause.downcast_ref() {
        // rmcp gives this variant no source, which would hide why the connection failed.
        Some(HttpError::Client(error)) => target.error_from(Kind::Unavailable, error),
        Some(HttpError::InsufficientScope(_)) => target.error_from(Kind::Authentication, cause),
        // rmcp reports a 401 or 403 with no `WWW-Authenticate` only as text.
        Some(HttpError::UnexpectedServerResponse(said))
            if said.starts_with("HTTP 401") || said.starts_with("HTTP 403") =>
        {
            target.error(Kind::Authentication, said)
        }
        _ => target.error_from(Kind::Unavailable, cause),
    }
}

impl RedactingClient {
    #[expect(clippy::wildcard_enum_match_arm, reason = "only these two hold a URL or a body")]
    fn redact(&self, error: HttpError) -> HttpError {
        match error {
            HttpError::Client(error) => HttpError::Client(error.without_url()),
            HttpError::UnexpectedServerResponse(said) => {
                HttpError::UnexpectedServerResponse(self.target.redact(&said).into())
            }
            other => other,
        }
    }
}

impl StreamableHttpClient for RedactingClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let posted = self.client.post_message(uri, message, session, token, headers);
        posted.await.map_err(|error| self.redact(error))
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        let deleted = self.client.delete_session(uri, session, token, headers);
        deleted.await.map_err(|error| self.redact(error))
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, HttpError> {
        let opened = self.client.get_stream(uri, session, last_event, token, headers);
        opened.await.map_err(|error| self.redact(error))
    }
}
