//! Where one agent stands: its step, its open request, and what its guards have yet to see.

use std::mem;

use cantus_core::event::EventKind;

use crate::run_state::EventContext;

/// The state of the top-level agent, of a sub-agent, or of a run that a skill started.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct AgentState {
    /// Its place among the runs that one call started, from 1. Any other agent's is 0.
    pub(crate) ordinal: u64,
    step: u32,
    last_event: u64,
    awaits_reply: bool,
    messages_sent: u64,
    messages_checked: u64,
}

/// The user's message that an event is about.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Input {
    Question,
    /// A steering message, by its number from 1.
    Steering(u64),
}

impl AgentState {
    pub(crate) fn nth(ordinal: u64) -> Self {
        Self { ordinal, ..Self::default() }
    }

    pub(crate) fn advance(&mut self, kind: &EventKind, context: &mut EventContext) {
        context.ordinal = self.ordinal;
        // A message can come at any time, and what the agent was doing goes on.
        if let EventKind::Steered { .. } = kind {
            self.messages_sent += 1;
            return context.input = Some(Input::Steering(self.messages_sent));
        }
        if let EventKind::Asked { step, .. } = kind {
            self.step = *step;
        } else if let EventKind::InputChecked { is_steering, .. } = kind {
            context.input =
                if *is_steering { self.take_unchecked() } else { Some(Input::Question) };
        }
        let awaits_reply = matches!(kind, EventKind::Asked { .. });
        context.ends_request = mem::replace(&mut self.awaits_reply, awaits_reply);
        context.elapsed =
            context.now.saturating_sub(mem::replace(&mut self.last_event, context.now));
        context.step = self.step;
    }

    /// `None` if the message came before the first event that was seen.
    fn take_unchecked(&mut self) -> Option<Input> {
        (self.messages_checked < self.messages_sent).then(|| {
            self.messages_checked += 1;
            Input::Steering(self.messages_checked)
        })
    }
}
