use std::{collections::HashMap, mem::take};

use cantus_core::{
    Call, Part,
    model::{Finish, Reply},
};
use serde_json::Value;

use crate::{
    history::{ITEM, ON_CALL, ON_TEXT},
    json::{arguments_text, items, pick, text},
    openai::is_truncated,
    receipt::Receipt,
    transport::{AttemptError, ResponseParser},
    turn::ProviderTurn,
};

/// Deltas are only streamed to the caller. The reply is built from finished items, as the SDK
/// advises: earlier events may hold incomplete encrypted reasoning.
pub(super) struct OutputParser<'a> {
    turn: &'a ProviderTurn<'a>,
    done: Vec<Value>,
    /// The name of each call that has begun, and its place among them by its `output_index`.
    call_names: Vec<String>,
    call_places: HashMap<u64, usize>,
    has_deltas: bool,
    last: Option<Value>,
}

impl<'a> OutputParser<'a> {
    pub(super) fn new(turn: &'a ProviderTurn<'a>) -> Self {
        Self {
            turn,
            done: Vec::new(),
            call_names: Vec::new(),
            call_places: HashMap::new(),
            has_deltas: false,
            last: None,
        }
    }

    /// With no `output_index`, a piece belongs to the latest call.
    fn emit_arguments(&self, event: &Value, piece: &Value) {
        let place = match event["output_index"].as_u64() {
            Some(index) => self.call_places.get(&index).copied(),
            None => self.call_names.len().checked_sub(1),
        };
        if let Some(place) = place {
            self.turn.emit_arguments(place, &self.call_names[place], text(piece));
        }
    }

    fn emit_item(&self, item: &Value) {
        for part in items(&item["summary"]).iter().chain(items(&item["content"])) {
            match text(&item["type"]) {
                "reasoning" => self.turn.emit_reasoning(text(&part["text"])),
                "message" => self.turn.emit_text(text(&part["text"])),
                _ => {}
            }
        }
    }
}

impl ResponseParser for OutputParser<'_> {
    type Output = Reply;

    fn parse_body(&mut self, body: Value) -> Result<(), AttemptError> {
        self.last = body["output"].is_array().then_some(body);
        Ok(())
    }

    fn parse_event(&mut self, mut event: Value) -> Result<(), AttemptError> {
        match text(&event["type"]) {
            "response.output_text.delta" => {
                self.has_deltas = true;
                self.turn.emit_text(text(&event["delta"]));
            }
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                self.has_deltas = true;
                self.turn.emit_reasoning(text(&event["delta"]));
            }
            "response.output_item.added" if event["item"]["type"] == "function_call" => {
                let place = self.call_names.len();
                self.call_places.extend(event["output_index"].as_u64().map(|index| (index, place)));
                self.call_names.push(text(&event["item"]["name"]).to_owned());
                self.emit_arguments(&event, &event["item"]["arguments"]);
            }
            "response.function_call_arguments.delta" => {
                self.emit_arguments(&event, &event["delta"])
            }
            "response.output_item.done" => self.done.push(event["item"].take()),
            "response.completed" | "response.incomplete" => {
                self.last = Some(event["response"].take());
            }
            "response.failed" => {
                let failure = AttemptError::in_json(&event["response"]);
                return Err(
                    failure.unwrap_or_else(|| AttemptError::unavailable("the response failed"))
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.last.is_some()
    }

    fn finish(mut self) -> Result<Option<Reply>, AttemptError> {
        let Some(response) = self.last.take() else { return Ok(None) };
        let (done, listed) = (take(&mut self.done), items(&response["output"]));
        let mut receipt = Receipt::default();
        receipt.identify(&response["model"], &response["id"]);
        receipt.read_openai_usage(&response["usage"]);

        let (mut parts, mut refusal, mut was_truncated) = (Vec::new(), String::new(), false);
        for item in if done.len() >= listed.len() { &done } else { listed } {
            if !self.has_deltas {
                self.emit_item(item);
            }
            match text(&item["type"]) {
                "message" => {
                    let content = items(&item["content"]);
                    refusal.extend(content.iter().map(|part| text(&part["refusal"])));
                    let sources = content.iter().flat_map(|part| items(&part["annotations"]));
                    sources.for_each(|source| receipt.cite(source));
                    let said: String = content.iter().map(|part| text(&part["text"])).collect();
                    if !said.is_empty() {
                        let attached = self.turn.opaque_part(ON_TEXT, pick(item, &["id", "phase"]));
                        parts.extend([attached, Part::Text(said)]);
                    }
                }
                "function_call" => {
                    let arguments = arguments_text(&item["arguments"]);
                    let call = Call::new(text(&item["call_id"]), text(&item["name"]), arguments);
                    was_truncated |= item["status"] == "incomplete"
                        || is_truncated(&call, self.turn, receipt.usage.map(|usage| usage.output));
                    let attached = self.turn.opaque_part(ON_CALL, pick(item, &["id", "namespace"]));
                    parts.extend([attached, Part::Call(call)]);
                }
                "" => {}
                kind => {
                    let is_search = kind == "web_search_call" && item["action"]["type"] == "search";
                    receipt.surcharges.web_searches += u64::from(is_search);
                    parts.push(self.turn.opaque_part(ITEM, item.clone()));
                }
            }
        }

        let mut reply = receipt.into_reply(parts, self.turn.client);
        reply.finish = match text(&response["status"]) {
            _ if !refusal.is_empty() => Finish::Refused(refusal),
            "incomplete" if response["incomplete_details"]["reason"] == "content_filter" => {
                Finish::Refused("content_filter".into())
            }
            "incomplete" => Finish::Truncated,
            _ if was_truncated => Finish::Truncated,
            "" | "completed" => Finish::Complete,
            status => return Err(AttemptError::unavailable(format!("the response is `{status}`"))),
        };
        Ok(Some(reply))
    }
}
