use crate::{
    Part,
    json::{MAX_STORED_DEPTH, json_size, json_text, nests_within},
    machine::prompts,
};

/// Cuts a result's text to `max_bytes`, and makes sure that a stored copy can be read back.
pub(super) fn fit(parts: &mut Vec<Part>, max_bytes: usize) {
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
            _ => {}
        }
    }
    if bytes > max_bytes {
        let whole = Part::text_of(parts);
        let kept = &whole[..whole.floor_char_boundary(max_bytes)];
        parts.retain(|part| matches!(part, Part::Image(_)));
        parts.insert(0, Part::Text(kept.to_owned() + &prompts::cut_notice(whole.len())));
    }
}
