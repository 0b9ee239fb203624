//! The forms in which models write calls. A new one is a row of [`FORMATS`].

use serde_json::{Value, json};

use crate::{
    inference::Vocabulary,
    template::{message, python_json},
};

#[derive(Clone, Copy)]
pub(super) struct CallFormat {
    /// What the chat template of such a model has in its text, besides `tools`.
    signs: &'static [&'static str],
    /// The token that calls start with.
    pub(super) opener: &'static str,
    /// Whether a reply that is only a call may leave the opener out.
    pub(super) is_opener_optional: bool,
    /// The text before and after what one opener holds.
    pub(super) around: [&'static str; 2],
    /// The text between calls, if one opener can hold several.
    separator: Option<&'static str>,
    pub(super) syntax: CallSyntax,
    /// What ends the calls of one opener, if the reply can go on after them.
    pub(super) closer: Option<&'static str>,
    /// Added to a system prompt, where the template says how to call only if there is none.
    instruction: Option<&'static str>,
    history: History,
    /// Whether the template shows the system prompt only while the user has the last turn.
    forgets_system: bool,
}

/// How one call is written around its arguments.
#[derive(Clone, Copy)]
pub(super) struct CallSyntax {
    /// The text before them, given the skill's name.
    pub(super) head: fn(&str) -> String,
    /// A token that follows the head.
    pub(super) divider: Option<&'static str>,
    pub(super) tail: &'static str,
}

/// What a template needs of earlier turns.
#[derive(Clone, Copy, PartialEq, Eq)]
enum History {
    Any,
    /// It ignores `tool_calls`, so they are written into the content.
    CallsAsText,
    OneCallATurn,
    /// It needs an answer between any two turns of the user's.
    Alternating,
}

impl CallSyntax {
    pub(super) const JSON: Self = Self {
        head: |name| format!(r#"{{"name": {}, "arguments": "#, Value::from(name)),
        divider: None,
        tail: "}",
    };
}

/// Hermes, Qwen and SmolLM3.
const HERMES: CallFormat = CallFormat {
    signs: &["<tool_call>"],
    opener: "<tool_call>",
    is_opener_optional: false,
    around: ["\n", "\n"],
    separator: None,
    syntax: CallSyntax::JSON,
    closer: Some("</tool_call>"),
    instruction: None,
    history: History::Any,
    forgets_system: false,
};

const GRANITE: CallFormat = CallFormat {
    signs: &["<|tool_call|>"],
    opener: "<|tool_call|>",
    around: ["[", "]"],
    separator: Some(", "),
    closer: None,
    instruction: Some(
        "You have the tools below. To use any, reply with only <|tool_call|> and a JSON list of \
         the calls.",
    ),
    ..HERMES
};

const LLAMA_3: CallFormat = CallFormat {
    signs: &["ipython", r#""parameters": "#],
    opener: "<|python_tag|>",
    is_opener_optional: true,
    around: ["", ""],
    syntax: CallSyntax {
        head: |name| format!(r#"{{"name": {}, "parameters": "#, Value::from(name)),
        ..CallSyntax::JSON
    },
    closer: None,
    history: History::OneCallATurn,
    ..HERMES
};

const MISTRAL: CallFormat = CallFormat {
    signs: &["[TOOL_CALLS]"],
    opener: "[TOOL_CALLS]",
    instruction: None,
    history: History::Alternating,
    ..GRANITE
};

/// Mistral's since version 11 of its tokenizer.
const MISTRAL_11: CallFormat = CallFormat {
    signs: &["[TOOL_CALLS]", "[ARGS]"],
    around: ["", ""],
    separator: None,
    syntax: CallSyntax { head: str::to_owned, divider: Some("[ARGS]"), tail: "" },
    closer: Some(""),
    ..MISTRAL
};

/// What SmolLM2 was trained on. Its template lacks it, so a guided prompt spells it out.
pub(super) const SMOLLM2: CallFormat =
    CallFormat { around: ["[", "]"], separator: Some(", "), closer: None, ..HERMES };

const FORMATS: [CallFormat; 5] = [HERMES, GRANITE, MISTRAL_11, MISTRAL, LLAMA_3];

impl CallFormat {
    /// The format of a model with this template and vocabulary, if it has one.
    pub(super) fn detect(template: &str, vocabulary: &Vocabulary) -> Option<Self> {
        let mut format = FORMATS.into_iter().find(|format| {
            let mut tokens = format.syntax.divider.iter().chain([&format.opener]);
            format.signs.iter().chain(&["tools"]).all(|sign| template.contains(sign))
                && tokens.all(|token| vocabulary.token(token).is_some())
        })?;
        if !template.contains("tool_calls") {
            format.history = History::CallsAsText;
        }
        format.forgets_system = template.contains("loop.last and system_message");
        Some(format)
    }

    /// The Lark expression for what follows the opener, in which `call` stands for a call. It
    /// admits up to `most` calls.
    pub(super) fn layout(&self, most: Option<usize>) -> String {
        let literal =
            |text: &str| if text.is_empty() { String::new() } else { json!(text).to_string() };
        let times = most.map_or("*".into(), |most| format!("{{0,{}}}", most - 1));
        let more = self.separator.map(|it| format!("({} call){times}", literal(it)));
        let more = more.unwrap_or_default();
        format!("{} call {more} {}", literal(self.around[0]), literal(self.around[1]))
    }

    /// Changes `messages`, which are in OpenAI's form, into what the template can render.
    pub(super) fn fit_to_template(&self, mut messages: Vec<Value>, has_tools: bool) -> Vec<Value> {
        if let (Some(instruction), [system, ..]) = (self.instruction, &mut messages[..])
            && has_tools
            && system["role"] == "system"
        {
            system["content"] = format!("{}\n{instruction}", content(system)).into();
        }
        if self.forgets_system
            && let [system, turns @ ..] = &mut messages[..]
            && system["role"] == "system"
            && let Some(question) = turns.iter_mut().rfind(|turn| turn["role"] == "user")
        {
            *question = message("user", &format!("{}\n\n{}", content(system), content(question)));
            messages.remove(0);
        }
        match self.history {
            History::Any => messages,
            History::CallsAsText => {
                messages.into_iter().map(|it| self.with_calls_as_text(it)).collect()
            }
            History::OneCallATurn => one_call_a_turn(messages),
            History::Alternating => alternating(messages),
        }
    }

    fn with_calls_as_text(&self, turn: Value) -> Value {
        let Some(calls) = turn["tool_calls"].as_array() else { return turn };
        let CallSyntax { head, divider, tail } = self.syntax;
        let write = |call: &Value| {
            let head = head(call["function"]["name"].as_str().unwrap_or_default());
            let arguments = python_json(&call["function"]["arguments"]);
            [&head, divider.unwrap_or_default(), &arguments, tail].concat()
        };
        let mut calls: Vec<_> = calls.iter().map(write).collect();
        if let Some(separator) = self.separator {
            calls = vec![calls.join(separator)];
        }
        let ([before, after], closer) = (self.around, self.closer.unwrap_or_default());
        let calls = calls.iter().map(|calls| [self.opener, before, calls, after, closer].concat());
        let lines: Vec<_> = [content(&turn).to_owned()].into_iter().chain(calls).collect();
        message("assistant", lines.join("\n").trim_start())
    }
}

fn content(turn: &Value) -> &str {
    turn["content"].as_str().unwrap_or_default()
}

/// Gives each call a turn of its own, with its result after it.
fn one_call_a_turn(messages: Vec<Value>) -> Vec<Value> {
    let (mut turns, mut messages) = (Vec::new(), messages.into_iter().peekable());
    while let Some(turn) = messages.next() {
        let Some(calls) = turn["tool_calls"].as_array() else {
            turns.push(turn);
            continue;
        };
        for call in calls {
            turns.push(json!({"role": "assistant", "content": "", "tool_calls": [call]}));
            turns.extend(messages.next_if(|next| next["role"] == "tool"));
        }
    }
    turns
}

/// Fills in the answer that is missing where a run was cut short, and the question before a greeting.
fn alternating(messages: Vec<Value>) -> Vec<Value> {
    let (mut turns, mut is_answer_due) = (Vec::new(), false);
    for turn in messages {
        if turn["role"] == "user" && std::mem::replace(&mut is_answer_due, true) {
            turns.push(message("assistant", "..."));
        }
        let is_answer = turn["role"] == "assistant" && turn.get("tool_calls").is_none();
        if is_answer && !std::mem::take(&mut is_answer_due) {
            turns.push(message("user", "..."));
        }
        turns.push(turn);
    }
    turns
}
