//! For an engine that keeps the machines in one process and performs their actions in others.

use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::{Action, OutOfOrder, Performer, Tree, recorder::Watchers};
use crate::{
    Agent, Call, CallResult, Failure, Message, Role, Run, Spec,
    agent::typed::OutputType,
    event::{Event, EventKind, Limits, Setup},
};

/// The object that an answer of type `T` must be.
///
/// # Errors
/// If `T` cannot be shown to a model.
pub fn output_spec<T: DeserializeOwned + JsonSchema>() -> Result<Arc<Spec>, String> {
    (OutputType::of::<T>().spec)()
}

/// The run that `events` tell of.
///
/// # Errors
/// If there are none, or one cannot follow the ones before it.
pub fn run_of(events: Vec<Event>) -> Result<Run, OutOfOrder> {
    let root = Tree::of(&events)?.root;
    Ok(Run::new(events, root))
}

/// A time span as events and limits count it.
pub fn micros(span: Duration) -> u64 {
    crate::event::micros(span)
}

/// The first event of the run `run`.
pub fn started(run: Arc<str>, parent: Option<Arc<str>>, time: u64, setup: Arc<Setup>) -> Event {
    Event { run, parent, time, kind: EventKind::Started(setup) }
}

/// What to record when a run goes on with `model`, under `limits`.
pub fn resumed(model: String, limits: Limits) -> EventKind {
    EventKind::Resumed { model, limits }
}

/// What to record for a call that has `result` with no say of a hook.
pub fn call_ended(result: CallResult) -> EventKind {
    EventKind::call_ended(result)
}

/// The result of a call whose own cannot be carried back, for `reason`.
pub fn result_lost(call: &Call, reason: &str) -> CallResult {
    let message = format!("The call ran, but its result cannot be shown: {reason}.");
    CallResult::failed(call, Failure::Error, message)
}

/// Shows `event` to the observers of `agent`, and of the sub-agents that the skills `path` lead
/// through.
pub fn show(agent: &Agent, path: &[String], event: &Event) {
    let agents = path.iter().scan(agent.clone(), |outer, name| {
        *outer = sub_agent_of(outer, name)?;
        Some(outer.clone())
    });
    agents.fold(Watchers::default().and(agent), |watchers, agent| watchers.and(&agent)).show(event);
}

fn sub_agent_of(agent: &Agent, skill: &str) -> Option<Agent> {
    Agent::behind(&agent.registry().get(skill)?)
}

impl Performer {
    /// The performer of the sub-agent behind the skill `name`.
    pub fn behind(&self, name: &str) -> Option<Self> {
        Some(Self::new(sub_agent_of(self.agent(), name)?, self.context()))
    }

    /// Whether checking a call waits for the application.
    pub fn has_hooks_before_calls(&self) -> bool {
        !self.agent().0.hooks.before.is_empty()
    }

    /// Whether ending a call waits for the application.
    pub fn has_hooks_after_calls(&self) -> bool {
        !self.agent().0.hooks.after.is_empty()
    }
}

/// `setup` without the large parts that a [`Performer`] does not read for `action`, or with `None`
/// for starting and ending a sub-agent.
pub fn setup_for(action: Option<&Action>, setup: &Setup) -> Setup {
    let (input, history) = match action {
        Some(Action::Recall) => (Message::user(setup.input.text()), setup.history.clone()),
        Some(Action::Remember(_)) => (Message::user(setup.input.text()), Arc::default()),
        _ => (Message::new(Role::User, []), Arc::default()),
    };
    Setup { system: Arc::default(), skills: Arc::default(), input, history, ..setup.clone() }
}

impl Action {
    /// What to record in place of sending a request that is too large, for `reason`, if the
    /// history can be shortened.
    pub fn instead_of_sending(&self, reason: String) -> Option<EventKind> {
        match *self {
            Self::Ask { can_shorten: true, .. } => Some(EventKind::Overflowed { message: reason }),
            Self::Summarize { dropped, .. } => {
                Some(EventKind::Compacted { dropped, summary: None, usage: None })
            }
            _ => None,
        }
    }
}
