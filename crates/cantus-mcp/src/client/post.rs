//! Posts a request. rmcp's own client parses a JSON answer before it could be mended.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use futures_util::{StreamExt, TryStreamExt};
use reqwest::{
    Response,
    header::{ACCEPT, CONTENT_TYPE, WWW_AUTHENTICATE},
};
use rmcp::{
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::{
        common::{client_side_sse::BoxedSseResponse, http_header::HEADER_SESSION_ID},
        streamable_http_client::{
            AuthRequiredError, InsufficientScopeError, StreamableHttpPostResponse as Answer,
        },
    },
};
use sse_stream::SseStream;

use super::{
    http::{Headers, HttpError},
    mend::mend,
};
use crate::MAX_MESSAGE_BYTES;

const MAX_QUOTED_CHARS: usize = 2000;

pub(super) async fn request(
    client: &reqwest::Client,
    url: &str,
    message: &ClientJsonRpcMessage,
    session: Option<Arc<str>>,
    token: Option<String>,
    headers: Headers,
) -> Result<Answer, HttpError> {
    let mut request = client.post(url).header(ACCEPT, "text/event-stream, application/json");
    request = token.iter().fold(request, |request, token| request.bearer_auth(token));
    request = session.iter().fold(request, |request, id| request.header(HEADER_SESSION_ID, &**id));
    let response = request.headers(headers.into_iter().collect()).json(message).send().await?;

    let header = |name: &str| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
    let (status, new_session) = (response.status(), header(HEADER_SESSION_ID));
    let is_stream = header(CONTENT_TYPE.as_str())
        .is_some_and(|it| it.to_lowercase().starts_with("text/event-stream"));
    match (status.as_u16(), header(WWW_AUTHENTICATE.as_str())) {
        (401, Some(challenge)) => {
            return Err(HttpError::AuthRequired(AuthRequiredError::new(challenge)));
        }
        (403, Some(challenge)) => {
            return Err(HttpError::InsufficientScope(InsufficientScopeError::new(challenge, None)));
        }
        (404, _) if session.is_some() => return Err(HttpError::SessionExpired),
        (202 | 204, _) => return Ok(Answer::Accepted),
        (200, _) if is_stream => return Ok(Answer::Sse(events(response), new_session)),
        _ => {}
    }
    let body = text(response).await?;
    match serde_json::from_str(&mend(&body)) {
        Ok(answer) if status.is_success() => Ok(Answer::Json(answer, new_session)),
        // An error with no id would reach no caller.
        Ok(ServerJsonRpcMessage::Error(error))
            if error.id.is_some() && !matches!(status.as_u16(), 401 | 403) =>
        {
            Ok(Answer::Json(ServerJsonRpcMessage::Error(error), new_session))
        }
        _ => {
            // A key that is cut in two would not be recognised, and so not be hidden.
            let start = body.char_indices().nth(MAX_QUOTED_CHARS).map_or(&*body, |(end, _)| {
                body[..end].trim_end_matches(|it: char| it.is_ascii_graphic() && it != '"')
            });
            Err(HttpError::UnexpectedServerResponse(format!("HTTP {status}: {start}").into()))
        }
    }
}

fn too_large() -> String {
    format!("a message is larger than {} MiB", MAX_MESSAGE_BYTES >> 20)
}

async fn text(mut response: Response) -> Result<String, HttpError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_MESSAGE_BYTES {
            return Err(HttpError::UnexpectedServerResponse(too_large().into()));
        }
    }
    Ok(String::from_utf8_lossy(&body).into_owned())
}

fn events(response: Response) -> BoxedSseResponse {
    let since_event = Arc::new(AtomicUsize::new(0));
    let counted = since_event.clone();
    let bytes = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| io::Error::other(error.without_url()))?;
        let is_within_limit = counted.fetch_add(chunk.len(), Relaxed) <= MAX_MESSAGE_BYTES;
        is_within_limit.then_some(chunk).ok_or_else(|| io::Error::other(too_large()))
    });
    SseStream::from_bytes_stream(bytes).inspect_ok(move |_| since_event.store(0, Relaxed)).boxed()
}
