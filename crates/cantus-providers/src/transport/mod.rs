//! What all providers share below their wire formats: addresses, keys, retries and timeouts.

mod auth;
mod endpoint;
mod fault;
mod redact;
mod retry;
mod sse;

use std::time::Duration;

use cantus_core::model::{ModelError, ModelErrorKind};
use reqwest::{RequestBuilder, Response};
use serde_json::Value;

pub use self::auth::Credential;
use self::sse::{Event, Events};
pub(crate) use self::{
    auth::Auth,
    endpoint::{Endpoint, Service},
    fault::Fault,
};
use crate::json::canonical;

/// A stream spends some hundreds of bytes on each token.
const MAX_REPLY_BYTES: usize = 256 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;

/// Builds a value from one answer of a server, which comes whole or as events.
pub(crate) trait Reader: Send {
    type Output;

    /// Takes an answer that was not streamed.
    fn whole(&mut self, body: Value) -> Result<(), Fault>;

    /// Takes the data of one event.
    fn event(&mut self, event: Value) -> Result<(), Fault>;

    /// Whether the last event has come, for formats that mark it other than by `[DONE]`.
    fn is_over(&self) -> bool {
        false
    }

    /// The value, or `None` if the answer stopped short of its end.
    fn finish(self) -> Result<Option<Self::Output>, Fault>;
}

impl Endpoint {
    /// Posts `body` until an attempt succeeds or another would not help. Dropping the future
    /// closes the connection, or ends the wait between attempts.
    pub(crate) async fn post<R: Reader>(
        &self,
        path: &str,
        body: Value,
        reader: impl Fn() -> R,
        may_retry: impl Fn() -> bool,
    ) -> Result<R::Output, ModelError> {
        let url = self.url(path)?;
        let body = canonical(body);
        let mut retries = 0;
        loop {
            let credential = self.credential().await?;
            let headers = self.headers(credential.as_ref())?;
            let request = self.http().await?.post(url.clone()).headers(headers).body(body.clone());
            let fault = match self.attempt(request, reader()).await {
                Ok(output) => return Ok(output),
                Err(fault) => fault,
            };
            let wait = retry::delay(fault.retry_after, retries).filter(|_| fault.is_transient);
            let error = self.error(fault, credential.as_ref());
            let Some(wait) = wait.filter(|_| retries < self.options.retries && may_retry()) else {
                return Err(error);
            };
            tracing::warn!(%error, ?wait, "retrying a request to the model");
            tokio::time::sleep(wait).await;
            retries += 1;
        }
    }

    async fn attempt<R: Reader>(
        &self,
        request: RequestBuilder,
        mut reader: R,
    ) -> Result<R::Output, Fault> {
        let idle = self.options.idle_timeout;
        let mut body = Body { response: unless_idle(idle, request.send()).await?, idle, size: 0 };
        let status = body.response.status();
        if !status.is_success() {
            // The status says enough, even if the body breaks off.
            let bytes = body.start(MAX_ERROR_BYTES).await;
            return Err(Fault::from_response(status, body.response.headers(), &bytes));
        }
        // Servers answer whole although asked to stream, and mislabel both kinds of answer. So every
        // body is read as a stream, in which a whole answer is lines that belong to no event.
        let mut events = Events::default();
        let broken = body.read_events(&mut events, &mut reader).await?;
        let stray = events.stray();
        if let Some(error) = stray.strip_prefix(b"error:") {
            return Err(Fault::in_stream(error));
        }
        if events.were_none() && !stray.is_empty() {
            reader.whole(parse(stray).map_err(|fault| broken.unwrap_or(fault))?)?;
            return reader.finish()?.ok_or_else(|| Fault::invalid("it holds no reply", stray));
        }
        if let Some(fault) = Fault::in_json(&serde_json::from_slice(stray).unwrap_or_default()) {
            return Err(fault);
        }
        let closed = || Fault::unavailable("the connection closed before the reply ended");
        reader.finish()?.ok_or_else(|| broken.unwrap_or_else(closed))
    }
}

struct Body {
    response: Response,
    idle: Duration,
    size: usize,
}

impl Body {
    async fn next(&mut self) -> Result<Option<impl AsRef<[u8]> + use<>>, Fault> {
        let chunk = unless_idle(self.idle, self.response.chunk()).await?;
        self.size += chunk.as_ref().map_or(0, |chunk| chunk.len());
        if self.size > MAX_REPLY_BYTES {
            let message = format!("the reply is larger than {} MiB", MAX_REPLY_BYTES >> 20);
            return Err(Fault::new(ModelErrorKind::InvalidReply, message));
        }
        Ok(chunk)
    }

    /// As much as can be read, until there is `enough`.
    async fn start(&mut self, enough: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        while bytes.len() < enough
            && let Ok(Some(chunk)) = self.next().await
        {
            bytes.extend_from_slice(chunk.as_ref());
        }
        bytes
    }

    /// Feeds `reader` to the end of the stream. Gives what broke the connection, if anything did:
    /// that matters only if the reply is not complete.
    async fn read_events(
        &mut self,
        events: &mut Events,
        reader: &mut impl Reader,
    ) -> Result<Option<Fault>, Fault> {
        let broken = loop {
            let chunk = match self.next().await {
                Ok(Some(chunk)) => chunk,
                end => break end.err(),
            };
            for event in events.push(chunk.as_ref()) {
                if event.data.trim_ascii() == b"[DONE]" {
                    return Ok(None);
                }
                deliver(&event, reader)?;
                if reader.is_over() {
                    return Ok(None);
                }
            }
        };
        // The last event may lack its blank line. If its JSON is unfinished, it was cut.
        if let Some(last) = events.end()
            && serde_json::from_slice::<Value>(&last.data).is_ok()
        {
            deliver(&last, reader)?;
        }
        Ok(broken)
    }
}

fn deliver(event: &Event, reader: &mut impl Reader) -> Result<(), Fault> {
    match event.name.as_slice() {
        b"error" => Err(Fault::in_stream(&event.data)),
        b"ping" => Ok(()),
        _ => reader.event(parse(&event.data)?),
    }
}

/// Parses what came with a status of 200, which may be an error all the same.
fn parse(bytes: &[u8]) -> Result<Value, Fault> {
    let value = serde_json::from_slice(bytes)
        .map_err(|error| Fault::invalid(&format!("it is not JSON ({error})"), bytes))?;
    match Fault::in_json(&value) {
        Some(fault) => Err(fault),
        None if value.is_object() => Ok(value),
        None => Err(Fault::invalid("it is not a JSON object", bytes)),
    }
}

async fn unless_idle<T>(
    idle: Duration,
    read: impl Future<Output = reqwest::Result<T>>,
) -> Result<T, Fault> {
    match tokio::time::timeout(idle, read).await {
        Ok(result) => result.map_err(Fault::from_connection),
        Err(_) => Err(Fault::unavailable(format!("the server sent nothing for {idle:?}"))),
    }
}
