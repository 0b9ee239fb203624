//! The whole texts of results that were cut, and how the model reads them.

use std::{collections::BTreeMap, fmt::Write, sync::Arc};

use regex::RegexBuilder;
use serde_json::Value;

use super::prompts;
use crate::{Call, CallResult, Failure, Message, Part};

/// A search shows at most so many bytes of its line on each side of a match.
const CONTEXT_BYTES: usize = 200;

/// Texts by the ids of the calls that gave them.
#[derive(Clone, Debug, Default)]
pub(super) struct Kept(pub(super) BTreeMap<String, Arc<str>>);

impl Kept {
    pub(super) fn bytes(&self) -> usize {
        self.0.values().map(|text| text.len()).sum()
    }

    /// Tells the model which of the `results` it can read more of.
    pub(super) fn add_hints(&self, results: &mut Message) {
        for part in &mut results.parts {
            if let Part::Result(result) = part
                && self.0.contains_key(&result.id)
            {
                result.parts.push(prompts::kept_hint(&result.id));
            }
        }
    }

    /// The result of a `call` to `read_result` with checked `arguments`.
    pub(super) fn read(&self, call: &Call, arguments: &Value, max_bytes: usize) -> CallResult {
        let Some(whole) = self.0.get(arguments["id"].as_str().unwrap_or_default()) else {
            return CallResult::failed(call, Failure::Error, prompts::not_kept(self.0.keys()));
        };
        let offset = arguments["offset"].as_u64().and_then(|offset| offset.try_into().ok());
        let start = whole.floor_char_boundary(offset.unwrap_or(0));
        let (mut text, end) = match arguments["search"].as_str().filter(|text| !text.is_empty()) {
            Some(wanted) => search(whole, start, wanted, max_bytes),
            None => page(whole, start, max_bytes),
        };
        if end < whole.len() {
            text += &prompts::more_from(end, whole.len());
        }
        CallResult::ok(call, [Part::Text(text)])
    }
}

/// The text from `start`, and where it ends. A page holds a character however small the limit.
fn page(whole: &str, start: usize, max_bytes: usize) -> (String, usize) {
    let end = whole.floor_char_boundary(start.saturating_add(max_bytes));
    let end = end.max(whole.ceil_char_boundary(start + 1));
    (whole[start..end].to_owned(), end)
}

/// The lines from `start` that hold `wanted` in any letter case, and where the search stopped.
fn search(whole: &str, mut start: usize, wanted: &str, max_bytes: usize) -> (String, usize) {
    let wanted = &wanted[..wanted.floor_char_boundary(CONTEXT_BYTES)];
    let pattern = RegexBuilder::new(&regex::escape(wanted)).case_insensitive(true).build().ok();
    let mut lines = String::new();
    while let Some(found) = pattern.as_ref().and_then(|pattern| pattern.find_at(whole, start)) {
        let from = whole.floor_char_boundary(found.start().saturating_sub(CONTEXT_BYTES));
        let from = whole[from..found.start()].rfind('\n').map_or(from, |at| from + at + 1);
        let to = whole.floor_char_boundary(found.end() + CONTEXT_BYTES);
        let to = whole[found.end()..to].find('\n').map_or(to, |at| found.end() + at);
        if !lines.is_empty() && lines.len() + (to - from) > max_bytes {
            return (lines, found.start());
        }
        let _ = writeln!(lines, "[offset {from}] {}", &whole[from..to]);
        start = to;
    }
    (if lines.is_empty() { prompts::NO_MATCH.into() } else { lines }, whole.len())
}
