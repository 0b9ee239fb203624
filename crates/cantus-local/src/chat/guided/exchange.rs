//! A conversation as a list of questions, each with the calls and the answer that it led to.

use cantus_core::{Call, CallResult, Failure, Message, Opaque, Part, Role};
use serde_json::{Map, Value, json};

use crate::{chat::recalled, template::python_json};

/// Marks the opaque part in which a reply names the skills that wait for its calls' results.
const ORIGIN: &str = "local.1";

#[derive(Default)]
pub(super) struct Exchange<'a> {
    pub(super) recalled: String,
    pub(super) question: String,
    pub(super) calls: Vec<(&'a Call, &'a CallResult)>,
    /// How many of them were made in the last step.
    pub(super) latest: usize,
    /// The skills that waited for that step. It is `None` if another model or agent made the step,
    /// or if the loop has dropped its opaque part.
    pub(super) waiting: Option<Vec<&'a str>>,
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
                    current.latest = message.calls().count();
                    current.waiting = message.parts.iter().find_map(waiting_in);
                }
                // It steers a plan that is under way.
                Role::User
                    if current.answer.is_empty()
                        && current.waiting.as_ref().is_some_and(|it| !it.is_empty()) =>
                {
                    current.question += &format!("\n{}", message.text());
                }
                Role::User => {
                    // Templates need alternating turns, so an unanswered question is merged into
                    // the next.
                    let mut notes = String::new();
                    let previous = std::mem::take(&mut current);
                    if previous.answer.is_empty() {
                        notes = previous.question_with_results("");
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

    /// The user's turn in the prompt for an answer. `unmade` has a line for each call not made.
    pub(super) fn question_with_results(&self, unmade: &str) -> String {
        let mut text = self.recalled.clone() + &self.results() + unmade;
        text.extend((!text.is_empty()).then_some('\n'));
        text + &self.question
    }

    /// Each call with its result, one to a line.
    pub(super) fn results(&self) -> String {
        self.standing().map(|(call, result)| with_result(call, result)).collect()
    }

    /// The same for the prompt for a call, without those of `search`. The model would copy the
    /// calls, so it is shown only those that have just failed.
    pub(super) fn findings(&self, search: Option<&str>) -> String {
        let line = |(call, result): (&Call, &CallResult)| match result.failure {
            Some(_) if self.last_step().contains(&(call, result)) => with_result(call, result),
            Some(_) => String::new(),
            None => result_text(result) + "\n",
        };
        self.standing().filter(|(call, _)| search != Some(&call.name)).map(line).collect()
    }

    /// The calls, but for failures that a later step got past. Those would mislead the model.
    fn standing(&self) -> impl Iterator<Item = (&'a Call, &'a CallResult)> {
        let is_past = |at: usize, call: &Call, result: &CallResult| {
            let gets_past = |(next, end): &(&Call, &CallResult)| {
                end.failure.is_none()
                    && (next.name == call.name || error_names_skill(result, &next.name))
            };
            result.failure.is_some()
                && at + self.latest < self.calls.len()
                && self.calls[at + 1..].iter().any(gets_past)
        };
        let calls = self.calls.iter().copied().enumerate();
        calls.filter(move |&(at, (call, result))| !is_past(at, call, result)).map(|(_, it)| it)
    }

    /// All of a finished exchange, for the prompt for a call.
    pub(super) fn transcript(&self) -> String {
        let Self { recalled, question, answer, .. } = self;
        format!("{recalled}User: {question}\n{}Assistant: {answer}\n", self.findings(None))
    }

    /// The result of an earlier call that is the same as `call`, but for the wording of `free` ones.
    pub(super) fn result_of(&self, call: &Call, free: &[String]) -> Option<&'a CallResult> {
        let mut calls = self.calls.iter();
        calls.find(|(earlier, _)| is_same_but(earlier, call, free)).map(|(_, result)| *result)
    }

    pub(super) fn last_step(&self) -> &[(&'a Call, &'a CallResult)] {
        &self.calls[self.calls.len().saturating_sub(self.latest)..]
    }
}

/// The part that [`Exchange::waiting`] is read from.
pub(super) fn waiting_part(skills: &[&str]) -> Part {
    Part::Opaque(Opaque::new(ORIGIN, json!({"waiting": skills})))
}

fn waiting_in(part: &Part) -> Option<Vec<&str>> {
    let Part::Opaque(Opaque { origin, data, .. }) = part else { return None };
    let names = data["waiting"].as_array().filter(|_| origin == ORIGIN)?;
    Some(names.iter().filter_map(Value::as_str).collect())
}

pub(super) fn arguments(call: &Call) -> Map<String, Value> {
    serde_json::from_str(&call.arguments).unwrap_or_default()
}

pub(super) fn is_same(a: &Call, b: &Call) -> bool {
    is_same_but(a, b, &[])
}

fn is_same_but(a: &Call, b: &Call, free: &[String]) -> bool {
    let bound = |call| {
        let mut arguments = arguments(call);
        arguments.retain(|key, _| !free.contains(key));
        // 29.0 is 29.
        for value in arguments.values_mut() {
            let whole = value.as_f64().filter(|it| value.is_f64() && it.fract() == 0.0);
            whole.into_iter().for_each(|it| *value = (it as i64).into());
        }
        arguments
    };
    a.name == b.name && bound(a) == bound(b)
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

fn with_result(call: &Call, result: &CallResult) -> String {
    let arguments =
        arguments(call).into_iter().map(|(key, it)| format!("{key}={}", python_json(&it)));
    let verb = if result.failure.is_some() { "failed:" } else { "gave" };
    format!(
        "{}({}) {verb} {}\n",
        call.name,
        Vec::from_iter(arguments).join(", "),
        result_text(result)
    )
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
