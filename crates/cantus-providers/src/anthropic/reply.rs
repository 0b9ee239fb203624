use std::collections::BTreeMap;

use cantus_core::{
    Call, Part,
    model::{Finish, Reply, Usage},
};
use serde_json::{Value, json};

use super::PAUSED;
use crate::{
    history::{ITEM, ON_TEXT},
    json::{append, arguments_text, count, items, pick, text},
    receipt::Receipt,
    transport::{AttemptError, ResponseParser},
    turn::ProviderTurn,
};

/// Assembles a stream's events into the message that a non-streaming request would return.
pub(super) struct MessageParser<'a> {
    turn: &'a ProviderTurn<'a>,
    /// By index: each block, and the pieces of its `input` so far.
    blocks: BTreeMap<u64, (Value, String)>,
    /// By index: the place of each `tool_use` block among the calls.
    call_places: BTreeMap<u64, usize>,
    /// Holds `stop_reason` and `stop_details`.
    stop: Value,
    usage: Value,
    receipt: Receipt,
    is_done: bool,
}

impl<'a> MessageParser<'a> {
    pub(super) fn new(turn: &'a ProviderTurn<'a>) -> Self {
        Self {
            turn,
            blocks: BTreeMap::new(),
            call_places: BTreeMap::new(),
            stop: Value::Null,
            usage: json!({}),
            receipt: Receipt::default(),
            is_done: false,
        }
    }

    fn start(&mut self, index: u64, block: &Value) {
        if block.is_object() {
            self.emit(block);
            if block["type"] == "tool_use" {
                let place = self.call_places.len();
                self.call_places.entry(index).or_insert(place);
            }
            self.blocks.insert(index, (block.clone(), String::new()));
        }
    }

    fn extend(&mut self, index: u64, delta: &Value) -> Result<(), AttemptError> {
        self.emit(delta);
        let Some((block, input)) = self.blocks.get_mut(&index) else {
            let why = "it continues a block that never started";
            return Err(AttemptError::invalid(why, delta.to_string().as_bytes()));
        };
        match text(&delta["type"]) {
            "text_delta" => append(&mut block["text"], text(&delta["text"])),
            "thinking_delta" => append(&mut block["thinking"], text(&delta["thinking"])),
            "signature_delta" => append(&mut block["signature"], text(&delta["signature"])),
            "input_json_delta" => {
                let piece = text(&delta["partial_json"]);
                input.push_str(piece);
                if let Some(&place) = self.call_places.get(&index) {
                    self.turn.emit_arguments(place, text(&block["name"]), piece);
                }
            }
            "citations_delta" => match block["citations"].as_array_mut() {
                Some(citations) => citations.push(delta["citation"].clone()),
                None => block["citations"] = json!([delta["citation"]]),
            },
            _ => {}
        }
        Ok(())
    }

    fn emit(&self, piece: &Value) {
        match text(&piece["type"]) {
            "text" | "text_delta" => self.turn.emit_text(text(&piece["text"])),
            "thinking" | "thinking_delta" => self.turn.emit_reasoning(text(&piece["thinking"])),
            _ => {}
        }
    }

    /// Each count is a running total, so it replaces the one before.
    fn count(&mut self, usage: &Value) {
        for (name, total) in usage.as_object().into_iter().flatten().filter(|it| !it.1.is_null()) {
            self.usage[name] = total.clone();
        }
    }
}

/// Anthropic leaves the cache out of `input_tokens`.
fn counts(usage: &Value) -> Option<Usage> {
    let cached = count(&usage["cache_read_input_tokens"]);
    let written = count(&usage["cache_creation_input_tokens"]);
    let input = count(&usage["input_tokens"]).saturating_add(written).saturating_add(cached);
    let mut counts = Usage::new(input, cached, usage["output_tokens"].as_u64()?);
    counts.cache_writes = written;
    counts.reasoning = count(&usage["output_tokens_details"]["thinking_tokens"]);
    Some(counts)
}

impl ResponseParser for MessageParser<'_> {
    type Output = Reply;

    fn parse_body(&mut self, message: Value) -> Result<(), AttemptError> {
        for (index, block) in (0..).zip(items(&message["content"])) {
            self.start(index, block);
        }
        self.count(&message["usage"]);
        self.receipt.identify(&message["model"], &message["id"]);
        self.stop = pick(&message, &["stop_reason", "stop_details"]);
        Ok(())
    }

    fn parse_event(&mut self, mut event: Value) -> Result<(), AttemptError> {
        let index = count(&event["index"]);
        match text(&event["type"]) {
            "message_start" => return self.parse_body(event["message"].take()),
            "content_block_start" => self.start(index, &event["content_block"]),
            "content_block_delta" => return self.extend(index, &event["delta"]),
            "message_delta" => {
                self.count(&event["usage"]);
                if event["delta"]["stop_reason"].is_string() {
                    self.stop = event["delta"].take();
                }
            }
            "message_stop" => self.is_done = true,
            _ => {}
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.is_done
    }

    fn finish(self) -> Result<Option<Reply>, AttemptError> {
        let Some(reason) = self.stop["stop_reason"].as_str() else { return Ok(None) };
        let (mut parts, mut was_truncated, mut receipt) = (Vec::new(), false, self.receipt);
        for (mut block, input) in self.blocks.into_values() {
            if !input.trim().is_empty() {
                block["input"] = serde_json::from_str(&input).unwrap_or_else(|error| {
                    was_truncated |= error.is_eof();
                    input.into()
                });
            }
            match text(&block["type"]) {
                "text" if text(&block["text"]).is_empty() => {}
                "text" => {
                    items(&block["citations"]).iter().for_each(|source| receipt.cite(source));
                    if !items(&block["citations"]).is_empty() {
                        parts.push(self.turn.opaque_part(ON_TEXT, pick(&block, &["citations"])));
                    }
                    parts.push(Part::Text(text(&block["text"]).to_owned()));
                }
                "tool_use" => {
                    let (id, name) = (text(&block["id"]), text(&block["name"]));
                    parts.push(Part::Call(Call::new(id, name, arguments_text(&block["input"]))));
                }
                // Thinking that was cut off has no signature, and would be refused.
                "thinking" if reason == "max_tokens" && text(&block["signature"]).is_empty() => {}
                _ => parts.push(self.turn.opaque_part(ITEM, block)),
            }
        }

        receipt.read_cost(&self.usage);
        receipt.usage = counts(&self.usage);
        receipt.surcharges.hour_cache_writes =
            count(&self.usage["cache_creation"]["ephemeral_1h_input_tokens"]);
        receipt.surcharges.web_searches =
            count(&self.usage["server_tool_use"]["web_search_requests"]);
        let mut reply = receipt.into_reply(parts, self.turn.client);
        reply.finish = match reason {
            "schema_enforcement_failed" => return Err(AttemptError::discarded(reason)),
            "refusal" => {
                let explanation = self.stop["stop_details"]["explanation"].as_str();
                Finish::Refused(explanation.unwrap_or(reason).to_owned())
            }
            "max_tokens" | "model_context_window_exceeded" => Finish::Truncated,
            _ if was_truncated => Finish::Truncated,
            "pause_turn" => {
                reply.parts.push(self.turn.opaque_part(PAUSED, true.into()));
                Finish::Paused
            }
            "end_turn" | "stop_sequence" | "tool_use" => Finish::Complete,
            other => Finish::Other(other.to_owned()),
        };
        Ok(Some(reply))
    }
}
