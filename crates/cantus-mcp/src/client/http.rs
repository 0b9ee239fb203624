//! Streamable HTTP, with errors that hold no secret. rmcp logs the errors of its HTTP client as
//! they are, and hosted servers often take their key in the URL.

use std::{collections::HashMap, error::Error, net::IpAddr, sync::Arc};

use futures_util::{StreamExt, TryStreamExt};
use reqwest::{
    Url,
    header::{HeaderName, HeaderValue},
    redirect,
};
use rmcp::{
    model::{ClientJsonRpcMessage, ClientRequest},
    transport::{
        StreamableHttpClientTransport,
        common::client_side_sse::BoxedSseResponse,
        streamable_http_client::{
            StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
            StreamableHttpPostResponse,
        },
    },
};

use super::{mend::mend, post, target::Target};
use crate::{McpError, McpErrorKind as Kind};

pub(super) type Headers = HashMap<HeaderName, HeaderValue>;
pub(super) type HttpError = StreamableHttpError<reqwest::Error>;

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
        Some(HttpError::AuthRequired(_) | HttpError::InsufficientScope(_)) => {
            target.error_from(Kind::Authentication, cause)
        }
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
    /// Sends a request with the current token, and tells OAuth if the server wants another.
    #[expect(
        clippy::wildcard_enum_match_arm,
        reason = "no other holds a URL, a body or a challenge"
    )]
    async fn authorized<T, F>(
        &self,
        fixed: Option<String>,
        send: impl FnOnce(Option<String>) -> F,
    ) -> Result<T, HttpError>
    where
        F: Future<Output = Result<T, HttpError>>,
    {
        let oauth = self.target.oauth.as_ref();
        let token = match oauth {
            Some(oauth) => oauth.token().await,
            None => fixed,
        };
        let challenge = |header: &str| oauth.into_iter().for_each(|it| it.challenge(header));
        send(token.clone()).await.map_err(|error| {
            match &error {
                HttpError::AuthRequired(it) => challenge(&it.www_authenticate_header),
                HttpError::InsufficientScope(it) => challenge(&it.www_authenticate_header),
                HttpError::UnexpectedServerResponse(said) if said.starts_with("HTTP 401") => {
                    challenge("")
                }
                _ => {}
            }
            match error {
                HttpError::Client(error) => HttpError::Client(error.without_url()),
                HttpError::UnexpectedServerResponse(said) => {
                    let with_token = Target { token, ..Target::clone(&self.target) };
                    HttpError::UnexpectedServerResponse(with_token.redact(&said).into())
                }
                other => other,
            }
        })
    }
}

fn mend_events(events: BoxedSseResponse) -> BoxedSseResponse {
    let mended = events.map_ok(|mut event| {
        event.data = event.data.as_deref().map(mend);
        event
    });
    mended.boxed()
}

/// Whether the answer to `message` holds what a server's author wrote, and so may need mending.
fn asks_for_content(message: &ClientJsonRpcMessage) -> bool {
    let ClientJsonRpcMessage::Request(request) = message else { return false };
    !matches!(
        request.request,
        ClientRequest::InitializeRequest(_) | ClientRequest::DiscoverRequest(_)
    )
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
        let post = async |token| match asks_for_content(&message) {
            true => post::request(&self.client, &uri, &message, session, token, headers).await,
            false => self.client.post_message(uri, message, session, token, headers).await,
        };
        let answer = self.authorized(token, post).await?;
        let StreamableHttpPostResponse::Sse(events, session) = answer else { return Ok(answer) };
        Ok(StreamableHttpPostResponse::Sse(mend_events(events), session))
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.authorized(token, |token| self.client.delete_session(uri, session, token, headers))
            .await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, HttpError> {
        let open = |token| self.client.get_stream(uri, session, last_event, token, headers);
        self.authorized(token, open).await.map(mend_events)
    }
}
