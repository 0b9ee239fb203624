//! What happens in a run. A run is its events: all else is worked out from them.

mod allowance;
mod log;
mod outcome;
mod setup;
mod source;
mod turn_settings;
mod version;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::setup::Handoffs;
#[doc(hidden)]
pub use self::{
    allowance::Allowance,
    setup::{Choices, HookPoints},
    version::FormatVersion,
};
pub use self::{
    log::EventLog,
    outcome::Outcome,
    setup::{Limits, Setup},
    source::{Origin, Source},
    turn_settings::TurnSettings,
};
use crate::{
    Call, CallResult, Coercion, Message, Part, Passage,
    json::is_default,
    model::{Delta, Reply, Usage},
};

/// One thing that happened in a run, or in the run of one of its sub-agents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Event {
    /// The run's id. A sub-agent's is its parent's, a slash and the id of the call. A run that a
    /// skill started has another slash and a random part after those.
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

    /// How the run itself, and not a sub-agent, ended or paused, if this event tells.
    #[doc(hidden)]
    pub fn ending(&self) -> Option<&Outcome> {
        let EventKind::Ended { outcome, .. } = &self.kind else { return None };
        self.parent.is_none().then_some(outcome)
    }

    /// Whether, from this event of its run on, a reply's text is for no user until an
    /// [`AnswerGuarded`](EventKind::AnswerGuarded) passes it. `None` if that stays as it was.
    #[doc(hidden)]
    pub fn guards_answer(&self) -> Option<bool> {
        if let EventKind::Started(setup) | EventKind::HandedOff(setup) = &self.kind {
            return Some(setup.hooks.answer);
        }
        let EventKind::Resumed { hooks, .. } = &self.kind else { return None };
        Some(hooks.answer)
    }

    /// Whether this is the first event of a run that a skill started.
    pub(crate) fn starts_within_a_skill(&self) -> bool {
        self.parent.is_some()
            && matches!(&self.kind, EventKind::Started(setup) if setup.call.is_none())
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
        /// The hooks that are asked from here on.
        #[doc(hidden)]
        #[serde(default, skip_serializing_if = "is_default")]
        hooks: HookPoints,
    },
    /// A user's message came in while the run was going. It waits for the model's next turn.
    #[non_exhaustive]
    Steered {
        /// The message.
        message: Message,
        /// On Temporal, what its sender knows it by.
        #[doc(hidden)]
        #[serde(default, skip_serializing_if = "is_default")]
        receipt: Option<String>,
    },
    /// The guards decided on a user's message.
    #[non_exhaustive]
    InputChecked {
        /// What they decided. A steering message is allowed where there is no guard.
        decision: Decision,
        /// Whether the message is the oldest steering message that waits, and not the question.
        #[serde(default, skip_serializing_if = "is_default")]
        is_steering: bool,
    },
    /// The hooks before a turn decided how the model is asked.
    #[non_exhaustive]
    TurnPlanned {
        /// What they changed.
        settings: TurnSettings,
    },
    /// The conversation passed to the agent that this describes. Its history and input are empty.
    HandedOff(Arc<Setup>),
    /// Memory was searched for the user's message.
    #[non_exhaustive]
    Recalled {
        /// What the model was shown.
        memories: Vec<Recollection>,
    },
    /// The agent's knowledge was searched for the user's message.
    #[non_exhaustive]
    Retrieved {
        /// What the model was shown.
        passages: Vec<Passage>,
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
        /// Whether untrusted text in the conversation is a reason for that.
        #[serde(default, skip_serializing_if = "is_default")]
        after_untrusted: bool,
        /// Where its values came from, if it has an effect or comes after untrusted text.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        sources: Vec<Source>,
        /// What becomes of the call if its end is never seen.
        recovery: Recovery,
        /// Whether it runs alone, in its place among the turn's calls.
        #[doc(hidden)]
        #[serde(default, skip_serializing_if = "is_default")]
        sequential: bool,
        /// Whether its turn is exempt from the limit on repeats.
        #[doc(hidden)]
        #[serde(default, skip_serializing_if = "is_default")]
        polling: bool,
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
    /// A skill left its result to someone outside the run.
    #[non_exhaustive]
    CallDeferred {
        /// The call's id.
        id: String,
        /// What the skill got.
        arguments: Value,
        /// What it said to whoever gives the result.
        #[serde(default, skip_serializing_if = "is_default")]
        details: Value,
        /// Whether it asked a [question](crate::Output::question), and runs again with the answer.
        #[serde(default, skip_serializing_if = "is_default")]
        is_question: bool,
    },
    /// A deferred call was given its result, which the hooks have yet to see.
    #[non_exhaustive]
    CallAnswered {
        /// The call's id.
        id: String,
        /// The result as it was given.
        parts: Vec<Part>,
    },
    /// The sub-agent behind a call paused.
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
        /// Whether that hook is a policy, which stops the runs above too.
        #[doc(hidden)]
        #[serde(default, skip_serializing_if = "is_default")]
        stops_callers: bool,
        /// What a sub-agent spent in all, which its own events also show.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        usage: Option<Usage>,
        /// For a result that lost its middle, how many bytes it had.
        #[doc(hidden)]
        #[serde(default, skip_serializing_if = "is_default")]
        cut_from: Option<usize>,
        /// The text that is kept aside for the model to read.
        #[doc(hidden)]
        #[serde(default, skip_serializing_if = "is_default")]
        kept: Option<Arc<str>>,
    },
    /// The guards decided on an answer.
    #[non_exhaustive]
    AnswerGuarded {
        /// What they decided.
        decision: Decision,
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
    /// The answer's citations were checked against the passages that the model had been shown.
    #[non_exhaustive]
    Cited {
        /// Those that it cites.
        passages: Vec<Passage>,
        /// The numbers that it cites, and that no passage has.
        #[serde(default, skip_serializing_if = "is_default")]
        made_up: Vec<u32>,
    },
    /// The question and its answer went into memory.
    #[non_exhaustive]
    Remembered {},
    /// The run was cancelled or ran out of time in the middle of a reply.
    #[non_exhaustive]
    CutShort {
        /// The text that had been streamed.
        text: String,
    },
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
        Self::CallEnded {
            result,
            replaced: false,
            stop: None,
            stops_callers: false,
            usage: None,
            cut_from: None,
            kept: None,
        }
    }

    /// What the run's own model spent on this.
    pub(crate) fn own_usage(&self) -> Option<Usage> {
        let (Self::Replied(Reply { usage, .. }) | Self::Compacted { usage, .. }) = self else {
            return None;
        };
        *usage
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
    /// The entry's time, in microseconds since 1970. Runs of release 0.1 lack it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unix_micros: Option<i64>,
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

/// What a guard, a hook or an approver says.
///
/// ```
/// # use cantus_core::{Agent, Decision, testing::ScriptedModel};
/// # let model = ScriptedModel::new();
/// let agent = Agent::builder(model)
///     .check_input(async |message, _context| match message.text().contains("password") {
///         true => Decision::Deny("Never send a password.".into()),
///         false => Decision::Allow,
///     })
///     .build();
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(description = "What a guard, a hook or an approver says.")]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// Go on.
    Allow,
    /// Go on with this in its place: a call's arguments, which are checked like the model's, a
    /// result, or the text of a message or an answer.
    Change(Value),
    /// Refuse it, and tell the model this reason.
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
    /// Whether a [pending](crate::Run::pending) call waits for its
    /// [result](crate::RunBuilder::with_result), and not for approval.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs_result: bool,
    /// What its skill said as it [deferred](crate::Output::deferred) that result, or null.
    #[serde(default, skip_serializing_if = "is_default")]
    pub details: Value,
    /// For a call that waits for approval, where its values came from, if it has an
    /// [effect](crate::Skill::effect) or comes after untrusted text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Source>,
    /// For such a call, the start of the latest [untrusted](crate::Skill::untrusted) results.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub untrusted: Vec<CallResult>,
}

impl CheckedCall {
    #[doc(hidden)]
    pub fn new(call: &Call, arguments: Value) -> Self {
        Self {
            id: call.id.clone(),
            name: call.name.clone(),
            arguments,
            needs_result: false,
            details: Value::Null,
            sources: Vec::new(),
            untrusted: Vec::new(),
        }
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
