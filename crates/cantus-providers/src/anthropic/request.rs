use std::borrow::Cow;

use cantus_core::{CallResult, Message, Part};
use serde_json::{Value, json};

use super::{Anthropic, PAUSED, Platform};
use crate::{
    ToolChoice,
    files::{File, Source},
    history::{self, WirePart},
    json::patch,
    schema::{AnthropicCaps, Dialect, Tool, is_plain, wire_name},
    turn::ProviderTurn,
};

/// Thinking counts against the limit, so it is the most that every Claude since 4 allows.
fn default_max_tokens(model: &str) -> usize {
    let is_early = ["claude-2", "claude-3", "claude-instant"].iter().any(|it| model.contains(it));
    if model.contains("claude") && !is_early { 32_000 } else { 8192 }
}

pub(super) fn body(model: &Anthropic, turn: &ProviderTurn<'_>) -> Value {
    let mut body = json!({ "model": turn.model });
    let cache = model.caching.then(|| json!({ "type": "ephemeral" }));
    let choice = turn.choice.as_ref().map(|choice| match choice {
        ToolChoice::Auto => json!({ "type": "auto" }),
        ToolChoice::None => json!({ "type": "none" }),
        ToolChoice::Required => json!({ "type": "any" }),
        ToolChoice::Named(name) => json!({ "type": "tool", "name": name }),
    });
    let settings = json!({
        "max_tokens": turn.max_tokens.unwrap_or(default_max_tokens(turn.model)),
        "stream": turn.streams(),
        "temperature": turn.temperature,
        "output_config": turn.settings.reasoning_effort.as_ref().map(|it| json!({ "effort": it })),
        "tool_choice": choice,
    });
    patch(&mut body, settings);
    body["messages"] = messages(turn).into();
    // Anthropic moves a breakpoint at the top to the end of the history, so no message changes
    // between turns. The clouds take one only on a block.
    let end_of_history = match model.platform {
        Platform::Anthropic => Some(&mut body),
        Platform::Bedrock | Platform::Vertex => {
            last(&mut body["messages"]).and_then(|message| last(&mut message["content"]))
        }
    };
    end_of_history.into_iter().for_each(|end| patch(end, json!({ "cache_control": cache })));

    let mut caps = AnthropicCaps::default();
    let output =
        turn.output.as_ref().and_then(|it| caps.admit(it.strict(Dialect::Anthropic, true)?));
    let mut tools =
        Vec::from_iter(turn.tools.iter().map(|it| declaration(it, model.strict, &mut caps)));
    let mut system = text_block(&turn.request.system);
    // A second breakpoint, after the system prompt and tools, lets a new conversation hit the
    // cache.
    if let Some(last_shared) = system.as_mut().or(tools.last_mut()) {
        patch(last_shared, json!({ "cache_control": cache }));
    }
    if let Some(system) = system {
        body["system"] = json!([system]);
    }
    if !tools.is_empty() {
        body["tools"] = tools.into();
    }
    if let Some(schema) = output {
        body["output_config"]["format"] = json!({ "type": "json_schema", "schema": schema });
    }
    body
}

fn last(list: &mut Value) -> Option<&mut Value> {
    list.as_array_mut()?.last_mut()
}

fn declaration(tool: &Tool, strict: bool, caps: &mut AnthropicCaps) -> Value {
    let mut declaration = json!({ "name": tool.name, "description": tool.description });
    let strict =
        tool.strict(Dialect::Anthropic, strict && caps.tools > 0).and_then(|it| caps.admit(it));
    caps.tools -= usize::from(strict.is_some());
    patch(&mut declaration, json!({ "strict": strict.is_some().then_some(true) }));
    declaration["input_schema"] = strict.unwrap_or_else(|| tool.schema.clone());
    declaration
}

fn messages(turn: &ProviderTurn<'_>) -> Vec<Value> {
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    // Models refuse to continue their own finished turn, so a user message is put after it.
    let continue_turn = || ("user", Vec::from_iter(text_block("Continue.")));
    let mut awaits_user = false;
    for (message, pieces) in history::read(&turn.request.messages, &turn.origin) {
        let blocks: Vec<_> = pieces.into_iter().filter_map(block).collect();
        if blocks.is_empty() {
            continue;
        }
        let is_assistant = history::is_assistant(message);
        turns.extend((is_assistant && awaits_user).then(continue_turn));
        awaits_user = is_assistant && !is_paused(message);
        let role = if is_assistant { "assistant" } else { "user" };
        match turns.last_mut() {
            Some((last, content)) if *last == role => content.extend(blocks),
            _ => turns.push((role, blocks)),
        }
    }
    turns.extend(awaits_user.then(continue_turn));
    turns.into_iter().map(|(role, content)| json!({ "role": role, "content": content })).collect()
}

fn is_paused(message: &Message) -> bool {
    matches!(message.parts.last(), Some(Part::Opaque(mark)) if mark.data[PAUSED] == true)
}

fn block(piece: WirePart<'_>) -> Option<Value> {
    Some(match piece {
        WirePart::Text(text, attached) => {
            let mut block = text_block(&text)?;
            patch(&mut block, attached.cloned().unwrap_or_else(|| json!({})));
            block
        }
        WirePart::File(file) => file_block(file),
        WirePart::Item(block) => block.clone(),
        WirePart::Call(call, _) => json!({
            "type": "tool_use",
            "id": call_id(&call.id),
            "name": wire_name(&call.name),
            "input": history::arguments(call),
        }),
        WirePart::Result(result) => result_block(&result),
    })
}

fn result_block(result: &CallResult) -> Value {
    let files = File::all_in(&result.parts).map(file_block);
    let content: Vec<_> = text_block(&result.text()).into_iter().chain(files).collect();
    let mut block = json!({ "type": "tool_result", "tool_use_id": call_id(&result.id) });
    let is_error = result.failure.map(|_| true);
    let content =
        if content.is_empty() { is_error.map(|_| json!("failed")) } else { Some(content.into()) };
    patch(&mut block, json!({ "content": content, "is_error": is_error }));
    block
}

/// Other servers make ids that this one refuses, such as `functions.search:0`.
fn call_id(id: &str) -> Cow<'_, str> {
    if !id.is_empty() && id.chars().all(is_plain) { id.into() } else { wire_name(id) }
}

/// The server refuses a blank block, even one that its model wrote.
fn text_block(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({ "type": "text", "text": text }))
}

fn file_block(file: File<'_>) -> Value {
    let source = match file.source {
        Source::Base64(data) => {
            json!({ "type": "base64", "media_type": file.media_type, "data": data })
        }
        Source::Url(url) => json!({ "type": "url", "url": url }),
    };
    let mut block = json!({ "type": "image", "source": source });
    if !file.is_image() {
        patch(&mut block, json!({ "type": "document", "title": file.name }));
    }
    block
}
