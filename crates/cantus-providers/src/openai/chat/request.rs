use cantus_core::{Image, Role};
use serde_json::{Value, json};

use crate::{
    client::ProviderTurn,
    history::{self, WirePart},
    json::{append, patch, text},
    openai::{OpenAi, data_url, declaration, tool_choice},
    schema::{Tool, wire_name},
};

pub(super) fn body(model: &OpenAi, turn: &ProviderTurn<'_>) -> Value {
    let mut body = json!({ "model": turn.model });
    let named = |name: &str| json!({ "type": "function", "function": { "name": name } });
    let settings = json!({
        "stream": turn.streams(),
        "stream_options": turn.streams().then(|| json!({ "include_usage": true })),
        "temperature": turn.temperature,
        "reasoning_effort": turn.settings.reasoning_effort,
        "tool_choice": tool_choice(turn, named),
        &model.max_tokens_field: turn.max_tokens,
    });
    patch(&mut body, settings);
    body["messages"] = messages(turn).into();
    if !turn.tools.is_empty() {
        let function = |tool: &Tool| json!({ "type": "function", "function": declaration(tool, "parameters", model.strict) });
        body["tools"] = turn.tools.iter().map(function).collect();
    }
    if let Some(output) = &turn.output {
        let schema = declaration(output, "schema", true);
        body["response_format"] = json!({ "type": "json_schema", "json_schema": schema });
    }
    body
}

fn messages(turn: &ProviderTurn<'_>) -> Vec<Value> {
    let mut messages = Vec::new();
    if !turn.request.system.is_empty() {
        messages.push(json!({ "role": "system", "content": turn.request.system }));
    }
    for (message, pieces) in history::read(&turn.request.messages, &turn.origin) {
        if history::is_assistant(message) {
            messages.extend(assistant(pieces));
            continue;
        }
        let mut content = Vec::new();
        for piece in pieces {
            match piece {
                WirePart::Text(text, _) => content.push(json!({ "type": "text", "text": text })),
                WirePart::Image(image) => content.push(image_part(image)),
                WirePart::Result(result) => {
                    let mut text = history::flagged_text(&result);
                    // A tool's message holds only text, so its images follow as the user's.
                    for image in history::images(&result.parts) {
                        let label = format!("Image from call {}:", result.id);
                        content
                            .extend([json!({ "type": "text", "text": label }), image_part(image)]);
                        text.push_str("[An image follows.]");
                    }
                    messages.push(
                        json!({ "role": "tool", "tool_call_id": result.id, "content": text }),
                    );
                }
                WirePart::Call(..) | WirePart::Item(_) => {}
            }
        }
        // Servers with no vision may refuse a list of parts, even one of texts.
        if content.iter().any(|part| part["type"] != "text") {
            messages.push(json!({ "role": "user", "content": content }));
        } else if !content.is_empty() || message.role == Role::User {
            let joined: String = content.iter().map(|part| text(&part["text"])).collect();
            messages.push(json!({ "role": "user", "content": joined }));
        }
    }
    messages
}

fn assistant(pieces: Vec<WirePart<'_>>) -> Option<Value> {
    let mut message = json!({ "role": "assistant", "content": null });
    let mut calls = Vec::new();
    for piece in pieces {
        match piece {
            WirePart::Text(text, _) => append(&mut message["content"], &text),
            WirePart::Item(fields) if fields.is_object() => patch(&mut message, fields.clone()),
            WirePart::Call(call, attached) => {
                let arguments = history::arguments_text(call);
                let function = json!({ "name": wire_name(&call.name), "arguments": arguments });
                let mut call = json!({ "id": call.id, "type": "function", "function": function });
                patch(&mut call, attached.cloned().unwrap_or_else(|| json!({})));
                calls.push(call);
            }
            WirePart::Image(_) | WirePart::Result(_) | WirePart::Item(_) => {}
        }
    }
    if calls.is_empty() {
        return message["content"].is_string().then_some(message);
    }
    message["tool_calls"] = calls.into();
    Some(message)
}

fn image_part(image: &Image) -> Value {
    json!({ "type": "image_url", "image_url": { "url": data_url(image) } })
}
