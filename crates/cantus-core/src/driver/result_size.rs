//! Keeps a call's result within the limits.

use std::sync::Arc;

use crate::{
    Output, Part,
    json::{exceeds, json_size},
    machine::prompts,
    offload::offload_if,
};

/// A result of this size is measured and cut in about a millisecond.
const INLINE_BYTES: usize = 256 << 10;

/// What a result that is too long loses.
#[derive(Clone, Copy)]
pub(super) enum Cut {
    /// Its middle, since the last lines of a log often hold the error.
    Middle,
    /// Its end, as in release 0.1, whose records must still replay.
    End,
}

#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub(super) cut: Cut,
    pub(super) text_bytes: usize,
    pub(super) file_bytes: usize,
    /// How much of a text that is cut may be kept aside.
    pub(super) keep_bytes: usize,
}

/// A result within its bounds, of which a stored copy can be read back.
pub(super) struct Fitted {
    pub(super) parts: Vec<Part>,
    pub(super) cut_from: Option<usize>,
    pub(super) kept: Option<Arc<str>>,
}

pub(super) fn parts_of(output: Output) -> impl Future<Output = Vec<Part>> {
    offload_if(output.has_more_json_than(INLINE_BYTES), || output.into_parts())
}

pub(super) fn fit(parts: Vec<Part>, bounds: Bounds) -> impl Future<Output = Fitted> {
    let is_long = parts.iter().any(|part| match part {
        Part::Text(text) => text.len() > INLINE_BYTES,
        Part::Json(value) => exceeds(value, INLINE_BYTES),
        Part::Image(_)
        | Part::Attachment(_)
        | Part::Call(_)
        | Part::Result(_)
        | Part::Opaque(_)
        | Part::Recalled(_) => false,
    });
    let fit = move || {
        let mut fitted = cut_text(parts.into_iter().map(Part::storable).collect(), bounds);
        let file_bytes = Part::file_bytes(&fitted.parts);
        if file_bytes > bounds.file_bytes {
            let noun = Part::files_noun(&fitted.parts);
            fitted.parts.retain(|part| !part.is_file());
            fitted.parts.push(prompts::files_left_out(noun, file_bytes, bounds.file_bytes));
        }
        fitted
    };
    offload_if(is_long, fit)
}

fn cut_text(mut parts: Vec<Part>, Bounds { cut, text_bytes, keep_bytes, .. }: Bounds) -> Fitted {
    let bytes = parts.iter().map(|part| match part {
        Part::Text(text) => text.len(),
        Part::Json(value) => json_size(value),
        Part::Image(_)
        | Part::Attachment(_)
        | Part::Call(_)
        | Part::Result(_)
        | Part::Opaque(_)
        | Part::Recalled(_) => 0,
    });
    if bytes.sum::<usize>() <= text_bytes {
        return Fitted { parts, cut_from: None, kept: None };
    }
    let whole = Part::text_of(&parts);
    let (shown, cut_from) = match cut {
        Cut::Middle => (head_and_tail(&whole, text_bytes), Some(whole.len())),
        Cut::End => {
            let head = &whole[..whole.floor_char_boundary(text_bytes)];
            (head.to_owned() + &prompts::cut_notice(whole.len()), None)
        }
    };
    parts.retain(Part::is_file);
    parts.insert(0, Part::Text(shown));
    let kept = match keep_bytes.checked_sub(whole.len()) {
        Some(_) => Some(whole.into()),
        None => {
            let room = keep_bytes.saturating_sub(prompts::gap_notice(whole.len()).len());
            (room > text_bytes).then(|| head_and_tail(&whole, room).into())
        }
    };
    Fitted { parts, cut_from, kept }
}

/// At most `bytes` of `whole`, which is longer, with a notice between the two halves.
fn head_and_tail(whole: &str, bytes: usize) -> String {
    let head = &whole[..whole.floor_char_boundary(bytes / 2)];
    let tail = &whole[whole.ceil_char_boundary(whole.len() - (bytes - head.len()))..];
    [head, &prompts::gap_notice(whole.len()), tail].concat()
}
