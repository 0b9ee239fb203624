use std::collections::HashMap;

use cantus_core::{
    Call, Part,
    model::{Finish, Reply},
};
use serde_json::{Value, json};

use crate::{
    history::{ITEM, ON_CALL},
    json::{append, arguments_text, count, items, text},
    openai::is_truncated,
    receipt::Receipt,
    transport::{AttemptError, ResponseParser},
    turn::ProviderTurn,
};

/// Reads a streamed or a whole completion. A whole message is treated as a single delta.
pub(super) struct CompletionParser<'a> {
    turn: &'a ProviderTurn<'a>,
    text: String,
    refusal: String,
    /// The message's fields that the server wants back: its reasoning, under various names.
    echoed: Value,
    calls: Vec<PartialCall>,
    /// The places in `calls`, in order, of those that hold nothing and so are no part of the reply.
    blanks: Vec<usize>,
    by_id: HashMap<String, usize>,
    by_index: HashMap<u64, usize>,
    finish_reason: Option<String>,
    saw_end: bool,
    receipt: Receipt,
}

#[derive(Default)]
struct PartialCall {
    id: String,
    name: String,
    arguments: Value,
    extra_content: Option<Value>,
    deltas: usize,
}

impl<'a> CompletionParser<'a> {
    pub(super) fn new(turn: &'a ProviderTurn<'a>) -> Self {
        Self {
            turn,
            text: String::new(),
            refusal: String::new(),
            echoed: Value::Null,
            calls: Vec::new(),
            blanks: Vec::new(),
            by_id: HashMap::new(),
            by_index: HashMap::new(),
            finish_reason: None,
            saw_end: false,
            receipt: Receipt::default(),
        }
    }

    fn read(&mut self, body: &Value, is_whole: bool) -> Result<(), AttemptError> {
        self.receipt.identify(&body["model"], &body["id"]);
        self.receipt.read_openai_usage(&body["x_groq"]["usage"]);
        self.receipt.read_openai_usage(&body["usage"]);
        self.receipt.read_cost(body);
        // Perplexity lists its sources twice, once with their titles.
        let sources = body.get("search_results").unwrap_or(&body["citations"]);
        items(sources).iter().for_each(|source| self.receipt.cite(source));
        let Some(choice) = items(&body["choices"]).iter().find(|it| count(&it["index"]) == 0)
        else {
            return Ok(());
        };
        if let Some(failure) = AttemptError::in_json(choice) {
            return Err(failure);
        }
        let message = &choice[if is_whole { "message" } else { "delta" }];
        self.read_reasoning(message);
        // Mistral sends a list of parts.
        let content = &message["content"];
        for part in items(content) {
            let thoughts = items(&part["thinking"]).iter().map(|thought| &thought["text"]);
            thoughts.chain([&part["thinking"]]).for_each(|it| self.turn.emit_reasoning(text(it)));
            self.read_text(text(&part["text"]));
        }
        self.read_text(text(content));
        for annotation in items(&message["annotations"]) {
            self.receipt.cite(&annotation["url_citation"]);
        }
        // Groq's own tools.
        for tool in items(&message["executed_tools"]) {
            items(&tool["search_results"]["results"]).iter().for_each(|it| self.receipt.cite(it));
        }
        self.refusal.push_str(text(&message["refusal"]));
        for delta in items(&message["tool_calls"]) {
            self.read_call(delta, is_whole);
        }
        // A non-streamed message is complete, even with no finish reason.
        let reason = text(&choice["finish_reason"]);
        if !reason.is_empty() || (is_whole && message.is_object()) {
            self.finish_reason = Some(reason.to_owned());
        }
        Ok(())
    }

    fn read_text(&mut self, piece: &str) {
        self.turn.emit_text(piece);
        self.text.push_str(piece);
    }

    fn read_reasoning(&mut self, message: &Value) {
        let names = ["reasoning_content", "reasoning"];
        let mut said = names.iter().map(|name| text(&message[name]));
        self.turn.emit_reasoning(said.find(|text| !text.is_empty()).unwrap_or_default());
        for name in names {
            if let Some(more) = message[name].as_str() {
                append(&mut self.echoed[name], more);
            }
        }
        if message["extra_content"].is_object() {
            self.echoed["extra_content"] = message["extra_content"].clone();
        }
        for detail in items(&message["reasoning_details"]).iter().filter(|it| it.is_object()) {
            add_detail(&mut self.echoed["reasoning_details"], detail);
        }
    }

    fn read_call(&mut self, delta: &Value, is_whole: bool) {
        let (id, index) = (text(&delta["id"]), delta["index"].as_u64());
        let (name, arguments) = (text(&delta["function"]["name"]), &delta["function"]["arguments"]);
        let at_index = index.and_then(|index| self.by_index.get(&index).copied());
        let open = match index {
            _ if is_whole => None,
            _ if id.is_empty() && index.is_none() => self.calls.len().checked_sub(1),
            _ if id.is_empty() => at_index,
            // The id may come after a call's first delta, or be shared by calls at two indexes.
            _ if at_index.is_some_and(|at| ["", id].contains(&self.calls[at].id.as_str())) => {
                at_index
            }
            Some(_) if at_index.is_none() && !name.is_empty() => None,
            _ => self.by_id.get(id).copied(),
        };
        let at = match open {
            Some(at) if self.calls[at].is_repeated_by(id, name, arguments) => return,
            Some(at) if !self.calls[at].is_followed_by(name, arguments, self.turn) => at,
            _ => {
                self.blanks.push(self.calls.len());
                self.calls.push(PartialCall::default());
                self.calls.len() - 1
            }
        };
        self.by_index.extend(index.map(|index| (index, at)));
        let call = &mut self.calls[at];
        call.deltas += 1;
        if !id.is_empty() {
            self.by_id.insert(id.to_owned(), at);
            call.id = id.to_owned();
        }
        // Some servers repeat the name in each delta, and some stream it in pieces.
        if call.name != name {
            call.name.push_str(name);
        }
        match arguments {
            Value::Null => {}
            Value::String(more) if more.is_empty() => {}
            Value::String(more) => append(&mut call.arguments, more),
            Value::Bool(_) | Value::Number(_) | Value::Array(_) | Value::Object(_) => {
                call.arguments = arguments.clone();
            }
        }
        if delta["extra_content"].is_object() {
            call.extra_content = Some(delta["extra_content"].clone());
        }
        if !call.is_blank() {
            let blanks_before = self.blanks.partition_point(|&blank| blank < at);
            if self.blanks.get(blanks_before) == Some(&at) {
                self.blanks.remove(blanks_before);
            }
            self.turn.emit_arguments(at - blanks_before, &call.name, text(arguments));
        }
    }
}

impl PartialCall {
    /// A delta that holds nothing is no call.
    fn is_blank(&self) -> bool {
        self.id.is_empty() && self.name.is_empty() && self.arguments.is_null()
    }

    fn has_all_arguments(&self) -> bool {
        let is_json = |text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
        let written = text(&self.arguments).trim_end();
        self.arguments.is_object() || (written.ends_with('}') && is_json(written))
    }

    /// Whether a delta repeats this whole call, which must not run twice. With a name and no id, it
    /// is a second call, unless this one came in pieces: some proxies end those with the whole.
    fn is_repeated_by(&self, id: &str, name: &str, arguments: &Value) -> bool {
        let is_same = match (id, name) {
            ("", "") => true,
            ("", _) => name == self.name && self.deltas > 1,
            _ => id == self.id && ["", &self.name].contains(&name),
        };
        let may_be_whole = arguments.is_object() || text(arguments).trim_start().starts_with('{');
        let parsed = |arguments| serde_json::from_str::<Value>(&arguments_text(arguments)).ok();
        is_same
            && may_be_whole
            && self.has_all_arguments()
            && parsed(arguments) == parsed(&self.arguments)
    }

    /// Whether a delta starts another call, although its id and index say that it continues this.
    fn is_followed_by(&self, name: &str, arguments: &Value, turn: &ProviderTurn<'_>) -> bool {
        if name.is_empty() || self.name.is_empty() {
            false
        } else if name == self.name {
            (arguments.is_object() || !text(arguments).is_empty()) && self.has_all_arguments()
        } else {
            !self.arguments.is_null() || turn.skill_name(&self.name).is_some()
        }
    }
}

/// OpenRouter streams a block of reasoning in fragments, and wants it back whole.
fn add_detail(details: &mut Value, fragment: &Value) {
    let Value::Array(details) = details else {
        *details = json!([fragment]);
        return;
    };
    let continues = |last: &&mut Value| {
        ["type", "index"].iter().all(|key| last[key] == fragment[key]) && fragment["data"].is_null()
    };
    let Some(last) = details.last_mut().filter(continues) else {
        return details.push(fragment.clone());
    };
    for (key, value) in fragment.as_object().into_iter().flatten() {
        match (key.as_str(), value) {
            ("text" | "summary", Value::String(more)) => append(&mut last[key], more),
            (_, Value::Null) => {}
            _ if value == "" => {}
            _ => last[key] = value.clone(),
        }
    }
}

impl ResponseParser for CompletionParser<'_> {
    type Output = Reply;

    fn parse_body(&mut self, body: Value) -> Result<(), AttemptError> {
        self.read(&body, true)
    }

    fn parse_event(&mut self, event: Value) -> Result<(), AttemptError> {
        self.read(&event, false)
    }

    fn parse_end(&mut self) {
        self.saw_end = true;
    }

    fn finish(self) -> Result<Option<Reply>, AttemptError> {
        // Some servers give no finish reason. Their stream is whole if it ends well and has a reply.
        let mut calls = self.calls.iter().filter(|call| !call.is_blank()).peekable();
        let is_whole = self.saw_end
            && (!self.text.is_empty() || calls.peek().is_some())
            && calls.all(|call| call.arguments.is_null() || call.has_all_arguments());
        let Some(reason) = self.finish_reason.or(is_whole.then(String::new)) else {
            return Ok(None);
        };
        let mut parts = Vec::new();
        if !self.echoed.is_null() {
            parts.push(self.turn.opaque_part(ITEM, self.echoed));
        }
        if !self.text.is_empty() {
            parts.push(Part::Text(self.text));
        }
        let mut was_truncated = false;
        let calls = self.calls.into_iter().filter(|call| !call.is_blank());
        for PartialCall { id, name, arguments, extra_content, .. } in calls {
            let call = Call::new(id, name, arguments_text(&arguments));
            was_truncated |=
                is_truncated(&call, self.turn, self.receipt.usage.map(|usage| usage.output));
            let attached = extra_content.map(|extra| json!({ "extra_content": extra }));
            parts.extend(attached.map(|fields| self.turn.opaque_part(ON_CALL, fields)));
            parts.push(Part::Call(call));
        }
        let mut reply = self.receipt.into_reply(parts, self.turn.client);
        reply.finish = match reason.as_str() {
            "error" | "insufficient_system_resource" => {
                return Err(AttemptError::unavailable(format!(
                    "the reply broke off with `{reason}`"
                )));
            }
            _ if !self.refusal.is_empty() => Finish::Refused(self.refusal),
            "content_filter" => Finish::Refused(reason),
            "length" | "model_length" => Finish::Truncated,
            _ if was_truncated => Finish::Truncated,
            "" | "stop" | "tool_calls" | "function_call" => Finish::Complete,
            _ => Finish::Other(reason),
        };
        Ok(Some(reply))
    }
}
