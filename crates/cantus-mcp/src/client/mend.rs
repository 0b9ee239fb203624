//! Mends a server's JSON where rmcp would lose the whole message, or some digits of it.

use serde_json::{Value, json};

/// The depth of a result's own fields.
const RESULT_DEPTH: usize = 2;

/// `message` with U+FFFD for each lone surrogate, as a text that was cut in UTF-16 has; with the
/// integers of structured content that pass 64 bits as strings; and with a schema for every tool.
pub(super) fn mend(message: &str) -> String {
    let (mut mended, mut rest) = (String::with_capacity(message.len()), message);
    let (mut depth, mut field, mut lists_tools) = (0_usize, "", false);
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '"' => {
                let length = copy_string(rest, &mut mended);
                if depth == RESULT_DEPTH {
                    field = &rest[..length];
                    lists_tools |= field == r#""tools""#;
                }
                length
            }
            '-' | '0'..='9' => {
                let length = rest.find(|it| !"0123456789+-.eE".contains(it)).unwrap_or(rest.len());
                let number = &rest[..length];
                let is_kept = depth >= RESULT_DEPTH && field == r#""structuredContent""#;
                let quote = if is_kept && is_wide_integer(number) { "\"" } else { "" };
                mended.extend([quote, number, quote]);
                length
            }
            other => {
                depth += usize::from(matches!(other, '{' | '['));
                depth = depth.saturating_sub(usize::from(matches!(other, '}' | ']')));
                mended.push(other);
                other.len_utf8()
            }
        };
        rest = &rest[length..];
    }
    lists_tools.then(|| with_schemas(&mended)).flatten().unwrap_or(mended)
}

fn is_wide_integer(number: &str) -> bool {
    !number.contains(['.', 'e', 'E'])
        && number.parse::<u64>().is_err()
        && number.parse::<i64>().is_err()
}

/// Copies the string that `text` starts with, and gives its length in `text`.
fn copy_string(text: &str, mended: &mut String) -> usize {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut at, mut copied) = (1, 0);
    let end = loop {
        match (text.as_bytes().get(at), unit(at)) {
            (None, _) => break text.len(),
            (Some(b'"'), _) => break at + 1,
            (_, Some(0xd800..0xdc00)) if matches!(unit(at + 6), Some(0xdc00..0xe000)) => at += 12,
            (_, Some(0xd800..0xe000)) => {
                mended.extend([&text[copied..at], "\u{fffd}"]);
                at += 6;
                copied = at;
            }
            (Some(b'\\'), _) => at += 2,
            _ => at += 1,
        }
    };
    mended.push_str(&text[copied..end]);
    end
}

/// `None` if every tool has one already.
fn with_schemas(message: &str) -> Option<String> {
    let mut message: Value = serde_json::from_str(message).ok()?;
    let tools = message.pointer_mut("/result/tools")?.as_array_mut()?.iter_mut();
    let mut lacking =
        tools.filter(|it| it.is_object() && !it["inputSchema"].is_object()).peekable();
    lacking.peek()?;
    lacking.for_each(|tool| tool["inputSchema"] = json!({ "type": "object" }));
    Some(message.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_would_be_lost_is_changed_wherever_the_message_is_cut() {
        let sound = r#"{"result":{"tools":[{"inputSchema":{"maximum":25000000000000000001}}],"潮":"\\ud83d \ud83d\ude00\"","structuredContent":[1e30,-9,2.5]}}"#;
        for end in (0..=sound.len()).filter(|&end| sound.is_char_boundary(end)) {
            let cut = &sound[..end];
            assert!(
                mend(cut) == cut || cut.rsplit(' ').next().unwrap().starts_with(r"\ud83d"),
                "{cut}"
            );
        }
        assert_eq!(
            mend(
                r#"{"result":{"structuredContent":{"\ude00":[-25000000000000000001,"a\ud83d"]}}}"#
            ),
            r#"{"result":{"structuredContent":{"�":["-25000000000000000001","a�"]}}}"#
        );
    }
}
