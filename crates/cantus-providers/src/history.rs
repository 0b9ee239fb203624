//! Converts a conversation into the parts to send to one server.
//!
//! Data that a server needs back, such as signed reasoning, is stored as opaque parts, each an
//! object with one of the keys below. Fields that belong to a text or a call are stored just before
//! it. They cannot refer to it by id, since the loop may change a call's id.

use std::{borrow::Cow, collections::HashMap};

use cantus_core::{Call, CallResult, Message, Part, Role};
use serde_json::{Map, Value};

use crate::{files::File, json::shorten};

/// The key of a whole block or item, such as a piece of reasoning.
pub(crate) const ITEM: &str = "item";
/// The key of fields that belong to the text which follows.
pub(crate) const ON_TEXT: &str = "text";
/// The key of fields that belong to the call which follows.
pub(crate) const ON_CALL: &str = "call";

/// The signature that Gemini accepts on a call that another model made.
pub(crate) const PLACEHOLDER_SIGNATURE: &str = "skip_thought_signature_validator";

/// How much of a call's malformed arguments its result quotes.
const QUOTED_CHARS: usize = 500;

/// A part of a message, with whatever fields the server attached to it.
pub(crate) enum WirePart<'a> {
    Text(Cow<'a, str>, Option<&'a Value>),
    File(File<'a>),
    Call(&'a Call, Option<&'a Value>),
    Result(Cow<'a, CallResult>),
    Item(&'a Value),
}

/// Each message with the parts to send. Other servers' opaque data and empty texts are left out.
pub(crate) fn read<'a>(
    messages: &'a [Message],
    origin: &'a str,
) -> impl Iterator<Item = (&'a Message, Vec<WirePart<'a>>)> {
    let mut malformed = HashMap::new();
    messages.iter().map(move |message| {
        let mut pieces = Vec::new();
        let mut before = &Value::Null;
        for part in &message.parts {
            let attached = std::mem::replace(&mut before, &Value::Null);
            pieces.extend(match part {
                Part::Text(text) if text.is_empty() => None,
                Part::Text(text) => Some(WirePart::Text(text.into(), attached.get(ON_TEXT))),
                Part::Recalled(text) => Some(WirePart::Text(format!("{text}\n\n").into(), None)),
                Part::Json(_) => {
                    Some(WirePart::Text(Part::text_of(std::slice::from_ref(part)).into(), None))
                }
                Part::Image(_) | Part::Attachment(_) => File::of(part).map(WirePart::File),
                Part::Call(call) => {
                    if object(call).is_none() && !call.arguments.trim().is_empty() {
                        malformed.insert(&call.id, call.arguments.as_str());
                    }
                    Some(WirePart::Call(call, attached.get(ON_CALL)))
                }
                Part::Result(result) => Some(WirePart::Result(quote_malformed_arguments(
                    result,
                    malformed.remove(&result.id),
                ))),
                Part::Opaque(opaque) if opaque.origin == origin => {
                    before = &opaque.data;
                    opaque.data.get(ITEM).map(WirePart::Item)
                }
                Part::Opaque(_) => None,
                _ => None,
            });
        }
        (message, pieces)
    })
}

/// Whether `message` is on the model's side of the conversation. All others are on the user's.
pub(crate) fn is_assistant(message: &Message) -> bool {
    match message.role {
        Role::Assistant => true,
        Role::User | Role::Skill => false,
        _ => false,
    }
}

/// Malformed arguments are sent back as `{}`, so the result quotes them to show the model its
/// mistake.
fn quote_malformed_arguments<'a>(
    result: &'a CallResult,
    arguments: Option<&str>,
) -> Cow<'a, CallResult> {
    let mut result = Cow::Borrowed(result);
    if let Some(arguments) = arguments.filter(|arguments| !result.text().contains(arguments)) {
        let quote = format!("\nThe arguments were: {}", shorten(arguments, QUOTED_CHARS));
        result.to_mut().parts.push(Part::Text(quote));
    }
    result
}

fn object(call: &Call) -> Option<Map<String, Value>> {
    serde_json::from_str(&call.arguments).ok()
}

/// A call's arguments as an object. Servers refuse a history that holds anything else.
pub(crate) fn arguments(call: &Call) -> Value {
    object(call).unwrap_or_default().into()
}

/// [`arguments`] as text. Valid ones are sent exactly as the model wrote them, which keeps the
/// prompt cache valid.
pub(crate) fn arguments_text(call: &Call) -> &str {
    if object(call).is_some() { &call.arguments } else { "{}" }
}

/// A result's text, for formats that have no flag for a failure.
pub(crate) fn flagged_text(result: &CallResult) -> String {
    if result.failure.is_some() { format!("Error: {}", result.text()) } else { result.text() }
}
