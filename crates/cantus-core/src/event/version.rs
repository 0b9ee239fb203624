//! Which version of the stored formats an event needs.
//!
//! Data is written under the lowest version that holds it, so an older release goes on reading
//! whatever uses nothing new, and refuses the rest. A new event, part or field gets its version here.

use super::{Event, EventKind, Setup};
use crate::{Message, Part, version::Version};

/// The version of a journal, a `Run`, a `Conversation` or a payload on Temporal.
pub type FormatVersion = Version<1>;

impl FormatVersion {
    /// The lowest version that holds all of `events`.
    pub fn of<'a>(events: impl IntoIterator<Item = &'a Event>) -> Self {
        events.into_iter().map(|event| Self::of_kind(&event.kind)).max().unwrap_or_default()
    }

    fn of_kind(kind: &EventKind) -> Self {
        match kind {
            EventKind::Started(setup) => Self::of_setup(setup),
            EventKind::Replied(reply) => Self::of_parts(&reply.parts),
            EventKind::CallEnded { result, .. } => Self::of_parts(&result.parts),
            EventKind::Resumed { .. }
            | EventKind::Recalled { .. }
            | EventKind::Compacted { .. }
            | EventKind::Asked { .. }
            | EventKind::Delta(_)
            | EventKind::Overflowed { .. }
            | EventKind::CallChecked { .. }
            | EventKind::Decided { .. }
            | EventKind::CallStarted { .. }
            | EventKind::CallPaused { .. }
            | EventKind::AnswerChecked { .. }
            | EventKind::Remembered {}
            | EventKind::Stopping { .. }
            | EventKind::Ended { .. } => Self::FIRST,
        }
    }

    pub(crate) fn of_setup(setup: &Setup) -> Self {
        Self::of_messages(&setup.history).max(Self::of_parts(&setup.input.parts))
    }

    pub(crate) fn of_messages(messages: &[Message]) -> Self {
        messages.iter().map(|message| Self::of_parts(&message.parts)).max().unwrap_or_default()
    }

    pub(crate) fn of_parts(parts: &[Part]) -> Self {
        let of_part = |part: &Part| match part {
            Part::Result(result) => Self::of_parts(&result.parts),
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
