use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Answer, Call, Message, Part,
    event::{EventKind, Recovery},
    json::is_default,
    model::Request,
    trust::Evidence,
};

/// What a run wants of its driver.
#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "it is never kept, and a box would slow each step")]
pub enum Next<Work = Action> {
    /// Record this. When it is `Stopping`, drop the calls that are under way.
    Record(EventKind),
    /// Start this, and ask again without waiting for it, since calls run side by side.
    Perform(Work),
    /// Wait for work that is under way.
    Wait,
    /// Nothing: the run has ended or paused.
    Done,
}

/// Work that touches the world or the application's code. Each action gives exactly one event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Ask the guards about a user's message.
    CheckInput {
        /// The message.
        message: Message,
        /// Which message it is.
        input: Input,
    },
    /// Ask the hooks before a turn.
    PlanTurn {
        /// The turn, from 1.
        step: u32,
        /// What would be sent.
        request: Request,
        /// As for `Ask`.
        can_shorten: bool,
    },
    /// Set up the agent that a skill hands the conversation to.
    HandOff {
        /// The skill.
        via: String,
        /// The text of the run's question.
        request: String,
    },
    /// Search memory for the user's message.
    Recall,
    /// Search the agent's knowledge.
    Retrieve {
        /// What to search for.
        queries: Vec<String>,
        /// The highest number that a passage has so far.
        last_number: u32,
    },
    /// Have the model summarise the messages that are about to leave the history.
    Summarize {
        /// How many leave.
        dropped: usize,
        /// What to send.
        request: Request,
    },
    /// Get the model's next turn.
    Ask {
        /// Counts the model's turns, from 1.
        step: u32,
        /// What to send.
        request: Request,
        /// Whether a history that proves too long can be compacted and sent again.
        can_shorten: bool,
        /// The name of the model that a hook picked.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        model: Option<String>,
    },
    /// Check a call's arguments, and ask the hooks.
    Check {
        /// The call.
        call: Arc<Call>,
        /// Whether a person wrote these arguments, so that nobody need be asked again.
        approved: bool,
        /// What the model had been told, which the scheduler fills in.
        #[serde(default, skip_serializing_if = "is_default")]
        evidence: Evidence,
    },
    /// Run a skill.
    Run {
        /// The call, as the check left it.
        call: Arc<Call>,
        /// Whether it may be started a second time.
        recovery: Recovery,
        /// The JSON of the arguments that an approver was shown, which are the only ones that may run.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        approved: Option<Arc<str>>,
        /// For a search of the knowledge, as for `Retrieve`.
        #[serde(default, skip_serializing_if = "is_default")]
        last_number: u32,
        /// The answer to what the call asked when it last ran.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        answer: Option<Arc<Answer>>,
    },
    /// Make a deferred call's result from what was given for it, and ask the hooks.
    Finish {
        /// The call.
        call: Arc<Call>,
        /// What was given.
        parts: Vec<Part>,
    },
    /// Ask the guards about this answer.
    GuardAnswer(String),
    /// Read this answer as the type that was asked for.
    CheckAnswer(String),
    /// Remember the user's message with this answer.
    Remember(String),
}

/// The user's messages that guards are asked about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    /// The run's question, at its start.
    Question,
    /// The question again, for the agent that has just been handed the conversation.
    HandedQuestion,
    /// A steering message.
    Steering,
}

impl Action {
    pub(crate) fn asks_model(&self) -> bool {
        matches!(self, Self::Ask { .. } | Self::Summarize { .. })
    }

    /// What to record before the action is performed.
    pub(crate) fn opening(&self) -> Option<EventKind> {
        match self {
            Self::Ask { step, .. } => Some(EventKind::Asked { step: *step }),
            Self::Run { call, .. } => Some(EventKind::CallStarted { id: call.id.clone() }),
            Self::CheckInput { .. }
            | Self::PlanTurn { .. }
            | Self::HandOff { .. }
            | Self::Finish { .. }
            | Self::GuardAnswer(_)
            | Self::Recall
            | Self::Retrieve { .. }
            | Self::Summarize { .. }
            | Self::Check { .. }
            | Self::CheckAnswer(_)
            | Self::Remember(_) => None,
        }
    }
}
