//! Keeps a call's result within the limits.

use crate::{
    Part,
    json::{MAX_STORED_DEPTH, exceeds, json_size, json_text, nests_within},
    machine::prompts,
    offload::offload_if,
};

/// A result of this size is measured and cut in about a millisecond.
const INLINE_BYTES: usize = 256 << 10;

/// Cuts a result's text to `max_bytes`, leaves its images out if they are over `max_image_bytes`,
/// and makes sure that a stored copy can be read back.
pub(super) async fn fit(
    mut parts: Vec<Part>,
    max_bytes: usize,
    max_image_bytes: usize,
) -> Vec<Part> {
    let is_long = parts.iter().any(|part| match part {
        Part::Text(text) => text.len() > INLINE_BYTES,
        Part::Json(value) => exceeds(value, INLINE_BYTES),
        Part::Image(_) | Part::Call(_) | Part::Result(_) | Part::Opaque(_) | Part::Recalled(_) => {
            false
        }
    });
    let fit = move || {
        cut_text(&mut parts, max_bytes);
        let image_bytes = Part::image_bytes(&parts);
        if image_bytes > max_image_bytes {
            parts.retain(|part| !matches!(part, Part::Image(_)));
            parts.push(prompts::images_left_out(image_bytes, max_image_bytes));
        }
        parts
    };
    offload_if(is_long, fit).await
}

fn cut_text(parts: &mut Vec<Part>, max_bytes: usize) {
    let mut bytes = 0;
    for part in parts.iter_mut() {
        if let Part::Json(value) = part
            && !nests_within(value, MAX_STORED_DEPTH)
        {
            *part = Part::Text(json_text(value));
        }
        match part {
            Part::Text(text) => bytes += text.len(),
            Part::Json(value) => bytes += json_size(value),
            Part::Image(_)
            | Part::Call(_)
            | Part::Result(_)
            | Part::Opaque(_)
            | Part::Recalled(_) => {}
        }
    }
    if bytes > max_bytes {
        let whole = Part::text_of(parts);
        let kept = &whole[..whole.floor_char_boundary(max_bytes)];
        parts.retain(|part| matches!(part, Part::Image(_)));
        parts.insert(0, Part::Text(kept.to_owned() + &prompts::cut_notice(whole.len())));
    }
}
