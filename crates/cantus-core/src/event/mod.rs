//! What happens in a run. A run is its events: all else is worked out from them.

mod outcome;
mod setup;
mod version;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[doc(hidden)]
pub use self::version::FormatVersion;
pub use self::{
    outcome::Outcome,
    setup::{Limits, Setup},
};
use crate::{
    Call, CallResult, Coercion,
    model::{Delta, Reply, Usage},
};

/// One thing that happened in a run, or in the run of one of its sub-agents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Event {
    /// The run's id. A sub-agent's is its parent's, a slash and the id of the call.
    pub run: Arc<str>,
    /// For a sub-agent, the id of the run that called it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<Arc<str>>,
    /// Microseconds since the Unix epoch.
    pub time: u64,
    /// What happened.
    pub kind: EventKind,
}

impl Event {
    /// The next piece of the reply's text, if this is one, from the run itself and not a
    /// sub-agent. It is what a chat window appends.
    pub fn text_delta(&self) -> Option<&str> {
        let EventKind::Delta(Delta::Text(text)) = &self.kind else { return None };
        self.parent.is_none().then_some(text)
    }
}

/// A time span as events count it.
pub(crate) fn micros(span: std::time::Duration) -> u64 {
    span.as_micros().try_into().unwrap_or(u64::MAX)
}

/// What an [`Event`] tells.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// The run began. It is the first event of each run.
    Started(Arc<Setup>),
    /// The run went on after a pause, a failure or a crash, or as a fork.
    #[non_exhaustive]
    Resumed {
        /// The model from here on.
        model: String,
        /// The limits from here on.
        limits: Limits,
    },
    /// Memory was searched for the user's message.
    #[non_exhaustive]
    Recalled {
        /// What the model was shown.
        memories: Vec<Recollection>,
    },
    /// The oldest messages left the history, so that it fits the model's context.
    #[non_exhaustive]
    Compacted {
        /// How many. The run's own question stays, even if it is among them.
        dropped: usize,
        /// What stands in their place.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        summary: Option<String>,
        /// What the summary cost.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        usage: Option<Usage>,
    },
    /// The history went to the model.
    #[non_exhaustive]
    Asked {
        /// Counts the model's turns, from 1.
        step: u32,
    },
    /// A piece of the reply that is being written. Only live watchers see these: `Replied` holds
    /// the whole, and is what a run keeps.
    Delta(Delta),
    /// The model found the history too long, so it will be compacted and sent again.
    #[non_exhaustive]
    Overflowed {
        /// The model's error.
        message: String,
    },
    /// The model's turn, with its calls' arguments as it wrote them.
    Replied(Reply),
    /// A call passed the argument check and the hooks. One that did not has only a `CallEnded`.
    #[non_exhaustive]
    CallChecked {
        /// The call's id.
        id: String,
        /// What runs in its place, if a hook changed it or it came through `call_skill`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rewritten: Option<Call>,
        /// What was coerced.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        coercions: Vec<Coercion>,
        /// What the skill gets, if anything was coerced or the call needs approval.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        arguments: Option<Value>,
        /// Whether the call waits for a `Decided`.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        needs_approval: bool,
        /// What becomes of the call if its end is never seen.
        recovery: Recovery,
    },
    /// Someone decided on a call that needed approval.
    #[non_exhaustive]
    Decided {
        /// The call's id.
        id: String,
        /// What they decided.
        decision: Decision,
    },
    /// A skill is about to run.
    #[non_exhaustive]
    CallStarted {
        /// The call's id.
        id: String,
    },
    /// The sub-agent behind a call paused for approval.
    #[non_exhaustive]
    CallPaused {
        /// The call's id.
        id: String,
    },
    /// A call got its one result.
    #[non_exhaustive]
    CallEnded {
        /// What the model is shown.
        result: CallResult,
        /// Whether a hook or a fork replaced what the skill gave.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        replaced: bool,
        /// The reason of a hook that stops the run here.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        stop: Option<String>,
        /// What a sub-agent spent in all, which its own events also show.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        usage: Option<Usage>,
    },
    /// An answer was read as the type that was asked for.
    #[non_exhaustive]
    AnswerChecked {
        /// What was coerced.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        coercions: Vec<Coercion>,
        /// What was wrong with it, which goes back to the model.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<String>,
    },
    /// The question and its answer went into memory.
    #[non_exhaustive]
    Remembered {},
    /// The run was cancelled, ran out of time or failed. Open calls get their results next.
    #[non_exhaustive]
    Stopping {
        /// How it will end.
        outcome: Outcome,
    },
    /// The run ended or paused.
    #[non_exhaustive]
    Ended {
        /// Why.
        outcome: Outcome,
    },
}

impl EventKind {
    pub(crate) fn call_ended(result: CallResult) -> Self {
        Self::CallEnded { result, replaced: false, stop: None, usage: None }
    }
}

/// Something that memory recalled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Recollection {
    /// The entry's id.
    pub id: String,
    /// The entry's text, cut if the budget ended within it.
    pub text: String,
    /// How well it matched, on the memory's own scale.
    pub score: f32,
}

/// What a resumed run does with a call that had started and not ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Recovery {
    /// It tells the model that the outcome is unknown.
    Report,
    /// It runs the call again, since the skill is idempotent.
    Repeat,
    /// It resumes the sub-agent from that agent's own events.
    Resume,
}

/// What a hook, or a person who is asked for approval, says of a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// Go on.
    Allow,
    /// Before the call, run it with these arguments, which are checked like the model's.
    /// After it, show the model this result.
    Change(Value),
    /// Show the model this reason in place of a result.
    Deny(String),
    /// End the run, for this reason.
    Stop(String),
}

/// A call whose arguments passed the check, as hooks and approvers see it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CheckedCall {
    /// The call's id. While a sub-agent's call waits for approval it is `outer/inner`.
    pub id: String,
    /// The skill's name.
    pub name: String,
    /// What the skill gets: coerced, and with its defaults.
    pub arguments: Value,
}

impl CheckedCall {
    #[doc(hidden)]
    pub fn new(call: &Call, arguments: Value) -> Self {
        Self { id: call.id.clone(), name: call.name.clone(), arguments }
    }
}

/// Watches runs. It sees each event as it happens, and must not block.
pub trait Observer: Send + Sync + 'static {
    /// Sees one event.
    fn observe(&self, event: &Event);
}

impl<F: Fn(&Event) + Send + Sync + 'static> Observer for F {
    fn observe(&self, event: &Event) {
        self(event);
    }
}
