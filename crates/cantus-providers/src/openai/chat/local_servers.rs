//! Problems that local servers do not report: calls left in the text, and truncated prompts.

use cantus_core::{
    Call, CallResult, Message, Part,
    model::{Finish, Reply},
};
use serde_json::{Map, Value};

use crate::{json::arguments_text, turn::ProviderTurn};

/// No tokenizer averages this many bytes a token on real text; English averages about 4.
const IMPLAUSIBLE_BYTES_PER_TOKEN: u64 = 12;
/// Servers truncate at 2048 tokens or more, so a prompt of fewer bytes than this is whole.
const MIN_TRUNCATED_BYTES: u64 = 4096;

/// Looks for calls that the server left in the text. They become calls only if `take` is set: the
/// text may be a quotation, or something that a user talked the model into writing.
pub(super) fn find_leaked_calls(reply: &mut Reply, turn: &ProviderTurn<'_>, take: bool) {
    if turn.tools.is_empty() || reply.parts.iter().any(|part| matches!(part, Part::Call(_))) {
        return;
    }
    let text = Part::text_of(&reply.parts);
    match calls_in(&text, turn) {
        Some(calls) if take && reply.finish == Finish::Complete => {
            reply.parts.retain(|part| !matches!(part, Part::Text(_)));
            reply.parts.extend(calls.into_iter().map(Part::Call));
            turn.complete_arguments(reply);
        }
        None if !["<tool_call>", "<function="].iter().any(|tag| text.contains(tag)) => {}
        _ => tracing::warn!(
            model = turn.model,
            "the reply holds a call written as text, which is not run: check the server's chat \
             template, or see `with_text_calls`"
        ),
    }
}

/// The calls that `text` consists of: objects, lists of them or `<function=…>` tags, bare, fenced
/// or in `<tool_call>`.
fn calls_in(text: &str, turn: &ProviderTurn<'_>) -> Option<Vec<Call>> {
    let text = text.trim().trim_start_matches("```json").trim_matches('`');
    let mut calls = Vec::new();
    for block in text.split("<tool_call>").filter(|block| !block.trim().is_empty()) {
        let block = block.trim().trim_end_matches("</tool_call>");
        if block.starts_with("<function=") {
            for (name, body) in tags(block, "function")? {
                calls.push(Call::new("", turn.skill_name(name)?, tagged_arguments(body)?));
            }
            continue;
        }
        let written = match serde_json::from_str(block) {
            Ok(Value::Array(list)) => list,
            one => vec![one.ok()?],
        };
        for call in written {
            let name = turn.skill_name(call["name"].as_str()?)?;
            let arguments = call.get("arguments").or(call.get("parameters"))?;
            calls.push(Call::new("", name, arguments_text(arguments)));
        }
    }
    (!calls.is_empty()).then_some(calls)
}

/// The name and the content of each `<kind=name>content</kind>`, if `text` holds nothing else.
fn tags<'a>(mut text: &'a str, kind: &str) -> Option<Vec<(&'a str, &'a str)>> {
    let (open, close, mut tags) = (format!("<{kind}="), format!("</{kind}>"), Vec::new());
    while !text.trim_start().is_empty() {
        let (name, rest) = text.trim_start().strip_prefix(&open)?.split_once('>')?;
        let (content, rest) = rest.split_once(&close)?;
        tags.push((name.trim(), content));
        text = rest;
    }
    Some(tags)
}

/// Llama writes JSON. Qwen writes each value as text in a tag, and coercion gives it its type.
fn tagged_arguments(body: &str) -> Option<String> {
    if body.trim_start().starts_with('{') {
        return Some(body.trim().to_owned());
    }
    let values = tags(body, "parameter")?.into_iter().map(|(name, value)| {
        let value = value.strip_prefix('\n').unwrap_or(value);
        (name.to_owned(), value.strip_suffix('\n').unwrap_or(value).into())
    });
    Some(arguments_text(&Map::from_iter(values).into()))
}

pub(super) fn warn_of_truncated_prompt(reply: &Reply, turn: &ProviderTurn<'_>) {
    let Some(read) = reply.usage.map(|usage| usage.input).filter(|&read| read > 0) else { return };
    let size = |message: &Message| {
        message.text().len()
            + message.results().map(CallResult::text).map(|it| it.len()).sum::<usize>()
    };
    let sent = turn.request.system.len() + turn.request.messages.iter().map(size).sum::<usize>();
    let sent = sent as u64;
    if sent > MIN_TRUNCATED_BYTES && sent / IMPLAUSIBLE_BYTES_PER_TOKEN > read {
        tracing::warn!(
            model = turn.model,
            bytes_sent = sent,
            tokens_read = read,
            "the server seems to have cut the prompt: raise its context size"
        );
    }
}
