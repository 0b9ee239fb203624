//! Classifies a failed attempt by what a caller can do about it.

use std::{error::Error, iter::successors, time::Duration};

use cantus_core::model::ModelErrorKind as Kind;
use reqwest::{StatusCode, header::HeaderMap};
use serde_json::Value;

use super::retry;
use crate::json::{shorten, text};

/// How the message starts if the server discarded the model's call and says what was wrong with it.
pub(crate) const MALFORMED_CALL: &str = "the server refused the model's call";
const MAX_QUOTED_CHARS: usize = 1000;

/// Lower-case phrases that classify an error better than its status. The first kind that matches
/// wins.
const PHRASES: [(Kind, &[&str]); 5] = [
    (
        Kind::Quota,
        &[
            "insufficient_quota",
            "enforced_spend_limit_reached",
            "exceeded_current_quota",
            "credit balance is too low",
            "credit_balance_exhausted",
            "billing_hard_limit_reached",
            "spend_limit_exceeded",
            "api usage limits",
        ],
    ),
    (
        Kind::Authentication,
        &["api_key_invalid", "api key not valid", "api key expired", "incorrect api key"],
    ),
    (
        Kind::ContextTooLong,
        &[
            "context length of only",
            "context window exceeds",
            "context_length_exceeded",
            "exceed context limit",
            "exceed_context_size",
            "exceeded max context length",
            "exceeded model token limit",
            "exceeds the available context",
            "exceeds the context window",
            "exceeds the maximum number of tokens",
            "greater than the context length",
            "input is too long",
            "longer than the model's context",
            "maximum context length",
            "maximum prompt length",
            "prompt exceeds max length",
            "prompt is too long",
            "prompt too long",
            "range of input length",
            "reduce the length of the messages",
        ],
    ),
    (Kind::Refused, &["content_filter", "policy_violation", "invalid_prompt", "bio_policy"]),
    (
        Kind::Unsupported,
        &[
            "audio input is not supported",
            "image input is not supported",
            "expected to be either text or image_url",
            "support image",
            "support multimodal",
            "not a multimodal model",
            "image_url is only supported",
            "unknown variant `file`",
            "unknown variant `image_url`",
            "unknown variant `input_audio`",
            "unknown variant `video_url`",
            "unsupported content[].type",
        ],
    ),
];

/// A failed attempt. Its message may hold a key until the endpoint turns it into an error.
pub(crate) struct AttemptError {
    pub(super) kind: Kind,
    pub(super) message: String,
    pub(super) status: Option<u16>,
    pub(super) retry_after: Option<Duration>,
    pub(super) is_transient: bool,
    pub(super) source: Option<reqwest::Error>,
}

impl AttemptError {
    pub(crate) fn new(kind: Kind, message: impl Into<String>) -> Self {
        let is_transient = match kind {
            Kind::Rate | Kind::Unavailable => true,
            Kind::Authentication
            | Kind::Quota
            | Kind::ContextTooLong
            | Kind::Refused
            | Kind::Unsupported
            | Kind::InvalidRequest
            | Kind::InvalidReply => false,
            _ => false,
        };
        let message = message.into();
        Self { kind, message, status: None, retry_after: None, is_transient, source: None }
    }

    pub(crate) fn unavailable(message: impl Into<String>) -> Self {
        Self::new(Kind::Unavailable, message)
    }

    /// The server broke the protocol by sending `bytes`.
    pub(crate) fn invalid(why: &str, bytes: &[u8]) -> Self {
        let sent = String::from_utf8_lossy(bytes);
        Self::new(Kind::InvalidReply, format!("cannot read the answer, as {why}: {}", sent.trim()))
    }

    /// The server discarded the model's output as malformed. Sampling again often works.
    pub(crate) fn discarded(reason: &str) -> Self {
        let message = format!("the server discarded the model's turn: {reason}");
        Self { is_transient: true, ..Self::new(Kind::InvalidReply, message.trim_end()) }
    }

    pub(super) fn from_connection(error: reqwest::Error) -> Self {
        // The URL may hold a key.
        let error = error.without_url();
        let causes = successors(Some(&error as &dyn Error), |error| (*error).source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        let doing = if error.is_connect() { "cannot connect" } else { "the connection broke" };
        Self { source: Some(error), ..Self::unavailable(format!("{doing}: {cause}")) }
    }

    pub(super) fn from_response(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Self {
        let mut failure = Self::from_body(Some(status.as_u16()), body);
        if failure.message.is_empty() {
            failure.message = status.canonical_reason().unwrap_or("no message").to_owned();
        }
        failure.status = Some(status.as_u16());
        failure.retry_after = retry::retry_after_in_headers(headers).or(failure.retry_after);
        if let Some(advice) = headers.get("x-should-retry") {
            failure.is_transient = advice == "true" || (failure.is_transient && advice != "false");
        }
        failure
    }

    /// From the data of an `error` event.
    pub(super) fn in_stream(data: &[u8]) -> Self {
        Self::from_body(None, data)
    }

    /// The error in a body or an event that came with a status of 200, if there is one.
    pub(crate) fn in_json(value: &Value) -> Option<Self> {
        let value = value.get(0).unwrap_or(value);
        let is_labelled = value["type"] == "error" || value["object"] == "error";
        let has_error = match &value["error"] {
            Value::Null | Value::Bool(false) => is_labelled,
            Value::String(message) => !message.is_empty(),
            Value::Bool(_) | Value::Number(_) | Value::Array(_) | Value::Object(_) => true,
        };
        has_error.then(|| Self::classify(None, value, &value.to_string()))
    }

    fn from_body(status: Option<u16>, body: &[u8]) -> Self {
        let value: Value = serde_json::from_slice(body).unwrap_or_default();
        Self::classify(status, value.get(0).unwrap_or(&value), &String::from_utf8_lossy(body))
    }

    fn classify(status: Option<u16>, body: &Value, raw: &str) -> Self {
        let error = body.get("error").filter(|error| !error.is_null()).unwrap_or(body);
        let said = [error, &error["message"], &error["detail"]].into_iter().find_map(Value::as_str);
        // OpenRouter puts the upstream provider's message in a field of its own.
        let message = format!("{} {}", said.unwrap_or(raw), text(&error["metadata"]["raw"]));
        if error["code"] == "tool_use_failed" {
            let written = shorten(text(&error["failed_generation"]), MAX_QUOTED_CHARS);
            let message = format!("{MALFORMED_CALL}: {} It was: {written}", message.trim());
            return Self::new(Kind::InvalidReply, message);
        }
        // Only the error is searched: a failed response repeats the user's instructions.
        let evidence = if error.is_null() { raw.to_owned() } else { error.to_string() };
        let evidence = evidence.to_lowercase();
        let by_phrase = PHRASES.iter().find_map(|(kind, phrases)| {
            phrases.iter().any(|phrase| evidence.contains(phrase)).then_some(*kind)
        });
        let kind = by_phrase.unwrap_or(match status.unwrap_or_else(|| implied_status(error)) {
            401 | 403 | 407 => Kind::Authentication,
            402 => Kind::Quota,
            413 => Kind::ContextTooLong,
            429 if evidence.contains("perday") => Kind::Quota,
            429 => Kind::Rate,
            408 | 409 | 500.. => Kind::Unavailable,
            _ => Kind::InvalidRequest,
        });
        Self { retry_after: retry::retry_after_in_error(error), ..Self::new(kind, message.trim()) }
    }
}

/// The status that an error inside a 200 would have had on its own.
fn implied_status(error: &Value) -> u16 {
    let code = error["code"].as_u64().or_else(|| text(&error["code"]).parse().ok());
    if let Some(status @ 400..600) = code.and_then(|code| u16::try_from(code).ok()) {
        return status;
    }
    let by_name = |name: &Value| match text(name) {
        "authentication_error" | "invalid_api_key" | "permission_error" => Some(401),
        "billing_error" => Some(402),
        "request_too_large" => Some(413),
        "rate_limit_error" | "rate_limit_exceeded" | "too_many_requests" => Some(429),
        "not_found_error" => Some(404),
        name if name.starts_with("invalid_") || name.contains("image") => Some(400),
        _ => None,
    };
    by_name(&error["code"]).or_else(|| by_name(&error["type"])).unwrap_or(500)
}
