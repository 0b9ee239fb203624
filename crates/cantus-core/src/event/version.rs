//! Which version of the stored formats an event needs.
//!
//! Data is written under the lowest version that holds it, so an older release goes on reading
//! whatever uses nothing new, and refuses the rest. A new event, part or field gets its version here.

use super::{Event, EventKind, Outcome, Setup};
use crate::{CallResult, Message, Part, json::is_default, version::Version};

/// The version of a journal, a `Run`, a `Conversation` or a payload on Temporal.
pub type FormatVersion = Version<2>;

impl FormatVersion {
    /// The lowest version that holds all of `events`.
    pub fn of<'a>(events: impl IntoIterator<Item = &'a Event>) -> Self {
        events.into_iter().map(Self::of_event).max().unwrap_or_default()
    }

    /// Version 2 if `is_needed`. It has guards, handoffs, steering, deferred calls, kept results,
    /// untrusted ones, knowledge, attachments and limits on cost.
    pub fn second_if(is_needed: bool) -> Self {
        Self(1 + u32::from(is_needed))
    }

    fn of_event(event: &Event) -> Self {
        match &event.kind {
            EventKind::Started(setup) => {
                Self::of_setup(setup).max(Self::second_if(event.starts_within_a_skill()))
            }
            EventKind::Resumed { model: _, limits, hooks } => {
                Self::second_if(!is_default(hooks) || limits.cost.is_some())
            }
            EventKind::Replied(reply) => Self::of_parts(&reply.parts),
            EventKind::CallChecked { sequential, polling, .. } => {
                Self::second_if(*sequential || *polling)
            }
            EventKind::CallEnded { result, kept, stops_callers, .. } => {
                Self::of_result(result).max(Self::second_if(kept.is_some() || *stops_callers))
            }
            EventKind::Stopping { outcome } | EventKind::Ended { outcome } => {
                Self::second_if(*outcome == Outcome::OutOfBudget)
            }
            EventKind::Steered { .. }
            | EventKind::InputChecked { .. }
            | EventKind::TurnPlanned { .. }
            | EventKind::HandedOff(_)
            | EventKind::CallDeferred { .. }
            | EventKind::CallAnswered { .. }
            | EventKind::AnswerGuarded { .. }
            | EventKind::Retrieved { .. }
            | EventKind::Cited { .. }
            | EventKind::CutShort { .. } => Self(2),
            EventKind::Recalled { .. }
            | EventKind::Compacted { .. }
            | EventKind::Asked { .. }
            | EventKind::Delta(_)
            | EventKind::Overflowed { .. }
            | EventKind::Decided { .. }
            | EventKind::CallStarted { .. }
            | EventKind::CallPaused { .. }
            | EventKind::AnswerChecked { .. }
            | EventKind::Remembered {} => Self::FIRST,
        }
    }

    pub(crate) fn of_setup(setup: &Setup) -> Self {
        let Setup { hooks, handoffs, keep_bytes, choices, untrusted, history, input, .. } = setup;
        let is_plain = is_default(hooks)
            && is_default(handoffs)
            && *keep_bytes == 0
            && is_default(choices)
            && untrusted.is_empty()
            && setup.limits.cost.is_none()
            && !setup.knowledge;
        Self::second_if(!is_plain).max(Self::of_messages(history)).max(Self::of_parts(&input.parts))
    }

    pub(crate) fn of_messages(messages: &[Message]) -> Self {
        messages.iter().map(|message| Self::of_parts(&message.parts)).max().unwrap_or_default()
    }

    fn of_result(result: &CallResult) -> Self {
        Self::of_parts(&result.parts).max(Self::second_if(result.untrusted))
    }

    pub(crate) fn of_parts(parts: &[Part]) -> Self {
        let of_part = |part: &Part| match part {
            Part::Result(result) => Self::of_result(result),
            Part::Attachment(_) => Self(2),
            Part::Text(_)
            | Part::Json(_)
            | Part::Image(_)
            | Part::Call(_)
            | Part::Opaque(_)
            | Part::Recalled(_) => Self::FIRST,
        };
        parts.iter().map(of_part).max().unwrap_or_default()
    }
}
