//! Token counts without a tokenizer. They need only be near: a model that finds a request too
//! long says so, and the loop then compacts further.

use serde_json::Value;

use crate::{Message, Part, Spec};

const IMAGE_TOKENS: usize = 1_000;

/// What a role marker, an id and their punctuation take.
const FRAME_TOKENS: usize = 8;

/// A quarter of a token for an ASCII character, and one and a quarter for a Chinese one.
pub(crate) fn of_text(text: &str) -> usize {
    (2 * text.len() - text.chars().count()).div_ceil(4)
}

/// The start of `text` that takes at most `tokens`.
pub(crate) fn cut(text: &str, tokens: usize) -> &str {
    let mut quarters = 0;
    let end = text.char_indices().find(|(_, character)| {
        quarters += 2 * character.len_utf8() - 1;
        quarters > tokens.saturating_mul(4)
    });
    end.map_or(text, |(at, _)| &text[..at])
}

pub(crate) fn of_spec(spec: &Spec) -> usize {
    FRAME_TOKENS + of_text(&spec.name) + of_text(&spec.description) + of_json(&spec.args_schema)
}

pub(crate) fn of_messages(messages: &[Message]) -> usize {
    messages.iter().map(|message| of_parts(&message.parts)).sum()
}

pub(crate) fn of_parts(parts: &[Part]) -> usize {
    let of_part = |part: &Part| match part {
        Part::Text(text) | Part::Recalled(text) => of_text(text),
        Part::Json(value) => of_json(value),
        Part::Attachment(file) if file.is_text() && file.url().is_none() => file.bytes() / 3,
        Part::Image(_) | Part::Attachment(_) => IMAGE_TOKENS,
        Part::Call(call) => FRAME_TOKENS + of_text(&call.name) + of_text(&call.arguments),
        Part::Result(result) => of_parts(&result.parts),
        Part::Opaque(_) => 0,
    };
    FRAME_TOKENS + parts.iter().map(of_part).sum::<usize>()
}

fn of_json(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => of_text(text),
        Value::Array(items) => items.iter().map(of_json).sum(),
        Value::Object(map) => map.iter().map(|(key, value)| of_text(key) + of_json(value)).sum(),
        Value::Null | Value::Bool(_) | Value::Number(_) => 1,
    }
}
