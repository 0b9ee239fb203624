use serde::Serialize;
use serde_json::{Value, json};

use super::parts;
use crate::{
    update::{Ending, Need, ShownCall, ShownResult, Update, Waiting, describe},
    web::{
        ChatService,
        feed::{Encoder, Events, RESTARTING, Told},
    },
};

/// A call counts as `providerExecuted` except while it waits for the browser. So the SDK hands the
/// browser only those calls, and only once they are checked and approved.
pub(super) struct UiStream {
    service: ChatService,
    /// `text` or `reasoning`, while such a block is open.
    block: Option<&'static str>,
    blocks: u32,
    block_id: String,
    is_in_step: bool,
}

/// By far the most common chunk, so it is written with no `Value` in between.
#[derive(Serialize)]
struct Piece<'a> {
    r#type: &'static str,
    id: &'a str,
    delta: &'a str,
}

impl UiStream {
    pub(super) fn new(service: ChatService) -> Self {
        Self { service, block: None, blocks: 0, block_id: String::new(), is_in_step: false }
    }

    fn switch_block(&mut self, kind: Option<&'static str>, out: &mut Events) {
        if self.block == kind {
            return;
        }
        if let Some(open) = std::mem::replace(&mut self.block, kind) {
            out.push(json!({"type": format!("{open}-end"), "id": self.block_id}));
        }
        if let Some(kind) = kind {
            self.blocks += 1;
            self.block_id = self.blocks.to_string();
            out.push(json!({"type": format!("{kind}-start"), "id": self.block_id}));
        }
    }

    fn end_step(&mut self, out: &mut Events) {
        if std::mem::take(&mut self.is_in_step) {
            out.push(json!({"type": "finish-step"}));
        }
    }

    fn end(&mut self, ending: &Ending, out: &mut Events) {
        if let Ending::Paused(waiting) = ending {
            waiting.iter().for_each(|waiting| wait(waiting, out));
        }
        self.end_step(out);
        let reason = match ending {
            Ending::Answered => "stop",
            Ending::Paused(_) => "tool-calls",
            Ending::Truncated => "length",
            // With no `[DONE]`, as after a crash.
            Ending::Suspended => {
                return out.push(json!({"type": "error", "errorText": RESTARTING}));
            }
            Ending::Cancelled => {
                out.push(json!({"type": "abort"}));
                return out.push_done();
            }
            Ending::Failed(why) => {
                out.push(json!({"type": "error", "errorText": why}));
                "error"
            }
        };
        out.push(json!({"type": "finish", "finishReason": reason}));
        out.push_done();
    }
}

fn input(ShownCall { id, name, input }: &ShownCall) -> Value {
    json!({"type": "tool-input-available", "toolCallId": id, "toolName": name, "input": input, "providerExecuted": true})
}

fn approval_request(id: &str) -> Value {
    json!({"type": "tool-approval-request", "approvalId": id, "toolCallId": id})
}

fn wait(waiting: &Waiting, out: &mut Events) {
    let Waiting { id, call, need } = waiting;
    let mut chunk = input(&ShownCall {
        id: id.clone(),
        name: call.name.clone(),
        input: call.arguments.clone(),
    });
    chunk["providerExecuted"] = (*need != Need::Result).into();
    chunk["providerMetadata"] = parts::call_details(waiting);
    out.push(chunk);
    if *need == Need::Approval {
        out.push(approval_request(id));
    }
}

fn result(id: &str, result: &ShownResult, out: &mut Events) {
    let chunk = match result {
        ShownResult::Output(output) => {
            json!({"type": "tool-output-available", "toolCallId": id, "output": output, "providerExecuted": true})
        }
        ShownResult::Failed(failure) => json!({
            "type": "tool-output-error", "toolCallId": id, "errorText": describe(*failure), "providerExecuted": true,
        }),
        ShownResult::Denied => {
            out.push(approval_request(id));
            out.push(json!({"type": "tool-approval-response", "approvalId": id, "approved": false, "providerExecuted": true}));
            json!({"type": "tool-output-denied", "toolCallId": id})
        }
    };
    out.push(chunk);
}

impl Encoder for UiStream {
    fn begin(&mut self, told: &Told, out: &mut Events) {
        // A run that could not start has no message.
        if !told.run.is_empty() {
            let (id, metadata) =
                (parts::reply_id(&told.run), parts::metadata(told.number, &self.service));
            out.push(json!({"type": "start", "messageId": id, "messageMetadata": metadata}));
        }
    }

    fn write(&mut self, update: &Update, out: &mut Events) {
        let block = match update {
            Update::Text(_) => Some("text"),
            Update::Reasoning(_) => Some("reasoning"),
            _ => None,
        };
        self.switch_block(block, out);
        let chunk = match update {
            Update::Step(_) => {
                self.end_step(out);
                self.is_in_step = true;
                json!({"type": "start-step"})
            }
            Update::Retract => json!({"type": "reset-step"}),
            Update::Text(delta) => {
                return out.push(Piece { r#type: "text-delta", id: &self.block_id, delta });
            }
            Update::Reasoning(delta) => {
                return out.push(Piece { r#type: "reasoning-delta", id: &self.block_id, delta });
            }
            Update::CallBegan { id, name } => {
                json!({"type": "tool-input-start", "toolCallId": id, "toolName": name, "providerExecuted": true})
            }
            Update::Arguments { id, text } => {
                json!({"type": "tool-input-delta", "toolCallId": id, "inputTextDelta": text})
            }
            Update::Call(call) | Update::Edited(call) => input(call),
            Update::Progress { id, message } => {
                json!({"type": "data-progress", "transient": true, "data": {"toolCallId": id, "message": message}})
            }
            Update::Passage(passage) => parts::passage(passage),
            Update::Link(link) => parts::link(link),
            Update::Result { id, result: shown } => return result(id, shown, out),
            Update::End(ending) => return self.end(ending, out),
        };
        out.push(chunk);
    }
}
