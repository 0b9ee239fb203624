use cantus_core::{
    Call, Part,
    model::{Finish, Reply, Usage},
};
use serde_json::{Value, json};

use crate::{
    history::{ITEM, ON_CALL, ON_TEXT},
    json::{append, arguments_text, count, items, patch, pick, text},
    receipt::Receipt,
    transport::{AttemptError, ResponseParser},
    turn::ProviderTurn,
};

const SIGNATURE: &str = "thoughtSignature";

/// Each event of a stream has the shape of a whole response.
pub(super) struct CandidateParser<'a> {
    turn: &'a ProviderTurn<'a>,
    parts: Vec<Value>,
    calls: usize,
    /// Why the model stopped, and the server's explanation.
    stop: Option<(String, String)>,
    was_blocked: bool,
    receipt: Receipt,
}

impl<'a> CandidateParser<'a> {
    pub(super) fn new(turn: &'a ProviderTurn<'a>) -> Self {
        Self {
            turn,
            parts: Vec::new(),
            calls: 0,
            stop: None,
            was_blocked: false,
            receipt: Receipt::default(),
        }
    }

    fn add(&mut self, part: &Value) {
        let (said, is_thought) = (text(&part["text"]), part["thought"] == true);
        if is_thought {
            self.turn.emit_reasoning(said)
        } else {
            self.turn.emit_text(said)
        }
        let function = &part["functionCall"];
        if function.is_object() {
            let arguments = arguments_text(&function["args"]);
            self.turn.emit_arguments(self.calls, text(&function["name"]), &arguments);
            self.calls += 1;
        }
        // A signature belongs to the part that it came on, so only unsigned texts are merged.
        let is_unsigned_text = |part: &Value| part["text"].is_string() && part[SIGNATURE].is_null();
        let can_merge =
            |last: &Value| is_unsigned_text(last) && (last["thought"] == true) == is_thought;
        match self.parts.last_mut() {
            _ if is_unsigned_text(part) && said.is_empty() => {}
            Some(last) if is_unsigned_text(part) && can_merge(last) => {
                append(&mut last["text"], said)
            }
            _ => self.parts.push(part.clone()),
        }
    }
}

/// A finish or block reason. Gateways send `…_UNSPECIFIED` where there is none.
fn stated(reason: &Value) -> Option<String> {
    let reason = text(reason);
    (!reason.is_empty() && !reason.ends_with("_UNSPECIFIED")).then(|| reason.to_owned())
}

impl ResponseParser for CandidateParser<'_> {
    type Output = Reply;

    fn parse_body(&mut self, body: Value) -> Result<(), AttemptError> {
        self.parse_event(body)
    }

    fn parse_event(&mut self, event: Value) -> Result<(), AttemptError> {
        let usage = &event["usageMetadata"];
        if let Some(prompt) = usage["promptTokenCount"].as_u64() {
            let input = prompt.saturating_add(count(&usage["toolUsePromptTokenCount"]));
            let thoughts = count(&usage["thoughtsTokenCount"]);
            let output = count(&usage["candidatesTokenCount"]).saturating_add(thoughts);
            let mut counts = Usage::new(input, count(&usage["cachedContentTokenCount"]), output);
            counts.reasoning = thoughts;
            self.receipt.usage = Some(counts);
            let audio =
                items(&usage["promptTokensDetails"]).iter().find(|it| it["modality"] == "AUDIO");
            self.receipt.surcharges.audio_input = audio.map_or(0, |it| count(&it["tokenCount"]));
        }
        self.receipt.identify(&event["modelVersion"], &event["responseId"]);
        if let Some(reason) = stated(&event["promptFeedback"]["blockReason"]) {
            self.stop = Some((reason, String::new()));
            self.was_blocked = true;
        }
        let candidate = &event["candidates"][0];
        for part in items(&candidate["content"]["parts"]) {
            self.add(part);
        }
        for chunk in items(&candidate["groundingMetadata"]["groundingChunks"]) {
            // Its one field names its kind, such as `web`.
            chunk
                .as_object()
                .into_iter()
                .flatten()
                .for_each(|(_, source)| self.receipt.cite(source));
        }
        if let Some(reason) = stated(&candidate["finishReason"]) {
            self.stop = Some((reason, text(&candidate["finishMessage"]).into()));
        }
        Ok(())
    }

    fn finish(self) -> Result<Option<Reply>, AttemptError> {
        let Some((reason, explanation)) = self.stop else { return Ok(None) };
        let mut parts = Vec::new();
        for part in self.parts {
            let (function, said) = (&part["functionCall"], text(&part["text"]));
            let mut attached = pick(&part, &[SIGNATURE]);
            if function.is_object() {
                // Even with no fields, this marks the call as this model's own.
                patch(&mut attached, json!({ "id": function["id"] }));
                let arguments = arguments_text(&function["args"]);
                let call = Call::new(text(&function["id"]), text(&function["name"]), arguments);
                parts.extend([self.turn.opaque_part(ON_CALL, attached), Part::Call(call)]);
            } else if !said.is_empty() && part["thought"] != true {
                parts.extend(part.get(SIGNATURE).map(|_| self.turn.opaque_part(ON_TEXT, attached)));
                parts.push(Part::Text(said.to_owned()));
            } else if part.as_object().is_some_and(|fields| !fields.is_empty()) {
                parts.push(self.turn.opaque_part(ITEM, part));
            }
        }

        let is_blank = parts.iter().all(|part| matches!(part, Part::Opaque(_)));
        let mut reply =
            self.receipt.into_reply(if is_blank { Vec::new() } else { parts }, self.turn.client);
        reply.finish = match reason.as_str() {
            _ if self.was_blocked => Finish::Refused(reason),
            "STOP" => Finish::Complete,
            "MAX_TOKENS" | "CONTINUATION" => Finish::Truncated,
            "MALFORMED_FUNCTION_CALL" | "MALFORMED_RESPONSE" | "UNEXPECTED_TOOL_CALL" => {
                return Err(AttemptError::discarded(&format!("{reason} {explanation}")));
            }
            "BLOCKLIST"
            | "ESCALATION"
            | "IMAGE_PROHIBITED_CONTENT"
            | "IMAGE_RECITATION"
            | "IMAGE_SAFETY"
            | "LANGUAGE"
            | "MODEL_ARMOR"
            | "PROHIBITED_CONTENT"
            | "RECITATION"
            | "SAFETY"
            | "SPII" => Finish::Refused(reason),
            _ if is_blank => Finish::Refused(reason),
            _ => Finish::Other(reason),
        };
        Ok(Some(reply))
    }
}
