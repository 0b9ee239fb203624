use std::collections::HashMap;

use cantus_core::{Call, CallResult, Part};
use serde_json::{Value, json};

use super::{Gemini, thinking};
use crate::{
    ToolChoice,
    files::{File, Source},
    history::{self, PLACEHOLDER_SIGNATURE, WirePart},
    json::{items, patch},
    schema::{Tool, wire_name},
    turn::ProviderTurn,
};

pub(super) fn body(model: &Gemini, turn: &ProviderTurn<'_>) -> Value {
    let mut body = json!({ "contents": contents(turn) });
    if !turn.request.system.is_empty() {
        body["systemInstruction"] = json!({ "parts": [{ "text": turn.request.system }] });
    }
    if !turn.tools.is_empty() {
        let declarations: Vec<_> = turn.tools.iter().map(declaration).collect();
        body["tools"] = json!([{ "functionDeclarations": declarations }]);
        // Without this, the Gemini API refuses its own tools beside functions. Vertex refuses this.
        if turn.settings.has_own_tools() && !model.is_on_vertex && !is_before_gemini_3(turn) {
            body["toolConfig"]["includeServerSideToolInvocations"] = true.into();
        }
    }
    if let Some(choice) = &turn.choice {
        body["toolConfig"]["functionCallingConfig"] = match choice {
            ToolChoice::Auto => json!({ "mode": "AUTO" }),
            ToolChoice::None => json!({ "mode": "NONE" }),
            ToolChoice::Required => json!({ "mode": "ANY" }),
            ToolChoice::Named(name) => json!({ "mode": "ANY", "allowedFunctionNames": [name] }),
        };
    }
    let config = generation_config(turn);
    if config != json!({}) {
        body["generationConfig"] = config;
    }
    body
}

fn declaration(tool: &Tool) -> Value {
    json!({ "name": tool.name, "description": tool.description, "parametersJsonSchema": tool.with_enums() })
}

fn generation_config(turn: &ProviderTurn<'_>) -> Value {
    let mut config = json!({});
    let effort = turn.settings.reasoning_effort.as_ref();
    let settings = json!({
        "temperature": turn.temperature,
        "maxOutputTokens": turn.max_tokens,
        "thinkingConfig": effort.map(|effort| thinking::config(turn.model, effort)),
    });
    patch(&mut config, settings);
    // Before Gemini 3, a request with both tools and a schema is refused.
    if let Some(output) =
        turn.output.as_ref().filter(|_| turn.tools.is_empty() || !is_before_gemini_3(turn))
    {
        config["responseMimeType"] = "application/json".into();
        config["responseJsonSchema"] = output.with_enums();
    }
    config
}

fn is_before_gemini_3(turn: &ProviderTurn<'_>) -> bool {
    ["gemini-1.", "gemini-2."].iter().any(|series| turn.model.starts_with(series))
}

fn contents(turn: &ProviderTurn<'_>) -> Vec<Value> {
    let mut contents = Vec::new();
    // The call ids that this server issued, keyed by the id in the history. Only those go back.
    let mut given_ids = HashMap::new();
    for (message, pieces) in history::read(&turn.request.messages, &turn.origin) {
        let (mut parts, mut result_files) = (Vec::new(), Vec::new());
        let mut is_first_call = true;
        for piece in pieces {
            parts.push(match piece {
                WirePart::Text(text, attached) => {
                    let mut part = json!({ "text": text });
                    patch(&mut part, attached.cloned().unwrap_or_else(|| json!({})));
                    part
                }
                WirePart::File(file) => file_part(file),
                WirePart::Item(part) => part.clone(),
                WirePart::Call(call, attached) => {
                    given_ids.insert(call.id.as_str(), attached.map(|fields| &fields["id"]));
                    call_part(call, attached, std::mem::take(&mut is_first_call))
                }
                WirePart::Result(result) => {
                    result_files.extend(File::all_in(&result.parts).map(file_part));
                    response_part(&result, given_ids.remove(result.id.as_str()).flatten())
                }
            });
        }
        push(&mut contents, if history::is_assistant(message) { "model" } else { "user" }, parts);
        // Only Gemini 3 takes files inside a response. Every model takes them after it.
        push(&mut contents, "user", result_files);
    }
    contents
}

/// Joins a content of the same role, unless that holds responses: with any other part beside them,
/// the model may reply with nothing.
fn push(contents: &mut Vec<Value>, role: &str, mut parts: Vec<Value>) {
    if parts.is_empty() {
        return;
    }
    let can_join =
        |last: &mut Value| last["role"] == role && last["parts"][0]["functionResponse"].is_null();
    if let Some(last) = contents.pop_if(can_join) {
        parts.splice(..0, items(&last["parts"]).iter().cloned());
    }
    contents.push(json!({ "role": role, "parts": parts }));
}

fn call_part(call: &Call, attached: Option<&Value>, is_first: bool) -> Value {
    let function = json!({ "name": wire_name(&call.name), "args": history::arguments(call) });
    let mut part = json!({ "functionCall": function });
    let fields = match attached {
        Some(own) => {
            json!({ "functionCall": { "id": own["id"] }, "thoughtSignature": own["thoughtSignature"] })
        }
        None => json!({ "thoughtSignature": is_first.then_some(PLACEHOLDER_SIGNATURE) }),
    };
    patch(&mut part, fields);
    part
}

fn response_part(result: &CallResult, id: Option<&Value>) -> Value {
    let text = result.text();
    let value = match result.parts.as_slice() {
        // The server takes a `$ref` for the name of an attachment.
        [Part::Json(value)] if !text.contains("\"$ref\"") => value.clone(),
        _ => text.into(),
    };
    let key = if result.failure.is_some() { "error" } else { "output" };
    let mut response = json!({ "name": wire_name(&result.name), "response": { key: value } });
    patch(&mut response, json!({ "id": id }));
    json!({ "functionResponse": response })
}

fn file_part(file: File<'_>) -> Value {
    match file.source {
        Source::Base64(data) => {
            json!({ "inlineData": { "mimeType": file.media_type, "data": data } })
        }
        Source::Url(url) => json!({ "fileData": { "mimeType": file.media_type, "fileUri": url } }),
    }
}
