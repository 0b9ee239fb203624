use std::{
    convert::Infallible,
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::stream::BoxStream;
use http::{HeaderName, HeaderValue, Response, StatusCode, header};
use http_body::{Frame, SizeHint};
use serde_json::{Value, json};

use crate::{ChatError, ChatErrorKind};

pub(super) type Answer<T = Response<ChatBody>> = Result<T, Refusal>;

/// The body of a [`ChatService`](super::ChatService)'s response.
pub struct ChatBody(Content);

enum Content {
    Whole(Option<Bytes>),
    Stream(BoxStream<'static, Bytes>),
}

impl http_body::Body for ChatBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let next = match &mut self.0 {
            Content::Whole(bytes) => Poll::Ready(bytes.take()),
            Content::Stream(stream) => stream.as_mut().poll_next(cx),
        };
        next.map(|bytes| bytes.map(|bytes| Ok(Frame::data(bytes))))
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Content::Whole(bytes) => {
                SizeHint::with_exact(bytes.as_ref().map_or(0, Bytes::len) as u64)
            }
            Content::Stream(_) => SizeHint::default(),
        }
    }
}

impl fmt::Debug for ChatBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChatBody").finish_non_exhaustive()
    }
}

fn respond(content: Content, headers: &[(&'static str, &'static str)]) -> Response<ChatBody> {
    let mut response = Response::new(ChatBody(content));
    let always =
        [("cache-control", "no-store, no-transform"), ("x-content-type-options", "nosniff")];
    for (name, value) in always.iter().chain(headers) {
        response
            .headers_mut()
            .insert(HeaderName::from_static(name), HeaderValue::from_static(value));
    }
    response
}

/// A page, or a file of one, under the content security `policy`.
pub(super) fn file(
    kind: &'static str,
    policy: &'static str,
    body: impl Into<Bytes>,
) -> Response<ChatBody> {
    let headers = [
        ("content-type", kind),
        ("content-security-policy", policy),
        ("referrer-policy", "same-origin"),
    ];
    respond(Content::Whole(Some(body.into())), &headers)
}

pub(super) fn json(value: &Value) -> Response<ChatBody> {
    respond(Content::Whole(Some(value.to_string().into())), &[("content-type", "application/json")])
}

pub(super) fn no_content() -> Response<ChatBody> {
    let mut response = respond(Content::Whole(None), &[]);
    *response.status_mut() = StatusCode::NO_CONTENT;
    response
}

pub(super) fn events(stream: BoxStream<'static, Bytes>) -> Response<ChatBody> {
    // The last keeps nginx from gathering the stream.
    let headers = [("content-type", "text/event-stream"), ("x-accel-buffering", "no")];
    respond(Content::Stream(stream), &headers)
}

/// An error, in words that are fit for a client.
#[derive(Debug)]
pub(super) struct Refusal(pub(super) StatusCode, pub(super) String);

impl Refusal {
    pub(super) fn bad_request(why: impl fmt::Display) -> Self {
        Self(StatusCode::BAD_REQUEST, why.to_string())
    }

    pub(super) fn conflict(why: &str) -> Self {
        Self(StatusCode::CONFLICT, why.into())
    }

    pub(super) fn not_found() -> Self {
        Self(StatusCode::NOT_FOUND, "there is nothing here".into())
    }

    pub(super) fn internal(error: impl fmt::Display) -> Self {
        tracing::error!(%error, "a request to the chat service failed");
        Self(StatusCode::INTERNAL_SERVER_ERROR, "the service failed".into())
    }
}

impl From<ChatError> for Refusal {
    fn from(error: ChatError) -> Self {
        let status = match error.kind() {
            ChatErrorKind::Busy => StatusCode::CONFLICT,
            ChatErrorKind::NotFound => StatusCode::NOT_FOUND,
            ChatErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ChatErrorKind::Unavailable | ChatErrorKind::Incompatible => {
                return Self::internal(error);
            }
        };
        Self(status, error.to_string())
    }
}

impl From<Refusal> for Response<ChatBody> {
    fn from(Refusal(status, why): Refusal) -> Self {
        let mut response = json(&json!({ "error": why }));
        *response.status_mut() = status;
        if [StatusCode::TOO_MANY_REQUESTS, StatusCode::SERVICE_UNAVAILABLE].contains(&status) {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}
