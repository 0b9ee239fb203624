//! Workarounds for requests that some servers refuse.
//!
//! Neither a model's name nor its URL tells which server is behind it, and other servers refuse the
//! changed request. So a workaround is applied only after the error that calls for it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cantus_core::model::{ModelError, ModelErrorKind, Reply};
use serde_json::{Value, json};

use crate::{
    client::ProviderTurn,
    history::PLACEHOLDER_SIGNATURE,
    json::{patch, text},
    schema::hash,
    transport::ResponseParser,
};

/// Phrases of the error, in lower case, and the change to the request body, which is idempotent.
type Workaround = (&'static [&'static str], fn(&mut Value));

const WORKAROUNDS: [Workaround; 5] = [
    (&["encrypted content is not supported"], drop_include),
    (&["response_format type is unavailable", "'json_schema' is not supported"], drop_schema),
    (&["must be passed back", "reasoning_content is missing"], fill_reasoning),
    (&["missing a thought_signature"], fill_signatures),
    (&["with a length of 9", "].id': string too long"], shorten_ids),
];

/// Which workarounds a model's server has needed so far.
#[derive(Debug, Default)]
pub(super) struct Workarounds([AtomicBool; WORKAROUNDS.len()]);

/// A clone starts afresh, as it may be pointed at another server.
impl Clone for Workarounds {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Workarounds {
    /// Like [`ProviderTurn::send`], but applies the workarounds needed so far, and tries again if
    /// the error calls for another.
    pub(super) async fn send<R: ResponseParser<Output = Reply>>(
        &self,
        turn: &ProviderTurn<'_>,
        path: &str,
        mut body: Value,
        parser: impl Fn() -> R,
    ) -> Result<Reply, ModelError> {
        let workarounds = || WORKAROUNDS.iter().zip(&self.0);
        for ((_, change), _) in workarounds().filter(|(_, is_wanted)| is_wanted.load(Relaxed)) {
            change(&mut body);
        }
        loop {
            let error = match turn.send(path, body.clone(), &parser).await {
                Err(error) if error.kind() == ModelErrorKind::InvalidRequest => error,
                result => return result,
            };
            let (refused, said) = (body.clone(), error.message().to_lowercase());
            for ((words, change), is_wanted) in workarounds() {
                if words.iter().any(|words| said.contains(words)) {
                    is_wanted.store(true, Relaxed);
                    change(&mut body);
                }
            }
            if body == refused || turn.has_emitted() {
                return Err(error);
            }
            tracing::warn!(model = turn.model, %error, "changing requests as the server asks");
        }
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
