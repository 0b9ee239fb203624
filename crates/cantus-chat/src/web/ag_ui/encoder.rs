use std::collections::HashSet;

use serde_json::{Value, json};

use super::messages::{result_id, result_text, snapshot, step_id};
use crate::{
    update::{Ending, Need, ShownResult, Update, Waiting},
    web::{
        feed::{Encoder, Events, RESTARTING, Told},
        history::Exchange,
    },
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Block {
    Text,
    Reasoning,
}

pub(super) struct AgUiStream {
    thread: String,
    /// The client's name for this request, which the protocol calls a run.
    request: String,
    run: String,
    /// The id of the current step's message.
    message: String,
    block: Option<Block>,
    /// The calls whose arguments are being streamed.
    streaming: Vec<Box<str>>,
    begun: HashSet<Box<str>>,
    opening: Option<Value>,
    /// The protocol cannot take anything back, so a snapshot at the end puts it right.
    is_stale: bool,
    /// Results before the first step answer an earlier request, and may be the client's own.
    has_stepped: bool,
}

impl AgUiStream {
    pub(super) fn new(thread: String, request: String) -> Self {
        Self {
            thread,
            request,
            run: String::new(),
            message: String::new(),
            block: None,
            streaming: Vec::new(),
            begun: HashSet::new(),
            opening: None,
            is_stale: false,
            has_stepped: false,
        }
    }

    pub(super) fn begin_with(&mut self, exchanges: &[Exchange]) {
        self.opening = Some(snapshot(exchanges));
    }

    fn reasoning_id(&self) -> String {
        format!("{}-reasoning", self.message)
    }

    fn switch_block(&mut self, block: Option<Block>, out: &mut Events) {
        if self.block == block {
            return;
        }
        let (text, reasoning) = (&self.message, self.reasoning_id());
        match self.block {
            Some(Block::Text) => out.push(json!({"type": "TEXT_MESSAGE_END", "messageId": text})),
            Some(Block::Reasoning) => {
                out.push(json!({"type": "REASONING_MESSAGE_END", "messageId": reasoning}));
                out.push(json!({"type": "REASONING_END", "messageId": reasoning}));
            }
            None => {}
        }
        match block {
            Some(Block::Text) => out.push(
                json!({"type": "TEXT_MESSAGE_START", "messageId": text, "role": "assistant"}),
            ),
            Some(Block::Reasoning) => {
                out.push(json!({"type": "REASONING_START", "messageId": reasoning}));
                out.push(json!({"type": "REASONING_MESSAGE_START", "messageId": reasoning, "role": "reasoning"}));
            }
            None => {}
        }
        self.block = block;
    }

    fn begin_call(&mut self, id: &str, name: &str, out: &mut Events) {
        if self.begun.insert(id.into()) {
            self.streaming.push(id.into());
            let mut start =
                json!({"type": "TOOL_CALL_START", "toolCallId": id, "toolCallName": name});
            if self.has_stepped {
                start["parentMessageId"] = self.message.as_str().into();
            }
            out.push(start);
        }
    }

    fn add_arguments(&self, id: &str, text: &str, out: &mut Events) {
        if self.streaming.iter().any(|open| **open == *id) {
            out.push(json!({"type": "TOOL_CALL_ARGS", "toolCallId": id, "delta": text}));
        }
    }

    fn end_calls(&mut self, only: Option<&str>, out: &mut Events) {
        for id in self.streaming.extract_if(.., |id| only.is_none_or(|only| **id == *only)) {
            out.push(json!({"type": "TOOL_CALL_END", "toolCallId": id}));
        }
    }

    fn result(&mut self, id: &str, result: &ShownResult, out: &mut Events) {
        self.end_calls(Some(id), out);
        self.is_stale |= !self.has_stepped;
        let (message, content) = (result_id(id), result_text(result));
        out.push(json!({
            "type": "TOOL_CALL_RESULT", "messageId": message, "toolCallId": id, "content": content, "role": "tool",
        }));
    }

    fn end(&self, ending: &Ending) -> Value {
        let outcome = match ending {
            Ending::Failed(why) => return json!({"type": "RUN_ERROR", "message": why}),
            Ending::Truncated => {
                return json!({"type": "RUN_ERROR", "message": "The reply was cut off.", "code": "length"});
            }
            Ending::Suspended => {
                return json!({"type": "RUN_ERROR", "message": RESTARTING, "code": "restarting"});
            }
            Ending::Answered => json!({"type": "success"}),
            Ending::Cancelled => json!({"type": "cancelled"}),
            Ending::Paused(waiting) => match Vec::from_iter(waiting.iter().filter_map(interrupt)) {
                interrupts if !interrupts.is_empty() => {
                    json!({"type": "interrupt", "interrupts": interrupts})
                }
                _ => {
                    json!({"type": "success", "pendingToolCallIds": Vec::from_iter(waiting.iter().map(|it| &it.id))})
                }
            },
        };
        json!({"type": "RUN_FINISHED", "threadId": self.thread, "runId": self.request, "outcome": outcome})
    }
}

/// A tool of the client's is no interrupt: a message with its result answers it.
fn interrupt(waiting: &Waiting) -> Option<Value> {
    let Waiting { id, call, need } = waiting;
    let (reason, schema) = match need {
        Need::Approval => {
            let properties = json!({
                "approved": {"type": "boolean"}, "reason": {"type": "string"}, "editedArgs": {"type": "object"},
            });
            (
                "tool_call",
                json!({"type": "object", "properties": properties, "required": ["approved"]}),
            )
        }
        Need::Result if !call.details.is_null() => (
            "input_required",
            call.details.get("schema").filter(|it| it.is_object()).cloned().unwrap_or(json!({})),
        ),
        Need::Result | Need::Job => return None,
    };
    Some(
        json!({"id": id, "reason": reason, "toolCallId": id, "responseSchema": schema, "metadata": waiting.details()}),
    )
}

fn custom(name: &str, value: Value) -> Value {
    json!({"type": "CUSTOM", "name": name, "value": value})
}

impl Encoder for AgUiStream {
    fn begin(&mut self, told: &Told, out: &mut Events) {
        self.run = told.run.clone();
        out.push(json!({"type": "RUN_STARTED", "threadId": self.thread, "runId": self.request}));
        self.opening.take().into_iter().for_each(|snapshot| out.push(snapshot));
    }

    fn write(&mut self, update: &Update, out: &mut Events) {
        let block = match update {
            Update::Text(_) => Some(Block::Text),
            Update::Reasoning(_) => Some(Block::Reasoning),
            _ => None,
        };
        self.switch_block(block, out);
        match update {
            Update::Step(step) => {
                (self.message, self.has_stepped) = (step_id(&self.run, *step), true)
            }
            Update::Retract | Update::Edited(_) => {
                self.end_calls(None, out);
                self.is_stale = true;
            }
            Update::Text(text) => out.push(
                json!({"type": "TEXT_MESSAGE_CONTENT", "messageId": self.message, "delta": text}),
            ),
            Update::Reasoning(text) => {
                out.push(json!({"type": "REASONING_MESSAGE_CONTENT", "messageId": self.reasoning_id(), "delta": text}));
            }
            Update::CallBegan { id, name } => self.begin_call(id, name, out),
            Update::Arguments { id, text } => self.add_arguments(id, text, out),
            Update::Call(call) => {
                if !self.begun.contains(call.id.as_str()) {
                    self.begin_call(&call.id, &call.name, out);
                    self.add_arguments(&call.id, &call.input.to_string(), out);
                }
                self.end_calls(Some(&call.id), out);
            }
            Update::Progress { id, message } => {
                out.push(custom("progress", json!({"toolCallId": id, "message": message})))
            }
            Update::Result { id, result } => self.result(id, result, out),
            Update::Passage(passage) => out.push(custom("citation", json!(passage))),
            Update::Link(link) => out.push(custom("citation", json!(link))),
            Update::End(ending) => out.push(self.end(ending)),
        }
    }

    /// At a pause, the snapshot has the arguments as they were checked.
    fn needs_history(&self, end: &Update) -> bool {
        self.is_stale || matches!(end, Update::End(ending) if matches!(**ending, Ending::Paused(_)))
    }

    fn write_history(&mut self, exchanges: &[Exchange], out: &mut Events) {
        self.switch_block(None, out);
        out.push(snapshot(exchanges));
    }
}
