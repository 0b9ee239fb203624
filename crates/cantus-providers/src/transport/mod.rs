//! What all providers share below their wire formats: addresses, keys, retries and timeouts.

mod attempt_error;
mod auth;
mod endpoint;
#[cfg(feature = "bedrock")]
mod event_stream;
mod provider;
mod redact;
mod retry;
mod sse;
mod throttle;

use std::time::Duration;

use cantus_core::{
    model::{ModelError, ModelErrorKind},
    property_order,
};
use reqwest::{RequestBuilder, Response};
use serde_json::Value;

pub use self::auth::Credential;
use self::sse::{Event, Events};
pub(crate) use self::{
    attempt_error::{AttemptError, MALFORMED_CALL},
    auth::Auth,
    endpoint::{Endpoint, path_segment},
    provider::{Provider, variable},
};

/// Generous, since a stream takes some hundreds of bytes for each token.
const MAX_REPLY_BYTES: usize = 256 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;

/// Builds a value from one response, which comes as a single body or as server-sent events.
pub(crate) trait ResponseParser: Send {
    type Output;

    /// Parses a response that was not streamed.
    fn parse_body(&mut self, body: Value) -> Result<(), AttemptError>;

    /// Parses the data of one event.
    fn parse_event(&mut self, event: Value) -> Result<(), AttemptError>;

    /// Whether the last event has come, for formats that mark it other than by `[DONE]`.
    fn is_done(&self) -> bool {
        false
    }

    /// Takes note of `[DONE]`.
    fn parse_end(&mut self) {}

    /// The value, or `None` if the response ended early.
    fn finish(self) -> Result<Option<Self::Output>, AttemptError>;
}

impl Endpoint {
    /// Posts `body` until an attempt succeeds or another would not help. Dropping the future
    /// closes the connection, or ends the wait between attempts.
    pub(crate) async fn post<R: ResponseParser>(
        &self,
        path: &str,
        body: Value,
        parser: impl Fn() -> R,
        may_retry: impl Fn() -> bool,
    ) -> Result<R::Output, ModelError> {
        let url = self.url(path)?;
        let body = property_order::to_text(&body);
        let mut retries = 0;
        loop {
            let permit = self.options.throttle.admit().await;
            let credential = self.credential(&url, &body).await?;
            let headers = self.headers(credential.as_ref())?;
            let request = self.http().await?.post(url.clone()).headers(headers).body(body.clone());
            let failure = match self.attempt(request, parser()).await {
                Ok(output) => return Ok(output),
                Err(failure) => failure,
            };
            drop(permit);
            let wait = retry::delay(failure.retry_after, retries).filter(|_| failure.is_transient);
            let error = self.error(failure, credential.as_ref());
            let Some(wait) = wait.filter(|_| retries < self.options.retries && may_retry()) else {
                return Err(error);
            };
            tracing::warn!(%error, ?wait, "retrying a request to the model");
            tokio::time::sleep(wait).await;
            retries += 1;
        }
    }

    async fn attempt<R: ResponseParser>(
        &self,
        request: RequestBuilder,
        mut parser: R,
    ) -> Result<R::Output, AttemptError> {
        let idle = self.options.idle_timeout;
        let mut body =
            Body { response: with_idle_timeout(idle, request.send()).await?, idle, size: 0 };
        let status = body.response.status();
        if !status.is_success() {
            // The status says enough, even if the body breaks off.
            let bytes = body.read_prefix(MAX_ERROR_BYTES).await;
            return Err(AttemptError::from_response(status, body.response.headers(), &bytes));
        }
        // Some servers ignore the request to stream, or send the wrong content type. So every body
        // is read as a stream, and a plain JSON body shows up as lines that belong to no event.
        let mut events = Events::default();
        let broken = body.read_events(&mut events, &mut parser).await?;
        let stray = events.stray();
        if let Some(error) = stray.strip_prefix(b"error:") {
            return Err(AttemptError::in_stream(error));
        }
        if events.were_none() && !stray.is_empty() {
            parser.parse_body(parse(stray).map_err(|failure| broken.unwrap_or(failure))?)?;
            return parser
                .finish()?
                .ok_or_else(|| AttemptError::invalid("it holds no reply", stray));
        }
        if let Some(failure) =
            AttemptError::in_json(&serde_json::from_slice(stray).unwrap_or_default())
        {
            return Err(failure);
        }
        let closed = || AttemptError::unavailable("the connection closed before the reply ended");
        parser.finish()?.ok_or_else(|| broken.unwrap_or_else(closed))
    }
}

struct Body {
    response: Response,
    idle: Duration,
    size: usize,
}

impl Body {
    async fn next(&mut self) -> Result<Option<impl AsRef<[u8]> + use<>>, AttemptError> {
        let chunk = with_idle_timeout(self.idle, self.response.chunk()).await?;
        self.size += chunk.as_ref().map_or(0, |chunk| chunk.len());
        if self.size > MAX_REPLY_BYTES {
            let message = format!("the reply is larger than {} MiB", MAX_REPLY_BYTES >> 20);
            return Err(AttemptError::new(ModelErrorKind::InvalidReply, message));
        }
        Ok(chunk)
    }

    /// The start of the body: `enough` bytes, or as many as can be read.
    async fn read_prefix(&mut self, enough: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        while bytes.len() < enough
            && let Ok(Some(chunk)) = self.next().await
        {
            bytes.extend_from_slice(chunk.as_ref());
        }
        bytes
    }

    /// Feeds `parser` to the end of the stream. Returns the connection's error, if there was one,
    /// which matters only if the reply is incomplete.
    async fn read_events(
        &mut self,
        events: &mut Events,
        parser: &mut impl ResponseParser,
    ) -> Result<Option<AttemptError>, AttemptError> {
        #[cfg(feature = "bedrock")]
        let mut frames = event_stream::Frames::of(&self.response);
        let broken = loop {
            let chunk = match self.next().await {
                Ok(Some(chunk)) => chunk,
                end => break end.err(),
            };
            #[cfg(feature = "bedrock")]
            let chunk = frames.server_sent_events(chunk.as_ref())?;
            for event in events.push(chunk.as_ref()) {
                if event.data.trim_ascii() == b"[DONE]" {
                    parser.parse_end();
                    return Ok(None);
                }
                deliver(&event, parser)?;
                if parser.is_done() {
                    return Ok(None);
                }
            }
        };
        // The last event may lack its blank line. If its JSON is unfinished, it was cut.
        match events.end() {
            Some(last) if last.data.trim_ascii() == b"[DONE]" => parser.parse_end(),
            Some(last) if serde_json::from_slice::<Value>(&last.data).is_ok() => {
                deliver(&last, parser)?
            }
            _ => {}
        }
        Ok(broken)
    }
}

fn deliver(event: &Event, parser: &mut impl ResponseParser) -> Result<(), AttemptError> {
    match event.name.as_slice() {
        b"error" => Err(AttemptError::in_stream(&event.data)),
        b"ping" => Ok(()),
        _ => parser.parse_event(parse(&event.data)?),
    }
}

/// Parses what came with a status of 200, which may be an error all the same.
fn parse(bytes: &[u8]) -> Result<Value, AttemptError> {
    let value = serde_json::from_slice(bytes)
        .map_err(|error| AttemptError::invalid(&format!("it is not JSON ({error})"), bytes))?;
    match AttemptError::in_json(&value) {
        Some(failure) => Err(failure),
        None if value.is_object() => Ok(value),
        None => Err(AttemptError::invalid("it is not a JSON object", bytes)),
    }
}

async fn with_idle_timeout<T>(
    idle: Duration,
    read: impl Future<Output = reqwest::Result<T>>,
) -> Result<T, AttemptError> {
    match tokio::time::timeout(idle, read).await {
        Ok(result) => result.map_err(AttemptError::from_connection),
        Err(_) => Err(AttemptError::unavailable(format!("the server sent nothing for {idle:?}"))),
    }
}
