use std::io;

use serde_json::Value;

use crate::{Part, machine::prompts, message::json_text};

/// serde_json reads 128 levels, and an event takes some of them.
const MAX_DEPTH: usize = 100;

/// Cuts a result's text to `max_bytes`, and makes sure that a stored copy can be read back.
pub(super) fn fit(parts: &mut Vec<Part>, max_bytes: usize) {
    let mut bytes = ByteCount(0);
    for part in parts.iter_mut() {
        if let Part::Json(value) = part
            && is_deeper(value, MAX_DEPTH)
        {
            *part = Part::Text(json_text(value));
        }
        match part {
            Part::Text(text) => bytes.0 += text.len(),
            Part::Json(value) => _ = serde_json::to_writer(&mut bytes, value),
            _ => {}
        }
    }
    if bytes.0 > max_bytes {
        let whole = Part::text_of(parts);
        let kept = &whole[..whole.floor_char_boundary(max_bytes)];
        parts.retain(|part| matches!(part, Part::Image(_)));
        parts.insert(0, Part::Text(kept.to_owned() + &prompts::cut_notice(whole.len())));
    }
}

fn is_deeper(value: &Value, levels: usize) -> bool {
    let is_too_deep = |inner| levels == 0 || is_deeper(inner, levels - 1);
    match value {
        Value::Array(items) => items.iter().any(is_too_deep),
        Value::Object(map) => map.values().any(is_too_deep),
        _ => false,
    }
}

struct ByteCount(usize);

impl io::Write for ByteCount {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
