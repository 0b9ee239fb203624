//! Workarounds for requests that some servers refuse.
//!
//! Neither a model's name nor its URL tells which server is behind it, and other servers refuse the
//! changed request. So a workaround is applied only after the error that calls for it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cantus_core::model::{ModelError, ModelErrorKind};
use serde_json::{Value, json};

use self::Cue::{Refuses, Says};
use crate::{
    history::PLACEHOLDER_SIGNATURE,
    json::{patch, text},
    schema::hash,
};

/// What an error's message holds, in lower case.
enum Cue {
    Says(&'static str),
    /// The name of a field, and one of the [`REFUSALS`].
    Refuses(&'static str),
}

const REFUSALS: [&str; 8] = [
    "not allowed",
    "not permitted",
    "not support",
    "unexpected",
    "unknown field",
    "unknown parameter",
    "unrecognized",
    "unsupported",
];

const COUNT: usize = 11;

/// The cues, of which any one will do, and the change to the request's body.
type Workaround = (&'static [Cue], fn(&mut Value));

static WORKAROUNDS: [Workaround; COUNT] = [
    (&[Says("encrypted content is not supported")], drop_include),
    (&[Says("response_format type is unavailable"), Refuses("json_schema")], drop_schema),
    (&[Says("schema is too complex"), Says("grammar is too large")], drop_strictness),
    (&[Says("must be passed back"), Says("reasoning_content is missing")], fill_reasoning),
    (
        &[Refuses("reasoning_content"), Refuses("reasoning_details"), Refuses("reasoning")],
        drop_reasoning,
    ),
    (&[Says("missing a thought_signature")], fill_signatures),
    (&[Says("with a length of 9"), Says("].id': string too long")], shorten_ids),
    (&[Says("role 'user' after role 'tool'"), Says("roles must alternate")], acknowledge_results),
    (&[Refuses("stream_options")], drop_stream_options),
    (&[Refuses("tool_choice"), Says("tool_choice forces tool use")], drop_forced_choice),
    (&[Says("pattern must start with")], describe_patterns),
];

impl Cue {
    fn is_in(&self, message: &str) -> bool {
        let mut words = message.split(|char: char| !char.is_alphanumeric() && char != '_');
        match self {
            Says(phrase) => message.contains(phrase),
            Refuses(field) => {
                words.any(|word| word == *field) && REFUSALS.iter().any(|it| message.contains(it))
            }
        }
    }
}

/// Something that a model's server has turned out to need.
#[derive(Debug, Default)]
pub(crate) struct Need(AtomicBool);

impl Need {
    pub(crate) fn is_known(&self) -> bool {
        self.0.load(Relaxed)
    }

    pub(crate) fn learn(&self) {
        self.0.store(true, Relaxed);
    }
}

/// A clone starts afresh, as it may be pointed at another server.
impl Clone for Need {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// Which workarounds a model's server has needed so far.
#[derive(Clone, Default)]
pub(crate) struct Workarounds([Need; COUNT]);

/// A request's body, and the workarounds that it has had. It gets none twice, as two may undo each
/// other.
pub(crate) struct MendedBody<'a> {
    pub(crate) value: Value,
    untried: Vec<(&'static Workaround, &'a Need)>,
}

impl Workarounds {
    pub(crate) fn apply_to(&self, mut value: Value) -> MendedBody<'_> {
        let (needed, untried): (Vec<_>, _) =
            WORKAROUNDS.iter().zip(&self.0).partition(|(_, need)| need.is_known());
        needed.iter().for_each(|((_, change), _)| change(&mut value));
        MendedBody { value, untried }
    }
}

impl MendedBody<'_> {
    /// Applies the workarounds that `error` calls for, and says whether that changed anything.
    pub(crate) fn mend(&mut self, error: &ModelError) -> bool {
        // llama.cpp reports some bad requests as its own failures.
        if error.kind() != ModelErrorKind::InvalidRequest && error.status() != Some(500) {
            return false;
        }
        let (refused, said) = (self.value.clone(), error.message().to_lowercase());
        let called_for =
            self.untried.extract_if(.., |((cues, _), _)| cues.iter().any(|cue| cue.is_in(&said)));
        for ((_, change), need) in called_for {
            need.learn();
            change(&mut self.value);
        }
        self.value != refused
    }
}

/// OpenAI's models that do not reason, such as gpt-4o, refuse to be asked for their reasoning.
fn drop_include(body: &mut Value) {
    patch(body, json!({ "include": null }));
}

/// DeepSeek and older models take no schema. The system prompt and the agent's check remain.
fn drop_schema(body: &mut Value) {
    patch(body, json!({ "response_format": null, "text": null }));
}

/// Anthropic cannot compile some schemas that are within its stated caps.
fn drop_strictness(body: &mut Value) {
    each(body, "tools").for_each(|tool| patch(tool, json!({ "strict": null })));
    if let Some(config) = body.get_mut("output_config") {
        patch(config, json!({ "format": null }));
    }
}

/// Groq and Cerebras refuse the reasoning that they sent.
fn drop_reasoning(body: &mut Value) {
    let fields = json!({ "reasoning": null, "reasoning_content": null, "reasoning_details": null });
    each(body, "messages").for_each(|message| patch(message, fields.clone()));
}

/// Mistral takes no user's message straight after a result, as follows a call that was cancelled.
fn acknowledge_results(body: &mut Value) {
    let Some(Value::Array(messages)) = body.get_mut("messages") else { return };
    for message in std::mem::take(messages) {
        if message["role"] == "user" && messages.last().is_some_and(|last| last["role"] == "tool") {
            messages.push(json!({ "role": "assistant", "content": "Noted." }));
        }
        messages.push(message);
    }
}

/// Mistral reports usage without being asked.
fn drop_stream_options(body: &mut Value) {
    patch(body, json!({ "stream_options": null }));
}

/// Some models that think cannot be made to call. They are left to decide.
fn drop_forced_choice(body: &mut Value) {
    if body["tool_choice"] != "none" && body["tool_choice"]["type"] != "none" {
        patch(body, json!({ "tool_choice": null }));
    }
}

/// llama.cpp makes a grammar of anchored patterns only. The skill still checks the others.
fn describe_patterns(body: &mut Value) {
    let schemas = body.as_object_mut().into_iter().flatten();
    let schemas = schemas.filter(|(field, _)| !["input", "messages"].contains(&field.as_str()));
    let mut pending = Vec::from_iter(schemas.map(|(_, value)| value));
    while let Some(value) = pending.pop() {
        let pattern = value["pattern"].as_str();
        if let Some(pattern) = pattern.filter(|it| !(it.starts_with('^') && it.ends_with('$'))) {
            let description = format!("{} It must match /{pattern}/.", text(&value["description"]));
            patch(value, json!({ "pattern": null, "description": description.trim_start() }));
        }
        match value {
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => pending.extend(fields.values_mut()),
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
        }
    }
}

/// DeepSeek and Kimi want reasoning on turns that have none, after a trim or from another model.
fn fill_reasoning(body: &mut Value) {
    for message in each(body, "messages") {
        if message["role"] == "assistant" && message["reasoning_content"].is_null() {
            message["reasoning_content"] = " ".into();
        }
    }
}

/// Gemini wants a signature on the first call of each turn, even of one from another model.
fn fill_signatures(body: &mut Value) {
    for call in each(body, "messages").filter_map(|message| each(message, "tool_calls").next()) {
        if call["extra_content"].is_null() {
            call["extra_content"] =
                json!({ "google": { "thought_signature": PLACEHOLDER_SIGNATURE } });
        }
    }
}

/// Mistral takes only ids of nine letters or digits, and OpenAI none over 40 characters.
fn shorten_ids(body: &mut Value) {
    let shorten = |id: &mut Value| {
        let old = text(id);
        if old.len() != 9 || !old.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            *id = format!("c{:08x}", hash(old)).into();
        }
    };
    for message in each(body, "messages") {
        each(message, "tool_calls").filter_map(|call| call.get_mut("id")).for_each(shorten);
        message.get_mut("tool_call_id").into_iter().for_each(shorten);
    }
}

fn each<'a>(object: &'a mut Value, list: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    object.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten()
}
