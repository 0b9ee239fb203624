//! How long to wait before another attempt.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::json::items;

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(8);
/// A server that asks for more gets no retry: the caller is told the delay, and decides.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(120);

/// The delay before the next attempt: what the server asked for, or else exponential backoff with
/// jitter, given the `retries` made so far. `None` if the server asked for too long a delay.
pub(super) fn delay(retry_after: Option<Duration>, retries: u32) -> Option<Duration> {
    match retry_after {
        Some(asked) => (asked <= MAX_RETRY_AFTER).then_some(asked),
        None => {
            let backoff = FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(retries));
            Some(backoff.min(MAX_BACKOFF).mul_f64(1.0 - fastrand::f64() / 4.0))
        }
    }
}

pub(super) fn retry_after_in_headers(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let millis = header("retry-after-ms").and_then(seconds).map(|as_seconds| as_seconds / 1000);
    millis.or_else(|| {
        let value = header("retry-after")?;
        let until =
            || httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok();
        seconds(value).or_else(until)
    })
}

/// Gemini's `RetryInfo`.
pub(super) fn retry_after_in_error(error: &Value) -> Option<Duration> {
    let delay = |detail: &Value| seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?);
    items(&error["details"]).iter().find_map(delay)
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}
