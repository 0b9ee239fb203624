//! Amazon's binary framing of a stream, whose frames wrap the usual events.

use std::{borrow::Cow, collections::VecDeque};

use aws_smithy_eventstream::{
    frame::{DecodedFrame, MessageFrameDecoder},
    smithy::parse_response_headers,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::{Response, header::CONTENT_TYPE};
use serde_json::{Value, json};

use super::AttemptError;
use crate::json::text;

const MEDIA_TYPE: &str = "application/vnd.amazon.eventstream";

pub(super) struct Frames {
    /// `None` if the response is not framed.
    decoder: Option<MessageFrameDecoder>,
    unread: VecDeque<u8>,
}

impl Frames {
    pub(super) fn of(response: &Response) -> Self {
        let is_framed = response.headers().get(CONTENT_TYPE).is_some_and(|it| it == MEDIA_TYPE);
        Self { decoder: is_framed.then(MessageFrameDecoder::new), unread: VecDeque::new() }
    }

    /// The frames that `bytes` completes, as server-sent events.
    pub(super) fn server_sent_events<'a>(
        &mut self,
        bytes: &'a [u8],
    ) -> Result<Cow<'a, [u8]>, AttemptError> {
        let Some(decoder) = &mut self.decoder else { return Ok(bytes.into()) };
        let broken = |error| AttemptError::unavailable(format!("the stream is damaged: {error}"));
        self.unread.extend(bytes);
        let mut events = Vec::new();
        while let DecodedFrame::Complete(frame) =
            decoder.decode_frame(&mut self.unread).map_err(broken)?
        {
            let payload: Value = serde_json::from_slice(frame.payload()).unwrap_or_default();
            let mut data =
                match parse_response_headers(&frame).map_err(broken)?.smithy_type.as_str() {
                    "chunk" => BASE64_STANDARD
                        .decode(text(&payload["bytes"]))
                        .map_err(|_| AttemptError::invalid("it is not base64", frame.payload()))?,
                    "throttlingException" => error(429, &payload),
                    "validationException" => error(400, &payload),
                    name if name.ends_with("Exception") => error(500, &payload),
                    _ => continue,
                };
            // JSON has these only as white space, and they would end the event's line.
            data.retain(|byte| !b"\r\n".contains(byte));
            events.extend([b"data: ", &data[..], b"\n\n"].concat());
        }
        Ok(events.into())
    }
}

fn error(status: u16, payload: &Value) -> Vec<u8> {
    json!({ "error": { "code": status, "message": payload["message"] } }).to_string().into()
}
