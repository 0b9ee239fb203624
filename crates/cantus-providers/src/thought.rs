//! Reasoning that a server left in the text, between `<think>` and `</think>`.

use std::mem::take;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

/// Sorts the pieces of a reply's text, which may be cut anywhere, into reasoning and answer.
#[derive(Default)]
pub(crate) struct ThoughtSplitter {
    stage: Stage,
    /// What may yet turn out to be a tag.
    held: String,
}

#[derive(Default, PartialEq)]
enum Stage {
    #[default]
    Undecided,
    Thinking,
    /// In the white space after the closing tag.
    Pausing,
    Answering,
}

impl ThoughtSplitter {
    /// The reasoning and the answer that `piece` settles.
    pub(crate) fn push(&mut self, piece: &str) -> (String, String) {
        let mut text = take(&mut self.held) + piece;
        let mut reasoning = String::new();
        if self.stage == Stage::Undecided {
            if let Some(thought) = text.trim_start().strip_prefix(OPEN) {
                (self.stage, text) = (Stage::Thinking, thought.to_owned());
            } else if OPEN.starts_with(text.trim_start()) {
                self.held = take(&mut text);
            } else if closes_unopened_thought(&text) {
                self.stage = Stage::Thinking;
            } else {
                self.stage = Stage::Answering;
            }
        }
        if self.stage == Stage::Thinking {
            if let Some((thought, rest)) = text.split_once(CLOSE) {
                reasoning = thought.to_owned();
                (self.stage, text) = (Stage::Pausing, rest.to_owned());
            } else {
                let tag = text.rfind('<').filter(|&at| CLOSE.starts_with(&text[at..]));
                self.held = text.split_off(tag.unwrap_or(text.len()));
                reasoning = take(&mut text);
            }
        }
        if self.stage == Stage::Pausing {
            text = text.trim_start().to_owned();
            if !text.is_empty() {
                self.stage = Stage::Answering;
            }
        }
        (reasoning, text)
    }

    /// The reasoning and the answer that were still held when the text ended.
    pub(crate) fn end(&mut self) -> (String, String) {
        let held = take(&mut self.held);
        if self.stage == Stage::Thinking { (held, String::new()) } else { (String::new(), held) }
    }
}

/// The whole `text` of a reply, without its reasoning.
pub(crate) fn answer_in(text: &str) -> String {
    let mut splitter = ThoughtSplitter::default();
    splitter.push(text).1 + &splitter.end().1
}

/// Some templates open the tag themselves. An answer may also just speak of the tag: in code, in
/// JSON, in quotes, or as a word of a sentence.
fn closes_unopened_thought(text: &str) -> bool {
    let Some((before, after)) = text.split_once(CLOSE) else { return false };
    let is_mentioned = before.contains(OPEN)
        || before.matches('`').count() % 2 == 1
        || before.trim_start().starts_with(['{', '['])
        || (before.ends_with(['"', '\'', '「', '“']) && after.starts_with(['"', '\'', '」', '”']))
        || (before.ends_with(' ') && after.starts_with([' ', '.', ',']));
    !is_mentioned
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cut_changes_the_reasoning_or_the_answer() {
        let cases = [
            ("\n<think>七 < 8</thin.</think>\n\n4 <2", "七 < 8</thin.", "4 <2"),
            ("<think>cut off </th", "cut off </th", ""),
            ("<thin", "", "<thin"),
            ("Write <think>so</think> here", "", "Write <think>so</think> here"),
        ];
        for (text, reasoning, answer) in cases {
            let cuts = || (0..=text.len()).filter(|&at| text.is_char_boundary(at));
            for (a, b) in cuts().flat_map(|b| cuts().filter(move |&a| a <= b).map(move |a| (a, b)))
            {
                let mut splitter = ThoughtSplitter::default();
                let pieces = [&text[..a], &text[a..b], &text[b..]].map(|it| splitter.push(it));
                let seen: (String, String) = pieces.into_iter().chain([splitter.end()]).unzip();
                assert_eq!(seen, (reasoning.into(), answer.into()), "cut at {a} and {b}");
            }
        }
    }

    #[test]
    fn a_closing_tag_alone_ends_a_thought_unless_it_is_only_mentioned() {
        assert_eq!(answer_in("Six sevens.\n</think>\n\n42"), "42");
        for text in
            ["Use `</think>`", r#"{"tag":"a</think>b"}"#, "The </think> tag", "即「</think>」"]
        {
            assert_eq!(answer_in(text), text);
        }
    }
}
