//! What a client may add to a chat, whichever protocol it speaks.

use std::error::Error;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use cantus_core::{Attachment, BoxFuture, Decision, Image, Message, Part, Role};
use futures_util::FutureExt;
use http::{StatusCode, header, request::Parts};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde_json::Value;

use super::response::{Answer, Refusal};
use crate::{
    record::INLINE_BYTES,
    resolved::{DENIED, Resolved},
    update::{Need, Waiting},
};

/// A request's JSON, which is read only if this is awaited.
pub(super) type Body = BoxFuture<'static, Answer<Bytes>>;

pub(super) fn read<B>(parts: &Parts, body: B, limit: usize) -> Body
where
    B: http_body::Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
{
    let too_large =
        move || Refusal(StatusCode::PAYLOAD_TOO_LARGE, format!("a request may have {limit} bytes"));
    let kind = parts.headers.get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let kind = kind.and_then(|kind| kind.split(';').next()).unwrap_or_default();
    // Another site's form can post with the user's cookies, but not with this type.
    let refusal = if !kind.trim().eq_ignore_ascii_case("application/json") {
        Refusal(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "the Content-Type must be application/json".into(),
        )
    } else if body.size_hint().lower() > limit as u64 {
        too_large()
    } else {
        return Box::pin(Limited::new(body, limit).collect().map(
            move |collected| match collected {
                Ok(body) => Ok(body.to_bytes()),
                Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
                Err(_) => Err(Refusal::bad_request("the request broke off")),
            },
        ));
    };
    Box::pin(std::future::ready(Err(refusal)))
}

pub(super) async fn parse<T: Send + 'static>(
    body: Body,
    parse: fn(&[u8]) -> Answer<T>,
) -> Answer<T> {
    let body = body.await?;
    if body.len() <= INLINE_BYTES {
        return parse(&body);
    }
    tokio::task::spawn_blocking(move || parse(&body)).await.map_err(Refusal::internal)?
}

impl From<serde_json::Error> for Refusal {
    fn from(error: serde_json::Error) -> Self {
        Self::bad_request(format!("the request is malformed: {error}"))
    }
}

/// A user's message.
pub(super) struct Question {
    pub(super) id: Option<String>,
    pub(super) message: Message,
    pub(super) if_known: IfKnown,
    /// The newest run that the client has seen, if it wants a refusal when there is a newer one.
    pub(super) newest_run: Option<u32>,
}

/// What a message does whose id the chat already has. One that comes again unchanged is a retry,
/// and gets the reply that it had, unless this is `Regenerates`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IfKnown {
    Regenerates,
    Replaces,
    Follows,
}

pub(super) fn message(mut parts: Vec<Part>) -> Answer<Message> {
    parts.retain(|part| !matches!(part, Part::Text(text) if text.trim().is_empty()));
    if parts.is_empty() {
        return Err(Refusal::bad_request("the message is empty"));
    }
    Ok(Message::new(Role::User, parts))
}

/// A file from a `data:` URL. Any other URL would have the model's provider fetch what a client says.
pub(super) fn file_at(url: &str, media_type: Option<&str>, name: Option<&str>) -> Answer<Part> {
    let data = url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
    let (own_type, base64) =
        data.ok_or_else(|| Refusal::bad_request("a file must be sent as base64 data"))?;
    file(media_type.filter(|it| !it.is_empty()).unwrap_or(own_type), base64, name)
}

pub(super) fn file(media_type: &str, base64: &str, name: Option<&str>) -> Answer<Part> {
    BASE64_STANDARD
        .decode(base64)
        .map_err(|_| Refusal::bad_request("a file's data is not base64"))?;
    let file = Attachment::from_base64(media_type, base64);
    Ok(match (file.media_type.as_str(), name) {
        ("image/gif" | "image/jpeg" | "image/png" | "image/webp", _) => {
            Image::from_base64(file.media_type, base64).into()
        }
        (_, Some(name)) => file.with_name(name).into(),
        (_, None) => file.into(),
    })
}

/// What a client says of one call, by the id that it was shown.
pub(super) struct Response {
    pub(super) id: String,
    /// For a call that needs approval.
    pub(super) decision: Option<Decision>,
    /// For a call that needs a result: that, or why there is none.
    pub(super) result: Option<Result<Value, String>>,
}

impl Response {
    pub(super) fn decision(
        approved: bool,
        reason: Option<&str>,
        edited: Option<&Value>,
    ) -> Decision {
        match (approved, edited.filter(|edited| !edited.is_null())) {
            (true, None) => Decision::Allow,
            (true, Some(arguments)) => Decision::Change(arguments.clone()),
            (false, _) => {
                Decision::Deny(reason.filter(|it| !it.is_empty()).unwrap_or(DENIED).into())
            }
        }
    }
}

/// Clients send back all that they were shown, so a response that fits no waiting call is ignored.
pub(super) fn resolve(waiting: &[Waiting], responses: &[Response]) -> Vec<Resolved> {
    let resolved = waiting.iter().filter_map(|Waiting { id, call, need }| {
        responses.iter().filter(|response| response.id == *id).find_map(|response| {
            let id = call.id.clone();
            Some(match need {
                Need::Approval => Resolved::Decision(id, response.decision.clone()?),
                Need::Result => match response.result.clone()? {
                    Ok(value) => Resolved::Result(id, value),
                    Err(reason) => Resolved::Decision(id, Decision::Deny(reason)),
                },
                Need::Job => return None,
            })
        })
    });
    resolved.collect()
}

pub(super) fn stale() -> Refusal {
    Refusal::conflict("no call waits for this answer")
}
