//! A conversation as a list of questions, each with the calls and the answer that it led to.

use std::fmt::Write;

use cantus_core::{Call, CallResult, Failure, Message, Part, Role};
use serde_json::{Map, Value};

use crate::{chat::recalled, template::python_json};

#[derive(Default)]
pub(super) struct Exchange<'a> {
    pub(super) recalled: String,
    pub(super) question: String,
    pub(super) calls: Vec<(&'a Call, &'a CallResult)>,
    pub(super) answer: String,
}

impl<'a> Exchange<'a> {
    /// There is always at least one.
    pub(super) fn split(messages: &'a [Message]) -> Vec<Self> {
        let (mut earlier, mut current) = (Vec::new(), Self::default());
        for (index, message) in messages.iter().enumerate() {
            match message.role {
                Role::Assistant if message.calls().next().is_none() => {
                    current.answer += &message.text()
                }
                Role::Assistant => {
                    let results = messages.get(index + 1).into_iter().flat_map(Message::results);
                    current.calls.extend(message.calls().zip(results));
                }
                Role::User => {
                    // Templates need alternating turns, so an unanswered question is merged into
                    // the next.
                    let mut notes = String::new();
                    let previous = std::mem::take(&mut current);
                    if previous.answer.is_empty() {
                        notes = previous.question_with_results();
                        notes.extend((!notes.is_empty()).then_some('\n'));
                    } else {
                        earlier.push(previous);
                    }
                    (current.recalled, current.question) =
                        (notes + &recalled(message), message.text());
                }
                // Its results were taken with the calls before it.
                Role::Skill => {}
                _ => {}
            }
        }
        earlier.push(current);
        earlier
    }

    /// The user's turn in the prompt for an answer.
    pub(super) fn question_with_results(&self) -> String {
        let mut text = self.recalled.clone();
        for (index, (call, result)) in self.calls.iter().enumerate() {
            // Leave out an error whose advice a later call followed: it would mislead the answer.
            let later = &self.calls[index + 1..];
            if later
                .iter()
                .any(|(next, end)| end.failure.is_none() && error_names_skill(result, &next.name))
            {
                continue;
            }
            let arguments =
                arguments(call).into_iter().map(|(key, v)| format!("{key}={}", python_json(&v)));
            let arguments = arguments.collect::<Vec<_>>().join(", ");
            let verb = if result.failure.is_some() { "failed:" } else { "gave" };
            let _ = writeln!(text, "{}({arguments}) {verb} {}", call.name, result_text(result));
        }
        text.extend((!text.is_empty()).then_some('\n'));
        text + &self.question
    }

    /// The results, one to a line, for the function-calling prompt. The calls are left out, since
    /// the model would copy them.
    pub(super) fn results(&self) -> String {
        self.calls.iter().map(|(_, result)| result_text(result) + "\n").collect()
    }

    /// All of a finished exchange, for the prompt for a call.
    pub(super) fn transcript(&self) -> String {
        let Self { recalled, question, answer, .. } = self;
        format!("{recalled}User: {question}\n{}Assistant: {answer}\n", self.results())
    }

    pub(super) fn has_called(&self, call: &Call) -> bool {
        self.calls.iter().any(|(earlier, _)| is_same(earlier, call))
    }
}

pub(super) fn arguments(call: &Call) -> Map<String, Value> {
    serde_json::from_str(&call.arguments).unwrap_or_default()
}

pub(super) fn is_same(a: &Call, b: &Call) -> bool {
    a.name == b.name && arguments(a) == arguments(b)
}

/// Whether `call` passes one of `first`'s string arguments under another parameter name.
pub(super) fn copies_argument(call: &Call, first: &Call) -> bool {
    let given = arguments(first);
    arguments(call).iter().any(|(key, value)| {
        value.is_string()
            && given.get(key) != Some(value)
            && given.values().any(|given| given == value)
    })
}

/// Whether `result` is an error that names `skill`. Only a name with `_` or `-` counts, since a
/// plain word may be there by chance.
pub(super) fn error_names_skill(result: &CallResult, skill: &str) -> bool {
    let is_gap = |c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c);
    result.failure == Some(Failure::Error)
        && skill.contains(['_', '-'])
        && result.text().split(is_gap).any(|word| word == skill)
}

fn result_text(result: &CallResult) -> String {
    match &result.parts[..] {
        [Part::Json(value)] => {
            let mut value = value.clone();
            value.sort_all_objects();
            python_json(&value)
        }
        _ => result.text(),
    }
}
