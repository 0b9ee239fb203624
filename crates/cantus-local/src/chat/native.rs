//! For models such as Qwen, whose chat template has a format for tools, calls and results. The
//! model generates freely, and is constrained by the grammar only inside each `<tool_call>`.

use cantus_core::{
    Message, Part, Role,
    model::{Deltas, Reply, Request},
};
use serde_json::{Value, json};

use super::{Chat, arguments::ArgumentStream, build_reply, recalled, schema, template::message};
use crate::{
    error::Error,
    inference::{DecodeStep, InferenceSession},
};

pub(super) const OPEN: &str = "<tool_call>";
const CLOSE: &str = "</tool_call>";

pub(super) fn reply(
    chat: &Chat,
    session: &mut InferenceSession,
    request: &Request,
    opener: u32,
    deltas: &Deltas,
) -> Result<Reply, Error> {
    let system =
        Vec::from_iter((!request.system.is_empty()).then(|| message("system", &request.system)));
    let messages: Vec<_> = request.messages.iter().flat_map(to_json).collect();
    let tools: Vec<_> = request.skills.iter().map(|skill| schema::tool(skill)).collect();
    let mut tokens = chat.template.start_turn(session, &system, &messages, &tools)?;
    let opener = Some(opener).filter(|_| !tools.is_empty());

    // A typed answer is constrained from its first token, so choose now: if `<tool_call>` is the
    // likeliest first token the model calls a skill, and otherwise it answers.
    let mut output = request.output.as_deref();
    if let (Some(opener), Some(_)) = (opener, output) {
        let logits = session.logits(&tokens)?;
        output = output.filter(|_| logits.iter().any(|&logit| logit > logits[opener as usize]));
    }
    let (mut parts, mut calls) = (Vec::new(), 0);
    loop {
        let (text, end) = chat.generate_text(session, &mut tokens, output, opener, deltas)?;
        parts.extend((!text.is_empty()).then_some(Part::Text(text)));
        let DecodeStep::Generated(_) = end else {
            return Ok(build_reply(parts, end == DecodeStep::Finished));
        };
        let (skills, layout) = (&request.skills, r#""\n" call "\n""#);
        let mut stream = ArgumentStream::new(deltas, skills, calls);
        let written =
            chat.generate_calls(session, &mut tokens, skills, layout, Some(&mut stream))?;
        let Some(call) = written.into_iter().flatten().next() else {
            return Ok(build_reply(parts, false));
        };
        stream.finish(&call);
        parts.push(Part::Call(call));
        calls += 1;
        tokens.extend(chat.vocabulary.encode(CLOSE)?);
    }
}

fn to_json(turn: &Message) -> Vec<Value> {
    let from_user = || vec![message("user", &(recalled(turn) + &turn.text()))];
    match turn.role {
        Role::Assistant => {
            let mut json = message("assistant", &turn.text());
            let calls = turn.calls().map(|call| {
                let arguments = serde_json::from_str(&call.arguments).unwrap_or(json!({}));
                json!({"type": "function", "function": {"name": call.name, "arguments": arguments}})
            });
            if turn.calls().next().is_some() {
                json["tool_calls"] = calls.collect();
            }
            vec![json]
        }
        Role::Skill => turn.results().map(|result| message("tool", &result.text())).collect(),
        Role::User => from_user(),
        _ => from_user(),
    }
}
