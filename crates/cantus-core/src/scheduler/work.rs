//! What the scheduler hands to a driver. Temporal stores it as an activity's input.

use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Call, CallResult, Conversation, Failure, Message, Role, Spec,
    event::{
        Allowance, Choices, Event, EventKind, FormatVersion, Limits, Outcome, Recovery, Setup,
        micros,
    },
    json::is_default,
    machine::{Action, prompts},
    model::{Cost, Usage},
    run::output::OutputType,
    selection,
};

/// The names of the skills that lead from the root's agent to a sub-agent.
pub type Path = Vec<String>;

/// Work for one run, which that run's agent must perform.
#[derive(Clone, Debug)]
pub struct Task {
    /// The run that records the result.
    pub run: Arc<str>,
    /// Where its agent is.
    pub path: Path,
    /// What to do.
    pub work: Work,
    /// What the model, or the agents that a call runs, may spend.
    pub allowance: Allowance,
}

/// All that needs the agent. Each kind gives exactly one event.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    /// Set up a new run.
    Begin(NewRun),
    /// Go on, with the agent's model and hooks.
    Resume {
        /// The limits that held.
        #[serde(flatten)]
        limits: Limits,
        /// The name of the model that the run picked.
        #[serde(default, skip_serializing_if = "is_default")]
        model: Option<String>,
    },
    /// Perform what the machine asked for.
    Act {
        /// What the run started from.
        setup: Arc<Setup>,
        /// The limits that hold now.
        limits: Limits,
        /// What to perform.
        action: Action,
    },
    /// Set up the sub-agent behind a call.
    Delegate {
        /// What the caller started from.
        setup: Arc<Setup>,
        /// The call.
        call: Arc<Call>,
        /// The arguments that an approver was shown.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        approved: Option<Arc<str>>,
    },
    /// Make a call's result from how its sub-agent ended.
    Conclude {
        /// What the caller started from.
        setup: Arc<Setup>,
        /// The call.
        call: Arc<Call>,
        /// How the sub-agent ended.
        ending: Ending,
        /// The caller's limit on a result.
        max_bytes: usize,
    },
}

/// What the application asks of a new run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewRun {
    /// What to answer.
    #[serde(rename = "brief")]
    pub input: RunInput,
    /// The run's own limits.
    #[serde(flatten)]
    pub overrides: Overrides,
}

impl NewRun {
    /// The lowest version of the stored formats that holds it.
    pub fn version(&self) -> FormatVersion {
        let RunInput { message, conversation, choices, .. } = &self.input;
        conversation
            .version()
            .max(FormatVersion::second_if(!is_default(choices) || self.overrides.cost.is_some()))
            .max(FormatVersion::of_parts(&message.parts))
    }
}

/// A message, and what it is to be answered with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunInput {
    /// The user's message.
    #[serde(rename = "input")]
    pub message: Message,
    /// The history before it.
    pub conversation: Conversation,
    /// Whose memories the run may touch. Without one, a `Scope` in the context says.
    pub scope: Option<String>,
    /// The object that the answer must be, where its type is not at hand.
    pub output: Option<Arc<Spec>>,
    /// What the run takes in place of its agent's own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub choices: Choices,
}

impl RunInput {
    /// `message` alone.
    pub fn new(message: Message) -> Self {
        Self {
            message,
            conversation: Conversation::new(),
            scope: None,
            output: None,
            choices: Choices::default(),
        }
    }

    /// `message`, to be answered as in the run that started from `setup`.
    pub(crate) fn under(setup: &Setup, message: Message) -> Self {
        let Setup { scope, output, choices, .. } = setup;
        Self {
            scope: Some(scope.clone()),
            output: output.clone(),
            choices: choices.clone(),
            ..Self::new(message)
        }
    }

    /// Asks for an answer of type `T`.
    ///
    /// # Errors
    /// If `T` cannot be shown to a model.
    pub fn answer_as<T: DeserializeOwned + JsonSchema>(&mut self) -> Result<(), String> {
        self.output = Some((OutputType::of::<T>().spec)()?);
        Ok(())
    }
}

/// The limits that a run sets in place of its agent's.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Overrides {
    /// Turns of the model.
    pub iterations: Option<u32>,
    /// Tokens in and out.
    pub tokens: Option<u64>,
    /// Money.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
    /// In microseconds.
    time: Option<u64>,
}

impl Overrides {
    /// Limits the time of running.
    pub fn set_time(&mut self, time: Duration) {
        self.time = Some(micros(time));
    }

    pub(crate) fn over(self, base: Limits) -> Limits {
        Limits {
            iterations: self.iterations.unwrap_or(base.iterations),
            tokens: self.tokens.or(base.tokens),
            cost: self.cost.or(base.cost),
            time: self.time.or(base.time),
            ..base
        }
    }
}

/// How a run ended or paused.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ending {
    /// Why.
    pub outcome: Outcome,
    /// The model's final text, if it gave one.
    pub answer: Option<String>,
    /// The tokens spent.
    pub usage: Option<Usage>,
}

impl Work {
    /// The call that this work gives its result.
    pub fn call(&self) -> Option<&Call> {
        match self {
            Self::Act {
                action: Action::Run { call, .. } | Action::Finish { call, .. }, ..
            }
            | Self::Delegate { call, .. }
            | Self::Conclude { call, .. } => Some(call),
            Self::Begin(_) | Self::Resume { .. } | Self::Act { .. } => None,
        }
    }

    pub(crate) fn asks_model(&self) -> bool {
        matches!(self, Self::Act { action, .. } if action.asks_model())
    }

    /// Whether it only computes, apart from any hooks. Such work has no effect and costs nothing,
    /// so it need not wait for the journal or go to another worker.
    pub fn is_quick(&self) -> bool {
        let Self::Act { action, .. } = self else { return true };
        match action {
            Action::Check { .. }
            | Action::Finish { .. }
            | Action::HandOff { .. }
            | Action::CheckAnswer(_) => true,
            Action::CheckInput { .. }
            | Action::PlanTurn { .. }
            | Action::GuardAnswer(_)
            | Action::Recall
            | Action::Retrieve { .. }
            | Action::Summarize { .. }
            | Action::Ask { .. }
            | Action::Run { .. }
            | Action::Remember(_) => false,
        }
    }

    /// Whether it may be performed again when its end was not seen.
    pub fn is_repeatable(&self) -> bool {
        !matches!(self, Self::Act { action: Action::Run { recovery: Recovery::Report, .. }, .. })
    }

    /// A few words for an engine's own UI.
    pub fn summary(&self) -> String {
        match (self, self.call()) {
            (_, Some(call)) => call.name.clone(),
            (Self::Act { action: Action::Ask { step, .. }, .. }, _) => {
                format!("model, step {step}")
            }
            (Self::Act { action: Action::Summarize { .. }, .. }, _) => "model, summary".into(),
            (Self::Act { action: Action::Recall | Action::Remember(_), .. }, _) => "memory".into(),
            (Self::Act { action: Action::Retrieve { .. }, .. }, _) => "knowledge".into(),
            _ => "hooks".into(),
        }
    }

    /// Drops the large parts of the setup that performing this does not read.
    pub fn trim(&mut self) {
        if let Self::Act { setup, action: Action::Check { call, evidence, .. }, .. } = self {
            let spec = setup.skills.iter().find(|spec| spec.name == call.name);
            let is_traced = match spec.filter(|_| call.name != selection::CALL) {
                Some(spec) => evidence.is_needed_for(spec),
                None => setup.has_unshown_effects || !evidence.untrusted.is_empty(),
            };
            evidence.transcripts.retain(|_| is_traced);
            evidence.keep_text();
        }
        let (setup, reads_input, reads_history) = match self {
            Self::Begin(_) | Self::Resume { .. } => return,
            Self::Act { setup, action: Action::Recall, .. } => (setup, true, true),
            Self::Act { setup, action: Action::Remember(_), .. } => (setup, true, false),
            Self::Act { setup, .. }
            | Self::Delegate { setup, .. }
            | Self::Conclude { setup, .. } => (setup, false, false),
        };
        let setup = Arc::make_mut(setup);
        (setup.system, setup.skills) = Default::default();
        setup.input = match reads_input {
            true => Message::user(setup.input.text()),
            false => Message::new(Role::User, []),
        };
        if !reads_history {
            setup.history = Arc::default();
        }
    }

    /// What to record in place of sending a request that is too large, for `reason`, if the
    /// history can be shortened.
    pub fn instead_of_sending(&self, reason: String) -> Option<EventKind> {
        if let Self::Act { action: Action::Summarize { dropped, .. }, .. } = *self {
            return Some(EventKind::Compacted { dropped, summary: None, usage: None });
        }
        matches!(
            self,
            Self::Act {
                action: Action::Ask { can_shorten: true, .. }
                    | Action::PlanTurn { can_shorten: true, .. },
                ..
            }
        )
        .then_some(EventKind::Overflowed { message: reason })
    }
}

/// What some work gave in a process that has none of the run.
#[derive(Debug, Serialize, Deserialize)]
pub struct Performed {
    /// What to record.
    #[serde(flatten)]
    pub kind: EventKind,
    /// The events of the agents that a skill ran, which come before that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nested: Vec<Event>,
}

impl From<EventKind> for Performed {
    fn from(kind: EventKind) -> Self {
        Self { kind, nested: Vec::new() }
    }
}

impl Performed {
    /// Drops what the run can go on without: a kept result, and nested events but for their tokens,
    /// their untrusted text and a policy's stop.
    pub fn shed(&mut self) {
        let nested = std::mem::take(&mut self.nested);
        let EventKind::CallEnded { result, usage, kept, stop, stops_callers, .. } = &mut self.kind
        else {
            return;
        };
        *kept = None;
        for Event { kind, .. } in nested {
            result.untrusted |= matches!(&kind, EventKind::CallEnded { result, .. } if result.untrusted)
                || matches!(&kind, EventKind::Retrieved { passages } if passages.iter().any(|it| it.untrusted))
                || matches!(&kind, EventKind::Started(setup) if !setup.untrusted.is_empty());
            if let Some(spent) = kind.own_usage() {
                *usage.get_or_insert_default() += spent;
            } else if let EventKind::CallEnded { stop: reason, stops_callers: true, .. } = kind {
                (*stop, *stops_callers) = (reason, true);
            }
        }
    }

    /// Has an agent that starts or takes over keep at most `bytes` of long results.
    pub fn keep_at_most(&mut self, bytes: usize) {
        if let EventKind::Started(setup) | EventKind::HandedOff(setup) = &mut self.kind
            && setup.keep_bytes > bytes
        {
            Arc::make_mut(setup).keep_bytes = bytes;
        }
    }
}

/// Why a driver has no result of some work to give.
#[derive(Debug)]
pub enum Loss {
    /// The work failed, or its end was never seen.
    Failed(String),
    /// The call ran, and its result cannot be carried back.
    Undeliverable(String),
}

impl Loss {
    /// What to record. A `call` gets a result that tells the model, and other work fails its run.
    pub fn into_event(self, call: Option<&Call>) -> EventKind {
        match (self, call) {
            (Self::Failed(_), Some(call)) => EventKind::call_ended(prompts::interrupted(call)),
            (Self::Undeliverable(reason), Some(call)) => {
                let message = format!("The call ran, but its result cannot be shown: {reason}.");
                EventKind::call_ended(CallResult::failed(call, Failure::Error, message))
            }
            (Self::Failed(reason) | Self::Undeliverable(reason), None) => {
                EventKind::Stopping { outcome: Outcome::Failed(reason) }
            }
        }
    }
}
