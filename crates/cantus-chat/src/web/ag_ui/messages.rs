//! A chat as AG-UI's messages.

use cantus_core::Part;
use serde_json::{Value, json};

use crate::{
    update::{ShownResult, describe},
    web::history::{Exchange, Step},
};

pub(super) fn snapshot(exchanges: &[Exchange]) -> Value {
    let mut messages = Vec::new();
    for exchange in exchanges {
        let content = match &exchange.question.parts[..] {
            [Part::Text(text)] => json!(text),
            parts => parts.iter().filter_map(user_part).collect(),
        };
        messages.push(json!({"id": exchange.message_id, "role": "user", "content": content}));
        exchange.steps.iter().for_each(|step| add_step(exchange, step, &mut messages));
    }
    json!({"type": "MESSAGES_SNAPSHOT", "messages": messages})
}

fn user_part(part: &Part) -> Option<Value> {
    let data = |kind: &str, media_type: &str, base64: &str| json!({"type": kind, "source": {"type": "data", "value": base64, "mimeType": media_type}});
    Some(match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Image(image) => data("image", &image.media_type, &image.base64),
        Part::Attachment(file) => {
            let kind =
                ["audio", "video"].into_iter().find(|kind| file.media_type.starts_with(kind));
            let mut part = data(kind.unwrap_or("document"), &file.media_type, file.base64()?);
            file.name.iter().for_each(|name| part["metadata"] = json!({ "filename": name }));
            part
        }
        _ => return None,
    })
}

fn add_step(exchange: &Exchange, step: &Step, messages: &mut Vec<Value>) {
    let calls = step.calls.iter().map(|(call, _)| {
        let arguments =
            exchange.waiting(&call.id).map_or(&call.input, |waiting| &waiting.call.arguments);
        let function = json!({"name": call.name, "arguments": arguments.to_string()});
        json!({"id": call.id, "type": "function", "function": function})
    });
    if !step.text.is_empty() || !step.calls.is_empty() {
        let (id, calls) = (step_id(&exchange.run, step.number), Vec::from_iter(calls));
        messages
            .push(json!({"id": id, "role": "assistant", "content": step.text, "toolCalls": calls}));
    }
    let results = step.calls.iter().filter_map(|(call, result)| {
        let (id, content) = (result_id(&call.id), result_text(result.as_ref()?));
        Some(json!({"id": id, "role": "tool", "toolCallId": call.id, "content": content}))
    });
    messages.extend(results);
}

pub(super) fn step_id(run: &str, step: u32) -> String {
    format!("{run}-{step}")
}

pub(super) fn result_id(call: &str) -> String {
    format!("{call}-result")
}

pub(super) fn result_text(result: &ShownResult) -> String {
    match result {
        ShownResult::Output(Value::String(text)) => text.clone(),
        ShownResult::Output(value) => value.to_string(),
        ShownResult::Denied => "The call was denied.".into(),
        ShownResult::Failed(failure) => describe(*failure),
    }
}
