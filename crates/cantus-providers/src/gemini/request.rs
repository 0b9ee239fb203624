use std::collections::HashMap;

use cantus_core::{Call, CallResult, Image, Part};
use serde_json::{Value, json};

use crate::{
    ToolChoice,
    client::ProviderTurn,
    history::{self, PLACEHOLDER_SIGNATURE, WirePart},
    json::patch,
    schema::{Tool, wire_name},
};

pub(super) fn body(turn: &ProviderTurn<'_>) -> Value {
    let mut body = json!({ "contents": contents(turn) });
    if !turn.request.system.is_empty() {
        body["systemInstruction"] = json!({ "parts": [{ "text": turn.request.system }] });
    }
    if !turn.tools.is_empty() {
        let declarations: Vec<_> = turn.tools.iter().map(declaration).collect();
        body["tools"] = json!([{ "functionDeclarations": declarations }]);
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
    json!({ "name": tool.name, "description": tool.description, "parametersJsonSchema": tool.schema })
}

fn generation_config(turn: &ProviderTurn<'_>) -> Value {
    let mut config = json!({});
    let level = turn.settings.reasoning_effort.as_ref().map(|effort| effort.to_uppercase());
    let settings = json!({
        "temperature": turn.temperature,
        "maxOutputTokens": turn.max_tokens,
        "thinkingConfig": level.map(|level| json!({ "thinkingLevel": level })),
    });
    patch(&mut config, settings);
    // Before Gemini 3, a request with both tools and a schema is refused.
    let is_early = ["gemini-1.", "gemini-2."].iter().any(|series| turn.model.starts_with(series));
    if let Some(output) = turn.output.as_ref().filter(|_| turn.tools.is_empty() || !is_early) {
        config["responseMimeType"] = "application/json".into();
        config["responseJsonSchema"] = output.schema.clone();
    }
    config
}

fn contents(turn: &ProviderTurn<'_>) -> Vec<Value> {
    let mut contents = Vec::new();
    // The call ids that this server issued, keyed by the id in the history. Only those go back.
    let mut given_ids = HashMap::new();
    for (message, pieces) in history::read(&turn.request.messages, &turn.origin) {
        let (mut parts, mut result_images) = (Vec::new(), Vec::new());
        let mut is_first_call = true;
        for piece in pieces {
            parts.push(match piece {
                WirePart::Text(text, attached) => {
                    let mut part = json!({ "text": text });
                    patch(&mut part, attached.cloned().unwrap_or_else(|| json!({})));
                    part
                }
                WirePart::Image(image) => image_part(image),
                WirePart::Item(part) => part.clone(),
                WirePart::Call(call, attached) => {
                    given_ids.insert(call.id.as_str(), attached.map(|fields| &fields["id"]));
                    call_part(call, attached, std::mem::take(&mut is_first_call))
                }
                WirePart::Result(result) => {
                    result_images.extend(history::images(&result.parts).map(image_part));
                    response_part(&result, given_ids.remove(result.id.as_str()).flatten())
                }
            });
        }
        // Only Gemini 3 takes images inside a response. Every model takes them beside it.
        parts.extend(result_images);
        if !parts.is_empty() {
            let role = if history::is_assistant(message) { "model" } else { "user" };
            contents.push(json!({ "role": role, "parts": parts }));
        }
    }
    contents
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

fn image_part(image: &Image) -> Value {
    json!({ "inlineData": { "mimeType": image.media_type, "data": image.base64 } })
}
