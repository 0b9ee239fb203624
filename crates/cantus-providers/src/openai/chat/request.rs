use cantus_core::Role;
use serde_json::{Value, json};

use crate::{
    files::{File, Source},
    history::{self, WirePart},
    json::{append, patch, text},
    openai::{OpenAi, declaration, tool_choice},
    schema::{Tool, wire_name},
    turn::ProviderTurn,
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
        if model.no_reasoning_beside_tools.is_known() {
            body["reasoning_effort"] = "none".into();
        }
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
            assistant(pieces).into_iter().for_each(|it| push(&mut messages, it));
            continue;
        }
        let mut content = Vec::new();
        for piece in pieces {
            match piece {
                WirePart::Text(text, _) => content.push(json!({ "type": "text", "text": text })),
                WirePart::File(file) => content.push(file_part(file, turn)),
                WirePart::Result(result) => {
                    let mut text = history::flagged_text(&result);
                    // A tool's message holds only text, so its files follow as the user's.
                    for file in File::all_in(&result.parts) {
                        let (noun, note) = match file.is_image() {
                            true => ("Image", "[An image follows.]"),
                            false => ("File", "[A file follows.]"),
                        };
                        let label = format!("{noun} from call {}:", result.id);
                        content.extend([
                            json!({ "type": "text", "text": label }),
                            file_part(file, turn),
                        ]);
                        text.push_str(note);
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
            push(&mut messages, json!({ "role": "user", "content": content }));
        } else if !content.is_empty() || message.role == Role::User {
            let joined: String = content.iter().map(|part| text(&part["text"])).collect();
            push(&mut messages, json!({ "role": "user", "content": joined }));
        }
    }
    messages
}

/// Many templates demand that roles alternate, so a message joins one of the same role before it.
fn push(messages: &mut Vec<Value>, mut message: Value) {
    let can_join =
        |last: &mut Value| last["role"] == message["role"] && last["tool_calls"].is_null();
    if let Some(mut last) = messages.pop_if(can_join) {
        let parts = |content: Value| {
            let Value::Array(parts) = content else {
                return vec![json!({ "type": "text", "text": content })];
            };
            parts
        };
        message["content"] = match (last["content"].take(), message["content"].take()) {
            (earlier, Value::Null) => earlier,
            (Value::String(earlier), Value::String(later)) => {
                format!("{earlier}\n\n{later}").into()
            }
            (earlier, later) => [parts(earlier), parts(later)].concat().into(),
        };
    }
    messages.push(message);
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
            WirePart::File(_) | WirePart::Result(_) | WirePart::Item(_) => {}
        }
    }
    if calls.is_empty() {
        return message["content"].is_string().then_some(message);
    }
    message["tool_calls"] = calls.into();
    Some(message)
}

fn file_part(file: File<'_>, turn: &ProviderTurn<'_>) -> Value {
    match (file.media_type.strip_prefix("audio/"), file.source) {
        (Some(subtype), Source::Base64(data)) => {
            let format = if subtype == "mpeg" { "mp3" } else { subtype.trim_start_matches("x-") };
            json!({ "type": "input_audio", "input_audio": { "data": data, "format": format } })
        }
        _ if file.is_image() => json!({ "type": "image_url", "image_url": { "url": file.url() } }),
        _ if turn.client.endpoint.provider.name == "mistral" => {
            json!({ "type": "document_url", "document_url": file.url() })
        }
        _ => {
            json!({ "type": "file", "file": { "filename": file.pdf_name(), "file_data": file.url() } })
        }
    }
}
