//! What comes in from the user and what goes back: the guards on both, and steering.

use serde_json::Value;

use super::{Action, Input, Machine, Next, Phase, drop_opaque, fingerprint, prompts};
use crate::{
    Decision, Message, Part, Role,
    event::{EventKind, Outcome},
    json::plain_text,
};

impl Machine {
    /// The guards' turn on the run's question: at its start, or for the agent that took it over.
    pub(super) fn check_question(&self) -> Next {
        let mut message = self.history.question().clone();
        message.parts.retain(|part| !matches!(part, Part::Recalled(_)));
        let input = if self.steps == 0 { Input::Question } else { Input::HandedQuestion };
        Next::Perform(Action::CheckInput { message, input })
    }

    pub(super) fn take_question(&mut self, decision: &Decision) {
        match decision {
            Decision::Allow => {}
            Decision::Change(text) => {
                self.history.edit_question(|question| replace_text(question, text));
                replace_text(&mut std::sync::Arc::make_mut(&mut self.setup).input, text);
            }
            Decision::Deny(reason) => {
                return self.stopping = Some(Outcome::Refused(reason.clone()));
            }
            Decision::Stop(reason) => {
                return self.stopping = Some(Outcome::Stopped(reason.clone()));
            }
        }
        self.phase = match self.setup.memory && self.steps == 0 {
            true => Phase::Recalling,
            false => Phase::retrieving_if(self.setup.knowledge),
        };
    }

    /// Whether a message that is sent now would still reach the model.
    pub(crate) fn accepts_steering(&self) -> bool {
        self.ended.as_ref().is_none_or(|outcome| *outcome == Outcome::Paused)
            && self.stopping.is_none()
            && self.answer().is_none()
    }

    /// The steering message whose turn has come, if one has.
    pub(crate) fn due_steering(&self) -> Option<&Message> {
        let is_between_turns = self.is_asking() && self.handoff.is_none();
        self.inbox.first().filter(|_| is_between_turns)
    }

    pub(super) fn check_steering(&self, message: &Message) -> Next {
        match self.hooks.input {
            true => Next::Perform(Action::CheckInput {
                message: message.clone(),
                input: Input::Steering,
            }),
            false => Next::Record(EventKind::InputChecked {
                decision: Decision::Allow,
                is_steering: true,
            }),
        }
    }

    pub(super) fn take_steering(&mut self, decision: &Decision) {
        let mut message = self.inbox.remove(0);
        match decision {
            Decision::Allow => {}
            Decision::Change(text) => replace_text(&mut message, text),
            Decision::Deny(_) if self.is_answer_held => return self.accept_answer(),
            Decision::Deny(_) => return,
            Decision::Stop(reason) => {
                return self.stopping = Some(Outcome::Stopped(reason.clone()));
            }
        }
        if self.setup.memory {
            let text = Part::Text(format!("\n{}", message.text()));
            std::sync::Arc::make_mut(&mut self.setup).input.parts.push(text);
        }
        self.history.push_user(message);
        // The hooks planned the next turn without this message.
        self.planned_step = 0;
        (self.is_answer_held, self.is_correcting, self.repeats) = (false, false, 0);
    }

    pub(super) fn take_guarded_answer(&mut self, decision: &Decision) {
        match decision {
            Decision::Allow => {}
            Decision::Change(answer) => self.history.replace_answer(plain_text(answer)),
            Decision::Deny(reason) => return self.correct(prompts::answer_denied(reason)),
            Decision::Stop(reason) => {
                return self.stopping = Some(Outcome::Stopped(reason.clone()));
            }
        }
        let passed: Vec<_> = self.history.answer_messages().iter().map(mark).collect();
        self.withheld.retain(|withheld| !passed.contains(withheld));
        self.check_type();
    }

    /// Takes the answers that no guard has passed out of a history that leaves the run.
    pub(super) fn hide_withheld(&self, messages: &mut [Message]) {
        for message in &mut messages[self.history.question..] {
            if message.role == Role::Assistant && self.withheld.contains(&mark(message)) {
                message.parts = vec![prompts::withheld_answer()];
            }
            drop_opaque(&mut message.parts);
        }
    }
}

/// Knows an answer again, wherever a compaction has moved it.
pub(super) fn mark(answer: &Message) -> u64 {
    let call_ids = answer.calls().flat_map(|call| call.id.bytes());
    fingerprint(answer.text().bytes().chain(call_ids))
}

/// Puts `text` in place of the message's own, and keeps its images.
pub(crate) fn replace_text(message: &mut Message, text: &Value) {
    message.parts.retain(|part| !matches!(part, Part::Text(_) | Part::Json(_)));
    let at = message.parts.iter().take_while(|part| matches!(part, Part::Recalled(_))).count();
    message.parts.insert(at, Part::Text(plain_text(text)));
}
