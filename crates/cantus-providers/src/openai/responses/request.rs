use cantus_core::{CallResult, Role};
use serde_json::{Value, json};

use crate::{
    files::{File, Source},
    history::{self, WirePart},
    json::{items, patch},
    openai::{OpenAi, declaration, tool_choice},
    schema::{Tool, wire_name},
    turn::ProviderTurn,
};

pub(super) fn body(model: &OpenAi, turn: &ProviderTurn<'_>) -> Value {
    let mut body = json!({ "model": turn.model });
    let settings = json!({
        "store": false,
        "include": ["reasoning.encrypted_content"],
        "stream": turn.streams(),
        "temperature": turn.temperature,
        "max_output_tokens": turn.max_tokens,
        "reasoning": turn.settings.reasoning_effort.as_ref().map(|it| json!({ "effort": it })),
        "tool_choice": tool_choice(turn, |name| json!({ "type": "function", "name": name })),
    });
    patch(&mut body, settings);
    body["input"] = input(turn).into();
    if !turn.tools.is_empty() {
        let function = |tool| typed("function", tool, "parameters", model.strict);
        body["tools"] = turn.tools.iter().map(function).collect();
    }
    if let Some(output) = &turn.output {
        body["text"]["format"] = typed("json_schema", output, "schema", true);
    }
    body
}

fn typed(kind: &str, tool: &Tool, schema_key: &str, strict: bool) -> Value {
    let mut declaration = declaration(tool, schema_key, strict);
    declaration["type"] = kind.into();
    // Unlike Chat Completions, this API is strict unless it is told not to be.
    declaration["strict"] = (declaration["strict"] == true).into();
    declaration
}

fn input(turn: &ProviderTurn<'_>) -> Vec<Value> {
    let mut input = Vec::new();
    // Some models bill `instructions` anew each turn, where a leading message is cached.
    if !turn.request.system.is_empty() {
        input.push(json!({ "type": "message", "role": "system", "content": turn.request.system }));
    }
    for (message, pieces) in history::read(&turn.request.messages, &turn.origin) {
        let mut content = Vec::new();
        for piece in pieces {
            match piece {
                WirePart::Text(text, attached) if history::is_assistant(message) => {
                    input.push(assistant_text(&text, attached));
                }
                WirePart::Text(text, _) => content.push(text_part(&text)),
                WirePart::File(file) => content.push(file_part(file)),
                WirePart::Item(item) => input.push(item.clone()),
                WirePart::Call(call, attached) => {
                    let mut item = json!({
                        "type": "function_call",
                        "call_id": call.id,
                        "name": wire_name(&call.name),
                        "arguments": history::arguments_text(call),
                    });
                    patch(&mut item, attached.cloned().unwrap_or_else(|| json!({})));
                    input.push(item);
                }
                WirePart::Result(result) => input.push(call_output(&result)),
            }
        }
        // The server refuses reasoning with no output after it, as in a turn that was cut off.
        while input.pop_if(|last| last["type"] == "reasoning").is_some() {}
        if content.is_empty() && message.role == Role::User {
            content.push(text_part(""));
        }
        if !content.is_empty() {
            // Many templates demand that roles alternate.
            if let Some(last) = input.pop_if(|last| last["role"] == "user") {
                content.splice(
                    ..0,
                    items(&last["content"]).iter().cloned().chain([text_part("\n\n")]),
                );
            }
            input.push(json!({ "type": "message", "role": "user", "content": content }));
        }
    }
    input
}

/// Text that this server wrote goes back as its own item, with the id that its reasoning needs.
fn assistant_text(text: &str, attached: Option<&Value>) -> Value {
    let mut item = json!({ "type": "message", "role": "assistant", "content": text });
    if let Some(fields) = attached.filter(|fields| fields["id"].is_string()) {
        patch(&mut item, fields.clone());
        item["status"] = "completed".into();
        item["content"] = json!([{ "type": "output_text", "text": text, "annotations": [] }]);
    }
    item
}

fn call_output(result: &CallResult) -> Value {
    let text = history::flagged_text(result);
    let mut output: Vec<_> = File::all_in(&result.parts).map(file_part).collect();
    let output = if output.is_empty() {
        Value::from(text)
    } else {
        output.splice(..0, (!text.is_empty()).then(|| text_part(&text)));
        output.into()
    };
    json!({ "type": "function_call_output", "call_id": result.id, "output": output })
}

fn text_part(text: &str) -> Value {
    json!({ "type": "input_text", "text": text })
}

fn file_part(file: File<'_>) -> Value {
    match file.source {
        _ if file.is_image() => {
            json!({ "type": "input_image", "image_url": file.url(), "detail": "auto" })
        }
        Source::Url(url) => json!({ "type": "input_file", "file_url": url }),
        Source::Base64(_) => {
            json!({ "type": "input_file", "filename": file.pdf_name(), "file_data": file.url() })
        }
    }
}
