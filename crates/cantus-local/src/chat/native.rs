//! For models whose chat template has a format for tools, calls and results. The model generates
//! freely, and is constrained by the grammar only inside its calls.

use std::collections::HashMap;

use cantus_core::{
    Message, Part, Role,
    model::{Deltas, Reply, Request},
};
use serde_json::{Value, json};

use super::{
    Chat, build_reply, calls::CallGrammar, format::CallFormat, prompt::Prompt, recalled, schema,
    text::Stop,
};
use crate::{error::Error, inference::InferenceSession, template::message};

pub(super) fn reply(
    chat: &Chat,
    format: &CallFormat,
    session: &mut InferenceSession,
    request: &Request,
    deltas: &Deltas,
) -> Result<Reply, Error> {
    let system = (!request.system.is_empty()).then(|| message("system", &request.system));
    let tools: Vec<_> = request.skills.iter().map(|skill| schema::tool(skill)).collect();
    let (turns, thinks) = (to_json(&request.messages), session.settings.thinking > 0);
    let prompt = Prompt { preamble: system.as_slice(), turns: &turns, tools: &tools, thinks };
    let mut tokens = chat.start_turn(session, prompt)?;
    chat.think(session, &mut tokens, request.output.is_some(), deltas)?;

    let opener = Some(format.opener).filter(|_| !tools.is_empty());
    let mut output = request.output.as_deref();
    let mut is_call_open = false;
    if opener.is_some() {
        is_call_open =
            format.is_opener_optional && starts_bare_call(chat, session, &tokens, request)?;
        // A typed answer is constrained from its first token, so that token decides.
        if session.likeliest(&tokens)? == chat.vocabulary.token(format.opener) {
            output = None;
        }
    }
    let (mut parts, mut count) = (Vec::new(), 0);
    let grammar = CallGrammar {
        skills: &request.skills,
        syntax: format.syntax,
        layout: &format.layout(None),
    };
    loop {
        if !std::mem::take(&mut is_call_open) {
            let (text, stop) =
                chat.generate_answer(session, &mut tokens, output, opener, deltas)?;
            parts.extend((!text.is_empty()).then_some(Part::Text(text)));
            let Stop::Marker(_) = stop else {
                return Ok(build_reply(parts, stop == Stop::Finished));
            };
        }
        let Some(calls) = chat.generate_calls(session, &mut tokens, &grammar, deltas, count)?
        else {
            return Ok(build_reply(parts, false));
        };
        count += calls.len();
        parts.extend(calls.into_iter().map(Part::Call));
        let Some(closer) = format.closer else { return Ok(build_reply(parts, true)) };
        tokens.extend(chat.vocabulary.encode(closer)?);
    }
}

/// Whether the likeliest reply is JSON that begins by naming one of the skills.
fn starts_bare_call(
    chat: &Chat,
    session: &mut InferenceSession,
    prompt: &[u32],
    request: &Request,
) -> Result<bool, Error> {
    /// Enough for the longest of the starts, a byte at a time.
    const MAX_TOKENS: usize = 96;
    let named = request.skills.iter().map(|skill| format!(r#"{{"name":{}"#, json!(skill.name)));
    let starts: Vec<_> = named.chain([r#"{"type":"function""#.into()]).collect();
    let mut tokens = prompt.to_vec();
    for _ in 0..MAX_TOKENS {
        let next = session.likeliest(&tokens)?;
        let Some(next) = next.filter(|&it| !chat.vocabulary.bytes(it).is_empty()) else { break };
        tokens.push(next);
        let text: String =
            chat.vocabulary.decode(&tokens[prompt.len()..]).split_whitespace().collect();
        if starts.iter().any(|start| text.starts_with(start)) {
            return Ok(true);
        } else if !starts.iter().any(|start| start.starts_with(&text)) {
            break;
        }
    }
    Ok(false)
}

/// The messages in OpenAI's form, which templates are written for.
pub(super) fn to_json(messages: &[Message]) -> Vec<Value> {
    // Mistral's templates take only ids of nine letters or digits, so calls are numbered afresh.
    let (mut turns, mut ids, mut count) = (Vec::new(), HashMap::new(), 0);
    for turn in messages {
        match turn.role {
            Role::Assistant => {
                let mut calls = Vec::new();
                for call in turn.calls() {
                    count += 1;
                    ids.insert(&call.id, format!("call{count:05}"));
                    let arguments = serde_json::from_str(&call.arguments).unwrap_or(json!({}));
                    let function = json!({"name": call.name, "arguments": arguments});
                    calls.push(
                        json!({"type": "function", "id": ids[&call.id], "function": function}),
                    );
                }
                let mut json = message("assistant", &turn.text());
                if !calls.is_empty() {
                    json["tool_calls"] = calls.into();
                }
                turns.push(json);
            }
            Role::Skill => turns.extend(turn.results().map(|result| {
                let (id, name) = (ids.get(&result.id), &result.name);
                json!({"role": "tool", "content": result.text(), "tool_call_id": id, "name": name})
            })),
            Role::User => add_user_turn(&mut turns, turn),
            _ => add_user_turn(&mut turns, turn),
        }
    }
    turns
}

/// Some templates refuse two user turns in a row, as a summary and a question would be.
fn add_user_turn(turns: &mut Vec<Value>, turn: &Message) {
    let earlier = turns.pop_if(|last| last["role"] == "user");
    let earlier = earlier.and_then(|last| Some(format!("{}\n\n", last["content"].as_str()?)));
    turns.push(message("user", &(earlier.unwrap_or_default() + &recalled(turn) + &turn.text())));
}
