//! A chat as the SDK's `UIMessage`s, and the parts that a stream has in the same form.

use cantus_core::{Part, Passage, model::Citation};
use serde_json::{Value, json};

use crate::{
    update::{Ending, Need, ShownCall, ShownResult, Waiting, describe},
    web::{ChatService, history::Exchange},
};

pub(super) fn reply_id(run: &str) -> String {
    format!("{run}-reply")
}

pub(super) fn metadata(number: u32, service: &ChatService) -> Value {
    json!({"run": number, "hasTrace": service.has_traces, "takesEdits": service.takes_edits})
}

pub(super) fn passage(passage: &Passage) -> Value {
    json!({
        "type": "source-document",
        "sourceId": passage.number.to_string(),
        "mediaType": "text/plain",
        "title": passage.to_string(),
        "filename": passage.document,
        "providerMetadata": {"cantus": {"text": passage.text}},
    })
}

pub(super) fn link(link: &Citation) -> Value {
    json!({"type": "source-url", "sourceId": link.url, "url": link.url, "title": link.title})
}

/// What an approver should know, or what a skill asks.
pub(super) fn call_details(waiting: &Waiting) -> Value {
    json!({ "cantus": waiting.details() })
}

pub(in crate::web) fn messages(exchanges: &[Exchange], service: &ChatService) -> Vec<Value> {
    let both = |exchange: &Exchange| {
        let parts = Vec::from_iter(exchange.question.parts.iter().filter_map(user_part));
        [
            json!({"id": exchange.message_id, "role": "user", "parts": parts}),
            reply(exchange, service),
        ]
    };
    exchanges.iter().flat_map(both).collect()
}

fn user_part(part: &Part) -> Option<Value> {
    let file = |media_type: &str, url: String| json!({"type": "file", "mediaType": media_type, "url": url});
    let data = |media_type: &str, base64: &str| format!("data:{media_type};base64,{base64}");
    Some(match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Image(image) => file(&image.media_type, data(&image.media_type, &image.base64)),
        Part::Attachment(it) => {
            let url = it
                .base64()
                .map(|base64| data(&it.media_type, base64))
                .or(it.url().map(Into::into))?;
            let mut part = file(&it.media_type, url);
            it.name.iter().for_each(|name| part["filename"] = name.as_str().into());
            part
        }
        _ => return None,
    })
}

fn reply(exchange: &Exchange, service: &ChatService) -> Value {
    let mut parts = Vec::new();
    for step in &exchange.steps {
        parts.push(json!({"type": "step-start"}));
        parts.extend(
            (!step.text.is_empty())
                .then(|| json!({"type": "text", "text": step.text, "state": "done"})),
        );
        parts.extend(step.links.iter().map(link));
        parts.extend(
            step.calls
                .iter()
                .map(|(it, result)| call(it, result.as_ref(), exchange.waiting(&it.id))),
        );
        parts.extend(step.passages.iter().map(passage));
    }
    let mut metadata = metadata(exchange.number, service);
    match &exchange.ending {
        None | Some(Ending::Suspended) => metadata["isUnfinished"] = true.into(),
        Some(Ending::Failed(why)) => metadata["error"] = why.as_str().into(),
        Some(Ending::Cancelled) => metadata["finishReason"] = "interrupted".into(),
        Some(Ending::Truncated) => metadata["finishReason"] = "length".into(),
        Some(Ending::Answered | Ending::Paused(_)) => {}
    }
    json!({"id": reply_id(&exchange.run), "role": "assistant", "metadata": metadata, "parts": parts})
}

fn call(call: &ShownCall, result: Option<&ShownResult>, waiting: Option<&Waiting>) -> Value {
    let ShownCall { id, name, input } = call;
    let mut part = match (result, waiting.map(|waiting| waiting.need)) {
        (Some(ShownResult::Output(output)), _) => {
            json!({"state": "output-available", "output": output})
        }
        (Some(ShownResult::Denied), _) => {
            json!({"state": "output-denied", "approval": {"id": id, "approved": false}})
        }
        (Some(ShownResult::Failed(failure)), _) => {
            json!({"state": "output-error", "errorText": describe(*failure)})
        }
        (None, Some(Need::Approval)) => {
            json!({"state": "approval-requested", "approval": {"id": id}})
        }
        (None, _) => json!({"state": "input-available"}),
    };
    part["type"] = format!("tool-{name}").into();
    part["toolCallId"] = id.as_str().into();
    part["input"] = waiting.map_or(input, |waiting| &waiting.call.arguments).clone();
    part["providerExecuted"] = waiting.is_none_or(|waiting| waiting.need != Need::Result).into();
    waiting.iter().for_each(|waiting| part["callProviderMetadata"] = call_details(waiting));
    part
}
